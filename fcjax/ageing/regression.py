"""Bayesian linear regression whose residuals are white noise plus a wander that fades.

The wander is a first-order autoregression on uneven times. Differencing makes the residuals'
covariance tridiagonal, so everything here is linear in the number of readings.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fcjax.record import Floats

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


class Residuals:
    """The covariance of the residuals at increasing times, up to a factor."""

    def __init__(self, noise: Noise, gaps: Floats, counts: Floats, recovers: np.ndarray) -> None:
        """`gaps` are in usual gaps, and `counts` are the rows that each reading averages."""
        memory = LATTICE**noise.memory
        wander = LATTICE ** (2 * noise.shock) / -np.expm1(-2 / memory)
        self.kept, self.white = np.exp(-gaps / memory), 1 / counts
        fresh = wander * np.append(1, 1 - self.kept**2)
        if noise.cleared:
            self.kept[recovers] = 0
            fresh[1:][recovers] = AFTER_CLEARING * wander
        carried = self.kept * self.white[:-1]
        fresh[1:] += self.kept * carried
        self.pivots, self.multipliers, _ = lapack.dpttrf(self.white + fresh, -carried)

    def solve(self, columns: Floats) -> Floats:
        """The covariance's inverse times `columns`."""
        steps = np.array(columns, order="F")
        steps[1:] -= self.kept[:, None] * steps[:-1]
        solved = lapack.dpttrs(self.pivots, self.multipliers, steps, overwrite_b=1)[0]
        solved[:-1] -= self.kept[:, None] * solved[1:]
        return solved

    def wander(self, residuals: Floats) -> Floats:
        """The residuals without their white noise."""
        return residuals - self.white * self.solve(residuals[:, None])[:, 0]


class Posterior(NamedTuple):
    """Coefficients: a Student-t about `mean`."""

    log_evidence: float
    factor: Floats  # the Cholesky factor of the scaled precision, bordered by the readings
    scales: Floats  # the prior's, over the noise's
    freedom: int

    def _solve(self, right: Floats) -> Floats:
        solved = lapack.dtrtrs(self.factor[:-1, :-1], right, lower=1, trans=1)[0]
        return (self.scales * solved.T).T

    @property
    def mean(self) -> Floats:
        return self._solve(self.factor[-1, :-1])

    def departures(self, count: int, rng: np.random.Generator) -> Floats:
        """[coefficients, count] draws, less the mean."""
        spread = self.factor[-1, -1] / np.sqrt(rng.chisquare(self.freedom, count))
        return self._solve(spread * rng.standard_normal((len(self.scales), count)))


class Regression:
    """One set of columns under one noise model, for any prior on the coefficients."""

    def __init__(self, columns: Floats, readings: Floats, residuals: Residuals) -> None:
        self.residuals = residuals
        self.bordered = np.vstack([columns.T, readings]).T
        self.gram = self.bordered.T @ residuals.solve(self.bordered)
        diagonal = np.einsum("ii->i", self.gram)
        diagonal[-1] += LEAST_NOISE**2 * np.sum(1 / residuals.pivots)
        diagonal *= 1 + 1e-14
        # Columns may repeat each other, so even plain least squares needs a little ridge.
        ridge = np.diag(np.append(1e-11 * (diagonal[:-1] + diagonal[:-1].mean()), 0))
        left = lapack.dpotrf(self.gram + ridge, lower=1)[0][-1, -1]
        self.spread = left / np.sqrt(max(len(readings) - columns.shape[1], 1))
        self.log_volume = np.log(residuals.pivots * self.spread**2).sum() / 2

    def posterior(self, scales: Floats) -> Posterior:
        """`scales` are the standard deviations of the coefficients' normal priors."""
        relative = np.append(scales / self.spread, 1.0)
        precision = self.gram * relative * relative[:, None]
        np.einsum("ii->i", precision)[:-1] += 1
        factor = lapack.dpotrf(precision, lower=1, overwrite_a=1)[0]
        freedom = max(len(self.bordered) - int(np.count_nonzero(scales >= WIDE)), 1)
        logs = np.log(factor.diagonal())
        misfit = freedom * (logs[-1] - np.log(self.spread * np.sqrt(freedom)) + 0.5)
        evidence = -self.log_volume - logs[:-1].sum() - misfit
        return Posterior(float(evidence), factor, relative[:-1], freedom)

    def response(self, posterior: Posterior, patterns: Floats) -> Floats:
        """How the coefficients move when each of `patterns` is added to the readings."""
        pull = self.bordered[:, :-1].T @ self.residuals.solve(patterns)
        lower = posterior.factor[:-1, :-1]
        return posterior._solve(
            solve_triangular(lower, posterior.scales[:, None] * pull, lower=True)
        )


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
