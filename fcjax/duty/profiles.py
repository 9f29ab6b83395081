"""The duties that a user asks about: load profiles, or the rows of a table of stresses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fcjax.duty.exposure import (
    column_named,
    condensed,
    in_celsius,
    is_temperature,
    logged_exposure,
    stress_columns,
)
from fcjax.errors import UserError, listing
from fcjax.health.operation import under_load
from fcjax.logs.columns.lookup import meanings_in
from fcjax.logs.fleets import stack_paths, tables_in
from fcjax.logs.reading import read_log
from fcjax.logs.reduce.reduction import MIN_STOP_H, step_of
from fcjax.logs.settings import NO_COLUMN, LogSettings
from fcjax.logs.typed_tables import read_typed_table, with_decimal_points

ROWS_PER_GAP = 10  # at the least, in a log with a steady pace


def typed_stresses(path: Path, key: str, named: Sequence[str]) -> pd.DataFrame:
    """By the column `key`, in the order of `named`. NaN where the table gives none."""
    table = read_typed_table(path, key)
    headers = [column_named(name, table) for name in named]
    table = table.reindex(columns=headers, fill_value="")
    cells = with_decimal_points(str(path), table[table.index != ""].set_axis(named, axis=1))
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers) & (cells != ""))[:1]:
        raise UserError(
            f"In {path}, {named[column]} of the {key} {cells.index[row]!r} is "
            f"{cells.iloc[row, column]!r}. A stress is a number: write yes and no as 1 and 0."
        )
    for name, header in zip(named, headers, strict=True):
        if header and is_temperature(name):
            numbers[name] = in_celsius(numbers[name], header)
    return numbers.set_axis(stress_columns(named), axis=1)


def read_duty_table(path: Path, named: Sequence[str]) -> dict[str, pd.DataFrame]:
    table = typed_stresses(path, "duty", named)
    if table.empty:
        raise UserError(f"{path} has no duty. Give each one a row.")
    for row, column in np.argwhere(table.isna())[:1]:
        raise UserError(
            f"{path} gives no {named[column]} for the duty {table.index[row]!r}. It needs a "
            f"number in a column for each of duty.stresses: {listing(named)}."
        )
    table = table.assign(load=np.nan, hours=1.0, starts=0.0, swung=0.0)
    return {str(name): table.loc[[name]] for name in table.index}


def _profile(path: str, how: LogSettings, named: Sequence[str]) -> pd.DataFrame:
    """A profile needs no voltage, so its load, or else a stress, stands in as the target."""
    table = tables_in(path, how)[0]
    loads = {n: m for n, m in meanings_in(table).items() if m.quantity in ("current", "density")}
    load = (how.current and column_named(how.current, table.units)) or min(
        loads, key=lambda name: (loads[name].quantity, loads[name].rank), default=None
    )
    missing = [name for name in named if not column_named(name, table.units)]
    if missing or not (named or load):
        raise UserError(
            f"It has no column of {missing[0] if missing else 'current'}. Its columns are "
            f"{listing(table.units, 30)}."
        )
    log = read_log(path, replace(how, target=load or named[0], current=load or NO_COLUMN))
    if len(log.gaps) > log.rows / ROWS_PER_GAP:
        raise UserError(
            "Its rows are so uneven that a load which is held cannot be told from a stop. Give a "
            "row at regular times, such as each minute, and not only where the load changes."
        )
    end = int(step_of(log.end_h, log.step_h))
    runs, exposure = under_load(log, end)[2], logged_exposure(log, named, end)
    # It repeats, so a stop at either end is followed by a start.
    stopped = max(runs.start_h[0] - log.start_h, log.last_h - runs.end_h[-1]) > MIN_STOP_H / 2
    exposure.loc[exposure.index[0], "starts"] += int(stopped)
    return condensed(exposure).assign(current_unit=log.current_unit)


def read_profiles(
    pattern: str, tests: LogSettings, named: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Each is named by its file. What the settings say of the `tests`' form may help to read it."""
    plain = LogSettings(area_cm2=tests.area_cm2, stack=NO_COLUMN, current=tests.current)
    form = ("time", "time_unit", "date_order", "decimal", "encoding", "sheet", "timezone")
    found = {}
    try:
        paths = {Path(pattern).stem: pattern} if Path(pattern).is_file() else stack_paths(pattern)
    except UserError as error:
        raise UserError(str(error).replace("data.path", "duty.profiles")) from None
    for name, path in paths.items():
        try:
            try:
                found[name] = _profile(path, plain, named)
            except UserError:
                how = replace(plain, **{key: getattr(tests, key) for key in form})
                found[name] = _profile(path, how, named)
        except UserError as error:
            raise UserError(f"The profile {name!r} of duty.profiles: {error}") from None
    return found
