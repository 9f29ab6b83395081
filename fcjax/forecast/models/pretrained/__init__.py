"""A Transformer that was trained on simulated ageing alone, and needs no fitting."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from fcjax.errors import UserError
from fcjax.forecast.models.pretrained.views import bands_ahead
from fcjax.forecast.models.pretrained.weights import SHIPPED, load_weights
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster, Hyperparameters, State


def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
    return bands_ahead(state["weights"], state["s"], history, future_recoveries)


def pretrained(s: float = 1.0, weights: Any = SHIPPED) -> Forecaster:
    """`s` is the attention kept for what came before the latest recovery.

    `weights` is anything that `load_weights` takes. The state holds both.
    """
    if not 0 <= s <= 1:
        raise UserError(f"The pretrained model's s is {s}. Make it from 0 to 1.")
    loaded = load_weights(weights)

    def fit(key: Array, hyperparameters: Hyperparameters, history: History) -> State:
        return {"s": jnp.asarray(hyperparameters.get("s", s), jnp.float32), "weights": loaded.tree}

    return Forecaster(
        fit,
        predict,
        {"s": s},
        uses_sensors=False,
        compiles_itself=True,
        trains=False,
        fine_tuned=bool(loaded.seen),
        gives_quantiles=True,
        trained_until_h=loaded.trained_until_h,
        label="Pretrained Transformer",
    )
