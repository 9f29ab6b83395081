"""Small tables, read whole: what files of curves and of impedance spectra have in common."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fcjax.data.logs.columns.names import meaning_of, size_of
from fcjax.data.logs.columns.roles import listing, named_column, unit_of
from fcjax.data.logs.formats.sources import find_files, table_openers
from fcjax.data.logs.formats.table import NotALogError, Table
from fcjax.data.logs.formats.typed_files import open_frame
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.parts import Source
from fcjax.data.record import Floats
from fcjax.errors import UserError

MAX_VALUES = 20_000_000
_AGE = re.compile(r"(?i)(?<![a-z])(age|age?ing|alter|life ?time)(?![a-z])|hours|stunden")
_STACK = re.compile(r"(?i)(stack|stapel|mea|sample|specimen)[\W_]*(id|name|no|nr|number)?\W*")
_HOURS_IN_NAME = re.compile(r"(?i)(?<![\d.])(\d+(?:\.\d+)?) ?(?:h|hrs?|hours?)(?![a-z])")


def tables_in(
    source: Source, settings: LogSettings, refusals: list[NotALogError]
) -> Iterator[tuple[Table, Path | None]]:
    """Each file's tables, in natural order. What holds no table goes into `refusals`."""
    if isinstance(source, pd.DataFrame):
        yield open_frame(source, settings), None
        return
    files, _ = find_files(source)
    common = Path(os.path.commonpath([path.absolute().parent for path in files]))
    for path in files:
        for opener in table_openers(path, str(path.absolute().relative_to(common)), settings):
            try:
                yield opener(), path
            except NotALogError as refusal:
                refusals.append(refusal)


def read_whole(table: Table, most_values: int = MAX_VALUES) -> dict[str, pa.Array] | None:
    """Every column; or None for a table that is too large."""
    names, blocks, values = list(table.units), [], 0
    for block in table.read(names):
        blocks.append(pa.table({name: block.columns[name] for name in names}))
        values += len(names) * blocks[-1].num_rows
        if values > most_values:
            return None
    whole = pa.concat_tables(blocks)
    return {name: whole[name].combine_chunks() for name in names}


def as_frame(columns: dict[str, pa.Array]) -> pd.DataFrame:
    return pa.table(columns).to_pandas()


def age_column(
    table: Table, rows: pd.DataFrame, settings: LogSettings, stands_still: bool = True
) -> str | None:
    """The column of ages, which in a table of curves or spectra stands still during each."""
    names = [named_column(table, "time", settings.time)] if settings.time else list(table.units)
    numbers = [name for name in names if table.forms[name] == "number"]
    most = max(len(rows) / 2, 1) if stands_still else len(rows)
    still = [name for name in numbers if 1 <= rows[name].nunique() <= most]
    named = [name for name in still if _AGE.search(name)]
    times = [name for name in still if meaning_of(name, table.units[name]).quantity == "time"]
    in_hours = [name for name in times if (size_of("time", unit_of(table, name)) or 0) >= 1]
    return next(iter(still if settings.time else named or in_hours), None)


def ages_in(table: Table, rows: pd.DataFrame, name: str, settings: LogSettings) -> Floats:
    """In hours. A spreadsheet often gives the age on a curve's first row only."""
    spelt = "h" if re.search("(?i)hours|stunden", name) else ""
    size = size_of("time", settings.time_unit or unit_of(table, name) or spelt)
    if size is None:
        raise UserError(
            f"Column {name!r} of {table.label} does not say its unit of time. Set data.time_unit "
            "to h or d, or give the ages in polarisation.ages_h."
        )
    return rows[name].ffill().to_numpy(float) * size


def stack_column(table: Table, settings: LogSettings) -> str | None:
    if settings.stack and settings.stack in table.units:
        return settings.stack
    return next((name for name in table.units if _STACK.fullmatch(name)), None)


def stacks_in(rows: pd.DataFrame, column: str | None) -> pd.Series:
    """Each row's stack, as text; "" throughout where no column says."""
    if column is None or rows[column].nunique() > len(rows) / 2:  # a stack's voltage, say
        return pd.Series("", rows.index)
    return rows[column].ffill().map(lambda name: f"{name:g}" if isinstance(name, float) else name)


def choose_stack(label: str, stacks: Sequence[str], asked: str | None) -> str:
    fits = [name for name in stacks if asked and name.casefold() == asked.casefold()]
    if fits or (len(stacks) == 1 and not (asked and stacks[0])):
        return (fits or stacks)[0]
    raise UserError(
        f"{label} holds the stacks {listing(stacks)}. Name one of them in polarisation.stack."
    )


def hours_in_name(name: str) -> tuple[float, str] | None:
    """The age in a name such as `U at 500 h (V)`, and the name without it."""
    found = _HOURS_IN_NAME.search(name) or re.search(r"(?i)(?<![a-z])()bo[lt](?![a-z])", name)
    return found and (float(found[1] or 0), f"{name[: found.start()]} {name[found.end() :]}")


def numbers_in_names(labels: Sequence[str]) -> list[float] | None:
    """What may be each file's age: its hours, or else the last number that tells them apart."""
    stated = [hours_in_name(label) for label in labels]
    if all(stated):
        return [found[0] for found in stated if found]
    numbers = [re.findall(r"\d+(?:\.\d+(?=\D))?", label) for label in labels]
    from_end = zip(*(found[::-1] for found in numbers), strict=False)
    varying = [np.array(place, float) for place in from_end if len(set(place)) > 1]
    # A counter, as in curve1 to curve8, loses to a number that spans more.
    return max(varying, key=np.ptp).tolist() if varying else None
