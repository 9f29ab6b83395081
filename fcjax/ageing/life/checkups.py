"""The prior's paths, weighed by a few readings: polarisation curves, or a campaign's own path."""

from typing import NamedTuple

import numpy as np

from fcjax.ageing.mixture import Component, PathMixture
from fcjax.ageing.paths import DRAWS, PathPrior, Paths
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import WIDE, Covariance, Regression
from fcjax.data.loss_terms import PAST, between_knots


class Followed(NamedTuple):
    """Joint draws, on the last axis."""

    age_h: float
    loss: Floats  # [PAST, DRAWS]
    rate: Floats  # the present one, for each unit of age
    noise: np.ndarray  # which of the covariances
    paths: Paths


def follow(ages: Floats, loss: Floats, covariances: Floats, prior: PathPrior) -> Followed:
    """`covariances` [kinds, ages, ages] are equally likely noises of the `loss`."""
    centre, scale = loss.mean(), max(loss.std(), np.sqrt(covariances[0, -1, -1]))
    table = np.column_stack([np.ones(len(ages)), between_knots(ages / ages[-1]), loss - centre])
    knots, white = np.arange(1 + len(PAST)) > 0, Covariance.settled(0, 0, np.ones(len(ages)))
    models = []
    for root in np.linalg.cholesky(covariances):
        whitened = np.linalg.solve(root, table)
        regression = Regression(whitened[:, :-1], whitened[:, -1], white)
        log_volume = np.log(root.diagonal()).sum()
        models.append(Component.of(-log_volume, regression, WIDE * scale * ~knots, 1.0))
    mixture, rng = PathMixture(prior, PAST, knots, WIDE * scale), np.random.default_rng(0)
    drawn, age_h = mixture.draw(models, DRAWS, rng, np.empty((len(ages), 0))), float(ages[-1])
    lost = centre + drawn.coefficients[0] + drawn.coefficients[knots]
    return Followed(age_h, lost, drawn.present_rate / age_h, drawn.component, drawn.paths)
