"""What a stack was exposed to, as a table.

A row has `hours` under load, `starts`, and `swung`, the sum of swings of the load. `load` is the
current of those hours, and the size of those swings. Each stress has a column of its own,
and a temperature is in °C.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fcjax.data.health.condition_names import (
    choose_conditions,
    column_named,
    is_temperature,
    sensed_by,
)
from fcjax.data.health.operation import known_rows, under_load
from fcjax.data.logs.grammar.units import split_unit
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.exposure import WIDTH
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.record import Record

AMOUNTS = ["hours", "starts", "swung"]
TEMPERATURE = "temperature"  # the one stress of a run that names none
OF_RATED = "of the rated load"  # the unit of a typed duty's loads
ZERO_C = 273.15
IN_KELVIN = (250.0, 480.0)  # with no unit. No stack runs here in °C: solid-oxide ones are hotter
_LEVELS = 12  # of one stress, that are kept apart within one test


def stress_columns(stresses: Sequence[str]) -> list[str]:
    return [f"stress {number}" for number in range(max(len(stresses), 1))]


def in_celsius(values: pd.Series, name: str, unit: str = "") -> pd.Series:
    sensed = sensed_by(name, unit or split_unit(name)[1], any_place=True)
    scale = sensed.unit.replace("kelvin", "k")[-1:] if sensed else ""
    if not scale and IN_KELVIN[0] < values.median() < IN_KELVIN[1]:
        scale = "k"
    return values - ZERO_C if scale == "k" else (values - 32) / 1.8 if scale == "f" else values


def _thermometer(units: dict[str, str]) -> str | None:
    """The stack's own temperature, or else its outlet's."""
    chosen = choose_conditions(units.items())
    inlets = [name for name, sensed in chosen.items() if sensed.kind == "temperature"]
    others = {name: sensed_by(name, unit, any_place=True) for name, unit in units.items()}
    return next(iter(inlets + [name for name, s in others.items() if s and s.outlet]), None)


def _stresses(readings: pd.DataFrame, units: dict[str, str], named: Sequence[str]) -> pd.DataFrame:
    """NaN for those that `readings` lack."""
    names = [column_named(name, units) for name in named] if named else [_thermometer(units)]
    found = readings.reindex(columns=names).astype(float).set_axis(stress_columns(named), axis=1)
    for column, name, asked in zip(found, names, named or [TEMPERATURE], strict=True):
        if name and is_temperature(asked):
            found[column] = in_celsius(found[column], name, units[name])
    return found.ffill().bfill()


def logged_exposure(log: Log, named: Sequence[str], known_until: int) -> pd.DataFrame:
    """By `step` and load, from what was counted as the log streamed, before that step."""
    reduced = log.reduced
    table = known_rows(log, reduced.exposure, known_until)
    table = table.astype(float).assign(step=table["step"], starts=0.0)
    load = (table["charge"] + table["swung"]) / (table["hours"] + table["swings"])
    table = table.assign(load=load).dropna()
    _, spans, runs, _ = under_load(log, known_until)
    if log.current_unit:
        table = table[table["step"].isin(spans["step"])]
    starts_h = runs.start_h[1:]
    starts_h = starts_h[step_of(starts_h, log.step_h) < known_until]
    first = np.searchsorted(table["step"], step_of(starts_h, log.step_h)).clip(max=len(table) - 1)
    table["starts"] = np.bincount(first, minlength=len(table))
    units = {name: log.units.get(name, "") for name in log.channels.names}
    bands = reduced.bands[reduced.bands["step"] < known_until]
    means = pd.DataFrame(reduced.means, columns=log.channels.names).loc[bands.index]
    stresses = _stresses(means, units, named).assign(step=bands["step"], load=bands["current"])
    # A stress often follows the load, so each row takes that of the nearest load in its step.
    both = (each.sort_values("load") for each in (table, stresses))
    table = pd.merge_asof(*both, on="load", by="step", direction="nearest")
    table = table.sort_values("step", ignore_index=True).ffill().bfill()
    if not log.current_unit:
        table = table.assign(load=np.nan, swung=0.0)
    return table[["step", "load", *AMOUNTS, *stress_columns(named)]]


def recorded_exposure(record: Record, named: Sequence[str]) -> pd.DataFrame:
    """Likewise, for a record that came from no log."""
    units = {name: split_unit(name)[1] for name in record.sensors}
    readings = pd.DataFrame(dict(record.sensors), range(len(record)))
    rows = record.row_at(record.starts_h[1:]).clip(max=len(record) - 1)
    return _stresses(readings, units, named).assign(
        step=step_of(record.time_h, record.step_h),
        load=record.reference_current or np.nan,
        hours=record.load_h,
        starts=np.bincount(rows, minlength=len(record)),
        swung=0.0,
    )


def condensed(table: pd.DataFrame, *kept: str) -> pd.DataFrame:
    """Adds up the rows that share the columns `kept`, and about the same load and stresses."""
    levels = table.filter(regex="^(stress |load)")
    stresses = levels.drop(columns="load")
    grades = (_LEVELS * (stresses - stresses.min()) / (stresses.max() - stresses.min())).round()
    grades["load"] = np.floor(np.log(table["load"]) / WIDTH)
    keys = np.nan_to_num(np.column_stack([table[list(kept)], grades]))
    rows = np.unique(keys, axis=0, return_inverse=True)[1]
    weights = table["hours"] + 1e-9
    means = levels.mul(weights, axis=0).groupby(rows).sum(min_count=1)
    means = means.div(weights.groupby(rows).sum(), axis=0)
    sums = table[AMOUNTS].groupby(rows).sum()
    return pd.concat([table[list(kept)].groupby(rows).first(), means, sums], axis=1)
