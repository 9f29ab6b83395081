"""Dropout whose rate may be traced, so that a population can try many rates in one program."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array


def dropout(key: Array | None, inputs: Array, rate: ArrayLike) -> Array:
    """Zeroes a random share of the inputs, and scales up the rest.

    Args:
        key: The source of the mask. With None, as in a forecast, nothing is dropped.
        inputs: Any array.
        rate: The share, from 0 to below 1.

    Returns:
        An array like `inputs`, with the same expected value.
    """
    if key is None:
        return inputs
    return jnp.where(jax.random.uniform(key, inputs.shape) >= rate, inputs / (1 - rate), 0)


class Dropout(nn.Module):
    """`dropout` as a linen layer. It acts only where `apply` is given the rng "dropout".

    Attributes:
        rate: The share that it drops.
    """

    rate: ArrayLike

    def __call__(self, inputs: Array) -> Array:
        key = self.make_rng("dropout") if self.has_rng("dropout") else None
        return dropout(key, inputs, self.rate)
