"""The plain forecasts that any model has to beat."""

import jax.numpy as jnp
from jaxtyping import Array

from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster, Hyperparameters, State


def mean_change(history: History) -> Array:
    """The change per step from the first reading to the last."""
    return (history.values[-1] - history.values[0]) / jnp.maximum(history.valid.sum() - 1, 1)


def nothing_to_fit(key: Array, hyperparameters: Hyperparameters, history: History) -> State:
    return {}


def last_value() -> Forecaster:
    """Holds the newest reading."""

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        return jnp.full((1, len(future_recoveries)), history.values[-1])

    return Forecaster(nothing_to_fit, predict, context=1, uses_recoveries=False)


def drift() -> Forecaster:
    """Continues the line from the first reading through the newest."""

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        ahead = jnp.arange(1, len(future_recoveries) + 1)
        return (history.values[-1] + mean_change(history) * ahead)[None]

    return Forecaster(nothing_to_fit, predict, uses_recoveries=False)
