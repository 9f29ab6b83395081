"""Scores of forecasts against measurements. A NaN measurement is left out."""

from typing import Any

import numpy as np

from fcjax.models.protocol import QUANTILES


def _namespace(*arrays: Any) -> Any:
    """JAX's NumPy for JAX arrays, so that scores trace; float64 NumPy otherwise."""
    spaces = [a.__array_namespace__() for a in arrays if hasattr(a, "__array_namespace__")]
    return next((space for space in spaces if space is not np), np)


def _mean_where_measured(score: Any, measured: Any, forecast: Any) -> Any:
    xp = _namespace(measured, forecast)
    measured, forecast = xp.asarray(measured), xp.asarray(forecast)
    known = ~xp.isnan(measured)
    # Replaced before scoring, or the NaN would reach the gradient.
    scores = score(xp.where(known, measured, 1.0), forecast)
    with np.errstate(invalid="ignore"):
        return xp.where(known, scores, 0.0).sum() / known.sum()


def rmse(measured: Any, forecast: Any) -> Any:
    return _mean_where_measured(lambda y, f: (y - f) ** 2, measured, forecast) ** 0.5


def mae(measured: Any, forecast: Any) -> Any:
    return _mean_where_measured(lambda y, f: abs(y - f), measured, forecast)


def mape_percent(measured: Any, forecast: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return 100 * _mean_where_measured(lambda y, f: abs((y - f) / y), measured, forecast)


def crps(measured: Any, quantiles: Any) -> Any:
    """Twice the mean pinball loss at 0.1 … 0.9. `quantiles` is [len(QUANTILES), times]."""

    def pinball(y: Any, q: Any) -> Any:
        miss = y - q[1:-1]
        return 2 * (miss * (QUANTILES[1:-1, None] - (miss < 0))).mean(axis=0)

    return _mean_where_measured(pinball, measured, quantiles)


def coverage(measured: Any, quantiles: Any) -> Any:
    """The share of measurements inside the 5–95 % band."""
    return _mean_where_measured(
        lambda y, q: 1.0 * ((q[0] <= y) & (y <= q[-1])), measured, quantiles
    )


def point_scores(measured: Any, forecast: Any) -> dict[str, float]:
    scores = {"rmse": rmse, "mae": mae, "mape_percent": mape_percent}
    return {name: float(score(measured, forecast)) for name, score in scores.items()}
