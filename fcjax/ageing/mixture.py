"""Averages over linear models and paths of ageing together, each pair by its evidence.

Given a path, the loss is linear in the path's size and in all other coefficients. So the pair's
evidence and posterior have a closed form, which costs one small matrix product for each path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fcjax.ageing.paths import PathPrior, Paths
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import Regression, Solution

FIRST_LOOK = 1024  # paths on which the linear models are ranked
NOISE_FREEDOM = 10  # of the noise's prior, which keeps its size within about a third of `spread`


class Component(NamedTuple):
    """One linear model, solved without the path."""

    log_prior: float
    regression: Regression
    scales: Floats
    spread: float  # the likely size of its white noise
    solution: Solution

    @classmethod
    def of(cls, log_prior: float, fitted: Regression, scales: Floats, spread: float) -> "Component":
        return cls(log_prior, fitted, scales, spread, fitted.solve(scales, spread))


class Drawn(NamedTuple):
    """Joint draws on the last axis. Any even number of the first ones is a fair sample."""

    coefficients: Floats  # the path's knots among them
    present_rate: Floats  # the path's, for each present age
    paths: Paths
    component: np.ndarray
    weights: Floats  # [components]


class PathMixture:
    """The prior's paths at a record's knots, each scaled to lose 1 over the record."""

    def __init__(
        self,
        prior: PathPrior,
        ages: Floats,
        knots: np.ndarray,
        size: float,
        stack_rate: float = np.inf,
    ) -> None:
        """`knots` marks the path's columns, which lie at `ages`. `size` is its prior's scale."""
        self.prior, self.knots, self.size = prior, knots, size
        self.paths = prior.library
        self.log_chances = np.log(prior.library_weights(stack_rate))
        loss = self.paths.loss(ages)
        self.lost = np.maximum(loss[-1] - loss[0], 1e-12)
        self.shapes = (loss - loss[0]) / self.lost

    def _weighed(self, model: Component, count: int | None = None) -> Floats:
        """By path: the log posterior, the size's mean and precision, and the squared misfit."""
        shapes, regression = self.shapes[:, :count], model.regression
        left = regression.left_of(model.solution, self.knots)
        prior_precision = (model.spread / self.size) ** 2
        precision = np.einsum("kp,kp->p", shapes, left[:-1, :-1] @ shapes).clip(0) + prior_precision
        size = left[-1, :-1] @ shapes / precision
        squares = NOISE_FREEDOM * model.spread**2 + (left[-1, -1] - size**2 * precision).clip(0)
        freedom = NOISE_FREEDOM + len(regression.bordered)
        evidence = -freedom / 2 * np.log(squares) + NOISE_FREEDOM * np.log(model.spread)
        evidence -= regression.log_volume + np.log(model.solution.factor.diagonal()[:-1]).sum()
        evidence -= np.log(precision / prior_precision) / 2
        log_posterior = model.log_prior + self.log_chances[:count] + evidence
        return np.array([log_posterior, size, precision, squares])

    def log_odds(self, model: Component) -> float:
        """Of a linear model beside others, whatever the path."""
        return float(logsumexp(self._weighed(model, FIRST_LOOK)[0]))

    def draw(
        self, models: Sequence[Component], count: int, rng: np.random.Generator, doubts: Floats
    ) -> Drawn:
        """`doubts` [points, patterns] may be in the readings, which cannot tell by how much."""
        log_posterior, sizes, precisions, squares = np.stack(list(map(self._weighed, models)), 1)
        rates, weights = self.paths.present_rate() / self.lost, softmax(log_posterior)
        # Picked evenly along the present rate, so that one more reading moves few draws.
        order = np.argsort(rates, kind="stable")
        shares = (np.arange(count // 2) * (np.sqrt(5) - 1) / 2 + 0.5) % 1
        picks = np.searchsorted(np.cumsum(weights[:, order].T), shares).repeat(2)
        index, which = np.divmod(picks, len(models))
        index = order[index]

        def mirrored(rows: int) -> Floats:
            return rng.standard_normal((rows, count // 2)).repeat(2, axis=1) * np.resize(
                [1, -1], count
            )

        chi = rng.chisquare(NOISE_FREEDOM + len(doubts), count // 2).repeat(2)
        noise, precision = np.sqrt(squares[which, index] / chi), precisions[which, index]
        size = sizes[which, index] + noise * mirrored(1)[0] / np.sqrt(precision)
        coefficients, doubted = noise * mirrored(len(self.knots)), mirrored(doubts.shape[1])
        for number in np.unique(which):
            own, (_, regression, _, _, solution) = which == number, models[number]
            shapes, at_knots = (
                self.shapes[:, index[own]],
                regression.bordered[:, :-1][:, self.knots],
            )
            seen = at_knots.T @ regression.unexplained(solution, doubts) @ doubted[:, own]
            size[own] += np.sum(shapes * seen, axis=0) / precision[own]
            pulls = regression.pull(solution, np.hstack([doubts, -at_knots]))
            moved = coefficients[:, own] + pulls @ np.vstack([doubted[:, own], size[own] * shapes])
            coefficients[:, own] = solution.mean[:, None] + solution.times_root(moved)
        coefficients[self.knots] = size * self.shapes[:, index]
        paths = self.prior.with_fresh_futures(self.paths.chosen(index))
        return Drawn(coefficients, size * rates[index], paths, which, weights.sum(axis=1))
