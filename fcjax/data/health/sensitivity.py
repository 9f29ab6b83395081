"""What a condition's short-term wander says of the stack's sensitivity to it.

The stack does not answer a sensor's own noise. A regression on the wander therefore finds the
sensitivity times the share of the wander that is real, and that share is known only within bounds.
"""

import numpy as np
from scipy.special import expit, ndtri

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import WIDTH_90
from fcjax.data.health.conditions import Normal
from fcjax.data.health.reweighting import innovations

_STANDARD = ndtri((np.arange(41) + 0.5) / 41)
# Of what may be noise, usually nearly all is, or nearly none.
_NOISE_SHARES = expit(8 * _STANDARD)
_SLOW_NOISE_CHANCE = 0.03  # that the sensor has a wander of its own, which no bound shows
_ALL_NOISE = 0.75  # the bound is itself rough, so one above this rules nothing out
_MODEL_ERROR = 0.04


def most_noise(wander: Floats, noise: float, arma: tuple[float, float]) -> float:
    """The largest share of the wander, as the regression sees it, that may be noise."""
    one, two = (np.var(wander[lag:] - wander[:-lag]) / 2 for lag in (1, 2))
    nugget = np.fmin(noise, max(2 * one - two, 0.0) + 2 * one / np.sqrt(len(wander)))
    gain = 1 + (arma[0] - arma[1]) ** 2 / (1 - arma[1] ** 2)
    seen = np.var(innovations(wander - np.linspace(wander[0], wander[-1], len(wander)), arma)[1:])
    return float(nugget * gain / seen) if nugget * gain < _ALL_NOISE * seen else 1.0


def from_wander(prior: Normal, apparent: Normal, noise_share: float) -> Normal:
    """The prior, narrowed by the `apparent` sensitivity that a plain regression found."""
    span = prior.mean + prior.sd * np.linspace(-6, 6, 601)
    error = max(np.hypot(apparent.sd, _MODEL_ERROR * apparent.mean), prior.sd / 50)

    def likelihood(real_shares: Floats) -> Floats:
        return np.exp(-0.5 * ((np.outer(span, real_shares) - apparent.mean) / error) ** 2).mean(1)

    fits = (1 - _SLOW_NOISE_CHANCE) * likelihood(1 - noise_share * _NOISE_SHARES)
    fits += _SLOW_NOISE_CHANCE * likelihood(np.append(0.0, np.linspace(0, 1, 40)))
    weights = (fits + 1e-12) * np.exp(-0.5 * ((span - prior.mean) / prior.sd) ** 2)
    low, high = np.quantile(span, [0.05, 0.95], weights=weights, method="inverted_cdf")
    return Normal((low + high) / 2, max((high - low) / WIDTH_90, prior.sd / 50))
