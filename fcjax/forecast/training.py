"""Adam inside one compiled loop, and the pieces of a training batch."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fcjax.forecast.preparation import History


def train(
    loss: Callable[[Any, Any], Array],
    parameters: Any,
    draws: Any,
    learning_rate: Array | float | Callable[[Any], Array],
    effort: Array | float = 1.0,
) -> Any:
    """One Adam step on `loss(parameters, draw)` for each draw, or for the first `effort` of them.

    The learning rate and the effort may be traced. Random numbers come ready-made in `draws`,
    since making them step by step is slow on a CPU.
    """
    import optax  # slow to import, and a prognosis trains nothing

    optimiser = optax.adam(learning_rate)

    def step(index: Array, carry: Any) -> Any:
        parameters, moments = carry
        gradient = jax.grad(loss)(parameters, jax.tree.map(lambda leaf: leaf[index], draws))
        updates, moments = optimiser.update(gradient, moments)
        return optax.apply_updates(parameters, updates), moments

    steps = jnp.round(effort * len(jax.tree.leaves(draws)[0])).astype(int)
    return jax.lax.fori_loop(0, steps, step, (parameters, optimiser.init(parameters)))[0]


def cut(rows: Array, starts: Array, length: int) -> Array:
    """Stretches of `rows` as [length, len(starts), ...]."""
    if len(starts) == 1:  # a slice is cheaper than a gather
        return jax.lax.dynamic_slice_in_dim(rows, starts[0], length)[:, None]
    return rows[jnp.arange(length)[:, None] + starts]


def masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def typical_size(values: Array, history: History) -> Array:
    """The root mean square over real readings, kept above zero for a constant record."""
    return jnp.maximum(jnp.sqrt(masked_mean(values**2, history.observed)), 1e-4)


def widened(history: History) -> History:
    """As JAX arrays, with values of the default float, so that a loop's carry keeps its type."""
    floats = {name: jnp.asarray(getattr(history, name), float) for name in ("values", "recovery")}
    return jax.tree.map(jnp.asarray, history._replace(**floats))
