"""The curve to come, and life at the rated current.

At each current the voltage is a line in age, plus an early settling, a rate that wanders, and each
curve's own scatter. How much of each there is comes from a grid, weighed by its evidence.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from fcjax.ageing.paths import Pace
from fcjax.ageing.result import Posterior
from fcjax.curve import Curves
from fcjax.curves.analyse.levels import pooled, voltages_at
from fcjax.prognosis.lives import Recoveries, lives
from fcjax.record import Floats

MIN_AGES = 3
LEVELS = (0.05, 0.5, 0.95)
FARTHEST_SPANS = 100.0
_PATHS = 2000
# Ages are in spans of the curves, and voltages in the loss over one span.
_SCATTERS = np.geomspace(2e-4, 1e-2, 8)  # of the voltage itself
_SETTLINGS = ((0.0, 1.0), (0.5, 0.1), (0.5, 0.3), (1.0, 1.0))  # size, and time constant
_WANDERS = (0.15, 0.4, 0.8)  # of the rate, which forgets over a span
_VAGUE = 30.0


@dataclass(frozen=True, eq=False)
class CurveForecast:
    """What a curve taken at `age_h` would read."""

    age_h: float
    current: Floats
    quantiles: Floats  # [LEVELS, currents], V for the stack; NaN with too few ages


@dataclass(frozen=True)
class RatedLife:
    """Hours from the last curve until the voltage at the rated current reaches a threshold."""

    loss_percent: float
    threshold: float  # V
    quantiles_h: tuple[float, ...]  # at LEVELS; inf past FARTHEST_SPANS
    already_past: bool


@dataclass(frozen=True, eq=False)
class _Mixture:
    weights: Floats  # [candidates]
    means: Floats  # [candidates, ages]
    covariances: Floats  # [candidates, ages, ages], of the underlying level
    scatters: Floats  # [candidates]


def _wandered(age: Floats) -> Floats:
    """The covariance of an Ornstein-Uhlenbeck rate's integral."""
    first, second = age[:, None], age[None, :]
    faded = np.exp(-first) + np.exp(-second) - np.exp(-np.abs(first - second)) - 1
    return 2 * np.minimum(first, second) + faded


def _mixture(ages_h: Floats, volts: Floats, at_h: Floats) -> _Mixture | None:
    ages_h, volts = ages_h[np.isfinite(volts)], volts[np.isfinite(volts)]
    if len(ages_h) < MIN_AGES:
        return None
    seen = len(ages_h)
    age = np.maximum(np.append(ages_h, at_h) - ages_h[0], 0) / np.ptp(ages_h)
    slope, start = np.polyfit(age[:seen], volts, 1)
    line = start + slope * age
    loss = np.hypot(slope, 2e-3 * volts.mean())
    grid = list(itertools.product(_SCATTERS * volts.mean(), _SETTLINGS, _WANDERS))
    vague, wandered = _VAGUE**2 * (1 + np.outer(age, age)), _wandered(age)
    priors = loss**2 * np.array(
        [
            vague + size**2 * np.exp(-np.add.outer(age, age) / time) + wander**2 * wandered
            for _, (size, time), wander in grid
        ]
    )
    scatters = np.array([scatter for scatter, _, _ in grid])
    past = priors[:, :seen, :seen] + scatters[:, None, None] ** 2 * np.eye(seen)
    residuals, across = volts - line[:seen], priors[:, :seen, seen:]
    pull = np.linalg.solve(past, residuals)
    return _Mixture(
        softmax(-0.5 * (pull @ residuals + np.linalg.slogdet(past)[1])),
        line[seen:] + np.einsum("cs,csa->ca", pull, across),
        priors[:, seen:, seen:] - across.transpose(0, 2, 1) @ np.linalg.solve(past, across),
        scatters,
    )


def forecast_curve(
    curves: Curves, age_h: float, currents: Sequence[float] | Floats
) -> CurveForecast:
    """Forecasts the polarisation curve at some age, with a 90 % band.

    Args:
        curves: Those known so far, at three ages or more.
        age_h: The age of the curve to come.
        currents: In the curves' unit.

    Returns:
        The 5, 50 and 95 % quantiles of the stack's voltage at each current.
    """
    ages_h, volts = pooled(curves.ages_h, voltages_at(curves, currents))
    quantiles = np.full((len(LEVELS), len(currents)), np.nan)
    for index, column in enumerate(volts.T):
        if ahead := _mixture(ages_h, column, np.array([age_h])):
            means = ahead.means[:, 0]
            spreads = np.sqrt(ahead.covariances[:, 0, 0] + ahead.scatters**2)
            width = np.sqrt(ahead.weights @ (spreads**2 + (means - ahead.weights @ means) ** 2))
            trial = ahead.weights @ means + width * np.linspace(-5, 5, 401)
            below = ndtr((trial[:, None] - means) / spreads) @ ahead.weights
            quantiles[:, index] = np.interp(LEVELS, below, trial)
    return CurveForecast(age_h, np.asarray(currents, float), quantiles)


def rated_life(
    curves: Curves, rated: float, loss_percent: Sequence[float], thresholds: Sequence[float] = ()
) -> list[RatedLife]:
    """Loss counts from the first curve that reaches `rated`. Empty with too few ages."""
    measured = voltages_at(curves, [rated])
    ages_h, volts = pooled(curves.ages_h, measured)
    span_h = np.ptp(curves.ages_h)
    ahead_h = span_h * np.append(0, np.geomspace(0.02, FARTHEST_SPANS, 60))
    ahead = _mixture(ages_h, volts[:, 0], curves.ages_h[-1] + ahead_h)
    if ahead is None:
        return []
    rng, paths = np.random.default_rng(0), []
    counts = rng.multinomial(_PATHS, ahead.weights)
    for index in np.flatnonzero(counts):
        mean, covariance = ahead.means[index], ahead.covariances[index]
        paths.append(
            rng.multivariate_normal(mean, covariance, counts[index], "ignore", method="eigh")
        )
    initial, sign = float(measured[np.isfinite(measured)][0]), curves.sign
    asked = [initial * (1 - sign * percent / 100) for percent in loss_percent]
    level = np.concatenate(paths).T
    # Each path is one way in which the curves' mean rate may go on.
    rate = abs(np.ptp(volts[np.isfinite(volts)])) / span_h or 1.0
    pace = Pace(ahead_h, sign * (level[0] - level) / rate)
    found = []
    for threshold in (*asked, *thresholds):
        now = Posterior(sign, level[0] - threshold, np.full(_PATHS, rate))
        draws_h = lives(now, pace, Recoveries(), 0.0)[0]
        hours = np.quantile(np.asarray(draws_h, float), LEVELS, method="inverted_cdf")
        percent = round(100 * sign * (1 - threshold / initial), 9)
        found.append(RatedLife(percent, threshold, tuple(hours.tolist()), bool(hours[1] == 0)))
    return found
