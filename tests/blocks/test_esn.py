import jax
import numpy as np
import pytest

from fcjax import make_reservoir, ridge, run_reservoir

SERIES = np.sin(np.arange(601) / 9) + 0.01 * np.random.default_rng(0).normal(size=601)


@pytest.fixture(scope="module")
def reservoir():
    return make_reservoir(jax.random.key(0), 200, 1, 0.9, 0.5, 0.3)


def test_states_match_a_float64_loop(reservoir):
    weights = jax.tree.map(lambda leaf: np.asarray(leaf, float), reservoir)
    state = np.zeros(200)
    for value in SERIES[:50]:
        drive = value * weights["input"][0] + state @ weights["recurrent"] + weights["bias"]
        state = 0.7 * state + 0.3 * np.tanh(drive)
    np.testing.assert_allclose(run_reservoir(reservoir, SERIES[:50, None])[-1], state, atol=1e-5)


@pytest.mark.parametrize("units", [1, 8, 100])
def test_spectral_radius_is_the_one_asked_for(units):
    keys = jax.random.split(jax.random.key(0), 50)
    weights = jax.vmap(lambda key: make_reservoir(key, units, 1, 0.95)["recurrent"])(keys)
    np.testing.assert_allclose(np.abs(np.linalg.eigvals(weights)).max(axis=1), 0.95, rtol=2e-3)


@pytest.mark.parametrize("penalty", [1e-6, 1e-4, 1.0])
def test_readout_matches_a_float64_solution(reservoir, penalty):
    states = run_reservoir(reservoir, SERIES[:-1, None])
    exact = np.asarray(states, float)
    expected = np.linalg.solve(exact.T @ exact + penalty * np.eye(200), exact.T @ SERIES[1:])
    readout = np.asarray(ridge(states, SERIES[1:].astype("float32"), penalty))
    assert readout.dtype == np.float32
    np.testing.assert_allclose(exact @ readout, exact @ expected, atol=2e-4)
    assert np.linalg.norm(readout - expected) < 0.02 * np.linalg.norm(expected)


def test_it_takes_gradients(reservoir):
    def total(leak):
        return run_reservoir({**reservoir, "leak": leak}, SERIES[:30, None])[-1].sum()

    slope = float(total(0.305) - total(0.295)) / 0.01
    assert float(jax.jit(jax.grad(total))(0.3)) == pytest.approx(slope, rel=0.01)
