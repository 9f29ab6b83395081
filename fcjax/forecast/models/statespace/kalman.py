"""The model's equations, and a robust Kalman filter that runs all candidates at once.

    reading = level + fast + slow + transient + noise

`level` falls by `slope` and never comes back. `fast` and `slow` are reversible loss: each
relaxes towards its own full size, and a recovery sets it to zero. `transient` reverts to zero by
itself. Candidates lie on the last axis, which keeps the small matrices vectorised.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fcjax.forecast.models.statespace.priors import Dynamics, Scales
from fcjax.forecast.preparation import History

LEVEL, SLOPE, FAST, FAST_FULL, SLOW, SLOW_FULL, TRANSIENT = range(7)
STATES = 7
TAIL = 5.0  # degrees of freedom of an innovation
OUTLIER = 6.0  # standard deviations beyond which a lone reading is not believed


class Belief(NamedTuple):
    mean: Float[Array, "*rows states candidates"]
    covariance: Float[Array, "*rows states states candidates"]


class Filtered(NamedTuple):
    belief: Belief
    log_likelihood: Float[Array, "*rows candidates"]  # of the readings so far
    innovation: Float[Array, "*rows candidates"]  # standardised; 0 where there is no reading


def move(state: Array, dynamics: Dynamics, rows: Array | float, recovery: Array) -> Array:
    """The expected state `rows` later, after a recovery if `recovery` is 1."""
    level, slope, fast, fast_full, slow, slow_full, transient = state
    kept = 1 - recovery
    return jnp.stack(
        [
            level + slope * rows,
            slope,
            kept * (fast - jnp.expm1(-rows / dynamics.fast_rows) * (fast_full - fast)),
            fast_full,
            kept * (slow - jnp.expm1(-rows / dynamics.slow_rows) * (slow_full - slow)),
            slow_full,
            kept * transient * jnp.exp(-rows / dynamics.transient_rows),
        ]
    )


def shock_variance(dynamics: Dynamics, rows: Array | float, recovery: Array, dip: Array) -> Array:
    """What each state's variance gains in `rows`. The deeper a dip, the faster it moves."""
    renewed = -jnp.expm1(-2 * rows / dynamics.transient_rows)
    slow_rows = -jnp.expm1(-2 * rows / dynamics.slow_rows) * dynamics.slow_rows / 2
    return jnp.stack(
        [
            dynamics.level**2 * rows
            + dynamics.dip_damage * dip**2 * renewed
            + recovery * dynamics.level_at_recovery**2,
            dynamics.slope**2 * rows,
            recovery * dynamics.fast_at_recovery**2,
            recovery * dynamics.full_at_recovery**2,
            (1 - recovery) * dynamics.slow**2 * slow_rows,
            recovery * (dynamics.full_at_recovery / dynamics.slow_reached / 2) ** 2,
            (dynamics.transient**2 + dynamics.dip_growth * dip**2) * jnp.maximum(renewed, recovery),
        ]
    )


def read(state: Array) -> Array:
    return state[LEVEL] + state[FAST] + state[SLOW] + state[TRANSIENT]


def _diagonal(variance: Array) -> Array:
    return jnp.eye(STATES)[:, :, None] * variance


def first_belief(scales: Scales, dynamics: Dynamics) -> Belief:
    """Expects each reversible part to make up about half of a recovery, and little else."""
    half, slow_half = scales.gain / 2, scales.gain / 2 / dynamics.slow_reached
    # Without a recovery, `fast` is free to take up the settling of the first hours.
    settling = jnp.maximum(half, scales.wander)
    none = jnp.zeros(())
    mean = [scales.first, none, none, -scales.sign * half, none, -scales.sign * slow_half, none]
    level = 5 * scales.wander + scales.gain
    spread = [level, 2 * scales.slope, settling, half, half / 2, slow_half, scales.wander]
    variance = jnp.stack(jnp.broadcast_arrays(*spread)) ** 2
    return Belief(jnp.stack(jnp.broadcast_arrays(*mean)), _diagonal(variance))


def run_filter(
    history: History, scales: Scales, dynamics: Dynamics, tail: float = TAIL
) -> tuple[Filtered, Filtered]:
    """The filter at the newest row, and at every row.

    An innovation widens `transient` just enough to explain itself, which gives Student-t tails. A
    very large one is put down to noise, unless the reading before it agreed.
    """
    is_transient = jnp.eye(STATES)[:, TRANSIENT, None]

    def step(carry: Filtered, row: History) -> Filtered:
        (mean, covariance), likelihood, last_innovation = carry
        recovery, observed = row.recovery, row.observed
        dip = jnp.maximum(-scales.sign * mean[TRANSIENT], 0)
        mean = move(mean, dynamics, 1.0, recovery)
        covariance = move(covariance, dynamics, 1.0, recovery).swapaxes(0, 1)
        covariance = move(covariance, dynamics, 1.0, recovery)
        covariance += _diagonal(shock_variance(dynamics, 1.0, recovery, dip))

        miss = jnp.where(observed, row.values - read(mean), 0)
        shared = read(covariance)
        variance = jnp.maximum(read(shared), 0) + dynamics.noise**2
        innovation = miss * jax.lax.rsqrt(variance)
        likelihood -= (
            observed * (jnp.log(variance) + (tail + 1) * jnp.log1p(innovation**2 / tail)) / 2
        )

        extra = variance * jnp.maximum(innovation**2 - 1, 0) / (tail + 1)
        backing = 2 * jnp.maximum(jnp.sign(innovation) * last_innovation, 0)
        outlying = jnp.maximum(jnp.abs(innovation) - backing, 0) / OUTLIER
        widening = is_transient * extra / (1 + outlying**4)
        shared += widening
        weight = observed / (variance + extra)
        mean += shared * weight * miss
        covariance += _diagonal(widening) - shared[:, None] * shared[None] * weight
        return Filtered(Belief(mean, covariance), likelihood, innovation)

    def unless_padding(carry: Filtered, row: History) -> tuple[Filtered, Filtered]:
        return (jax.lax.cond(row.valid, step, lambda carry, _: carry, carry, row),) * 2

    zeros = jnp.zeros_like(dynamics.noise)
    start = Filtered(first_belief(scales, dynamics), zeros, zeros)
    return jax.lax.scan(unless_padding, start, history)
