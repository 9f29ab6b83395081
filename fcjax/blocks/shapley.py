"""Shapley values of any function: exact for few inputs, sampled for many."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

EXACT_UP_TO = 8


def shapley_values(
    key: Array,
    function: Callable[[Float[Array, " inputs"]], Array],
    points: Float[Array, "points inputs"],
    background: Float[Array, "rows inputs"],
    permutations: int = 16,
) -> Float[Array, "points inputs"]:
    """Each input's share of function(point) less the function's mean over the background.

    An input that is left out takes its values from the background. Up to EXACT_UP_TO inputs,
    every coalition is counted. Past that, `permutations` orders are drawn and each is also run
    backwards, which is still exact where inputs interact no more than in pairs.

    Args:
        key: The source of those orders.
        function: From one row of inputs to a number.
        points: The rows to explain, [points, inputs].
        background: [rows, inputs].
        permutations: The orders to draw.

    Returns:
        [points, inputs].
    """
    points, background = jnp.asarray(points), jnp.asarray(background)
    inputs = points.shape[1]
    # A Shapley value is a small difference of large numbers, so their common part is removed first.
    centre = function(background[0])

    def worth(point: Array, coalitions: Array) -> Array:
        mixed = jnp.where(coalitions[:, None], point, background)
        return (jax.vmap(jax.vmap(function))(mixed) - centre).mean(axis=1)

    if inputs <= EXACT_UP_TO:
        coalitions, weights = _all_coalitions(inputs)
        worths = jax.lax.map(lambda point: worth(point, jnp.asarray(coalitions)), points)
        return jnp.dot(worths, weights, precision="highest")

    ranks = jnp.argsort(jax.random.uniform(key, (permutations, inputs)))
    ranks = jnp.concatenate([ranks, inputs - 1 - ranks])

    def explain(point: Array) -> Array:
        def gains(rank: Array) -> Array:
            return jnp.diff(worth(point, rank < jnp.arange(inputs + 1)[:, None]))[rank]

        return jax.lax.map(gains, ranks).mean(axis=0)

    return jax.lax.map(explain, points)


def _all_coalitions(inputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Every coalition, and the weight of its worth in each input's value."""
    members = (np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1).astype(bool)
    others = members.sum(axis=1, keepdims=True) - members
    orders = np.array([inputs * math.comb(inputs - 1, size) for size in range(inputs)])
    return members, np.where(members, 1, -1) / orders[others]
