"""Bayesian linear regression whose residuals are white noise plus an AR(1) process.

That process, the "wander", is observed at uneven times. Differencing makes the residuals'
covariance tridiagonal, so the cost is linear in the number of observations.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fcjax.blocks.arrays import Floats

# The prior standard deviation of a coefficient that the data alone should decide.
WIDE = 10.0
# A floor on the white noise, so that an exact fit is no special case.
LEAST_NOISE = 1e-4
# The wander's variance just after a reset, as a share of its stationary variance.
AFTER_RESET = 0.1
LATTICE = np.sqrt(2)


class Noise(NamedTuple):
    """A point on a lattice of noise models. The numbers are powers of LATTICE."""

    memory: int  # the wander's time constant, in usual gaps between observations
    shock: int  # the standard deviation of its step over such a gap, over the white noise's
    resets: bool = False  # whether it forgets its past at the gaps that the caller marks


WHITE = Noise(-1, -8)


class Covariance(NamedTuple):
    """The residuals' covariance, stored as the L D Lᵀ factors of that of their differences."""

    decay: Floats  # the wander's autocorrelation across each gap
    multipliers: Floats  # the subdiagonal of L
    variances: Floats  # D, the variances of the innovations
    white: Floats | float = 0.0  # the variance of each observation's white noise

    @classmethod
    def of(
        cls, noise: Noise, gaps: Floats, counts: Floats, resets: np.ndarray, inflation: Floats
    ) -> "Covariance":
        """The covariance for a white noise of 1. `gaps` are in usual gaps, and `resets` marks some.

        Each observation is a mean of `counts` samples. `inflation` multiplies the variance it adds.
        """
        memory = LATTICE**noise.memory
        wander = LATTICE ** (2 * noise.shock) / -np.expm1(-2 / memory)
        decay, white = np.exp(-gaps / memory), inflation / counts
        fresh = wander * np.append(1, 1 - decay**2)
        if noise.resets:
            decay[resets] = 0
            fresh[1:][resets] = AFTER_RESET * wander
        carried = decay * white[:-1]
        fresh *= inflation
        fresh[1:] += decay * carried
        variances, multipliers, _ = lapack.dpttrf(white + fresh, -carried)
        return cls(decay, multipliers, variances, white)

    @classmethod
    def settled(cls, phi: float, theta: float, variances: Floats) -> "Covariance":
        """The covariance of an ARMA(1, 1) process whose innovations have those `variances`."""
        return cls(np.full(len(variances) - 1, phi), np.full(len(variances) - 1, -theta), variances)

    def _differenced(self, columns: Floats) -> Floats:
        steps = np.array(columns, order="F")
        steps[1:] -= self.decay[:, None] * steps[:-1]
        return steps

    def solve(self, columns: Floats) -> Floats:
        """The covariance's inverse times `columns`."""
        steps = self._differenced(columns)
        solved = lapack.dpttrs(self.variances, self.multipliers, steps, overwrite_b=1)[0]
        solved[:-1] -= self.decay[:, None] * solved[1:]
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
    factor: Floats  # the Cholesky factor of the scaled precision, bordered by the targets
    scales: Floats  # the prior's standard deviations, over the noise's
    freedom: int  # degrees of freedom

    def times_root(self, right: Floats) -> Floats:
        """A square root of the covariance, for a noise of 1, times `right`."""
        solved = lapack.dtrtrs(self.factor[:-1, :-1], right, lower=1, trans=1)[0]
        return (self.scales * solved.T).T

    def root_t_times(self, right: Floats) -> Floats:
        """The transpose of the covariance's square root, times `right`."""
        return lapack.dtrtrs(self.factor[:-1, :-1], self.scales[:, None] * right, lower=1)[0]

    @property
    def mean(self) -> Floats:
        return self.times_root(self.factor[-1, :-1])

    @property
    def noise(self) -> float:
        """The white noise's standard deviation."""
        return float(self.factor[-1, -1] / np.sqrt(self.freedom))

    @property
    def covariance(self) -> Floats:
        """The coefficients' posterior covariance, for a white noise of 1."""
        root = self.times_root(np.eye(len(self.scales)))
        return root @ root.T


