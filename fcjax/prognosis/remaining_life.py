"""The lives that a user asks for: to each threshold, to a cell's, and against a target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcjax.ageing.schedule import Plan
from fcjax.errors import UserError
from fcjax.forecast.fit import Fitted, fit_at
from fcjax.models.registry import LIFE_MODEL, build
from fcjax.prognosis.cell_life import cell_lives
from fcjax.prognosis.life import against_target, end_of_life
from fcjax.prognosis.projection import Projection, project
from fcjax.prognosis.status import Status, status_at
from fcjax.record import Record


@dataclass(frozen=True)
class EndOfLife:
    """The `life.*` settings that say when life ends, and how long it has to be."""

    loss_percent: Sequence[float] = (10,)
    thresholds: Sequence[float] = ()
    cell_threshold: float | None = None
    target_h: float | None = None


def life_model(status: Status, seed: int = 0) -> Fitted:
    """The model that stands in for one with no underlying level."""
    model = build(LIFE_MODEL, status.past.step_h)
    return fit_at(
        model, status.past, status.schedule.as_of_h, status.schedule.past_h.tolist(), seed=seed
    )


def lives(
    status: Status, end: EndOfLife, fitted: Fitted, least_h: float = 0.0, with_fan: bool = False
) -> Projection:
    if end.target_h is not None and not end.target_h > 0:
        raise UserError(f"life.target_h is {end.target_h}. Give hours under load, above zero.")
    least_h = max(least_h, (end.target_h or 0.0) - status.age_h)
    limits = end_of_life(status, end.loss_percent, end.thresholds)
    found = project(status, limits, fitted, least_h=least_h, with_fan=with_fan)
    operating, recovered = (
        tuple(against_target(life, status, end.target_h, is_operating) for life in each)
        for each, is_operating in ((found.life, True), (found.life_recovered, False))
    )
    if end.cell_threshold is not None:
        by_cell = cell_lives(status, end.cell_threshold, end.target_h, fitted, least_h)
        operating, recovered = (*operating, by_cell[0]), (*recovered, by_cell[1])
    return replace(found, life=operating, life_recovered=recovered)


def remaining_life(
    record: Record,
    origin_h: float,
    plan: Plan = None,
    *,
    loss_percent: Sequence[float] = (10,),
    thresholds: Sequence[float] = (),
    cell_threshold: float | None = None,
    target_h: float | None = None,
    initial: float | None = None,
    fitted: Fitted | None = None,
) -> Projection:
    """The hours under load from an origin until the underlying level reaches each threshold.

    Args:
        record: What it holds from `origin_h` on is not seen.
        origin_h: The origin, on the record's clock.
        plan: The hours of recoveries, past and planned. None detects them.
        loss_percent: Thresholds, as loss from the initial value.
        thresholds: More of them, in the target's unit.
        cell_threshold: One more, in V, for whichever cell gets there first.
        target_h: A required life, in hours under load from the start of life.
        initial: The value from which loss is counted. Unset: from the record.
        fitted: A model that has `levels`. Unset: the hybrid model.

    Returns:
        `life` and `life_recovered`, each with `q05_h`, `q50_h`, `q95_h`, `at_present_rate_h` and
        `p_reaches_target` for each threshold.
    """
    status = status_at(record, origin_h, plan, initial)
    end = EndOfLife(loss_percent, thresholds, cell_threshold, target_h)
    return lives(status, end, fitted or life_model(status))
