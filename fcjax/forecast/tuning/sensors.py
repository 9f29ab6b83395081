"""Chooses the sensors that a model reads, by their Shapley values on the training data."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from fcjax.blocks.ridge import ridge
from fcjax.blocks.shapley import shapley_values
from fcjax.data.record import Record
from fcjax.forecast.preparation import SENSOR_CLIP, departures
from fcjax.runtime.compiling import stage

# Only the best-correlated sensors are explained; a bench may log hundreds.
MOST_EXPLAINED = 32
MOST_ROWS = 4096
POINTS, BACKGROUND, HIDDEN = 48, 12, 16


@stage
def _importance(key: jax.Array, inputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Mean absolute Shapley values of a ridge fit on the inputs and random mixtures of them."""
    rows, width = inputs.shape
    mix_key, explain_key = jax.random.split(key)
    mixing = jax.random.normal(mix_key, (width + 1, HIDDEN)) / width**0.5

    def expand(row: jax.Array) -> jax.Array:
        return jnp.concatenate([row, jnp.tanh(row @ mixing[1:] + mixing[0]) / 2, jnp.ones(1)])

    weights = ridge(jax.vmap(expand)(inputs), targets, 0.05 * rows)
    points, background = (
        inputs[np.linspace(0, rows - 1, count + 2)[1:-1].astype(int)]
        for count in (POINTS, BACKGROUND)
    )
    with jax.default_matmul_precision("highest"):
        values = shapley_values(explain_key, lambda x: expand(x) @ weights, points, background, 4)
    return jnp.abs(values).mean(axis=0)


def rank_sensors(past: Record, share: float = 0.05, most: int = 5, seed: int = 0) -> pd.DataFrame:
    """A row per sensor, best first: `shapley` in the target's unit, its `share`, and `kept`.

    What is explained is the next step's departure from the recent mean, from this step's sensors.
    A sensor is kept if it has `share` of the total and is among the first `most`.
    """
    known = np.flatnonzero(np.isfinite(past.values[1:]))[-MOST_ROWS:]
    targets = departures(past.values)[1:][known]
    columns = {name: departures(column)[:-1][known] for name, column in past.sensors.items()}
    live = pd.DataFrame(
        {name: c / c.std() for name, c in columns.items() if len(c) and c.std() > 0}
    )
    shapley = pd.Series(0.0, index=list(live))
    if len(shapley) and targets.std() > 0:
        live = live.clip(-SENSOR_CLIP, SENSOR_CLIP)
        live = live[live.corrwith(pd.Series(targets)).abs().nlargest(MOST_EXPLAINED).index]
        scaled = np.float32(targets / targets.std())
        importance = _importance(jax.random.key(seed), live.to_numpy(np.float32), scaled)
        shapley[list(live)] = np.asarray(importance, float) * targets.std()
    table = shapley.sort_values(ascending=False, kind="stable").to_frame("shapley")
    table["share"] = table["shapley"] / (table["shapley"].sum() or 1.0)
    table["kept"] = (
        (table["share"] >= share) & (table["share"] > 0) & (np.arange(len(table)) < most)
    )
    return table.rename_axis("input")
