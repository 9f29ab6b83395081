"""From a log to a record. Whatever needs statistics takes them from before `as_of_h` only."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.threads import one_blas_thread
from fcjax.data.findings import most_serious_first
from fcjax.data.health import account, sensors
from fcjax.data.health.conditions import find_conditions, find_warming
from fcjax.data.health.control import find_control, read_at, with_load
from fcjax.data.health.correction import (
    BenchSetting,
    StepClock,
    condition_effect,
    correct,
    correct_cells,
    fitted_rows,
)
from fcjax.data.health.cross_check import cross_check
from fcjax.data.health.device import find_device
from fcjax.data.health.free_load import read_free_load
from fcjax.data.health.frozen import Frozen, find_frozen
from fcjax.data.health.levels import Reference, choose_reference, rated_load, varies_freely
from fcjax.data.health.operation import Runs, known_rows, load_by_step, under_load
from fcjax.data.health.readings import read_steps
from fcjax.data.health.screening import named_masks, screen, unused_readings
from fcjax.data.health.unlogged import doubt_in_gaps
from fcjax.data.health.weather import SEASON, outside_temperature, shows_weather, unexplained
from fcjax.data.logs.formats.sources import LogSource
from fcjax.data.logs.grammar.units import size_of
from fcjax.data.logs.load_levels import find_levels
from fcjax.data.logs.log import Log
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.logs.settings import LogSettings
from fcjax.data.quantities import PREFIXES
from fcjax.data.record import TIME_TOLERANCE, Record, stops_often
from fcjax.errors import UserError

_MIN_ROW_SHARE = 0.05  # a step with less load than this, and no reading, is part of a stop
_FURTHEST = (20, 2)  # factors below and above a free load's highest, for a reference


def read_record(source: LogSource, **settings: Any) -> Record:
    """Reads a bench log as a record of the stack's health.

    Args:
        source: A file, a folder, a glob, a DataFrame or a Series.
        **settings: The `data.*` settings without their prefix, such as `time_unit="s"`.

    Returns:
        One row for each step in which the stack ran.

    Raises:
        UserError: If the log can be read in two ways, or in none. It names the setting to give.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"Time (min)": [0, 30, 60, 90], "U (mV)": [701, 699, 698, 696]})
    >>> read_record(log).values.round(3).tolist()
    [0.7, 0.697]
    """
    return to_record(read_log(source, LogSettings(**settings)))


@one_blas_thread()
def to_record(log: Log, as_of_h: float | None = None) -> Record:
    """The stack's health in each step in which it ran, at the reference load and conditions.

    Args:
        log: What `read_log` gave.
        as_of_h: The reference, every threshold and correction, and the findings come from the
            steps before this hour. So no later reading changes a row before it. None: the end.

    Returns:
        A record of the whole log.
    """
    as_of_h = log.end_h if as_of_h is None else min(as_of_h, log.end_h)
    known_until = int(step_of(max(as_of_h, log.start_h), log.step_h))
    loaded, _ = load_by_step(under_load(log, known_until).spans, log.step_h)
    frozen = find_frozen(log, loaded, known_until)
    record = _derive(log, known_until, frozen)
    # Only health shows whether the stack rested while the logger was frozen.
    if (judged := frozen.judged_by(record, as_of_h)).stopped.size > frozen.stopped.size:
        record = _derive(log, known_until, judged)
    record = replace(
        record, doubts={**record.doubts, **judged.doubts(record, known_until * log.step_h)}
    )
    return record.derived_by(functools.partial(to_record, log), as_of_h)


def _derive(log: Log, known_until: int, frozen: Frozen) -> Record:
    settings, channels, step_h = log.settings, log.channels, log.step_h
    holds, spans, runs, meter = under_load(log, known_until, frozen.stopped)
    steps, load_h = load_by_step(spans, step_h)
    holds = holds[~np.isin(holds["step"], frozen.steps)]

    control = find_control(log, known_rows(log, holds, known_until))
    load = read_at(log, control)
    target, role = channels.target, channels.target_role
    if load == target == "voltage":
        target = role = "current"
    holds = with_load(holds, load, channels.target)
    holds = holds[holds["load"] > 0]
    free, reference, sparse = None, None, log.reduced.spacing.sparse
    if rated := load == "current" and _rated_current(log, holds, known_until):
        reference = Reference(rated)
        free = read_free_load(log, steps, load_h, runs, rated, known_until, frozen.steps)
    elif channels.reads_at_one_current:
        reference = _reference(log, holds, known_until)
    is_output = channels.target_is_output and load != "voltage"
    if free:
        readings = free.readings
    else:
        readings = read_steps(holds, steps, reference, known_until, step_h, is_output, sparse)

    rows = (readings.plausible & ~readings.elsewhere) | (load_h >= _MIN_ROW_SHARE * step_h)
    rows &= (steps >= _first_step(log)) & (steps <= step_of(log.last_h, step_h))
    steps, load_h, readings = steps[rows], load_h[rows], readings.of_rows(rows)
    free = free and free.of_rows(rows)
    time_h, is_known = np.round(steps * step_h, 12), steps < known_until
    fitted = fitted_rows(readings, is_known)
    known_rows(log, pd.DataFrame({"step": steps[fitted & ~readings.elsewhere]}), known_until)
    rests = _rest_rows(runs, steps, known_until, step_h)
    if free and stops_often(sum(runs.start_h < known_until * step_h), load_h[is_known].sum()):
        rests = rests[:0]
    clock = _clock(steps, load_h, rests, runs, step_h)

    means = (
        free.means if free else sensors.channel_means(log, steps, reference, readings.centre, load)
    )
    stale = np.isin(steps, frozen.cell_steps)
    means = [(n, held, np.where(stale & (held == "cell"), np.nan, x)) for n, held, x in means]
    electrolyser, why = find_device(log, means, readings, holds, clock, fitted, known_until)
    setting = BenchSetting(load, role, electrolyser)
    checked = cross_check(log, means, readings, clock, fitted, setting)
    readings = readings._replace(values=readings.values - checked.error)
    measured = {n: x for n, held, x in means if held == "sensor" and n != target}
    conditions = find_conditions(log, steps, measured, fitted, electrolyser)
    if electrolyser and setting.is_electric:
        conditions += filter(None, [find_warming(log, measured, conditions, fitted)])
    outside = outside_temperature(log, measured, fitted)
    drivers = [outside.scaled] if outside else []
    if free:
        if outside and settings.conditions is None and not shows_weather(conditions):
            conditions.append(outside)
        conditions = [condition._replace(outdoors=True) for condition in conditions]
        drivers.append(free.cycle[:, 0])
    cycle = free.cycle if free else np.empty((len(steps), 0))
    corrected = correct(readings, conditions, clock, is_known, setting, cycle)
    unused = unused_readings(log, holds, steps[np.isnan(readings.values)], reference, setting)
    cells = {n: x for n, held, x in means if held == "cell" and n != checked.faulty_cell}
    values, collapses = screen(
        log, corrected, readings, unused, cells, conditions, clock, is_known, setting
    )
    known_rows(log, pd.DataFrame({"step": steps[np.isfinite(values)]}), known_until)

    others = sensors.screened(means, np.isfinite(values), readings.counts, is_known, conditions)
    sensors.check_cells(log, others, is_known)
    live = sensors.live_sensors(log, others, (target, channels.target), is_known)
    cells = {name: column for name, _, column in others if name in cells}
    findings = [stretch.finding(step_h) for stretch in frozen.stretches[-3:]]
    findings += checked.findings + collapses
    changed = [unexplained(each, drivers, time_h, fitted, step_h) for each in conditions]
    findings += account.condition_findings(changed, corrected, time_h, fitted)
    translated = int((readings.elsewhere & np.isfinite(values) & is_known).sum())
    notes = account.reference_notes(log, target, reference, setting, translated, bool(free))
    notes += account.correction_notes(conditions, corrected, setting, translated)
    notes += [f"The stack is taken for an electrolyser, because {why}."] if electrolyser else []
    notes += [meter.note] if meter else []
    offset_h = meter.first_h if meter and settings.age_offset_h is None else settings.age_offset_h
    at_current = load == "current" and log.current_unit == "A"
    record = Record(
        time_h=time_h,
        values=values,
        load_h=load_h,
        step_h=step_h,
        target=target,
        unit=_target_unit(log, role),
        logged_prefix=_logged_prefix(log, target, role),
        sensors=live,
        cell_voltages=correct_cells(cells, corrected, readings, fitted, setting),
        starts_h=runs.start_h,
        rests_h=time_h[rests],
        late_h=log.late_h.reindex(steps, fill_value=0.0).to_numpy()[: len(steps) * sparse],
        cells=settings.cells or sensors.count_cells(others, is_known),
        area_cm2=settings.area_cm2 or sensors.area_cm2(log, others, is_known),
        reference_current=reference.load if reference and at_current else None,
        age_offset_h=offset_h or 0.0,
        name=log.name,
        simulated=log.simulated,
        control=control,
        axis=log.axis,
        conditions=tuple(condition.name for condition in conditions if condition.name in live),
        doubts=corrected.doubts | checked.doubts | (free.doubts if free else {}),
        findings=most_serious_first(findings),
        electrolyser=electrolyser,
        notes=tuple(notes),
        masks=named_masks(log, values, corrected, readings, steps, frozen.steps),
        condition_effect=condition_effect(conditions, corrected, readings, clock, fitted, setting),
        other_loads=free.other_loads if free else {},
        season=SEASON * corrected.level if free and not shows_weather(conditions) else 0.0,
        began=log.began,
        stood_h=max(log.last_h - float(time_h[-1] + step_h), 0.0),
    )
    if not meter and (in_gaps := doubt_in_gaps(log, record, known_until * step_h)):
        doubts = {**record.doubts, "the hours under load in gaps": in_gaps[0]}
        record = replace(record, doubts=doubts, notes=(*notes, in_gaps[1]))
    return record


def _rated_current(log: Log, holds: pd.DataFrame, known_until: int) -> float | None:
    """The reference for a voltage or a power under a load that varies freely. Otherwise None."""
    channels = log.channels
    if not (
        channels.current_unit and channels.has_voltage and channels.target in ("voltage", "power")
    ):
        return None
    known = known_rows(log, holds[holds["readings"] > 0], known_until)
    if not varies_freely(known):
        return None
    rated, highest = abs(log.settings.reference_current or rated_load(known)), known["load"].max()
    if not highest / _FURTHEST[0] < rated < highest * _FURTHEST[1]:
        raise UserError(
            f"data.reference_current is {rated:g} A, but the stack runs at up to {highest:.3g} A. "
            "Give a current nearer to its loads, in A."
        )
    return rated


def _reference(log: Log, holds: pd.DataFrame, known_until: int) -> Reference:
    known = known_rows(log, holds[holds["readings"] > 0], known_until)
    jitter = float(known_rows(log, log.reduced.steps, known_until)["jitter"].median())
    reference = choose_reference(known, jitter, log.settings.reference_current, log.step_h)
    if not reference.holds(known["load"]).any():
        levels = sorted(find_levels(known)[:8])
        raise UserError(
            f"The stack never holds {reference.load:g} A in the hours that are learnt from. "
            f"Set data.reference_current to one of {', '.join(f'{v.current:g}' for v in levels)}."
        )
    return reference


def _first_step(log: Log) -> int:
    """The record starts after a break-in that `data.exclude_h` leaves out."""
    start_h = log.start_h
    for span_start_h, span_end_h in sorted(log.settings.exclude_h):
        if span_start_h <= start_h:
            start_h = max(start_h, min(span_end_h, log.end_h))
    return int(step_of(start_h, log.step_h))


def _rest_rows(
    runs: Runs, steps: NDArray[np.int64], known_until: int, step_h: float
) -> NDArray[np.intp]:
    rested = np.searchsorted(steps, step_of(runs.long_rest_ends(known_until * step_h), step_h))
    return np.unique(rested[(rested > 0) & (rested < len(steps))])


def _clock(
    steps: NDArray[np.int64], load_h: Floats, rests: NDArray[np.intp], runs: Runs, step_h: float
) -> StepClock:
    rested = np.isin(np.arange(len(steps)), rests)
    starts = np.searchsorted(runs.start_h, (steps + 1 - TIME_TOLERANCE) * step_h)
    return StepClock(steps, np.cumsum(load_h) - load_h, rested, starts, step_h)


def _target_unit(log: Log, role: str) -> str:
    units = {"voltage": "V", "cell": "V", "power": "W", "density": "A/cm²"}
    units["current"] = log.current_unit or "A"
    own_unit = next((c.unit for c in log.columns if c.name == log.channels.target), "")
    return units.get(role, own_unit)


def _logged_prefix(log: Log, target: str, role: str) -> str:
    """The prefix of the unit from which the reader converted the target: "m" for mV."""
    units = [column.unit for column in log.columns if column.role == role]
    if not units or role not in ("voltage", "cell", "power", "current", "density"):
        return ""
    size = size_of(role, log.units.get(target, units[0]))
    return next((prefix for prefix, own in PREFIXES.items() if own == size), "")
