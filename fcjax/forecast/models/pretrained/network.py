"""The recovery-masked encoder over patches, and a head that answers for any time ahead."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fcjax.blocks.arrays import MEDIAN, QUANTILES
from fcjax.blocks.encoder import EncoderLayer, recovery_bias
from fcjax.forecast.models.pretrained.features import LATEST_ROWS, PATCH, Features

# The gaps between a normal distribution's QUANTILES, where the head starts.
NORMAL_GAPS = np.array([0.36, 0.44, 0.32, 0.27, 0.25, 0.25, 0.27, 0.32, 0.44, 0.36], np.float32)
# Sums the gaps outwards from the median, so that quantiles cannot cross.
_gap, _level = np.ogrid[: len(QUANTILES) - 1, : len(QUANTILES)]
OUTWARDS = ((_gap < _level) * 1.0 - (_gap < MEDIAN)).astype(np.float32)


class Network(nn.Module):
    """Gives [batch, targets, QUANTILES] in each record's own unit."""

    width: int = 64
    heads: int = 2
    layers: int = 3
    summary_width: int = 160
    head_width: int = 64
    training: bool = False  # the spread then learns nothing from the median that it scales

    @nn.compact
    def __call__(self, x: Features, s: Array) -> Array:
        overall = jnp.concatenate([x.overall, s[:, None]], axis=1)
        overall = nn.silu(nn.Dense(self.summary_width, name="overall")(overall))
        whole = nn.Dense(self.width, name="whole")(overall)[:, None]
        patches = nn.Dense(self.width, name="embed")(x.patches)
        patches += self.param("position", nn.initializers.normal(0.5), patches.shape[1:])
        tokens = jnp.concatenate([patches + 0.5 * whole, whole], axis=1)
        bias = recovery_bias(jnp.pad(x.signal, ((0, 0), (0, 1))), s[:, None])
        for layer in range(self.layers):
            # Only the latest patches and the token for the whole record are read out.
            read = -(LATEST_ROWS // PATCH + 2) if layer == self.layers - 1 else 0
            tokens = EncoderLayer(self.heads, name=f"layer_{layer}")(tokens[:, read:], tokens, bias)
        summary = nn.Dense(self.summary_width, name="read")(tokens.reshape(len(tokens), -1))
        summary = nn.silu(summary + overall)
        summary += nn.silu(nn.Dense(self.summary_width, name="think")(summary))

        def told(name: str) -> Array:
            return nn.Dense(self.head_width, name=name)(summary)[:, None]

        hidden = nn.Dense(self.head_width, name="query")(x.queries)
        hidden = nn.relu(hidden * (1 + told("gain")) + told("shift"))
        hidden += nn.relu(nn.Dense(self.head_width, name="hidden")(hidden) + told("context"))
        count = x.corrections.shape[-1]
        out = nn.Dense(count + 2 + len(NORMAL_GAPS), kernel_init=nn.initializers.zeros, name="out")
        trust, lean, size, shape = jnp.split(0.3 * out(hidden), [count, count + 1, count + 2], -1)
        spread = x.unit[..., None] * jnp.exp(jnp.clip(size, -6, 4))
        gaps = spread * NORMAL_GAPS * jnp.exp(jnp.clip(shape, -4, 4))
        median = x.guess[..., None] + (trust * x.corrections).sum(axis=-1, keepdims=True)
        spread = jax.lax.stop_gradient(spread) if self.training else spread
        return median + lean * spread + gaps @ OUTWARDS
