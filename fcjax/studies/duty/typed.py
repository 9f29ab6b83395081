"""Duties and stresses that a user types into a table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fcjax.data.health.condition_names import column_named, is_temperature
from fcjax.data.logs.formats.numbers import is_number
from fcjax.data.logs.grammar.names import squash
from fcjax.data.logs.typed_tables import read_typed_table, with_decimal_points
from fcjax.errors import UserError, listing
from fcjax.studies.stacks.exposure import OF_RATED, in_celsius, stress_columns

_TOTAL = re.compile("(grand|sub)?(total|sum|summe|gesamt|insgesamt)|average|mean|合计")
_CAUSES = {
    "starts": "start|stop",
    "idling": "idl|leerlauf",
    "high_load": "(high|full|peak|max)(load|power)|volllast",
    "load_changes": "load(change|cycle|swing|step)|swing|transient|lastwechsel",
}
_PER = re.compile(
    r"(?i)(?:/|\b(?:per|pro|an?|each)) ?([\d,.]*) ?(?:operating )?(?:h|hr|hour|stunde)s?\b"
)
_EXAMPLE = "`starts per h`, `idling (%)`, `high load (%)`, `load changes per h`, `temperature (°C)`"
# Shares of the rated load that count in full as idling, as neither, and as high load.
_LOADS = (0.05, 0.5, 1.0)


def _numbers(path: Path, key: str, cells: pd.DataFrame) -> pd.DataFrame:
    cells = with_decimal_points(str(path), cells)
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers) & (cells != ""))[:1]:
        raise UserError(
            f"In {path}, {cells.columns[column]} of the {key} {cells.index[row]!r} is "
            f"{cells.iloc[row, column]!r}. A stress is a number: write yes and no as 1 and 0."
        )
    return numbers


def _rows(path: Path, key: str) -> pd.DataFrame:
    table = read_typed_table(path, key)
    return table[[name != "" and not _TOTAL.fullmatch(squash(name)) for name in table.index]]


def typed_stresses(path: Path, key: str, named: Sequence[str]) -> pd.DataFrame:
    """By the column `key`, in the order of `named`. NaN where the table gives none."""
    table = _rows(path, key)
    headers = [column_named(name, table) for name in named]
    numbers = _numbers(
        path, key, table.reindex(columns=headers, fill_value="").set_axis(named, axis=1)
    )
    for name, header in zip(named, headers, strict=True):
        if header and is_temperature(name):
            numbers[name] = in_celsius(numbers[name], header)
    return numbers.set_axis(stress_columns(named), axis=1)


def read_duty_table(path: Path, named: Sequence[str]) -> dict[str, pd.DataFrame]:
    """One hour of each duty, from the `named` stresses or else from the causes."""
    if (rows := _rows(path, "duty")).empty:
        raise UserError(f"{path} has no duty. Give each one a row.")
    if not named:
        return {str(name): _hour_of(path, row) for name, row in _causes(path, rows).iterrows()}
    table = typed_stresses(path, "duty", named)
    for row, column in np.argwhere(table.isna())[:1]:
        raise UserError(
            f"{path} gives no {named[column]} for the duty {table.index[row]!r}. It needs a "
            f"number in a column for each of duty.stresses: {listing(named)}."
        )
    table = table.assign(load=np.nan, hours=1.0, starts=0.0, swung=0.0)
    return {str(name): table.loc[[name]] for name in table.index}


def _causes(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """Counts in an hour, shares of the time, and °C. A column with no number is a remark."""
    found: dict[str, pd.Series] = {}
    for header, cells in rows.items():
        header, bare = str(header), cells.str.removesuffix("%").str.strip()
        causes = [cause for cause, words in _CAUSES.items() if re.search(words, squash(header))]
        causes = ["temperature"] if is_temperature(header) else causes
        if not (causes or bare.map(is_number).any()):
            continue
        if len(causes) != 1 or causes[0] in found:
            raise UserError(
                f"The column {header!r} of {path} is not one cause of its own. The causes are "
                f"{_EXAMPLE}. Name any other stress in duty.stresses."
            )
        numbers = _numbers(path, "duty", bare.to_frame())[header]
        if causes == ["temperature"]:
            numbers = in_celsius(numbers, header)
        elif causes[0] in ("idling", "high_load"):
            in_percent = re.search("(?i)%|percent|prozent", header) or numbers.max() > 1
            numbers /= np.where(bool(in_percent) | (bare != cells), 100, 1)
        elif per := _PER.search(header.replace("_", " ")):
            numbers /= float(re.sub(r"[,.](?=\d{3})", "", per[1]) or 1)
        else:
            raise UserError(
                f"The column {header!r} of {path} has to count for each hour under load, and say "
                "so, as in `starts per h` or `starts per 1000 h`."
            )
        found[causes[0]] = numbers
    if not found:
        raise UserError(f"{path} needs a column for a cause: {_EXAMPLE}.")
    return pd.DataFrame(found).reindex(columns=[*_CAUSES, "temperature"])


def _hour_of(path: Path, causes: pd.Series) -> pd.DataFrame:
    starts, idling, high, changes = causes[list(_CAUSES)].fillna(0.0)
    if min(starts, idling, high, changes) < 0 or idling + high > 1 + 1e-9:
        raise UserError(
            f"In {path}, the duty {causes.name!r} has a cause below zero, or idles and runs at "
            "high load for more than all of its time."
        )
    return pd.DataFrame(
        {
            "load": _LOADS,
            "hours": [idling, max(1 - idling - high, 0.0), high],
            "starts": [0.0, starts, 0.0],
            "swung": [0.0, 0.0, changes],
            "stress 0": causes["temperature"],
            "current_unit": OF_RATED,
        }
    )
