"""A whole search as one scan, for objectives that JAX can trace."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fcjax.errors import UserError
from fcjax.swarms.protocol import SwarmState
from fcjax.swarms.registry import Method, make_swarm
from fcjax.swarms.space import Dimension, by_name, decode, sides_of


class Minimum(NamedTuple):
    values: dict[str, Any]
    loss: Array  # +inf if every candidate failed
    curve: Float[Array, " generations"]  # the best loss after each generation


def minimise(
    key: Array,
    objective: Callable[[dict[str, Any]], Any],
    space: Mapping[str, Dimension],
    method: Method = "ensaco",
    size: int = 20,
    generations: int = 50,
    constants: Mapping[str, float] | None = None,
) -> Minimum:
    """Runs a whole search as one scan.

    Args:
        key: The source of its random numbers.
        objective: From named values to a loss. It is vmapped over the population, and traced
            once for each combination of choices that are not numbers.
        space: A Dimension for each name.
        method: One of SWARMS by name, a function such as `pso`, or a Swarm.
        size: Candidates in each generation.
        generations: How many there are.
        constants: Changes to the swarm's own, such as `{"beta": 0.5}`.

    Returns:
        The best `values`, their `loss`, and the `curve` of the best loss by generation.

    >>> found = minimise(jax.random.key(0), lambda v: (v["x"] - 2) ** 2, {"x": Dimension(-5, 5)})
    >>> round(float(found.values["x"]), 1)
    2.0
    """
    swarm = make_swarm(method, (size, len(sides_of(space)), generations), constants or {})
    named = {name: side.options for name, side in space.items() if not side.is_numeric}
    choices = [dict(zip(named, each, strict=True)) for each in itertools.product(*named.values())]

    def loss_at(position: Array) -> Array:
        values, index = {}, jnp.zeros((), int)
        for name, unit in by_name(space, position).items():
            if (side := space[name]).is_numeric:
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
