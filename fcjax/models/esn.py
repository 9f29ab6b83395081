"""The echo state network: a fixed random reservoir, scanned, and a ridge readout."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fcjax.models.kernels import as_one_kernel
from fcjax.models.protocol import Forecaster, Hyperparameters, State
from fcjax.models.ridge import ridge
from fcjax.models.training import typical_size
from fcjax.models.trend import trend
from fcjax.preparation import History
from fcjax.space import Dimension

Reservoir = dict[str, Array]
# TF32 on a GPU would lose the small differences between states that the readout relies on.
EXACT = jax.lax.Precision.HIGHEST
# Rows that warm the reservoir before a forecast.
WARM_UP = 256
# The reservoir's states weigh less than the direct inputs, so the penalty falls mostly on them.
STATE_WEIGHT = 0.1


def _spectral_radius(matrix: Array) -> Array:
    """Gelfand's formula, by repeated squaring: eigenvalues cannot be traced on every device."""

    def square(power: Array, _: None) -> tuple[Array, Array]:
        norm = jnp.linalg.norm(power)
        return jnp.dot(power / norm, power / norm, precision=EXACT), jnp.log(norm)

    return jnp.exp((jax.lax.scan(square, matrix, length=12)[1] / 2 ** jnp.arange(12)).sum())


def make_reservoir(
    key: Array,
    units: int,
    features: int,
    spectral_radius: ArrayLike = 0.9,
    input_scale: ArrayLike = 1.0,
    leak: ArrayLike = 1.0,
) -> Reservoir:
    """Draws a Gaussian reservoir of leaky units.

    Args:
        key: The source of its weights.
        units: Its size.
        features: The number of inputs.
        spectral_radius: The largest modulus of the recurrent weights' eigenvalues. It is met to
            0.2 %, from below. This and the next two may be traced.
        input_scale: The standard deviation of the input weights.
        leak: The share of the state that each step renews.

    Returns:
        A dict of `recurrent`, `input`, `bias` and `leak`, for `run_reservoir`.
    """
    weights = jax.random.normal(key, (units + features + 1, units))
    return {
        "recurrent": weights[:units] * spectral_radius / _spectral_radius(weights[:units]),
        "input": weights[units:-1] * input_scale,
        "bias": weights[-1] * 0.2,
        "leak": jnp.asarray(leak, weights.dtype),
    }


def _advance(reservoir: Reservoir, state: Array, drive: Array) -> Array:
    excited = jnp.tanh(drive + jnp.dot(state, reservoir["recurrent"], precision=EXACT))
    return state + reservoir["leak"] * (excited - state)


def _drive(reservoir: Reservoir, inputs: Array) -> Array:
    return jnp.dot(inputs, reservoir["input"], precision=EXACT) + reservoir["bias"]


def _scan(reservoir: Reservoir, drives: Array) -> Array:
    def step(state: Array, drive: Array) -> tuple[Array, Array]:
        state = _advance(reservoir, state, drive)
        return state, state

    return jax.lax.scan(step, jnp.zeros(drives.shape[1:], drives.dtype), drives)[1]


@jax.custom_jvp
def _echoes(reservoir: Reservoir, drives: Array) -> Array:
    # In a larger one, a step's arithmetic outweighs its dispatch.
    small = drives.ndim == 2 and len(drives) > 1 and drives.shape[1] <= 256
    return as_one_kernel(_scan, small)(reservoir, drives)


_echoes.defjvp(lambda primals, tangents: jax.jvp(_scan, primals, tangents))


def run_reservoir(
    reservoir: Reservoir, inputs: Float[Array, "time features"]
) -> Float[Array, "time units"]:
    """Drives a reservoir from rest.

    Args:
        reservoir: From `make_reservoir`.
        inputs: [time, features].

    Returns:
        The state after each input, [time, units].
    """
    loop = {name: reservoir[name] for name in ("recurrent", "leak")}
    return _echoes(loop, _drive(reservoir, jnp.asarray(inputs)))


def _readout_features(states: Array, inputs: Array) -> Array:
    return jnp.concatenate([STATE_WEIGHT * states, inputs, jnp.ones_like(inputs[..., :1])], -1)


def esn(units: int = 100, signal: bool = True) -> Forecaster:
    """Forecasts departures from the ageing trend, from the last one and the coming signal."""

    def inputs_of(departures: Array, recovery: Array) -> Array:
        return jnp.column_stack([departures[:-1], recovery[1:] * signal])

    def fit(key: Array, hyperparameters: Hyperparameters, history: History) -> State:
        departures = history.values - trend(history, 0)[0]
        unit = typical_size(departures, history)
        departures = departures / unit
        inputs = inputs_of(departures, history.recovery)
        shape = [hyperparameters[name] for name in ("spectral_radius", "input_scale", "leak")]
        reservoir = make_reservoir(key, units, 2, *shape)
        features = _readout_features(run_reservoir(reservoir, inputs), inputs)
        counted = history.observed[1:] & history.valid[:-1]
        changes = jnp.diff(departures) * counted
        return {
            "reservoir": reservoir,
            "readout": ridge(features * counted[:, None], changes, hyperparameters["ridge"]),
            "unit": unit,
            "limit": jnp.abs(departures * history.observed).max(),
        }

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        level, future_level = trend(history, len(future_recoveries))
        departures = ((history.values - level) / state["unit"])[-WARM_UP:]
        reservoir = state["reservoir"]
        # A roll stays within the departures that the readout was fitted on.
        limit = jnp.maximum(state["limit"], jnp.abs(departures[-1]))

        def roll(carry: tuple[Array, Array], recovery: Array) -> tuple[Any, Array]:
            echo, last = carry
            row = jnp.stack([last, recovery * signal])
            echo = _advance(reservoir, echo, _drive(reservoir, row))
            change = jnp.dot(_readout_features(echo, row), state["readout"], precision=EXACT)
            value = jnp.clip(last + change, -limit, limit)
            return (echo, value), value

        echo = run_reservoir(reservoir, inputs_of(departures, history.recovery[-WARM_UP:]))[-1]
        path = jax.lax.scan(roll, (echo, departures[-1]), future_recoveries)[1]
        return (future_level + state["unit"] * path)[None]

    return Forecaster(
        fit,
        predict,
        defaults={"spectral_radius": 0.1, "input_scale": 0.632, "leak": 0.0601, "ridge": 0.274},
        space={
            "spectral_radius": Dimension(0.1, 1.2),
            "input_scale": Dimension(0.02, 2.0, "log"),
            "leak": Dimension(0.02, 1.0, "log"),
            "ridge": Dimension(1e-4, 10.0, "log"),
        },
        working_bytes=4 * 4 * 1024 * units,
        label="ESN",
    )
