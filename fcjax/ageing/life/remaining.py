"""The lives that a user asks for: to each threshold, to a cell's, and against a target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from fcjax.ageing.life.cell_life import cell_lives
from fcjax.ageing.life.prospects import Prospects, prospects_of
from fcjax.ageing.life.result import Life, dated, end_of_life
from fcjax.ageing.life.verdict import against_target
from fcjax.ageing.paths import AHEAD, DRAWS, Pace
from fcjax.ageing.priors import GivenPriors
from fcjax.ageing.status import Status, status_at
from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.errors import UserError
from fcjax.forecast.fit import Fitted, compiled, keys
from fcjax.forecast.preparation import prepare


@dataclass(frozen=True)
class EndOfLife:
    """The `life.*` settings that say when life ends, and how long it has to be."""

    loss_percent: Sequence[float] = (10,)
    thresholds: Sequence[float] = ()
    cell_threshold: float | None = None
    target_h: float | None = None


@dataclass(frozen=True, eq=False)
class RemainingLife:
    life: tuple[Life, ...]  # at the operating level, one for each threshold
    life_recovered: tuple[Life, ...]
    prospects: Prospects  # what went into them

    @property
    def reach_h(self) -> float:
        return self.prospects.reach_h


def _model_pace(status: Status, fitted: Fitted) -> Pace:
    """That of a forecaster's own recovered level, once it is told the present rate."""
    model, past, row_h = fitted.forecaster, status.past, status.past.load_h.mean()
    begin, advance = (compiled(function, model.traceable) for function in model.levels or ())
    plan, (start, step) = status.schedule.past_h.tolist(), jax.random.split(keys(fitted.seed)[1])
    known = prepare(past, status.schedule.as_of_h, plan, scaling=fitted.scaling, least=1)
    rate = status.rates.posterior.rate
    per_row = -status.sign * rate * row_h / fitted.scaling.scale
    paths = begin(start, fitted.state, known.history, per_row.astype(np.float32))
    rows = np.diff(status.age_h * AHEAD / row_h, prepend=0).astype(np.float32)
    level = np.asarray(advance(step, paths, rows, 0 * rows)[1], float)[:, 0]
    level = level[:, np.arange(DRAWS) % level.shape[1]]
    return Pace(status.age_h * AHEAD, row_h * (level - level[0]) / np.where(rate, per_row, np.inf))


def lives_at(
    status: Status, end: EndOfLife, fitted: Fitted | None = None, least_h: float = 0.0
) -> RemainingLife:
    if end.target_h is not None and not end.target_h > 0:
        raise UserError(f"life.target_h is {end.target_h}. Give hours under load, above zero.")
    least_h = max(least_h, (end.target_h or 0.0) - status.age_h)
    ahead = prospects_of(status, least_h)
    if fitted and fitted.forecaster.levels:
        ahead = replace(ahead, pace=_model_pace(status, fitted))
    pairs = [
        [
            against_target(life, status, end.target_h, bool(at))
            for at, life in enumerate(ahead.lives(limit))
        ]
        for limit in end_of_life(status, end.loss_percent, end.thresholds)
    ]
    if end.cell_threshold is not None:
        pairs.append(cell_lives(status, end.cell_threshold, end.target_h, least_h))
    recovered, operating = (
        tuple(dated(pair[at], status.calendar) for pair in pairs) for at in (0, 1)
    )
    return RemainingLife(operating, recovered, ahead)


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
    changes_h: Sequence[float] = (),
    priors: GivenPriors = None,
) -> RemainingLife:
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
        fitted: A model whose own `levels` are to set the pace. Unset: the record's shape does.
        changes_h: When something was changed on purpose. Life follows the rate since the last.
        priors: `AgeingPriors`, or only a prior over paths: from `fit_priors`, or its file, or a
            shipped one's name. Unset: by what the health column is.

    Returns:
        `life` and `life_recovered`, each with `q05_h`, `q50_h`, `q95_h`, `at_present_rate_h`,
        `at_present_rate_interval`, `verdict` and `p_reaches_target` for each threshold;
        and the `prospects` that went into them, with the `posterior`, `pace` and `recoveries`
        that `lives` takes.
    """
    if fitted and not (fitted.forecaster.levels or fitted.forecaster.gives_life):
        raise UserError("That model has no `levels`, so it has no say in life. Leave `fitted` out.")
    status = status_at(record, origin_h, plan, initial, changes_h, priors)
    end = EndOfLife(loss_percent, thresholds, cell_threshold, target_h)
    return lives_at(status, end, fitted)
