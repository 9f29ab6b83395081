"""Levels ahead, and when they cross a threshold, from a posterior and a pace. Pure JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fcjax.ageing.paths import Pace
from fcjax.ageing.result import Posterior

# A recovery's trough is read this share of its time before it.
JUST_BEFORE = 1e-5


class Recoveries(NamedTuple):
    """When the full recoveries will come.

    Attributes:
        ahead_h: [recoveries] hours under load from now, rising. Pad it with infinity.
        spacing_h: The hours between those that follow the last one. Only their troughs count.
            Infinity where none follow.
    """

    ahead_h: Any = (jnp.inf,)
    spacing_h: Any = jnp.inf


def levels_ahead(
    posterior: Posterior, pace: Pace, recoveries: Recoveries, ahead_h: Array
) -> tuple[Array, Array]:
    """The underlying levels to come, without noise or passing dips.

    Args:
        posterior: Where the stack stands, as `degradation_rates` gives it.
        pace: How its rate goes on.
        recoveries: Those to come.
        ahead_h: [times] hours under load from now.

    Returns:
        The recovered level and the operating level, each as [times, draws].
    """
    now, ahead_h, listed_h = posterior, jnp.asarray(ahead_h), jnp.asarray(recoveries.ahead_h)
    times_h, table_h = map(jnp.asarray, pace)
    after = jnp.searchsorted(times_h, ahead_h).clip(1, len(times_h) - 1)
    share = (ahead_h - times_h[after - 1]) / (times_h[after] - times_h[after - 1])
    equivalent_h = table_h[after - 1] + share[:, None] * (table_h[after] - table_h[after - 1])
    recovered = now.level - now.sign * now.rate * equivalent_h

    def built(since_h: Array) -> Array:
        return jnp.interp(since_h, jnp.asarray(now.build_up_h), jnp.asarray(now.build_up))

    passed = jnp.searchsorted(listed_h, ahead_h, side="right")
    since_h = ahead_h - jnp.append(0, listed_h)[passed]
    beyond = (passed == jnp.isfinite(listed_h).sum()) & (passed > 0)
    since_h = jnp.where(beyond, jnp.minimum(since_h, recoveries.spacing_h), since_h)
    growth = jnp.where(passed, built(since_h), built(now.since_h + since_h) - built(now.since_h))
    reversible = (passed == 0)[:, None] * now.reversible + growth[:, None] * now.severity
    # Reversible loss levels off: past the longest run so far, it grows as the logarithm of time.
    shown_h, run_h = jnp.maximum(now.since_h, 1.0), since_h + (passed == 0) * now.since_h
    slowed_h = jnp.minimum(run_h, shown_h) + shown_h * jnp.log(jnp.maximum(run_h / shown_h, 1))
    reversible += (slowed_h - run_h + since_h)[:, None] * now.reversible_rate
    return recovered, recovered - now.sign * reversible


def turning_hours(pace: Pace, recoveries: Recoveries) -> Array:
    """The hours of the pace and both sides of each recovery. Levels are linear between them."""
    listed_h = jnp.minimum(jnp.asarray(recoveries.ahead_h), pace.ahead_h[-1])
    return jnp.sort(jnp.concatenate([pace.ahead_h, listed_h * (1 - JUST_BEFORE), listed_h]))


def first_crossings(ahead_h: Array, margins: Array) -> Array:
    """When each column of `margins` [times, draws] first falls to zero; inf if it never does."""
    crossed = margins <= 0
    at, draws = crossed.argmax(axis=0), jnp.arange(margins.shape[1])
    previous = jnp.maximum(at - 1, 0)
    above, below = margins[previous, draws], margins[at, draws]
    share = above / jnp.where(above > below, above - below, jnp.inf)
    hours = ahead_h[previous] + share * (ahead_h[at] - ahead_h[previous])
    return jnp.where(crossed.any(axis=0), hours, jnp.inf)


@jax.jit
def lives(
    posterior: Posterior, pace: Pace, recoveries: Recoveries, threshold: Array
) -> tuple[Array, Array]:
    """The hours under load until each draw's level first reaches a threshold.

    Args:
        posterior: Where the stack stands, as `degradation_rates` gives it.
        pace: How its rate goes on.
        recoveries: Those to come.
        threshold: The level at which life ends.

    Returns:
        The lives by the recovered level and by the operating level, each as [draws]. One is
        infinite where it is not reached within the pace's hours.

    >>> import numpy as np
    >>> stack = Posterior(sign=1, level=np.array([0.65]), rate=np.array([1e-5]))
    >>> steady = Pace(np.array([0.0, 1e5]), np.array([[0.0], [1e5]]))
    >>> round(float(lives(stack, steady, Recoveries(), 0.6)[0][0]))
    5000
    """
    ahead_h = turning_hours(pace, recoveries)
    margin = posterior._replace(level=posterior.level - threshold)
    recovered, operating = (
        first_crossings(ahead_h, posterior.sign * level)
        for level in levels_ahead(margin, pace, recoveries, ahead_h)
    )
    return recovered, operating
