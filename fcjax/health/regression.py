"""Bayesian regression on a series whose residual wanders, and now and then jumps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from fcjax.record import Floats

# The residual is a first-order autoregression plus white noise, which is ARMA(1, 1).
_ARMA = [
    (phi, theta)
    for phi in (0.7, 0.9, 0.97, 0.995)
    for theta in (0.0, 0.3, 0.55, 0.75, 0.9)
    if theta < phi
]
_FIRST_ARMA = (0.995, 0.3)
_ROUNDS, _REWEIGHTINGS = 3, 3
_FREEDOM = 4.0  # of the innovations' t distribution
_MIN_SCATTER = 1e-6
_MEAN_DEVIATION_TO_SD = 1.2533


class Posterior(NamedTuple):
    mean: Floats
    covariance: Floats


class Evidence(NamedTuple):
    """What the data say of the coefficients, apart from any prior."""

    gram: Floats
    moment: Floats
    arma: tuple[float, float]

    def posterior(self, mean: Floats, sd: Floats) -> Posterior:
        """Under independent normal priors."""
        scaled = np.linalg.inv(self.gram * np.outer(sd, sd) + np.eye(len(sd)))
        covariance = (scaled + scaled.T) / 2 * np.outer(sd, sd)
        return Posterior(mean + covariance @ (self.moment - self.gram @ mean), covariance)


def whiten(values: Floats, arma: tuple[float, float]) -> Floats:
    """The innovations, along the first axis."""
    return lfilter([1, -arma[0]], [1, -arma[1]], values - values[0], axis=0)[1:]


def weigh(
    design: Floats,
    values: Floats,
    mean: Floats,
    sd: Floats,
    breaks: list[tuple[NDArray[np.bool_], float]],
) -> Evidence:
    """Fits the residual's memory and each row's weight. The series' own level is left free.

    Each of `breaks` marks rows at which the level may jump, and gives a first guess of how far.
    """
    arma, weights = _FIRST_ARMA, np.ones(len(values) - 1)
    variance = np.full(len(weights), max(scatter_of(np.diff(values)), 1e-3) ** 2)
    for _ in range(_ROUNDS):
        columns, innovations = whiten(design, arma), whiten(values, arma)
        # Innovations count from the first row, so that row's own error is projected out.
        level = lfilter([1, -arma[0]], [1, -arma[1]], np.ones(len(values)))[1:]
        for _ in range(_REWEIGHTINGS):
            precision = weights / variance
            share = precision * level / (precision @ level**2 + 1 / variance.min())
            x, y = (
                columns - np.outer(level, share @ columns),
                innovations - level * (share @ innovations),
            )
            evidence = Evidence((x.T * precision) @ x, (x.T * precision) @ y, arma)
            coefficients = evidence.posterior(mean, sd).mean
            errors = y - x @ coefficients
            variance = _variances(errors, breaks, len(sd))
            weights = np.minimum((_FREEDOM + 1) / (_FREEDOM + errors**2 / variance), 1.0)
        residual = values - design @ coefficients
        arma = min(_ARMA, key=lambda pair: _misfit(residual, pair, float(np.sqrt(variance.min()))))
    return evidence


def scatter_of(errors: Floats) -> float:
    """Coarse readings repeat, which leaves a median deviation of zero; a trimmed mean stays."""
    sizes = np.abs(errors)
    trimmed = np.minimum(sizes, np.quantile(sizes, 0.9)).mean()
    return max(1.05 * _MEAN_DEVIATION_TO_SD * float(trimmed), _MIN_SCATTER)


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
    innovations = lfilter([1, -arma[0]], [1, -arma[1]], residual - np.median(residual))
    return float(np.log1p((innovations[3:] / scatter) ** 2 / _FREEDOM).sum())
