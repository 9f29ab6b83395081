"""Fits a series whose level now and then jumps, by trusting those readings less."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import Covariance, Regression
from fcjax.blocks.robust import winsorised_size

# The residual is a wander plus white noise, which settles to ARMA(1, 1).
_ARMA = [
    (phi, theta)
    for phi in (0.4, 0.7, 0.9, 0.97, 0.995)
    for theta in (0.0, 0.3, 0.55, 0.75, 0.9)
    if theta < phi
]
_FIRST_ARMA = (0.995, 0.3)
_ROUNDS, _REWEIGHTINGS = 3, 3
_FREEDOM = 4.0  # of the innovations' t distribution
_MIN_SCATTER = 1e-6
_SIZE_TO_SD = 1.05 * 1.2533  # for the clipping, and for the mean size of a normal error


class Weighted(NamedTuple):
    """The readings with their weights, for any prior on the coefficients."""

    columns: Floats
    values: Floats
    arma: tuple[float, float]
    variances: Floats  # of the innovations

    def posterior(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The coefficients' mean and covariance, under independent normal priors."""
        noise = Covariance.settled(*self.arma, self.variances)
        found = Regression(self.columns, self.values - self.columns @ mean, noise).solve(sd, 1.0)
        return mean + found.mean, found.covariance


def innovations(values: Floats, arma: tuple[float, float]) -> Floats:
    return Covariance.settled(*arma, np.ones(len(values))).innovations(values)


def weigh(
    columns: Floats,
    values: Floats,
    mean: Floats,
    sd: Floats,
    breaks: list[tuple[NDArray[np.bool_], float]],
) -> Weighted:
    """Fits the residual's memory and each row's weight. The first column is the free level.

    Each of `breaks` marks rows at which the level may jump, and gives a first guess of how far.
    """
    arma, weights = _FIRST_ARMA, np.ones(len(values) - 1)
    variance = np.full(len(weights), max(scatter_of(np.diff(values)), 1e-3) ** 2)
    for _ in range(_ROUNDS):
        for _ in range(_REWEIGHTINGS):
            found = Weighted(columns, values, arma, np.append(variance.min(), variance / weights))
            residual = values - columns @ found.posterior(mean, sd)[0]
            errors = innovations(residual, arma)[1:]
            variance = _variances(errors, breaks, len(sd) - 1)
            weights = np.minimum((_FREEDOM + 1) / (_FREEDOM + errors**2 / variance), 1.0)
        arma = min(_ARMA, key=lambda pair: _misfit(residual, pair, float(np.sqrt(variance.min()))))
    return found


def scatter_of(errors: Floats) -> float:
    """A robust standard deviation of errors that are centred on zero. It is never zero itself."""
    return max(_SIZE_TO_SD * winsorised_size(errors), _MIN_SCATTER)


def _variances(
    errors: Floats, breaks: list[tuple[NDArray[np.bool_], float]], fitted: int
) -> Floats:
    # A short series is fitted closely whatever its noise.
    usual = scatter_of(errors) ** 2 / max(1 - fitted / len(errors), 0.2)
    variance = np.full(len(errors), usual)
    for marked, guess in breaks:
        at = marked[1:]
        if at.any():
            own = (at.sum() * scatter_of(errors[at]) ** 2 + guess**2) / (at.sum() + 1)
            variance[at] = np.maximum(variance[at], own)
    return variance


def _misfit(residual: Floats, arma: tuple[float, float], scatter: float) -> float:
    errors = innovations(residual - np.median(residual), arma)
    return float(np.log1p((errors[3:] / scatter) ** 2 / _FREEDOM).sum())
