"""Bayesian linear regression whose residuals are white noise plus a wander that fades.

The wander is a first-order autoregression on uneven times. Differencing makes the residuals'
covariance tridiagonal, so everything here is linear in the number of readings.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fcjax.blocks.arrays import Floats

# The prior standard deviation of a coefficient that the data alone should decide.
WIDE = 10.0
# Readings have at least this much white noise, so that a record with none is no special case.
LEAST_NOISE = 1e-4
# The share of the wander's variance that is left where a recovery clears it.
AFTER_CLEARING = 0.1
LATTICE = np.sqrt(2)


class Noise(NamedTuple):
    """A point on a lattice of noise models. The numbers are powers of LATTICE."""

    memory: int  # of the wander, in usual gaps between readings
    shock: int  # the standard deviation of its step over such a gap, over the white noise's
    cleared: bool = False  # whether recoveries clear it, as they do flooding


WHITE = Noise(-1, -8)


class Covariance(NamedTuple):
    """Of the residuals at increasing times, as the filter that turns them into innovations."""

    kept: Floats  # the share of the wander that each gap leaves
    multipliers: Floats  # likewise of the last innovation, negated
    variances: Floats  # of the innovations
    white: Floats | float = 0.0  # the variance of each reading's own noise

    @classmethod
    def of(
        cls, noise: Noise, gaps: Floats, counts: Floats, recovers: np.ndarray, roughness: Floats
    ) -> "Covariance":
        """In units of the white noise. `gaps` are in usual gaps, and `recovers` marks some.

        Each reading averages `counts` rows, and `roughness` multiplies the variance that it adds.
        """
        memory = LATTICE**noise.memory
        wander = LATTICE ** (2 * noise.shock) / -np.expm1(-2 / memory)
        kept, white = np.exp(-gaps / memory), roughness / counts
        fresh = wander * np.append(1, 1 - kept**2)
        if noise.cleared:
            kept[recovers] = 0
            fresh[1:][recovers] = AFTER_CLEARING * wander
        carried = kept * white[:-1]
        fresh *= roughness
        fresh[1:] += kept * carried
        variances, multipliers, _ = lapack.dpttrf(white + fresh, -carried)
        return cls(kept, multipliers, variances, white)

    @classmethod
    def settled(cls, phi: float, theta: float, variances: Floats) -> "Covariance":
        """What that comes to on even times, ARMA(1, 1), with any variance for each innovation."""
        return cls(np.full(len(variances) - 1, phi), np.full(len(variances) - 1, -theta), variances)

    def _differenced(self, columns: Floats) -> Floats:
        steps = np.array(columns, order="F")
        steps[1:] -= self.kept[:, None] * steps[:-1]
        return steps

    def solve(self, columns: Floats) -> Floats:
        """The covariance's inverse times `columns`."""
        steps = self._differenced(columns)
        solved = lapack.dpttrs(self.variances, self.multipliers, steps, overwrite_b=1)[0]
        solved[:-1] -= self.kept[:, None] * solved[1:]
        return solved

    def innovations(self, residuals: Floats) -> Floats:
        """Each residual less its forecast from the earlier ones."""
        bands = np.array([np.ones(len(residuals)), np.append(self.multipliers, 0)])
        return lapack.dtbtrs(bands, self._differenced(residuals[:, None]), uplo="L")[0][:, 0]

    def wander(self, residuals: Floats) -> Floats:
        """The residuals without their white noise."""
        return residuals - self.white * self.solve(residuals[:, None])[:, 0]


class Solution(NamedTuple):
    """The coefficients' posterior: a Student-t about `mean`."""

    log_evidence: float
    factor: Floats  # the Cholesky factor of the scaled precision, bordered by the readings
    scales: Floats  # the prior's, over the noise's
    freedom: int

    def times_root(self, right: Floats) -> Floats:
        """A square root of the covariance, for a noise of 1, times `right`."""
        solved = lapack.dtrtrs(self.factor[:-1, :-1], right, lower=1, trans=1)[0]
        return (self.scales * solved.T).T

    @property
    def mean(self) -> Floats:
        return self.times_root(self.factor[-1, :-1])

    @property
    def noise(self) -> float:
        """The white noise's standard deviation."""
        return float(self.factor[-1, -1] / np.sqrt(self.freedom))

    @property
    def covariance(self) -> Floats:
        """For a noise of 1."""
        root = self.times_root(np.eye(len(self.scales)))
        return root @ root.T


