"""Other people's forecasters, as optional entrants in a benchmark. None is a dependency."""

import functools
import importlib.metadata
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from fcjax.blocks.arrays import MEDIAN, QUANTILES, Floats
from fcjax.errors import UserError
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster

CHRONOS, TIMESFM = "amazon/chronos-2", "google/timesfm-2.5-200m-pytorch"


def _statsforecast(name: str, past: Floats, since: Floats | None, steps: int) -> Floats:
    models = importlib.import_module("statsforecast.models")
    levels = [round(100 * (1 - 2 * low)) for low in QUANTILES[:MEDIAN]]
    known, regressors = np.flatnonzero(np.isfinite(past)), {}
    past = np.interp(np.arange(len(past)), known, past[known])  # it takes no gaps
    if since is not None:
        inputs = np.column_stack([np.arange(len(since)), since]) / len(past)
        regressors = {"X": inputs[: len(past)], "X_future": inputs[len(past) :]}
    with warnings.catch_warnings(action="ignore"):  # of each order that it tries and rejects
        found = getattr(models, name)().forecast(y=past, h=steps, level=levels, **regressors)
    lower, upper = ([found[f"{side}-{level}"] for level in levels] for side in ("lo", "hi"))
    return np.array([*lower, found["mean"], *upper[::-1]])


def _from_hub(load: Callable, repository: str, **options: Any) -> Any:
    try:
        return load(repository, **options)
    except OSError as error:
        raise UserError(f"{repository} could not be had from Hugging Face: {error}") from None


@functools.cache
def chronos_pipeline() -> Any:
    pipeline = importlib.import_module("chronos").Chronos2Pipeline
    return _from_hub(pipeline.from_pretrained, CHRONOS, device_map="cpu")


def _chronos(past: Floats, since: Floats | None, steps: int) -> Floats:
    task: dict[str, Any] = {"target": past}
    if since is not None:
        task["past_covariates"] = {"since_recovery": since[: len(past)]}
        task["future_covariates"] = {"since_recovery": since[len(past) :]}
    found, _ = chronos_pipeline().predict_quantiles(
        [task], prediction_length=steps, quantile_levels=QUANTILES.tolist()
    )
    return np.asarray(found[0][0], float).T


@functools.cache
def _timesfm_model() -> Any:
    model = importlib.import_module("timesfm").TimesFM_2p5_200M_torch
    return _from_hub(model.from_pretrained, TIMESFM, torch_compile=False)


def _timesfm(past: Floats, since: Floats | None, steps: int) -> Floats:
    """It gives deciles only. Its 5 and 95 % lie beyond them as a normal distribution's would."""
    model = _timesfm_model()
    network = model.model
    context, horizon = (-(-n // by) * by for n, by in ((len(past), network.p), (steps, network.o)))
    options = importlib.import_module("timesfm").ForecastConfig(
        max_context=min(context, network.config.context_limit - horizon),
        max_horizon=horizon,
        normalize_inputs=True,
        use_continuous_quantile_head=horizon <= network.os,
        infer_is_positive=False,  # a history is centred on its newest reading
        fix_quantile_crossing=True,
    )
    model.compile(options)
    deciles = np.asarray(model.forecast(steps, [past])[1][0, :, 1:], float).T
    median, stretch = deciles[MEDIAN - 1], ndtri(QUANTILES[0]) / ndtri(QUANTILES[1])
    low, high = median + stretch * (deciles[[0, -1]] - median)
    return np.array([low, *deciles, high])


class Peer(NamedTuple):
    package: str
    quantiles: Callable[[Floats, Floats | None, int], Floats]  # a gap in the past is NaN
    told: bool = False  # of the rows since each recovery
    repository: str | None = None  # of its weights


PEERS = {
    "auto_ets": Peer("statsforecast", functools.partial(_statsforecast, "AutoETS")),
    "auto_theta": Peer("statsforecast", functools.partial(_statsforecast, "AutoTheta")),
    "auto_arima": Peer("statsforecast", functools.partial(_statsforecast, "AutoARIMA"), True),
    "chronos_2": Peer("chronos-forecasting", _chronos, False, CHRONOS),
    "chronos_2_recoveries": Peer("chronos-forecasting", _chronos, True, CHRONOS),
    "timesfm_2_5": Peer("timesfm", _timesfm, False, TIMESFM),
}


@functools.cache
def peer_version(name: str) -> str:
    """That of its package, and the revision of its weights."""
    package, _, _, repository = PEERS[name]
    version = importlib.metadata.version(package)
    if not repository:
        return version
    download = importlib.import_module("huggingface_hub").hf_hub_download
    return f"{version} {Path(_from_hub(download, repository, filename='config.json')).parent.name}"


@functools.cache
def peer(name: str) -> Forecaster:
    package, quantiles, told, _ = PEERS[name]
    if not any(importlib.metadata.distributions(name=package)):
        raise UserError(f'{name} needs {package}. In the fcjax folder: pip install ".[peers]"')

    def predict(key: Any, state: Any, history: History, future: Any) -> Floats:
        signal = np.append(history.recovery[history.valid], future)
        rows = np.arange(len(signal), dtype=float)
        since = rows - np.maximum.accumulate(rows * signal)
        informed = told and history.recovery.any()
        past = np.where(history.observed, history.values, np.nan)[history.valid].astype(float)
        return quantiles(past, since if informed else None, len(future))

    return Forecaster(
        lambda *_: {},
        predict,
        uses_sensors=False,
        traceable=False,
        uses_recoveries=told,
        trains=False,
        gives_quantiles=True,
    )
