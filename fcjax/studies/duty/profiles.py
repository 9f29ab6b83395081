"""Load profiles, each of which is a duty that repeats."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fcjax.data.health.condition_names import column_named
from fcjax.data.health.operation import under_load
from fcjax.data.logs.fleets import stack_paths, tables_in
from fcjax.data.logs.formats.sources import FileSet
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.reduce.reduction import MIN_STOP_H, step_of
from fcjax.data.logs.settings import NO_COLUMN, LogSettings
from fcjax.errors import UserError, listing
from fcjax.studies.stacks.exposure import condensed, logged_exposure

ROWS_PER_GAP = 10  # at the least, in a log with a steady pace


def _profile(path: FileSet, how: LogSettings, named: Sequence[str]) -> pd.DataFrame:
    """A profile needs no voltage, so its load, or else a stress, stands in as the target."""
    table = tables_in(path, how)[0]
    loads = {n: m for n, m in table.meanings.items() if m.quantity in ("current", "density")}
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
    runs, exposure = under_load(log, end).runs, logged_exposure(log, named, end)
    # It repeats, so the pauses at its two ends are one.
    last_h = log.last_h + (log.last_h - log.start_h) / max(log.rows - 1, 1)
    stopped = runs.start_h[0] - log.start_h + last_h - runs.end_h[-1] > MIN_STOP_H
    exposure.loc[exposure.index[0], "starts"] += int(stopped)
    if log.current_unit:
        swings = exposure.iloc[[-1] * len(log.closing_swings)].assign(hours=0.0, starts=0.0)
        exposure = pd.concat(
            [exposure, swings.assign(load=log.closing_swings, swung=log.closing_swings)]
        )
    return condensed(exposure.reset_index(drop=True)).assign(current_unit=log.current_unit)


def read_profiles(
    pattern: str, tests: LogSettings, named: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Each is named by its file. What the settings say of the `tests`' form may help to read it."""
    plain = LogSettings(
        area_cm2=tests.area_cm2, stack=NO_COLUMN, current=tests.current, hour_meter=NO_COLUMN
    )
    form = ("time", "time_unit", "date_order", "decimal", "encoding", "sheet", "timezone")
    found, whole = {}, Path(pattern)
    try:
        paths = {whole.stem: FileSet(whole)} if whole.is_file() else stack_paths(whole)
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
