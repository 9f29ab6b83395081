"""What a campaign keeps of one test: its lasting loss at a few points, and its exposure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.ageing.status import Status, in_recorded_unit, plausible
from fcjax.blocks.arrays import Floats
from fcjax.config.settings import Settings
from fcjax.data.direction import health_sign, is_electrolyser
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.studies.stacks.exposure import AMOUNTS, condensed, logged_exposure, recorded_exposure
from fcjax.studies.stacks.member import StackFacts, facts_of

POINTS = 24
# Readings past so many allowances say little of life, and are dropped if this many points remain.
PAST_THE_END, LEAST_POINTS = 1.3, 8
START_ERROR = 1e-3  # of the initial value: how far a log's first hours may lie off its path


@dataclass(frozen=True, eq=False)
class Trial(StackFacts):
    electrolyser: bool
    current_unit: str
    allowance: float  # the change at which life ends, in the target's unit
    threshold: float  # the level that it then has
    age_h: list[float]  # [points]
    fall: list[float]  # [points] from the initial value, in allowances
    biases: list[Floats]  # errors that `fall` may hold, each times a standard normal number
    exposure: dict[str, list]  # a table's columns, with the `point` by which each row had passed


def _lasting_values(status: Status) -> tuple[Floats, list[Floats]]:
    """The record's values without reversible loss, and the systematic errors that they may hold.

    Values are NaN during a break-in and after a collapse.
    """
    past, rates, now = status.past, status.rates, status.rates.posterior
    cleared_h = np.append(0, past.operating_h[past.row_at(rates.full_recoveries_h)])
    since_h = past.read_h - cleared_h[np.searchsorted(cleared_h, past.read_h, "right") - 1]
    # No more is taken for reversible than a recovery has been seen to give back.
    most = max((each.given_back for each in rates.recoveries), default=0.0)
    reversible = np.interp(since_h, now.build_up_h, now.build_up).clip(max=max(most, 0.0))
    values = past.values + status.sign * reversible
    values[rates.events.collapse_row :] = np.nan
    if (end_h := rates.break_in_end_h) and end_h < np.median(past.time_h):
        values[past.time_h < end_h] = np.nan
    biases = [np.full(len(past), START_ERROR * status.initial.value + most), reversible / 3]
    for shift in rates.events.shifts:
        after_h = past.read_h - np.interp(shift.time_h, past.time_h, past.operating_h)
        begun = (after_h / max(shift.ramp_h, 1e-9)).clip(0, 1) * (after_h < shift.lasts_h)
        biases.append(3 * shift.size * begun)
    return values, biases


def _allowance(past: Record, initial: float, settings: Settings) -> tuple[float, float]:
    """The change from `initial` to the first end of life, and 1 for a fall or -1 for a rise."""
    percents, values = settings.life.losses_percent, settings.life.threshold
    threshold = in_recorded_unit(past, values[0], initial) if values and not percents else None
    if threshold is None and initial:
        return abs(initial) * (percents[0] if percents else 10.0) / 100, health_sign(past)
    if threshold is None or threshold == initial or not plausible(past, threshold, initial):
        raise UserError(
            f"The {past.target} starts at {initial:.4g} {past.unit}. Give the value at which life "
            "ends in life.threshold, in that unit and for the whole stack."
        )
    return abs(initial - threshold), float(np.sign(initial - threshold))


def _exposure_by_point(
    past: Record, log: Log | None, stresses: Sequence[str], point_rows: np.ndarray
) -> pd.DataFrame:
    """The table of exposure, whose column `point` is the first of `point_rows` after each row."""
    steps = step_of(past.time_h, past.step_h)
    end, point_steps = int(steps[-1]) + 1, steps[point_rows]
    table = logged_exposure(log, stresses, end) if log else recorded_exposure(past, stresses)
    table = table[table["step"].between(steps[0], steps[-1])]
    if len(past.late_h):  # a check-up's row gives the stresses since the one before
        table = table[table["hours"] > 0].drop_duplicates("step")
        table = table.assign(hours=np.diff(np.interp(table["step"], steps, past.read_h), prepend=0))
    table = condensed(table.assign(point=np.searchsorted(point_steps, table["step"])), "point")
    # Hours that only a meter shows, or that came before the log, are taken to be like the rest.
    if not len(past.late_h):
        ran_h = np.bincount(np.searchsorted(point_steps, steps), past.load_h)[table["point"]]
        more = ran_h / table.groupby("point")["hours"].transform("sum").clip(lower=1e-9)
        table[AMOUNTS] = table[AMOUNTS].mul(more.clip(lower=1), axis=0)
    if past.age_offset_h:
        before = table[AMOUNTS] * past.age_offset_h / table["hours"].sum()
        table = condensed(pd.concat([table, table.assign(point=0, **before)]), "point")
    return table


def trial_for(name: str, settings: Settings, log: Log | None, known: Record | Status) -> Trial:
    """One stack as a test, from its `Status`, or from a record of check-ups taken as they are."""
    initial: float | None
    if isinstance(known, Status):
        past, initial = known.past, known.initial.value
        values, biases = _lasting_values(known)
    else:
        past, initial, values, biases = known, settings.life.initial, known.values, []
    read = np.flatnonzero(np.isfinite(values))
    if len(read) < 2:
        raise UserError("A test needs two readings or more.")
    if initial is None:
        initial = float(values[read[0]])
        if unseen_h := past.age_offset_h + past.read_h[read[0]]:  # it aged before that reading
            biases = [np.full(len(past), np.nanstd(values) * 3 * unseen_h / past.read_h[-1])]
    biases += [np.nan_to_num(doubt) for doubt in past.doubts.values()]
    allowance, sign = _allowance(past, initial, settings)
    fall = (initial - values) / allowance
    read = read[past.age_offset_h + past.read_h[read] > 0]
    within = np.flatnonzero(np.abs(fall[read]) < PAST_THE_END)
    read = read[: max(within.max(initial=0) + 2, LEAST_POINTS)]
    # Blocks of an odd size, so that each one's mean belongs to its middle reading.
    size = -(-len(read) // POINTS) | 1
    blocks = read[len(read) % size :].reshape(-1, size)
    middles = blocks[:, size // 2]
    return Trial(
        **facts_of(past),
        name=name,
        sign=sign,
        initial=initial,
        electrolyser=is_electrolyser(past),
        current_unit=log.current_unit if log else "A",
        allowance=allowance,
        threshold=initial - sign * allowance,
        age_h=(past.age_offset_h + past.read_h[middles]).tolist(),
        fall=fall[blocks].mean(axis=1).tolist(),
        biases=[bias[blocks].mean(axis=1) / allowance for bias in biases],
        exposure=_exposure_by_point(past, log, settings["duty.stresses"], middles).to_dict("list"),
    )
