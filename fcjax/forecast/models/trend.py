"""The slow ageing trend, which the long-range networks forecast departures from."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fcjax.forecast.models.baselines import nothing_to_fit
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster, State
from fcjax.forecast.training import masked_mean, typical_size

# Loss grows as age to one of these powers: below 1 it slows, above 1 it speeds up.
POWERS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5)
# Departures persist for days, so a record holds few independent looks at its trend.
INDEPENDENT_LOOKS = 12
# Young stacks mostly age ever more slowly, so the powers have a normal prior below 1, and past
# the record the rate falls further, as age to the power of -DAMPING.
USUAL_POWER, POWER_SPREAD, DAMPING = 0.75, 0.25, 0.5


def trend(history: History, horizon: int) -> tuple[Array, Array]:
    """level + slope × age^power over the history and `horizon` steps more.

    Each power gets its least-squares line, and they are averaged by likelihood.
    """
    rows, count = len(history.values), history.valid.sum()
    age = jnp.maximum(jnp.arange(rows + horizon) - (rows - count), 0) / count

    def line(power: Array) -> tuple[Array, Array]:
        clock = age**power
        clock -= masked_mean(clock[:rows], history.observed)
        slope = masked_mean(clock[:rows] * history.values, history.observed) / masked_mean(
            clock[:rows] ** 2, history.observed
        )
        curve = masked_mean(history.values, history.observed) + slope * clock
        return curve, typical_size(history.values - curve[:rows], history)

    curves, errors = jax.vmap(line)(jnp.array(POWERS))
    prior = -0.5 * ((jnp.array(POWERS) - USUAL_POWER) / POWER_SPREAD) ** 2
    weights = jax.nn.softmax(prior - INDEPENDENT_LOOKS * jnp.log(errors))
    curve = (weights[:, None] * curves).sum(axis=0)
    changes = jnp.diff(curve[rows - 1 :]) * age[rows:] ** -DAMPING
    return curve[:rows], curve[rows - 1] + jnp.cumsum(changes)


def ageing_trend() -> Forecaster:
    """The trend alone: what the networks would forecast had they learnt nothing."""

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        return trend(history, len(future_recoveries))[1][None]

    return Forecaster(nothing_to_fit, predict, uses_recoveries=False)
