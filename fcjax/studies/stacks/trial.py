"""One test, as plain numbers that can be stored and sent: its loss, and what it was exposed to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.ageing.status import Status, plausible
from fcjax.blocks.arrays import Floats
from fcjax.data.direction import health_sign, is_electrolyser
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.studies.stacks.exposure import AMOUNTS, condensed, logged_exposure, recorded_exposure

POINTS = 24
# What a stack does past so many allowances says little of its life, once it has a few readings.
PAST_THE_END, LEAST_POINTS = 1.3, 8
FEW_READINGS = 100  # up to this many check-ups are taken as they are
START_DOUBT = 1e-3  # of the initial value: how far a log's first hours may lie off its path


@dataclass(frozen=True)
class Trial:
    name: str
    target: str
    unit: str
    axis: str
    simulated: bool
    electrolyser: bool
    cells: int | None
    area_cm2: float | None
    current: float | None  # at which health is read
    current_unit: str
    sign: float
    initial: float
    allowance: float  # the change at which life ends, in the target's unit
    age_h: list[float]
    fall: list[float]  # from the initial value, in allowances
    doubts: list[list[float]]  # patterns that may be in `fall`, each of unknown sign
    exposure: dict[str, list]  # its columns, and the `point` by which each row had passed

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.exposure, dtype=float)


def has_few_readings(record: Record) -> bool:
    """Check-ups show no recoveries, shifts or break-in, so the model of the past is not needed."""
    return bool(np.isfinite(record.values).sum() <= FEW_READINGS)


def _lasting(status: Status) -> tuple[Record, Floats, list[Floats]]:
    """The record, its values without reversible loss, and the shifts that may be in them."""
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
    doubts = [np.full(len(past), START_DOUBT * status.initial.value + most), reversible / 3]
    for shift in rates.events.shifts:
        after_h = past.read_h - np.interp(shift.time_h, past.time_h, past.operating_h)
        begun = (after_h / max(shift.ramp_h, 1e-9)).clip(0, 1) * (after_h < shift.lasts_h)
        doubts.append(3 * shift.size * begun)
    return past, values, doubts


def _allowance(past: Record, initial: float, loss_percent: float, threshold: float | None) -> float:
    if threshold is None and initial:
        return abs(initial) * loss_percent / 100
    if threshold is None or threshold == initial or not plausible(past, threshold, initial):
        raise UserError(
            f"The {past.target} starts at {initial:.4g} {past.unit}. Give the value at which life "
            "ends in life.threshold, in that unit and for the whole stack."
        )
    return abs(initial - threshold)


def trial_of(
    name: str,
    log: Log | None,
    known: Record | Status,
    stresses: Sequence[str],
    loss_percent: float = 10.0,
    threshold: float | None = None,
    initial: float | None = None,
) -> Trial:
    if isinstance(known, Status):
        (past, values, doubts), initial = _lasting(known), known.initial.value
    else:
        past, values, doubts = known, known.values, []
    read = np.flatnonzero(np.isfinite(values))
    if len(read) < 2:
        raise UserError("A test needs two readings or more.")
    if initial is None:
        initial = float(values[read[0]])
        if unseen_h := past.age_offset_h + past.read_h[read[0]]:  # it had aged by then
            doubts = [np.full(len(past), np.nanstd(values) * 3 * unseen_h / past.read_h[-1])]
    allowance = _allowance(past, initial, loss_percent, threshold)
    fall = (initial - values) / allowance
    read = read[past.age_offset_h + past.read_h[read] > 0]
    within = np.flatnonzero(np.abs(fall[read]) < PAST_THE_END)
    read = read[: max(within.max(initial=0) + 2, LEAST_POINTS)]
    # Blocks of an odd size, so that each one's mean belongs to its middle reading.
    size = -(-len(read) // POINTS) | 1
    blocks = read[len(read) % size :].reshape(-1, size)
    middles = blocks[:, size // 2]

    steps = step_of(past.time_h, past.step_h)
    end = int(steps[-1]) + 1
    table = logged_exposure(log, stresses, end) if log else recorded_exposure(past, stresses)
    table = table[table["step"].between(steps[0], steps[-1])]
    if len(past.late_h):  # a check-up's row gives the stresses since the one before
        table = table[table["hours"] > 0].drop_duplicates("step")
        table = table.assign(hours=np.diff(np.interp(table["step"], steps, past.read_h), prepend=0))
    table = condensed(table.assign(point=np.searchsorted(steps[middles], table["step"])), "point")
    # Hours that only a meter shows are taken to have been like the logged ones.
    if not len(past.late_h):
        ran_h = np.bincount(np.searchsorted(steps[middles], steps), past.load_h)[table["point"]]
        more = ran_h / table.groupby("point")["hours"].transform("sum").clip(lower=1e-9)
        table[AMOUNTS] = table[AMOUNTS].mul(more.clip(lower=1), axis=0)
    if past.age_offset_h:
        before = table[AMOUNTS] * past.age_offset_h / table["hours"].sum()
        table = condensed(pd.concat([table, table.assign(point=0, **before)]), "point")
    doubts += [np.nan_to_num(doubt) for doubt in past.doubts.values()]
    return Trial(
        name=name,
        target=past.target,
        unit=past.unit,
        axis=past.axis,
        simulated=past.simulated,
        electrolyser=is_electrolyser(past),
        cells=past.cells,
        area_cm2=past.area_cm2,
        current=past.reference_current,
        current_unit=log.current_unit if log else "A",
        sign=health_sign(past) if threshold is None else float(np.sign(initial - threshold)),
        initial=initial,
        allowance=allowance,
        age_h=(past.age_offset_h + past.read_h[middles]).tolist(),
        fall=fall[blocks].mean(axis=1).tolist(),
        doubts=[(doubt[blocks].mean(axis=1) / allowance).tolist() for doubt in doubts],
        exposure=table.to_dict("list"),
    )
