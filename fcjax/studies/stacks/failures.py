"""Failures that end a stack whatever its voltage: a Weibull for each cause."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fcjax.blocks.arrays import Floats

# The prior of the shape is lognormal: from random failures, at 1, to sharp wear-out.
SHAPES, USUAL_SHAPE, SHAPE_SPREAD = np.geomspace(0.2, 20, 200), 2.0, 0.6


class Service(NamedTuple):
    """The ages between which a stack was watched, and how that ended."""

    entered_h: float
    age_h: float
    cause: str | None  # of its failure
    running: bool


class Weibull(NamedTuple):
    """Draws of one cause's distribution, each as [draws, 1]."""

    shape: Floats
    scale_h: Floats

    def hazard(self, ages_h: Floats) -> Floats:
        """The cumulative hazard, as [draws, ages]."""
        return (ages_h / self.scale_h) ** self.shape


def weibull_of(
    services: Sequence[Service], cause: str, draws: int, rng: np.random.Generator
) -> Weibull:
    """Every other stack is censored at its age. Given the shape, the rate has a gamma posterior."""
    unit_h = max(one.age_h for one in services)
    entered, left = np.transpose([one[:2] for one in services]) / unit_h
    failed = left[[one.cause == cause for one in services]]
    exposure = np.sum(left ** SHAPES[:, None] - entered ** SHAPES[:, None], axis=1).clip(1e-300)
    log_posterior = len(failed) * np.log(SHAPES / exposure) + SHAPES * np.log(failed).sum()
    log_posterior -= (np.log(SHAPES / USUAL_SHAPE) / SHAPE_SPREAD) ** 2 / 2
    at = rng.choice(len(SHAPES), (draws, 1), p=softmax(log_posterior))
    rate = rng.gamma(len(failed), 1 / exposure[at])
    return Weibull(SHAPES[at], unit_h * rate ** (-1 / SHAPES[at]))


def kaplan_meier(entered_h: Floats, until_h: Floats, ended: np.ndarray) -> tuple[Floats, Floats]:
    """The ages at which stacks ended, and the share ended by each. SciPy's has no late entry."""
    ages_h, counts = np.unique(until_h[ended], return_counts=True)
    at_risk = np.searchsorted(np.sort(entered_h), ages_h, "right") - np.searchsorted(
        np.sort(until_h), ages_h
    )
    return ages_h, 1 - np.cumprod(1 - counts / np.maximum(at_risk, counts))
