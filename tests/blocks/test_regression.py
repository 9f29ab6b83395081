"""The one solver against dense linear algebra."""

import numpy as np
from hypothesis import given, strategies as st
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import multivariate_t

from fcjax.ageing.mixture import NOISE_FREEDOM, Component, PathMixture
from fcjax.ageing.paths import read_prior
from fcjax.blocks.regression import AFTER_RESET, LATTICE, Covariance, Noise, Regression
from fcjax.data.health.reweighting import Weighted
from fcjax.data.loss_terms import PAST, between_knots

ROWS = 30
noises = st.builds(Noise, st.integers(-1, 10), st.integers(-6, 6), st.booleans())


def both(noise, rng):
    """A covariance, and the same as a matrix built from its definition."""
    gaps, recovers = rng.uniform(0.2, 3, ROWS - 1), rng.uniform(size=ROWS - 1) < 0.15
    counts, roughness = rng.uniform(0.3, 1, ROWS), rng.uniform(1, 4, ROWS)
    memory = LATTICE**noise.memory
    variance = LATTICE ** (2 * noise.shock) / (1 - np.exp(-2 / memory))
    loadings = np.zeros((ROWS, ROWS))  # of each reading's wander on each shock
    for row in range(ROWS):
        kept = np.exp(-gaps[row - 1] / memory) if row else 0.0
        share = 1 - kept**2
        if row and noise.resets and recovers[row - 1]:
            kept, share = 0.0, AFTER_RESET
        loadings[row] = kept * loadings[row - 1]
        loadings[row, row] = np.sqrt(variance * share * roughness[row])
    dense = loadings @ loadings.T + np.diag(roughness / counts)
    return Covariance.of(noise, gaps, counts, recovers, roughness), dense


@given(noises, st.integers(0, 1000))
def test_the_posterior_is_that_of_a_dense_solve(noise, seed):
    rng = np.random.default_rng(seed)
    covariance, dense = both(noise, rng)
    columns, readings, scales = (
        rng.normal(size=(ROWS, 4)),
        rng.normal(size=ROWS),
        rng.uniform(0.1, 3, 4),
    )
    regression = Regression(columns, readings, covariance)
    found = regression.solve(scales, 0.7)

    total = 0.7**2 * dense + columns * scales**2 @ columns.T
    gain = (scales**2)[:, None] * np.linalg.solve(total, columns).T
    np.testing.assert_allclose(found.mean, gain @ readings, atol=1e-7)
    expected = np.diag(scales**2) - gain @ columns * scales**2
    np.testing.assert_allclose(0.7**2 * found.covariance, expected, atol=1e-7)
    patterns = rng.normal(size=(ROWS, 2))
    left = 0.7**2 * np.linalg.solve(total, patterns)
    np.testing.assert_allclose(regression.marginal_solve(found, patterns), left, atol=1e-7)
    np.testing.assert_allclose(
        found.times_root(regression.whitened_shift(found, patterns)), gain @ patterns, atol=1e-7
    )


@given(noises, st.integers(0, 1000))
def test_innovations_are_the_errors_of_one_step_forecasts(noise, seed):
    rng = np.random.default_rng(seed)
    (covariance, dense), values = both(noise, rng), rng.normal(size=ROWS)
    root = np.linalg.cholesky(dense)
    expected = root.diagonal() * np.linalg.solve(root, values)
    np.testing.assert_allclose(covariance.innovations(values), expected, atol=1e-8)


def test_the_correction_of_health_solves_the_same_way():
    rng = np.random.default_rng(0)
    columns, values, variances = (
        rng.normal(size=(ROWS, 3)),
        rng.normal(size=ROWS),
        rng.uniform(1, 9, ROWS),
    )
    response = np.tril(toeplitz(lfilter([1, -0.3], [1, -0.9], np.eye(ROWS)[0])))
    mean, sd = np.array([1.0, -2, 0]), np.array([0.5, 2, 1])
    precision = np.linalg.inv(response * variances @ response.T)
    covariance = np.linalg.inv(columns.T @ precision @ columns + np.diag(sd**-2))
    found = Weighted(columns, values, (0.9, 0.3), variances).posterior(mean, sd)
    np.testing.assert_allclose(found[1], covariance, atol=1e-9)
    np.testing.assert_allclose(
        found[0], covariance @ (columns.T @ precision @ values + mean / sd**2)
    )


@given(noises, st.integers(0, 1000))
def test_a_path_s_evidence_is_that_of_a_dense_student_t(noise, seed):
    rng, knots = np.random.default_rng(seed), np.arange(2 + len(PAST)) >= 2
    (covariance, dense), readings = both(noise, rng), rng.normal(size=ROWS)
    columns = np.hstack([rng.normal(size=(ROWS, 2)), between_knots(np.linspace(0, 1, ROWS))])
    scales, regression = 1.5 * ~knots, Regression(columns, readings, covariance)
    mixture = PathMixture(read_prior("general"), PAST, knots, 3.0)
    found, expected = [], []
    for noise_sd in (0.4, 0.9):
        model = Component.of(0.0, regression, scales, noise_sd)
        found += [*mixture._by_path(model, 3)[0] - mixture.log_chances[:3]]
        for path in (columns[:, knots] @ mixture.shapes[:, :3]).T:
            total = noise_sd**2 * dense + columns * scales**2 @ columns.T + 9 * np.outer(path, path)
            expected.append(multivariate_t(shape=total, df=NOISE_FREEDOM).logpdf(readings))
    np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-4)
