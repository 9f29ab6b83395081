"""Random search: the baseline that a swarm has to beat."""

import jax
from jaxtyping import Array

from fcjax.swarms.protocol import Swarm, SwarmState, first_state, keep_improvements


def random_search(size: int, dimensions: int, generations: int) -> Swarm:
    """Draws every generation afresh.

    Args:
        size: The members of the population.
        dimensions: Those of the unit cube.
        generations: How many will be run.

    Returns:
        The Swarm.
    """

    def init(key: Array) -> SwarmState:
        return first_state(jax.random.uniform(key, (size, dimensions)))

    def ask(key: Array, state: SwarmState) -> Array:
        fresh = jax.random.uniform(key, (size, dimensions))
        return jax.numpy.where(state["generation"] == 0, state["positions"], fresh)

    return Swarm(init, ask, keep_improvements)
