"""What a history says of the present: every candidate's belief, and how far to trust each."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from fcjax.errors import UserError
from fcjax.forecast.models.statespace.importance import weigh
from fcjax.forecast.models.statespace.kalman import LEVEL, SLOPE, Belief, Filtered, run_filter
from fcjax.forecast.models.statespace.priors import (
    Dynamics,
    Priors,
    Scales,
    draw_dynamics,
    scales_of,
)
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Hyperparameters
from fcjax.forecast.training import widened

CANDIDATES = 128
DEFAULTS = {"trust": 0.1, "level_change": 1.0, "slope_change": 1.0, "passing_time": 1.0}
# Rows are far from independent, so the likelihood counts as this many at the most.
MAX_EVIDENCE_ROWS = 1000.0


class FilteredHistory(NamedTuple):
    """In the history's units, at its newest row."""

    belief: Belief
    weights: Float[Array, " candidates"]
    dynamics: Dynamics
    scales: Scales
    steps: Filtered  # the belief, log likelihood and standardised innovation at every row

    @property
    def effective_candidates(self) -> Array:
        """How many candidates carry the weight. Few means that the grid is too coarse."""
        return 1 / (self.weights**2).sum()

    @property
    def level(self) -> Array:
        """The recovered level."""
        return (self.weights * self.belief.mean[LEVEL]).sum()

    @property
    def slope(self) -> Array:
        """Its change per row."""
        return (self.weights * self.belief.mean[SLOPE]).sum()


def filter_history(
    history: History,
    step_h: float = 1.0,
    candidates: int = CANDIDATES,
    settings: Hyperparameters | None = None,
    priors: Priors | None = None,
) -> FilteredHistory:
    """Runs the state-space model's robust Kalman filter, for many candidate dynamics at once.

    Args:
        history: From `prepare`.
        step_h: The record's step.
        candidates: The number of parameter sets.
        settings: Any of trust, level_change, slope_change and passing_time. They may be traced.
        priors: The ranges that the candidates are drawn from.

    Returns:
        Each candidate's `belief` and `weights`, the present `level` and `slope`, every row's
        state in `steps`, and `effective_candidates`.
    """
    if unknown := (settings or {}).keys() - DEFAULTS.keys():
        raise UserError(f"The filter has no setting {sorted(unknown)}. It has {list(DEFAULTS)}.")
    scales, settings = scales_of(history, step_h), {**DEFAULTS, **(settings or {})}
    return filter_at(scales, history, step_h, candidates, settings, priors or Priors())


def filter_at(
    scales: Scales,
    history: History,
    step_h: float,
    candidates: int,
    settings: Hyperparameters,
    priors: Priors,
    keep_steps: bool = True,
) -> FilteredHistory:
    history = widened(history)
    trust = settings["trust"] * jnp.minimum(1, MAX_EVIDENCE_ROWS / scales.rows)

    def tried(units: Array) -> tuple[Array, tuple]:
        dynamics = draw_dynamics(scales, priors, settings, step_h, units)
        (belief, likelihood, _), steps = run_filter(history, scales, dynamics, keep=keep_steps)
        return trust * likelihood, (belief, dynamics, steps)

    weights, (belief, dynamics, steps) = weigh(tried, len(Priors._fields), candidates)
    return FilteredHistory(belief, weights, dynamics, scales, steps)
