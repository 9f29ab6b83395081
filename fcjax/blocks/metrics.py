"""Scores of forecasts against measurements, in NumPy or JAX. A NaN measurement is left out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fcjax.blocks.arrays import QUANTILES
from fcjax.errors import UserError


def _mean_where_measured(score: Any, measured: Any, forecast: Any, rows: tuple = ()) -> Any:
    # JAX's for JAX arrays, so that scores trace; float64 NumPy otherwise.
    xp: Any = jnp if isinstance(measured, jax.Array) or isinstance(forecast, jax.Array) else np
    measured, forecast = xp.squeeze(xp.asarray(measured)), xp.squeeze(xp.asarray(forecast))
    if forecast.shape not in (rows, rows + measured.shape):
        raise UserError(
            f"Measurements of shape {measured.shape} need a forecast of shape "
            f"{rows + measured.shape}, not {forecast.shape}."
        )
    measured, forecast = measured.reshape(-1), forecast.reshape(*rows, -1)
    known = ~xp.isnan(measured)
    # Replaced before scoring, or the NaN would reach the gradient.
    scores = score(xp.where(known, measured, 1.0), forecast)
    with np.errstate(invalid="ignore"):
        return xp.where(known, scores, 0.0).sum() / known.sum()


def rmse(measured: Any, forecast: Any) -> Any:
    """The root mean squared error.

    Args:
        measured: The readings; NaN where there is none.
        forecast: A value for each, or one for all.

    Returns:
        The score, in their unit.

    >>> float(rmse([1.0, np.nan], [4.0, 0.0]))
    3.0
    """
    squared = _mean_where_measured(lambda y, f: (y - f) ** 2, measured, forecast)
    # The root has no slope at 0, where the error is least: its gradient there is 0.
    return (squared + (squared == 0)) ** 0.5 * (squared != 0)


def mae(measured: Any, forecast: Any) -> Any:
    """The mean absolute error.

    Args:
        measured: The readings; NaN where there is none.
        forecast: A value for each, or one for all.

    Returns:
        The score, in their unit.
    """
    return _mean_where_measured(lambda y, f: abs(y - f), measured, forecast)


def mape_percent(measured: Any, forecast: Any) -> Any:
    """The mean absolute error, as a share of each reading.

    Args:
        measured: The readings; NaN where there is none.
        forecast: A value for each, or one for all.

    Returns:
        The score, in percent.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return 100 * _mean_where_measured(lambda y, f: abs((y - f) / y), measured, forecast)


def crps(measured: Any, quantiles: Any) -> Any:
    """The continuous ranked probability score, as twice the mean pinball loss at 0.1 … 0.9.

    For a normal forecast, that is about 10 % above the exact CRPS.

    Args:
        measured: The readings; NaN where there is none.
        quantiles: [len(QUANTILES), times].

    Returns:
        The score, in their unit.
    """

    def pinball(y: Any, q: Any) -> Any:
        miss = y - q[1:-1]
        return 2 * (miss * (QUANTILES[1:-1, None] - (miss < 0))).mean(axis=0)

    return _mean_where_measured(pinball, measured, quantiles, QUANTILES.shape)


def coverage(measured: Any, quantiles: Any) -> Any:
    """How often the 5–95 % band held.

    Args:
        measured: The readings; NaN where there is none.
        quantiles: [len(QUANTILES), times].

    Returns:
        The share of the readings that are inside it.
    """
    return _mean_where_measured(
        lambda y, q: 1.0 * ((q[0] <= y) & (y <= q[-1])), measured, quantiles, QUANTILES.shape
    )


def point_scores(measured: Any, forecast: Any) -> dict[str, float]:
    scores = {"rmse": rmse, "mae": mae, "mape_percent": mape_percent}
    return {name: float(score(measured, forecast)) for name, score in scores.items()}
