"""Forecasts under two recovery schedules, side by side."""

from dataclasses import dataclass, replace

import numpy as np

from fcjax.ageing.life.result import Life
from fcjax.blocks.arrays import MEDIAN, Floats
from fcjax.data.record import Record
from fcjax.data.schedule import Schedule, recovery_spacing
from fcjax.errors import UserError
from fcjax.forecast.calibrate import Calibration, quantiles
from fcjax.forecast.fit import Fitted
from fcjax.forecast.issue import forecast_at

ASSUMPTION = (
    "This assumes that each recovery clears the reversible loss as those in the record did, "
    "takes no operating time, and neither speeds nor slows irreversible ageing. The record "
    "cannot confirm that for a schedule it has not run."
)


@dataclass(frozen=True, eq=False)
class Scenario:
    label: str
    spacing_h: float | None
    recoveries_h: Floats  # those within the horizon
    time_h: Floats
    quantiles: Floats  # [len(QUANTILES), horizon]
    mean: float  # of the median forecast over the horizon
    life: tuple[Life, ...]  # at the operating level; the recovered level's does not change


@dataclass(frozen=True, eq=False)
class Planning:
    present: Scenario
    alternative: Scenario
    assumption: str = ASSUMPTION


def twice_as_often(schedule: Schedule) -> Schedule | None:
    """One more recovery midway between each two. None where there is no spacing to halve."""
    if schedule.spacing_h is None or schedule.spacing_h < 2 * schedule.step_h:
        return None
    planned_span_h = np.max(schedule.planned_h, initial=schedule.as_of_h) - schedule.as_of_h
    coming = schedule.future_h(planned_span_h + 2 * schedule.spacing_h)
    known = np.concatenate([schedule.past_h[-1:], coming])
    hours = np.union1d(coming, (known[:-1] + known[1:]) / 2)
    return replace(
        schedule, planned_h=hours[hours >= schedule.as_of_h], spacing_h=schedule.spacing_h / 2
    )


def replanned(schedule: Schedule, plan: Floats) -> Schedule:
    """The same past with other recoveries to come, which then go on at their own spacing."""
    hours = np.unique(plan)
    coming = hours[hours >= schedule.as_of_h]
    if not np.isfinite(hours).all() or (len(hours) and not len(coming)):
        raise UserError(
            f"The alternative plan has no recovery at or after the origin, {schedule.as_of_h:g} h. "
            "Give hours on the log's clock, or an empty plan for no more recoveries."
        )
    spacing_h = recovery_spacing(
        coming if len(coming) > 1 else np.append(schedule.past_h[-1:], coming)
    )
    spacing_h = spacing_h and max(spacing_h, schedule.step_h)
    return replace(schedule, planned_h=coming, spacing_h=spacing_h, given=True)


def scenario(
    label: str,
    schedule: Schedule,
    life: tuple[Life, ...],
    fitted: Fitted,
    past: Record,
    steps: int,
    calibration: Calibration,
) -> Scenario:
    span_h = steps * schedule.step_h
    coming = schedule.future_h(span_h)
    # A last entry beyond the horizon keeps the plan from being continued within it.
    plan = [*schedule.past_h, *coming, schedule.as_of_h + 2 * span_h / schedule.duty]
    forecast = forecast_at(fitted, past, schedule.as_of_h, steps, plan)
    bands = quantiles(forecast, calibration)
    mean = float(bands[MEDIAN].mean())
    return Scenario(label, schedule.spacing_h, coming, forecast.time_h, bands, mean, life)
