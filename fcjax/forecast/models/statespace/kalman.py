"""The model's equations, and a robust Kalman filter that runs all candidates at once.

    reading = level + fast + slow + transient + noise

`level` falls by `slope` and never comes back. `fast` and `slow` are reversible loss: each
relaxes towards its own full size, and a recovery sets it to zero. `transient` reverts to zero by
itself. Candidates lie on the last axis, which keeps the small matrices vectorised.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fcjax.blocks.kernels import as_one_kernel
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


_CLEARED = np.isin(np.arange(STATES), (FAST, SLOW, TRANSIENT))[:, None]


class Step(NamedTuple):
    """What one row does, each as [states, candidates]. It is the same for every row."""

    kept: Array  # the share of each state that stays
    fed: Array  # and the share of the next state that it gains
    shocks: Array  # the variance that it gains
    recovery_shocks: Array  # likewise, after a recovery
    dip_shocks: Array  # and besides, for each squared depth of a dip
    recovery_dip_shocks: Array


def step_of(dynamics: Dynamics) -> Step:
    def by_state(values: dict[int, Any], rest: float = 0.0) -> Array:
        each = (values.get(state, rest) for state in range(STATES))
        return jnp.stack([jnp.broadcast_to(value, dynamics.noise.shape) for value in each])

    fast, slow = -jnp.expm1(-1 / dynamics.fast_rows), -jnp.expm1(-1 / dynamics.slow_rows)
    renewed = -jnp.expm1(-2 / dynamics.transient_rows)
    slow_rows = -jnp.expm1(-2 / dynamics.slow_rows) * dynamics.slow_rows / 2
    always = {LEVEL: dynamics.level**2, SLOPE: dynamics.slope**2}
    at_recovery = {
        LEVEL: dynamics.level**2 + dynamics.level_at_recovery**2,
        FAST: dynamics.fast_at_recovery**2,
        FAST_FULL: dynamics.full_at_recovery**2,
        SLOW_FULL: (dynamics.full_at_recovery / dynamics.slow_reached / 2) ** 2,
        TRANSIENT: dynamics.transient**2,
    }
    between = {SLOW: dynamics.slow**2 * slow_rows, TRANSIENT: dynamics.transient**2 * renewed}
    passing, damage = jnp.exp(-1 / dynamics.transient_rows), dynamics.dip_damage * renewed
    return Step(
        by_state({FAST: 1 - fast, SLOW: 1 - slow, TRANSIENT: passing}, rest=1.0),
        by_state({LEVEL: 1.0, FAST: fast, SLOW: slow}),
        by_state(always | between),
        by_state(always | at_recovery),
        by_state({LEVEL: damage, TRANSIENT: dynamics.dip_growth * renewed}),
        by_state({LEVEL: damage, TRANSIENT: dynamics.dip_growth}),
    )


def move(state: Array, step: Step, recovery: Array, axis: int = -2) -> Array:
    """The expected states, which lie along `axis`, a row later. `recovery` is 1 after one."""
    left = 1 - recovery * _CLEARED
    kept, fed = (
        jnp.expand_dims(left * part, range(1, -1 - axis)) for part in (step.kept, step.fed)
    )
    widths = [(0, 0, 0)] * state.ndim
    widths[axis] = (-1, 1, 0)
    return kept * state + fed * jax.lax.pad(state, jnp.zeros((), state.dtype), widths)


def shock_variance(step: Step, recovery: Array, dip: Array | float = 0.0) -> Array:
    """What each state's variance gains in a row. The deeper a dip, the faster it moves."""
    usual = step.shocks + dip**2 * step.dip_shocks
    return usual + recovery * (step.recovery_shocks + dip**2 * step.recovery_dip_shocks - usual)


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


def _filter(
    start: Filtered, rows: tuple, each_row: Step, noise: Array, sign: Array, tail: float, keep: bool
) -> tuple[Filtered, Filtered]:
    is_transient = jnp.eye(STATES)[:, TRANSIENT, None]

    def step(carry: Filtered, value: Array, observed: Array, recovery: Array) -> Filtered:
        (mean, covariance), likelihood, last_innovation = carry
        dip = jnp.maximum(-sign * mean[TRANSIENT], 0)
        mean = move(mean, each_row, recovery)
        covariance = move(move(covariance, each_row, recovery, axis=-3), each_row, recovery)
        covariance += _diagonal(shock_variance(each_row, recovery, dip))

        miss = jnp.where(observed, value - read(mean), 0)
        shared = read(covariance)
        variance = jnp.maximum(read(shared), 0) + noise**2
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

    def unless_padding(carry: Filtered, row: tuple) -> tuple[Filtered, Any]:
        later = jax.lax.cond(row[0], step, lambda carry, *_: carry, carry, *row[1:])
        return later, later if keep else None

    return jax.lax.scan(unless_padding, start, rows)


def run_filter(
    history: History, scales: Scales, dynamics: Dynamics, tail: float = TAIL, keep: bool = True
) -> tuple[Filtered, Filtered]:
    """The filter at the newest row and, if they are to be kept, at every row.

    An innovation widens `transient` just enough to explain itself, which gives Student-t tails. A
    very large one is put down to noise, unless the reading before it agreed.
    """
    zeros = jnp.zeros_like(dynamics.noise)
    start = Filtered(first_belief(scales, dynamics), zeros, zeros)
    rows = history.valid, history.values, history.observed, history.recovery
    loop = as_one_kernel(functools.partial(_filter, tail=tail, keep=keep), wanted=not keep)
    return loop(start, rows, step_of(dynamics), dynamics.noise, scales.sign)