class Regression:
    """One set of columns under one noise model, for any prior on the coefficients."""

    def __init__(self, columns: Floats, readings: Floats, covariance: Covariance) -> None:
        self.covariance = covariance
        self.bordered = np.vstack([columns.T, readings]).T
        self.gram = self.bordered.T @ covariance.solve(self.bordered)
        diagonal = np.einsum("ii->i", self.gram)
        diagonal[-1] += LEAST_NOISE**2 * np.sum(1 / covariance.variances)
        diagonal *= 1 + 1e-14

    @functools.cached_property
    def spread(self) -> float:
        """The white noise's standard deviation by plain least squares."""
        diagonal = self.gram.diagonal()[:-1]
        # Columns may repeat each other, so even that needs a little ridge.
        ridge = np.diag(np.append(1e-11 * (diagonal + diagonal.mean()), 0))
        left = lapack.dpotrf(self.gram + ridge, lower=1)[0][-1, -1]
        return left / np.sqrt(max(len(self.bordered) - len(diagonal), 1))

    @functools.cached_property
    def log_volume(self) -> float:
        return np.log(self.covariance.variances).sum() / 2

    def solve(self, scales: Floats, spread: float | None = None) -> Solution:
        """`scales` are the standard deviations of normal priors about zero.

        They are meant beside a white noise of `spread`, and grow with the noise if that is larger.
        """
        spread = spread or self.spread
        relative = np.concatenate([scales / spread, [1.0]])
        precision = self.gram * relative * relative[:, None]
        precision.flat[: -1 : len(relative) + 1] += 1
        factor = lapack.dpotrf(precision, lower=1, overwrite_a=1)[0]
        freedom = max(len(self.bordered) - int(np.count_nonzero(scales >= WIDE)), 1)
        logs = np.log(factor.diagonal())
        misfit = freedom * (logs[-1] - np.log(spread * freedom**0.5) + 0.5)
        volume = self.log_volume + len(self.bordered) * np.log(spread)
        return Solution(float(-volume - logs[:-1].sum() - misfit), factor, relative[:-1], freedom)

    def pull(self, solution: Solution, patterns: Floats) -> Floats:
        """Its `times_root` is how the coefficients move when `patterns` join the readings."""
        pull = solution.scales[:, None] * (
            self.bordered[:, :-1].T @ self.covariance.solve(patterns)
        )
        return lapack.dtrtrs(solution.factor[:-1, :-1], pull, lower=1)[0]

    def unexplained(self, solution: Solution, patterns: Floats) -> Floats:
        """The precision times `patterns`, once the coefficients have taken what they can."""
        explained = self.bordered[:, :-1] @ solution.times_root(self.pull(solution, patterns))
        return self.covariance.solve(patterns - explained)

    def left_of(self, solution: Solution, chosen: np.ndarray) -> Floats:
        """The products of some columns and the readings, less what the coefficients take."""
        chosen = np.append(chosen, True)
        taken = solution.scales[:, None] * self.gram[:-1, chosen]
        taken = lapack.dtrtrs(solution.factor[:-1, :-1], taken, lower=1)[0]
        return self.gram[np.ix_(chosen, chosen)] - taken.T @ taken


def climb(score: Callable[[Noise], float], start: Noise, strides: Sequence[int]) -> list[Noise]:
    """The noise models that a search uphill from `start` tried, the best first."""
    scores = {start: score(start)}
    for stride in strides:
        best = None
        while best != (best := max(scores, key=scores.__getitem__)):
            moves = [(1, 0), (-1, 0), (0, 1), (0, -1)]
            # The two trade against each other, which matters only at the finest stride.
            for memory, shock in moves + [(1, -1), (-1, 1)] * (stride == 1):
                noise = best._replace(
                    memory=best.memory + stride * memory, shock=best.shock + stride * shock
                )
                if noise not in scores:
                    scores[noise] = score(noise)
    return sorted(scores, key=scores.__getitem__, reverse=True)
