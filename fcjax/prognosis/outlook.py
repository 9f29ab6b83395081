"""Everything that can be said at one origin about a stack's future."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fcjax.data.direction import health_sign
from fcjax.data.prepare import Prepared, prepare
from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.forecast.calibrate import Calibration
from fcjax.forecast.fit import Fitted
from fcjax.prognosis.evidence import AlphaLambda, alpha_lambda
from fcjax.prognosis.life import Initial, Life, end_of_life, initial_value
from fcjax.prognosis.planning import Planning, replanned, scenario, twice_as_often
from fcjax.prognosis.remaining_life import Fan, Projection, life_model, project


@dataclass(frozen=True, eq=False)
class Outlook:
    """Plain data, in the target's unit. Lives are hours under load after the origin."""

    origin_h: float
    falls: bool  # False where the target rises as the stack ages
    initial: Initial
    life: tuple[Life, ...]  # at the operating level, one for each threshold
    life_recovered: tuple[Life, ...]
    record_h: float  # hours under load before the origin
    reach_h: float  # how far it looked
    fan: Fan
    planning: Planning | None  # None without recoveries to learn from or to move
    alpha_lambda: AlphaLambda | None  # None where the past shows too little loss
    notes: tuple[str, ...]


def outlook(
    fitted: Fitted,
    calibration: Calibration,
    record: Record,
    origin_h: float,
    steps: int,
    plan: Plan = None,
    *,
    loss_percent: Sequence[float] = (10,),
    thresholds: Sequence[float] = (),
    initial: float | None = None,
    alternative_plan: Plan = None,
) -> Outlook:
    """Remaining life, a comparison of schedules and the evidence, from before `origin_h` only.

    `alternative_plan` holds the hours of the recoveries to compare with the present schedule.
    Without it, the comparison is with recovering twice as often.
    """
    deep = fitted if fitted.forecaster.levels else life_model(record, origin_h, plan, fitted.seed)
    prepared = prepare(record, origin_h, plan, scaling=deep.scaling)
    past, schedule = prepared.past, prepared.schedule
    start = initial_value(past, initial)
    limits = end_of_life(past, start.value, loss_percent, thresholds)
    if alternative_plan is None:
        label, other = "Recovering twice as often", twice_as_often(schedule)
    else:
        label, other = "Alternative plan", replanned(schedule, np.asarray(alternative_plan, float))

    projection = project(prepared, limits, deep, min_rows=steps)
    assert projection.fan is not None
    planning = None
    if other is not None and prepared.history.recovery.any():
        changed = project(prepared, limits, deep, schedule=other, min_rows=steps, with_fan=False)
        common = (fitted, prepared, steps, calibration)
        planning = Planning(
            scenario("Present schedule", schedule, projection, *common),
            scenario(label, other, changed, *common),
        )
    return Outlook(
        origin_h=origin_h,
        falls=health_sign(past) > 0,
        initial=start,
        life=projection.life,
        life_recovered=projection.life_recovered,
        record_h=float(past.load_h.sum()),
        reach_h=projection.reach_h,
        fan=projection.fan,
        planning=planning,
        alpha_lambda=alpha_lambda(deep, past, start.value, plan),
        notes=_notes(fitted, prepared, projection),
    )


def _notes(fitted: Fitted, prepared: Prepared, projection: Projection) -> tuple[str, ...]:
    schedule, record_h = prepared.schedule, prepared.past.load_h.sum()
    notes = [f"The search for end of life looked {projection.reach_h:,.0f} h under load ahead."]
    furthest_h = max((life.q50_h or 0.0 for life in projection.life), default=0.0)
    if furthest_h > record_h:
        notes.append(
            f"The answer lies {furthest_h / record_h:.1f} record lengths past the origin. A way "
            "of ageing that the record has not shown yet cannot be foreseen from it."
        )
    if not prepared.history.recovery.any():
        notes.append(
            "The record shows no recovery, so what one would give back is unknown, and the "
            "operating and recovered levels are the same."
        )
    elif schedule.spacing_h is not None:
        after = "After the planned ones, recoveries" if len(schedule.planned_h) else "Recoveries"
        notes.append(f"{after} are assumed to go on every {schedule.spacing_h:.3g} h.")
    else:
        notes.append("One recovery gives no spacing, so no more are assumed.")
    if not fitted.forecaster.levels:
        notes.append("Remaining life comes from the state-space model, whatever model forecasts.")
    return tuple(notes)
