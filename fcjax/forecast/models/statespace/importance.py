"""Adaptive importance sampling: each round moves the candidates to where the posterior is.

A uniform prior on the unit cube is a standard normal one in probits, where a quadratic fit to
the log likelihood gives the next round's normal proposal in closed form.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

ROUNDS = 3
LONGEST_STEP, WIDENING, RIDGE = 2.5, 1.05, 1e-3


@functools.cache
def design(dimensions: int, count: int) -> np.ndarray:
    """Normal deviates [dimensions, count]. It is a quadrature grid, so it follows no seed."""
    evenly = np.tile((np.arange(count) + 0.5) / count, (dimensions, 1))
    return ndtri(np.random.default_rng(0).permuted(evenly, axis=1))


def _next_proposal(
    mean: Array, spread: Array, deviates: np.ndarray, likelihood: Array
) -> tuple[Array, Array]:
    finite = jnp.isfinite(likelihood)
    below = jnp.where(finite, likelihood - jnp.max(likelihood, where=finite, initial=-jnp.inf), 0)
    # Hopeless candidates are far from quadratic, so they count for little.
    weights = finite * jnp.exp(below / (1 - below.mean()))
    terms = np.vstack([np.ones_like(deviates[:1]), deviates, deviates**2])
    weighted = terms * weights / weights.sum()
    dot = functools.partial(jnp.dot, precision="highest")
    fit = jnp.linalg.solve(
        dot(weighted, terms.T) + RIDGE * np.eye(len(terms)), dot(weighted, below)
    )
    slope, curvature = fit[1:].reshape(2, -1)
    precision = 1 + jnp.maximum(-2 * curvature, 0) / spread**2
    step = ((slope / spread - mean) / precision).clip(-LONGEST_STEP * spread, LONGEST_STEP * spread)
    return mean + step, WIDENING / jnp.sqrt(precision)


def weigh(
    tried: Callable[[Array], tuple[Array, Any]], dimensions: int, count: int
) -> tuple[Array, Any]:
    """The last round's weights, and whatever else `tried` gave for it.

    `tried` takes points of the unit cube [dimensions, count], and gives each one's log
    likelihood. Too few candidates for the quadratic fit get one round, from the prior.
    """
    deviates = design(dimensions, count)
    rounds = ROUNDS if count > 4 * dimensions else 1

    def one_round(mean: Array, spread: Array) -> tuple[tuple[Array, Array], Array, Any]:
        probits = mean[:, None] + spread[:, None] * deviates
        likelihood, rest = tried(jax.scipy.special.ndtr(probits))
        log_weights = likelihood + (deviates**2 - probits**2).sum(axis=0) / 2
        weights = jax.nn.softmax(jnp.where(jnp.isfinite(likelihood), log_weights, -jnp.inf))
        proposal = _next_proposal(mean, spread, deviates, jax.lax.stop_gradient(likelihood))
        return proposal, weights, rest

    # Traced once for every round, since compiling the filter takes longer than running it.
    one_round, prior = jax.jit(one_round), (jnp.zeros(dimensions), jnp.ones(dimensions))
    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_round, *prior))
    last, _ = jax.lax.scan(
        lambda last, _: (one_round(*last[0]), None), (prior, *empty[1:]), length=rounds
    )
    _, weights, rest = cast(Any, last)
    return weights, rest
