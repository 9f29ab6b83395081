"""The prior's paths, weighed by a few readings: polarisation curves, or a campaign's own path."""

from typing import NamedTuple

import numpy as np

from fcjax.ageing.paths import DRAWS, LINE, PathDraws, drawn_evenly, on_past, past_losses
from fcjax.ageing.present import PRESENT_SHARE
from fcjax.record import Floats

CANDIDATES = 4096  # the first paths fill the prior as evenly as all of them do


class Followed(NamedTuple):
    """Joint draws, on the last axis."""

    loss: Floats  # [PAST, DRAWS]
    rate: Floats  # the present one, for each unit of age
    noise: np.ndarray  # which of the covariances
    paths: PathDraws


def follow(ages: Floats, loss: Floats, covariances: Floats, steady: float) -> Followed:
    """`covariances` [kinds, ages, ages] are equally likely noises. `steady` is a line's chance."""
    rng, on_grid = np.random.default_rng(0), on_past(ages / ages[-1])
    paths = past_losses()[:, :CANDIDATES]
    paths = paths / ((on_grid[-1] - on_grid[0]) @ paths)
    # Each kind of noise is whitened, and the unknown level at the start is taken out.
    roots = np.linalg.inv(np.linalg.cholesky(covariances))
    ones = roots.sum(axis=2)
    weight = (ones**2).sum(axis=1)
    averaging = np.einsum("ka,kab->kb", ones, roots) / weight[:, None]
    left = roots - ones[:, :, None] * averaging[:, None]
    shapes, read = left @ on_grid @ paths, left @ loss
    precision = (shapes**2).sum(axis=1)
    size = np.einsum("ka,kap->kp", read, shapes) / precision
    volume = np.linalg.slogdet(roots)[1] - (np.log(weight) + (read**2).sum(axis=1)) / 2
    evidence = volume[:, None] + (size**2 * precision - np.log(precision)) / 2
    chances = steady * (np.arange(CANDIDATES) == LINE) + (1 - steady) / CANDIDATES
    kind, index = drawn_evenly(paths, evidence + np.log(chances), rng)
    shocks = rng.standard_normal((2, DRAWS))
    lost = (size[kind, index] + shocks[0] / np.sqrt(precision[kind, index])) * paths[:, index]
    start = np.einsum("da,ad->d", averaging[kind], loss[:, None] - on_grid @ lost)
    lost += start + shocks[1] / np.sqrt(weight[kind])
    since = 1 - PRESENT_SHARE * (1 - ages[0] / ages[-1])
    rate = (lost[-1] - on_past(np.array([since]))[0] @ lost) / (1 - since) / ages[-1]
    return Followed(lost, rate, kind, PathDraws(index, np.ones(DRAWS), float(ages[-1]), since))
