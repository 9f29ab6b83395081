import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import fcjax
from fcjax.blocks.metrics import QUANTILES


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

    mine = fcjax.Forecaster(lambda *_: None, predict, traceable=False, calibrated=True)
    record = fcjax.Record.from_values(np.arange(100.0))
    with pytest.warns(UserWarning, match="mine failed in 2 of its cases: diverged"):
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


def test_shapes_are_matched_and_never_broadcast_against_each_other():
    values = np.arange(5.0)
    assert fcjax.rmse(values, values[:, None]) == fcjax.mae(values[None], values) == 0
    for score, forecast in ((fcjax.rmse, np.ones((3, 5))), (fcjax.crps, np.ones((5, 11)))):
        with pytest.raises(fcjax.UserError, match="shape"):
            score(values, forecast)


@pytest.mark.parametrize("failure", [lambda: np.nan, lambda: 1e12, lambda: 1 / 0])
def test_one_failure_on_one_record_counts_against_a_model(failure):
    def predict(key, state, history, future):
        return np.full(len(future), failure() if history.valid.sum() == 70 else 0.0)

    rng, mine = np.random.default_rng(0), fcjax.Forecaster(lambda *_: {}, predict, traceable=False)
    records = {name: fcjax.Record.from_values(rng.normal(size=90).cumsum()) for name in "ab"}
    with pytest.warns(UserWarning, match=r"diverged|ZeroDivisionError.* at test_backtest\.py:\d+"):
        tested = fcjax.backtest(records, {"mine": mine}, {"a": [50, 60], "b": [70]}, 5)
    table, scores = tested.table(), tested.scores().set_index(["model", "origin_h"])
    assert table.loc["mine", ["crps_median", "crps_ratio", "failed"]].tolist() == [
        np.inf,
        np.inf,
        1,
    ]
    assert scores["rmse"]["mine", 50] == pytest.approx(scores["rmse"]["last_value", 50])


def test_a_later_change_of_load_changes_no_backtest_of_a_log():
    hours, rng = np.arange(900.0), np.random.default_rng(0)
    current = np.where(hours < 250, 50.0, 90.0)
    volts = 4 - 0.01 * current - 1e-4 * hours + rng.normal(0, 1e-3, len(hours))
    log = pd.DataFrame({"Time (h)": hours, "Voltage (V)": volts, "Current (A)": current})
    whole, cut = (
        fcjax.backtest(fcjax.read_record(part), [], [200], 24) for part in (log, log[:230])
    )
    pd.testing.assert_frame_equal(whole.forecasts, cut.forecasts)