class Regression:
    """One set of columns under one noise model, for any prior on the coefficients."""

    def __init__(self, columns: Floats, targets: Floats, covariance: Covariance) -> None:
        self.covariance = covariance
        self.augmented = np.vstack([columns.T, targets]).T
        self.gram = self.augmented.T @ covariance.solve(self.augmented)
        diagonal = np.einsum("ii->i", self.gram)
        diagonal[-1] += LEAST_NOISE**2 * np.sum(1 / covariance.variances)
        diagonal *= 1 + 1e-14

    @functools.cached_property
    def least_squares_sd(self) -> float:
        """The white noise's standard deviation by plain least squares."""
        diagonal = self.gram.diagonal()[:-1]
        # Columns may repeat each other, so even that needs a little ridge.
        ridge = np.diag(np.append(1e-11 * (diagonal + diagonal.mean()), 0))
        left = lapack.dpotrf(self.gram + ridge, lower=1)[0][-1, -1]
        return left / np.sqrt(max(len(self.augmented) - len(diagonal), 1))

    @functools.cached_property
    def half_log_det(self) -> float:
        """Half the log determinant of the residuals' covariance."""
        return np.log(self.covariance.variances).sum() / 2

    def solve(self, scales: Floats, noise_sd: float | None = None) -> Solution:
        """The posterior under zero-mean normal priors whose standard deviations are `scales`.

        The prior is conjugate: `scales` hold at a white noise of `noise_sd`, and scale with it.
        """
        noise_sd = noise_sd or self.least_squares_sd
        relative = np.concatenate([scales / noise_sd, [1.0]])
        precision = self.gram * relative * relative[:, None]
        precision.flat[: -1 : len(relative) + 1] += 1
        factor = lapack.dpotrf(precision, lower=1, overwrite_a=1)[0]
        freedom = max(len(self.augmented) - int(np.count_nonzero(scales >= WIDE)), 1)
        logs = np.log(factor.diagonal())
        misfit = freedom * (logs[-1] - np.log(noise_sd * freedom**0.5) + 0.5)
        volume = self.half_log_det + len(self.augmented) * np.log(noise_sd)
        return Solution(float(-volume - logs[:-1].sum() - misfit), factor, relative[:-1], freedom)

    def whitened_shift(self, solution: Solution, patterns: Floats) -> Floats:
        """The posterior mean's change if `patterns` join the targets, before `times_root`."""
        return solution.root_t_times(self.augmented[:, :-1].T @ self.covariance.solve(patterns))

    def marginal_solve(self, solution: Solution, patterns: Floats) -> Floats:
        """K⁻¹ `patterns`, for the targets' covariance K with the coefficients integrated out."""
        explained = self.augmented[:, :-1] @ solution.times_root(
            self.whitened_shift(solution, patterns)
        )
        return self.covariance.solve(patterns - explained)

    def marginal_gram(self, solution: Solution, chosen: np.ndarray) -> Floats:
        """Zᵀ K⁻¹ Z: Z is the `chosen` columns and the targets, and K their marginal covariance."""
        chosen = np.append(chosen, True)
        taken = solution.root_t_times(self.gram[:-1, chosen])
        return self.gram[np.ix_(chosen, chosen)] - taken.T @ taken


def climb(score: Callable[[Noise], float], start: Noise, strides: Sequence[int]) -> list[Noise]:
    """The noise models that hill climbing from `start` tried, the best first."""
    scores = {start: score(start)}
    for stride in strides:
        best = None
        while best != (best := max(scores, key=scores.__getitem__)):
            moves = [(1, 0), (-1, 0), (0, 1), (0, -1)]
            if stride == 1:  # memory and shock trade against each other along a narrow ridge
                moves += [(1, -1), (-1, 1)]
            for memory, shock in moves:
                noise = best._replace(
                    memory=best.memory + stride * memory, shock=best.shock + stride * shock
                )
                if noise not in scores:
                    scores[noise] = score(noise)
    return sorted(scores, key=scores.__getitem__, reverse=True)
