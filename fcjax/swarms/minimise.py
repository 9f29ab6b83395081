"""A whole search as one scan, for objectives that JAX can trace."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fcjax.space import Dimension, decode
from fcjax.swarms.ants import ensaco
from fcjax.swarms.protocol import Swarm, SwarmState


class Minimum(NamedTuple):
    values: dict[str, Array]
    loss: Array  # +inf if every candidate failed
    curve: Float[Array, " generations"]  # the best loss after each generation


def minimise(
    key: Array,
    objective: Callable[[dict[str, Array]], Any],
    space: Mapping[str, Dimension],
    method: Callable[[int, int, int], Swarm] = ensaco,
    size: int = 20,
    generations: int = 50,
) -> Minimum:
    """Runs a whole search as one scan.

    Args:
        key: The source of its random numbers.
        objective: From named values to a loss. It is vmapped over the population.
        space: A Dimension for each name.
        method: Such as `ensaco` or `pso`.
        size: Candidates in each generation.
        generations: How many there are.

    Returns:
        The best `values`, their `loss`, and the `curve` of the best loss by generation.

    >>> found = minimise(jax.random.key(0), lambda v: (v["x"] - 2) ** 2, {"x": Dimension(-5, 5)})
    >>> round(float(found.values["x"]), 1)
    2.0
    """
    swarm = method(size, len(space), generations)

    def generation(state: SwarmState, key: Array) -> tuple[SwarmState, Array]:
        positions = swarm.ask(key, state)
        state = swarm.tell(state, positions, jax.vmap(objective)(decode(space, positions)))
        return state, state["best_loss"]

    keys = jax.random.split(key, generations + 1)
    state, curve = jax.lax.scan(generation, swarm.init(keys[0]), keys[1:])
    return Minimum(decode(space, state["best_position"]), jnp.asarray(state["best_loss"]), curve)
