"""Fits a forecaster at an origin and issues forecasts from it, each from its own past."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from fcjax.data.prepare import Prepared, Scaling, padded_length, prepare
from fcjax.data.record import TIME_TOLERANCE, Floats, Record
from fcjax.data.schedule import Plan
from fcjax.models.protocol import Forecaster, Hyperparameters, State


@dataclass(frozen=True, eq=False)
class Fitted:
    """A forecaster with all that it needs to forecast."""

    forecaster: Forecaster
    hyperparameters: Hyperparameters
    state: State
    scaling: Scaling
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Forecast:
    """One forecast, in the target's unit."""

    issued_h: float
    time_h: Floats  # [horizon]
    paths: Floats  # [paths, horizon]
    last_value: float

    @property
    def point(self) -> Floats:
        return np.median(self.paths, axis=0)


def keys(seed: int) -> tuple[jax.Array, jax.Array]:
    """The keys for fitting and for predicting."""
    fit_key, predict_key = jax.random.split(jax.random.key(seed))
    return fit_key, predict_key


@functools.lru_cache(maxsize=64)
def _compiled(function: Callable, traceable: bool) -> Callable:
    return jax.jit(function) if traceable else function


def fit_at(
    forecaster: Forecaster,
    record: Record,
    origin_h: float,
    plan: Plan = None,
    *,
    hyperparameters: Hyperparameters | None = None,
    inputs: Sequence[str] = (),
    seed: int = 0,
    length: int | None = None,
) -> Fitted:
    """Fits on what precedes `origin_h`. Fits padded to the same `length` share compiled code."""
    chosen = {**forecaster.defaults, **(hyperparameters or {})}
    inputs = inputs if forecaster.uses_sensors else ()
    prepared = prepare(record, origin_h, plan, inputs=inputs, length=length)
    traced = {name: np.float32(value) for name, value in chosen.items()}
    fit = _compiled(forecaster.fit, forecaster.traceable)
    state = fit(keys(seed)[0], traced, prepared.history)
    return Fitted(forecaster, chosen, state, prepared.scaling, seed)


def prepare_issue(
    forecaster: Forecaster,
    scaling: Scaling,
    record: Record,
    issued_h: float,
    plan: Plan,
    length: int | None = None,
) -> Prepared:
    length = forecaster.context or length or padded_length(int(record.row_at(issued_h)))
    return prepare(record, issued_h, plan, scaling=scaling, length=length)


def forecast_at(
    fitted: Fitted,
    record: Record,
    issued_h: float,
    steps: int,
    plan: Plan = None,
    length: int | None = None,
) -> Forecast:
    """Forecasts `steps` clock steps, the first of them at `issued_h`."""
    forecaster = fitted.forecaster
    prepared = prepare_issue(forecaster, fitted.scaling, record, issued_h, plan, length)
    predict = _compiled(forecaster.predict, forecaster.traceable)
    signal = prepared.schedule.signal(steps)
    paths = np.atleast_2d(predict(keys(fitted.seed)[1], fitted.state, prepared.history, signal))
    if paths.shape[1] != steps:
        raise ValueError(f"predict must give [paths, {steps}], but gave {list(paths.shape)}.")
    time_h = issued_h + record.step_h * np.arange(steps)
    on_clock = paths[:, prepared.schedule.steps_ahead(time_h)]
    return Forecast(issued_h, time_h, prepared.to_unit(on_clock), prepared.centre)


def issue_times(record: Record, origin_h: float, steps: int) -> Floats:
    """The origin, then every horizon after it until the record ends."""
    horizon_h = steps * record.step_h
    count = int(np.ceil((record.end_h - origin_h) / horizon_h - TIME_TOLERANCE))
    return origin_h + horizon_h * np.arange(max(count, 1))
