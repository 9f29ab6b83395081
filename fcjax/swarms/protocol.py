"""What every optimiser provides."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

SwarmState = dict[str, Any]


class Swarm(NamedTuple):
    """Three pure functions that minimise on the unit cube. Evaluation stays outside.

    Every state has `best_position`, `best_loss` and `generation`, the number told so far.

    Attributes:
        init: `(key)` gives a state.
        ask: `(key, state)` gives the positions to evaluate, [size, dimensions].
        tell: `(state, positions, losses)` gives the next state.
    """

    init: Callable[[Any], SwarmState]
    ask: Callable[[Any, SwarmState], Float[Array, "size dimensions"]]
    tell: Callable[[SwarmState, Any, Any], SwarmState]


def first_state(positions: Array) -> SwarmState:
    """Each member's best position and loss so far, and the swarm's."""
    return {
        "generation": jnp.zeros((), jnp.int32),
        "positions": positions,
        "losses": jnp.full(len(positions), jnp.inf, positions.dtype),
        "best_position": positions[0],
        "best_loss": jnp.full((), jnp.inf, positions.dtype),
    }


def keep_improvements(state: SwarmState, positions: Array, losses: Array) -> SwarmState:
    """Moves the members that did better. A loss that is not finite ranks last."""
    losses = jnp.where(jnp.isfinite(losses), losses, jnp.inf)
    # A member that has only failed has nothing to stay for.
    moves = (losses < state["losses"]) | jnp.isinf(state["losses"])
    positions = jnp.where(moves[:, None], positions, state["positions"])
    losses = jnp.where(moves, losses, state["losses"])
    best = jnp.argmin(losses)
    return {
        **state,
        "generation": state["generation"] + 1,
        "positions": positions,
        "losses": losses,
        "best_position": positions[best],
        "best_loss": losses[best],
    }
