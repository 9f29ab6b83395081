"""Other people's forecasters, as optional entrants in a benchmark. None is a dependency."""

import functools
import importlib.util
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fcjax.errors import UserError
from fcjax.models.protocol import MEDIAN, QUANTILES, Forecaster
from fcjax.preparation import History
from fcjax.record import Floats

CHRONOS = "amazon/chronos-2"


def _statsforecast(name: str, past: Floats, since: Floats | None, steps: int) -> Floats:
    models = importlib.import_module("statsforecast.models")
    levels = [round(100 * (1 - 2 * low)) for low in QUANTILES[:MEDIAN]]
    regressors = {}
    if since is not None:
        inputs = np.column_stack([np.arange(len(since)), since]) / len(past)
        regressors = {"X": inputs[: len(past)], "X_future": inputs[len(past) :]}
    with warnings.catch_warnings(action="ignore"):  # of each order that it tries and rejects
        found = getattr(models, name)().forecast(y=past, h=steps, level=levels, **regressors)
    lower, upper = ([found[f"{side}-{level}"] for level in levels] for side in ("lo", "hi"))
    return np.array([*lower, found["mean"], *upper[::-1]])


@functools.cache
def chronos_pipeline() -> Any:
    pipeline = importlib.import_module("chronos").Chronos2Pipeline
    try:
        return pipeline.from_pretrained(CHRONOS, device_map="cpu")
    except OSError as error:
        raise UserError(f"{CHRONOS} could not be had from Hugging Face: {error}") from None


def _chronos(past: Floats, since: Floats | None, steps: int) -> Floats:
    task: dict[str, Any] = {"target": past}
    if since is not None:
        task["past_covariates"] = {"since_recovery": since[: len(past)]}
        task["future_covariates"] = {"since_recovery": since[len(past) :]}
    found, _ = chronos_pipeline().predict_quantiles(
        [task], prediction_length=steps, quantile_levels=QUANTILES.tolist()
    )
    return np.asarray(found[0][0], float).T


class Peer(NamedTuple):
    package: str
    quantiles: Callable[[Floats, Floats | None, int], Floats]
    told: bool  # of the rows since each recovery


PEERS = {
    "auto_ets": Peer("statsforecast", functools.partial(_statsforecast, "AutoETS"), False),
    "auto_theta": Peer("statsforecast", functools.partial(_statsforecast, "AutoTheta"), False),
    "auto_arima": Peer("statsforecast", functools.partial(_statsforecast, "AutoARIMA"), True),
    "chronos_2": Peer("chronos", _chronos, False),
    "chronos_2_recoveries": Peer("chronos", _chronos, True),
}


@functools.cache
def peer(name: str) -> Forecaster:
    """One of PEERS, whose own intervals are scored as they are."""
    package, quantiles, told = PEERS[name]
    if not importlib.util.find_spec(package):
        raise UserError(f'{name} needs {package}. In the fcjax folder: pip install ".[peers]"')

    def predict(key: Any, state: Any, history: History, future: Any) -> Floats:
        signal = np.append(history.recovery[history.valid], future)
        rows = np.arange(len(signal), dtype=float)
        since = rows - np.maximum.accumulate(rows * signal)
        informed = told and history.recovery.any()
        past = history.values[history.valid].astype(float)
        return quantiles(past, since if informed else None, len(future))

    return Forecaster(
        lambda *_: {},
        predict,
        uses_sensors=False,
        traceable=False,
        uses_recoveries=told,
        trains=False,
        gives_quantiles=True,
        calibrated=True,
    )
