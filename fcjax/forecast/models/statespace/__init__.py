"""A probabilistic forecaster that knows about recoveries.

Many candidate dynamics filter the record side by side. Sample paths are drawn from all of
them, in proportion to how well each explained it.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fcjax.errors import UserError
from fcjax.forecast.models.statespace.futures import begin, readings
from fcjax.forecast.models.statespace.posterior import (
    CANDIDATES,
    DEFAULTS,
    FilteredHistory,
    filter_at,
)
from fcjax.forecast.models.statespace.priors import Priors, Scales, scales_of
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster, Hyperparameters, State
from fcjax.runtime.compiling import BRIEF, stage
from fcjax.swarms.space import Dimension

SPACE = {
    "trust": Dimension(0.02, 1.0, "log"),
    "level_change": Dimension(0.25, 4.0, "log"),
    "slope_change": Dimension(0.25, 4.0, "log"),
    "passing_time": Dimension(0.25, 4.0, "log"),
}

# Each stage is compiled by itself, so that models with other settings or horizons share it.
_begin, _readings = stage(begin, static=(4, 5)), stage(readings, BRIEF)
_scales = stage(scales_of, static=(1,))


@functools.partial(stage, effort=BRIEF[:1], static=(2, 3))
def _filtered(
    state: State, history: History, step_h: float, candidates: int, scales: Scales
) -> FilteredHistory:
    own = {name: state[name] for name in DEFAULTS}
    return filter_at(scales, history, step_h, candidates, own, Priors(), keep_steps=False)


def state_space(
    step_h: float = 1.0,
    paths: int = 1000,
    candidates: int = CANDIDATES,
    trust: float = DEFAULTS["trust"],
    level_change: float = DEFAULTS["level_change"],
    slope_change: float = DEFAULTS["slope_change"],
    passing_time: float = DEFAULTS["passing_time"],
    rate_change: float = 0.3,
) -> Forecaster:
    """The state holds only the settings: each forecast filters its own history afresh.

    `trust` is the power on the likelihood that weighs the `candidates`. `level_change`,
    `slope_change` and `passing_time` multiply the priors of those names. `rate_change` is the
    standard deviation of the log of the ageing rate once the stack is e times as old.
    """
    defaults = {
        "trust": trust,
        "level_change": level_change,
        "slope_change": slope_change,
        "passing_time": passing_time,
        "rate_change": rate_change,
    }
    sizes = {"step_h": step_h, "paths": paths, "candidates": candidates}
    for name, value in {**sizes, **defaults}.items():
        if not value >= 0 or (value == 0 and name in (*sizes, "passing_time")):
            raise UserError(f"The state-space model's {name} is {value}. Make it positive.")

    def fit(key: Array, hyperparameters: Hyperparameters, history: History) -> State:
        settings = {**defaults, **hyperparameters}
        return {name: jnp.asarray(settings[name], jnp.float32) for name in defaults}

    def predict(key: Array, state: State, history: History, future_recoveries: Array) -> Array:
        begin_key, readings_key = jax.random.split(key)
        filtered = _filtered(state, history, step_h, int(candidates), _scales(history, step_h))
        futures = _begin(begin_key, state, history, filtered, step_h, int(paths))
        return _readings(readings_key, futures, future_recoveries)

    return Forecaster(
        fit,
        predict,
        defaults,
        SPACE,
        uses_sensors=False,
        compiles_itself=True,
        trains=False,
        gives_life=True,
        label="State-space model",
    )
