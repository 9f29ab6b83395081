"""From a log to a record. Whatever needs statistics takes them from before `as_of_h` only."""

import functools

import numpy as np
import pandas as pd

from fcjax.data.logs.health.levels import (
    Reference,
    choose_reference,
    choose_settling,
    find_levels,
    rest_current,
    slope_at,
)
from fcjax.data.logs.health.operation import Runs, load_by_step
from fcjax.data.logs.health.outliers import is_live, lone_jumps, output_limits, without_glitches
from fcjax.data.logs.health.sensors import (
    area_cm2,
    check_cells,
    count_cells,
    is_sensor,
    other_channels,
    step_means,
)
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.record import Record
from fcjax.errors import UserError

_MIN_ROW_SHARE = 0.05  # a step with less load than this, and no reading, is part of a stop
_MAX_SPIKE_SHARE = 0.2


def to_record(log: Log, as_of_h: float | None = None) -> Record:
    """The stack's health in each step in which it ran.

    The reference current and every threshold come from the steps before `as_of_h`. So no
    reading from a later time changes a row before that time.
    """
    settings, channels, step_h = log.settings, log.channels, log.settings.step_h
    as_of_h = log.end_h if as_of_h is None else min(as_of_h, log.end_h)
    known_until = int(step_of(max(as_of_h, log.start_h), step_h))
    holds, spans = _under_load(log, known_until)
    reference = _reference(log, holds, known_until) if channels.reads_at_one_current else None
    holds = _health_readings(log, holds, reference, known_until)

    steps, load_h = load_by_step(spans, step_h)
    values = step_means(steps, holds, holds["value"].to_numpy())
    rows = np.isfinite(values) | (load_h >= _MIN_ROW_SHARE * step_h)
    rows &= (steps >= _first_step(log)) & (steps <= step_of(log.last_h, step_h))
    steps, load_h, values = steps[rows], load_h[rows], values[rows]
    is_known = steps < known_until
    if channels.target_is_output:
        values[lone_jumps(values, is_known)] = np.nan
    else:
        values = without_glitches(values, is_known)
    _known(log, pd.DataFrame({"step": steps[np.isfinite(values)]}), known_until)

    others = other_channels(log, steps, reference, np.isfinite(values), is_known)
    time_h = np.round(steps * step_h, 12)
    runs = Runs.joining(spans)
    rested = np.searchsorted(steps, step_of(runs.long_rest_ends(known_until * step_h), step_h))
    cells = {name: column for name, role, column in others if role == "cell"}
    check_cells(log, others, is_known)
    record = Record(
        time_h=time_h,
        values=values,
        load_h=load_h,
        step_h=step_h,
        target=channels.target,
        unit=_target_unit(log),
        sensors={
            name: column
            for name, role, column in others
            if role != "cell" and is_sensor(log, name, role) and is_live(column[is_known])
        },
        cell_voltages=cells,
        starts_h=runs.start_h,
        rests_h=time_h[np.unique(rested[(rested > 0) & (rested < len(steps))])],
        cells=settings.cells or count_cells(others, is_known),
        area_cm2=settings.area_cm2 or area_cm2(log, others, is_known),
        reference_current=reference.current if reference and log.current_unit == "A" else None,
        age_offset_h=settings.age_offset_h or 0.0,
        name=log.name,
        simulated=log.simulated,
        axis=log.axis,
    )
    return record.derived_by(functools.partial(to_record, log), as_of_h)


