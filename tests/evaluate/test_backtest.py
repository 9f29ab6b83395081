import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import fcjax
from fcjax.evaluate.metrics import QUANTILES


def test_baselines_are_always_there_and_score_as_arithmetic_says():
    tested = fcjax.backtest(fcjax.Record.from_values(10 - 0.01 * np.arange(100)), [], [40, 60], 3)
    np.testing.assert_allclose(tested.by_horizon()["last_value"], [0.01, 0.02, 0.03])
    errors = tested.table()["rmse_median"]
    assert errors.to_dict() == pytest.approx(
        {"last_value": 0.01 * (14 / 3) ** 0.5, "drift": 0}, abs=1e-6
    )


def test_a_plain_python_forecaster_sees_only_the_past():
    seen = []

    def predict(key, state, history, future_recoveries):
        seen.append((int(history.valid.sum()), list(future_recoveries)))
        return np.full((1, len(future_recoveries)), np.nan)

    mine = fcjax.Forecaster(lambda *_: None, predict, traceable=False)
    record = fcjax.Record.from_values(np.arange(100.0))
    tested = fcjax.backtest(record, {"mine": mine}, [40, 60], 2, recoveries=[61])
    assert seen == [(40, [0, 0]), (60, [0, 1])]
    assert tested.table().loc["mine", "rmse_median"] == np.inf


def test_point_scores_skip_what_was_not_measured():
    measured, forecast = np.array([2.0, np.nan, 4.0]), np.array([1.0, 9.0, 7.0])
    scores = [score(measured, forecast) for score in (fcjax.rmse, fcjax.mae, fcjax.mape_percent)]
    assert scores == pytest.approx([5**0.5, 2, 62.5])
    gradient = jax.jit(jax.grad(fcjax.mae, 1))(measured, jnp.asarray(forecast))
    assert list(gradient) == [-0.5, 0, 0.5]


def test_interval_scores_match_those_of_a_normal_distribution():
    measured = norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    quantiles = np.repeat(norm.ppf(QUANTILES)[:, None], len(measured), axis=1)
    assert fcjax.coverage(measured, quantiles) == pytest.approx(0.9)
    expected = 2 * norm.pdf(norm.ppf(QUANTILES[1:-1])).mean()
    assert fcjax.crps(measured, quantiles) == pytest.approx(expected, rel=1e-3)
