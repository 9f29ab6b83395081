"""A whole search as one scan, for objectives that JAX can trace."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fcjax.errors import UserError
from fcjax.swarms.ants import ensaco
from fcjax.swarms.protocol import Swarm, SwarmState
from fcjax.swarms.space import Dimension, decode


class Minimum(NamedTuple):
    values: dict[str, Any]
    loss: Array  # +inf if every candidate failed
    curve: Float[Array, " generations"]  # the best loss after each generation


def minimise(
    key: Array,
    objective: Callable[[dict[str, Any]], Any],
    space: Mapping[str, Dimension],
    method: Callable[[int, int, int], Swarm] = ensaco,
    size: int = 20,
    generations: int = 50,
) -> Minimum:
    """Runs a whole search as one scan.

    Args:
        key: The source of its random numbers.
        objective: From named values to a loss. It is vmapped over the population, and traced
            once for each combination of choices that are not numbers.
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
    named = {name: side.options for name, side in space.items() if not side.is_numeric}
    choices = [dict(zip(named, each, strict=True)) for each in itertools.product(*named.values())]

    def loss_at(position: Array) -> Array:
        values, index = {}, jnp.zeros((), int)
        for unit, (name, side) in zip(position, space.items(), strict=True):
            if side.is_numeric:
                values[name] = side.decode(unit)
            else:
                index = index * len(side.options) + side.place(unit)
        losses = [
            jnp.asarray(objective({name: {**values, **chosen}[name] for name in space}))
            for chosen in choices
        ]
        if losses[0].shape:
            raise UserError(f"The objective must give one number, not {list(losses[0].shape)}.")
        return jnp.stack(losses)[index]

    def generation(state: SwarmState, key: Array) -> tuple[SwarmState, Array]:
        positions = swarm.ask(key, state)
        state = swarm.tell(state, positions, jax.vmap(loss_at)(positions))
        return state, state["best_loss"]

    keys = jax.random.split(key, generations + 1)
    state, curve = jax.lax.scan(generation, swarm.init(keys[0]), keys[1:])
    return Minimum(decode(space, state["best_position"]), jnp.asarray(state["best_loss"]), curve)