def _under_load(log: Log, known_until: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The holds and spans, without those at rest or at open circuit."""
    holds, spans, channels = log.reduced.holds, log.reduced.spans, log.channels
    known = _known(log, holds, known_until)
    if channels.current_unit:
        at_rest = rest_current(known)
        holds, spans = holds[holds["current"] > at_rest], spans[spans["activity"] > at_rest]
    elif channels.has_voltage or channels.target_is_output:
        _check_constant_load(log, known_until)
        # With no current, the voltage stands in its place.
        spans = spans[spans["activity"].between(*output_limits(known["current"].to_numpy()))]
    first_steps = step_of(spans["start_h"].to_numpy(), log.settings.step_h)
    _known(log, spans.assign(step=first_steps), known_until)
    return holds, spans


def _health_readings(
    log: Log, holds: pd.DataFrame, reference: Reference | None, known_until: int
) -> pd.DataFrame:
    """The holds at the reference current, at one time after the load step, and plausible."""
    if reference:
        slope = slope_at(reference, _known(log, holds, known_until))
        holds = holds[reference.holds(holds["current"])]
        # Where the load varies, so does its mean within the reference band.
        holds = holds.assign(value=holds["value"] + slope * (reference.current - holds["current"]))
    holds = holds[holds["readings"] > 0]
    if log.channels.target_is_output:
        holds = holds[holds["value"] > 0]
        by_step = _known(log, holds, known_until).groupby("step")["value"].median()
        holds = holds[holds["value"].between(*output_limits(by_step.to_numpy()))]
    holds = holds[holds["held"] >= choose_settling(_known(log, holds, known_until))]
    return holds[holds["held"] == holds.groupby("step")["held"].transform("min")]


def _known(log: Log, rows: pd.DataFrame, known_until: int) -> pd.DataFrame:
    """The rows that statistics may come from. There has to be one."""
    known = rows[rows["step"] < known_until]
    if len(known):
        return known
    before_h = known_until * log.settings.step_h
    if before_h < log.end_h:
        raise UserError(
            f"The log runs from {log.start_h:.6g} h to {log.last_h:.6g} h, and has no usable "
            f"reading under load before {before_h:g} h. Use a later forecast.origin_h."
        )
    for column in log.columns:
        if column.role in ("voltage", "current") and column.name in log.without_numbers:
            raise UserError(
                f"Column {column.name!r} holds no plain numbers; a unit belongs in the header, not "
                f"in each cell. Name another in data.{column.role}, or set data.current=none for "
                "a dead current sensor."
            )
    raise UserError(
        f"The log has no usable {log.channels.target} reading under load. Check data.voltage, "
        "data.current and data.exclude_h; data.current=none ignores a dead current sensor."
    )


def _check_constant_load(log: Log, known_until: int) -> None:
    steps = _known(log, log.reduced.steps, known_until)
    if (steps["spikes"] / steps["loaded"]).median() > _MAX_SPIKE_SHARE:
        raise UserError(
            "The voltage swings as under a varying load, but no column holds the current, so a "
            "change in duty would pass for ageing. Name the column in data.current."
        )


def _reference(log: Log, holds: pd.DataFrame, known_until: int) -> Reference:
    known = _known(log, holds, known_until)
    jitter = float(_known(log, log.reduced.steps, known_until)["jitter"].median())
    reference = choose_reference(known, jitter, log.settings.reference_current)
    if not reference.holds(known["current"]).any():
        levels = sorted(find_levels(known)[:8])
        raise UserError(
            f"The stack never holds {reference.current:g} A in the hours that are learnt from. "
            f"Set data.reference_current to one of {', '.join(f'{v.current:g}' for v in levels)}."
        )
    return reference


def _first_step(log: Log) -> int:
    """The record starts after a break-in that `data.exclude_h` leaves out."""
    start_h = log.start_h
    for span_start_h, span_end_h in sorted(log.settings.exclude_h):
        if span_start_h <= start_h:
            start_h = max(start_h, min(span_end_h, log.end_h))
    return int(step_of(start_h, log.settings.step_h))


def _target_unit(log: Log) -> str:
    units = {"voltage": "V", "cell": "V", "power": "W", "current": "A", "density": "A/cm²"}
    own_unit = next((c.unit for c in log.columns if c.name == log.channels.target), "")
    return units.get(log.channels.target_role, own_unit)
