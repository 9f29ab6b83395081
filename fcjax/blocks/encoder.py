"""A Transformer encoder that can ignore what came before a voltage recovery."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fcjax.errors import UserError

# ln 0, but finite: it gives a weight of exactly zero and no NaN in any gradient.
HIDDEN = -1e9


def recovery_bias(signal: Float[Array, "*batch time"], s: ArrayLike) -> Float[Array, "*batch time"]:
    """ln s for each position before the latest recovery, 0 elsewhere. Add it to attention scores.

    Args:
        signal: [..., time], 1 at the first reading after a recovery.
        s: 0 hides the earlier positions and 1 masks nothing. It is traced, so it can be swept
            or differentiated. One that is negative or NaN is refused or, if traced, gives NaN.

    Returns:
        The bias, shaped like `signal`.

    >>> print(jnp.exp(recovery_bias(jnp.array([0.0, 1.0, 0.0]), 0.5)))
    [0.5 1.  1. ]
    """
    if not isinstance(s, jax.core.Tracer) and not (np.asarray(s) >= 0).all():
        raise UserError(f"The recovery mask's s is {s}. Make it from 0 to 1.")
    return _bias(jnp.asarray(signal), s)


@jax.jit
def _bias(signal: Array, s: ArrayLike) -> Array:
    recovered = signal > 0
    later_recoveries = recovered.sum(axis=-1, keepdims=True) - recovered.cumsum(axis=-1)
    visible = jnp.asarray(s) != 0
    log_s = jnp.where(visible, jnp.log(jnp.where(visible, s, 1.0)), HIDDEN)
    return jnp.where((later_recoveries > 0) | jnp.isnan(log_s), log_s, 0.0)


def sinusoidal_positions(length: int, width: int) -> np.ndarray:
    """The Transformer's fixed encoding of position.

    Args:
        length: The number of positions.
        width: The size of a token.

    Returns:
        [length, width], with sines in the even columns and cosines in the odd ones.
    """
    columns = np.arange(width)
    angles = np.arange(length)[:, None] / 10000 ** (columns // 2 * 2 / width)
    return np.where(columns % 2 == 0, np.sin(angles), np.cos(angles)).astype(np.float32)


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise UserError(f"model.width ({width}) must be a multiple of model.heads ({heads}).")


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward block, each followed by a residual and a norm."""

    heads: int

    @nn.compact
    def __call__(self, queries: Array, tokens: Array, bias: Array) -> Array:
        width = tokens.shape[-1]
        per_head = (self.heads, width // self.heads)
        query = nn.DenseGeneral(per_head, name="query")(queries) / np.sqrt(per_head[1])
        key, value = (
            self.param(name, nn.initializers.normal(width**-0.5), (width, *per_head))
            for name in ("key", "value")
        )
        # The key and value projections act on the queries' side, which gives the same numbers
        # and, for one query, never projects the window at all.
        probes = jnp.einsum("...qhd,whd->...qhw", query, key)
        scores = jnp.einsum("...qhw,...kw->...qhk", probes, tokens) + bias[..., None, None, :]
        weights = jax.nn.softmax(scores)
        self.sow("intermediates", "attention", weights)
        gathered = jnp.einsum("...qhk,...kw->...qhw", weights, tokens)
        attended = jnp.einsum("...qhw,whd->...qhd", gathered, value).reshape(queries.shape)
        mixed = nn.LayerNorm(name="attention_norm")(queries + nn.Dense(width, name="mix")(attended))
        widened = nn.relu(nn.Dense(2 * width, name="widen")(mixed))
        return nn.LayerNorm(name="output_norm")(mixed + nn.Dense(width, name="narrow")(widened))


class RecoveryEncoder(nn.Module):
    """Encodes a window of readings as its last position sees it.

    Called on inputs [..., time, features], with the `signal` and `s` of `recovery_bias`, it
    gives [..., width].

    Attributes:
        width: The size of a token.
        heads: Attention heads; they must divide the width.
        layers: Encoder layers.
    """

    width: int = 16
    heads: int = 2
    layers: int = 1

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "*batch time features"],
        signal: Float[Array, "*batch time"],
        s: ArrayLike = 0.0,
    ) -> Float[Array, "*batch width"]:
        tokens = nn.Dense(self.width, name="embed")(inputs)
        tokens += sinusoidal_positions(inputs.shape[-2], self.width)
        bias = recovery_bias(signal, s)
        for layer in range(self.layers):
            queries = tokens[..., -1:, :] if layer == self.layers - 1 else tokens
            tokens = EncoderLayer(self.heads, name=f"layer_{layer}")(queries, tokens, bias)
        return tokens[..., 0, :]


def newest_attention(network: nn.Module, parameters: Any, *inputs: Any) -> Array:
    """[..., heads, time]: where the last position looks, in a network's last EncoderLayer."""
    sown = network.apply(parameters, *inputs, mutable="intermediates")[1]["intermediates"]
    layers = traverse_util.flatten_dict(sown)
    [weights] = layers[max(layers, key=lambda path: int(path[-2].removeprefix("layer_")))]
    return weights[..., -1, :, :]
