"""The Degradation Prediction of Proton Exchange Membrane Fuel Cell Performance Based on a
Transformer Model, doi:10.3390/en17123050.

The voltage u is smoothed between recoveries. The signal r(t) is 1 on the first reading after a
recovery. From a window of u, with sinusoidal positions:

    M(j) = ln s for a position j before the latest recovery, and else 0
    attention = softmax(Q Kᵀ / √d + M) V
    u(t+1) = u(t) + w · encoder(window) + r(t+1) (v · window + b)

So s = 0 hides what came before a recovery, and s = 1 masks nothing. The last term is the linear
path, which gives the jump. The network is trained one step ahead on the squared error, and then
rolled, with the coming recoveries given.

The encoder and its mask are `blocks/encoder.py`. BUILD_NOTES.md lists our choices where the paper
is silent.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from fcjax.blocks.encoder import RecoveryEncoder, check_heads, newest_attention
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster, Hyperparameters, State
from fcjax.forecast.training import (
    cut,
    draw_starts,
    masked_mean,
    pooled,
    train,
    typical_size,
    widened,
)
from fcjax.swarms.space import Dimension


class PaperStep(nn.Module):
    """The change from the last of `window` [batch, time]. `coming` is the next step's signal."""

    width: int
    heads: int
    layers: int

    @nn.compact
    def __call__(self, window: Array, signal: Array, coming: Array, s: Array | float) -> Array:
        encoder = RecoveryEncoder(self.width, self.heads, self.layers, name="encoder")
        encoded = encoder(window[..., None], signal, s)
        change = nn.Dense(1, kernel_init=nn.initializers.zeros, name="change")(encoded)
        jump = nn.Dense(1, kernel_init=nn.initializers.zeros, name="jump")(window)
        return change[:, 0] + coming * jump[:, 0]


def _from_start(history: History) -> Array:
    """The smoothed record less its first reading, which unlike the newest one stays put."""
    return history.smooth - history.values[jnp.argmax(history.valid)]


def paper_transformer(
    window: int = 48,
    width: int = 16,
    heads: int = 2,
    layers: int = 1,
    batch: int = 64,
    steps: int = 1500,
) -> Forecaster:
    """Trained one step ahead on the past, smoothed between recoveries, and then rolled."""
    check_heads(width, heads)
    network: Any = PaperStep(width, heads, layers)

    def fit(key: Array, hyperparameters: Hyperparameters, history: History) -> State:
        history, s = widened(history), jnp.asarray(hyperparameters["s"])
        values = _from_start(history)
        mean = masked_mean(values, history.observed)
        unit = typical_size(jnp.diff(values, append=values[-1]), history)

        def series_of(one: History) -> list[Array]:
            columns = _from_start(one) - mean, one.recovery, one.observed
            return [jnp.pad(rows, (window, 0), "edge") for rows in columns]

        series = pooled(series_of, history)

        def loss(parameters: Any, starts: Array) -> Array:
            rows, signal, counted = (cut(each, starts, window + 1).T for each in series)
            change = network.apply(parameters, rows[:, :-1], signal[:, :-1], signal[:, -1], s)
            return masked_mean((change - (rows[:, -1] - rows[:, -2]) / unit) ** 2, counted[:, -1])

        init_key, draw_key = jax.random.split(key)
        empty = jnp.zeros((1, window))
        parameters, losses = train(
            loss,
            network.init(init_key, empty, empty, empty[:, 0], s),
            draw_starts(draw_key, history, (steps, batch), window),
            hyperparameters["learning_rate"],
            hyperparameters.get("effort", 1.0),
        )
        return {"network": parameters, "losses": losses, "mean": mean, "unit": unit, "s": s}

    def newest(state: State, history: History) -> Array:
        """[2, window]: the voltage and the recovery signal."""
        rows = jnp.stack([_from_start(history) - state["mean"], history.recovery])
        return jnp.pad(rows, ((0, 0), (window, 0)), "edge")[:, -window:]

    def attention(state: State, history: History) -> Array:
        rows = newest(state, history)
        return newest_attention(network, state["network"], rows[:1], rows[1:], 0.0, state["s"])[0]

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        first = newest(state, widened(history))

        def step(rows: Array, coming: Array) -> tuple[Array, Array]:
            change = network.apply(state["network"], rows[:1], rows[1:], coming, state["s"])
            row = jnp.stack([rows[0, -1] + state["unit"] * change[0], coming])
            return jnp.column_stack([rows[:, 1:], row]), row[0]

        path = jax.lax.scan(step, first, future_recoveries)[1]
        return (path - first[0, -1] + history.smooth[-1])[None]

    return Forecaster(
        fit,
        predict,
        defaults={"learning_rate": 0.03, "s": 0.0},
        space={"learning_rate": Dimension(3e-4, 0.03, "log")},
        stoppable=True,
        working_bytes=4 * batch * window * width * (3 + 16 * (layers - 1)),
        label="The paper's Transformer",
        attention=attention,
    )
