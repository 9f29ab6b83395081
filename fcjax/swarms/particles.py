"""Particle swarm optimisation, with a global best and constant inertia."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fcjax.swarms.protocol import Swarm, SwarmState, first_state, keep_improvements


def pso(
    size: int,
    dimensions: int,
    generations: int,
    *,
    inertia: float = 0.31,
    attraction: float = 1.91,
    top_speed: float = 0.45,
) -> Swarm:
    """A particle swarm with one global best.

    Args:
        size: The members of the population.
        dimensions: Those of the unit cube.
        generations: How many will be run.
        inertia: The share of its velocity that a particle keeps.
        attraction: Weighs both a particle's own best position and the swarm's.
        top_speed: The most that it moves along one side.

    Returns:
        The Swarm.
    """

    def init(key: Array) -> SwarmState:
        positions = jax.random.uniform(key, (size, dimensions))
        return {**first_state(positions), "at": positions, "velocity": jnp.zeros_like(positions)}

    def ask(key: Array, state: SwarmState) -> Array:
        def fly(key: Array, at: Array, velocity: Array, own_best: Array) -> Array:
            r1, r2, fresh = jax.random.uniform(key, (3, dimensions))
            pull = r1 * (own_best - at) + r2 * (state["best_position"] - at)
            velocity = jnp.clip(inertia * velocity + attraction * pull, -top_speed, top_speed)
            # Until something works there is no best to fly towards.
            return jnp.where(jnp.isfinite(state["best_loss"]), jnp.clip(at + velocity, 0, 1), fresh)

        keys = jax.random.split(key, size)
        moved = jax.vmap(fly)(keys, state["at"], state["velocity"], state["positions"])
        return jnp.where(state["generation"] == 0, state["at"], moved)

    def tell(state: SwarmState, positions: Array, losses: Array) -> SwarmState:
        new = keep_improvements(state, positions, losses)
        return {**new, "at": positions, "velocity": positions - state["at"]}

    return Swarm(init, ask, tell)
