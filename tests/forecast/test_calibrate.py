import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from fcjax.blocks import metrics
from fcjax.data.health.derive import read_record
from fcjax.data.record import Record
from fcjax.forecast.calibrate import Calibration, calibrate, quantiles
from fcjax.forecast.fit import fit_at
from fcjax.forecast.issue import forecast_at
from fcjax.forecast.protocol import Forecaster
from fcjax.forecast.registry import build

pytestmark = pytest.mark.slow


def walk(rows, seed=0):
    return Record.from_values(np.cumsum(np.random.default_rng(seed).normal(size=rows)))


def bands(model, record, origin_h, steps, plan=()):
    fitted = fit_at(model, record, origin_h, plan)
    forecast = forecast_at(fitted, record, origin_h, steps, plan)
    return quantiles(forecast, calibrate(fitted, record, origin_h, steps, plan))


def plain_model(predict, fit=lambda *_: {}):
    return Forecaster(fit, predict, traceable=False)


def test_a_random_walk_gets_its_known_intervals():
    found = [bands(build("last_value"), walk(1000, seed), 1000, 30) for seed in range(8)]
    widths = np.mean([each[-1] - each[0] for each in found], axis=0)
    assert widths == pytest.approx(2 * norm.ppf(0.95) * np.sqrt(np.arange(1, 31)), rel=0.2)


@pytest.mark.parametrize("claimed", [0.3, 3.0])
def test_paths_of_the_wrong_width_are_corrected(claimed):
    record = walk(1000)
    scale = np.std(record.values[:400])  # that of the fit on which the hindcasts are run

    def predict(key, state, history, future):
        shocks = np.random.default_rng(1).normal(size=(400, len(future)))
        return np.cumsum(shocks, axis=1) * claimed / scale

    fitted = fit_at(plain_model(predict), record, 1000, ())
    assert 0.55 < claimed * calibrate(fitted, record, 1000, 24, ()).widening[0] < 1.6


def test_it_fits_once_more_and_only_on_the_past():
    record, fitted_rows = walk(300), []
    model = plain_model(
        lambda key, state, history, future: np.zeros((1, len(future))),
        lambda key, hyperparameters, history: fitted_rows.append(history.valid.sum()) or {},
    )
    fitted = fit_at(model, record, 200, ())
    calibration = calibrate(fitted, record, 200, 50, ())
    assert fitted_rows == [200, 80]
    changed = replace(record, values=np.where(record.time_h >= 200, 99.0, record.values))
    assert calibrate(fitted, changed, 200, 50, ()) == calibration
    assert Calibration(**json.loads(json.dumps(asdict(calibration)))) == calibration


@pytest.mark.parametrize("rows", [16, 17, 40])
def test_a_short_record_gets_ordered_intervals_that_grow_past_its_length(rows):
    found = bands(build("drift"), walk(rows), rows, 500)
    assert (np.diff(found, axis=0) > 0).all()
    width = found[-1] - found[0]
    assert (np.diff(width) > -1e-9).all()
    assert width[-1] > 5 * width[0]


def test_a_model_that_diverged_early_on_falls_back_on_the_record():
    model = plain_model(lambda key, state, history, future: np.full((1, len(future)), np.nan))
    calibration = calibrate(fit_at(model, walk(100), 100, ()), walk(100), 100, 10, ())
    assert calibration.trials == 0
    assert np.isfinite(calibration.spread).all()


@pytest.mark.parametrize(
    ("name", "plan", "most_mv"),
    [
        ("FC1", [49, 186, 349, 516, 659, 824, 992], 5.4),
        ("FC2", [36, 182, 343, 506, 667, 831], 13.3),
    ],
)
def test_the_week_ahead_test(real_data, name, plan, most_mv):
    record = read_record(real_data / "phm2014" / f"{name}_hourly.csv")
    scores = []
    for origin_h in range(300, 851, 50):
        found = bands(build("hybrid"), record, origin_h, 168, plan)
        measured = record.values_at(origin_h + np.arange(168.0))
        scores.append([1e3 * metrics.crps(measured, found), metrics.coverage(measured, found)])
    crps_mv, coverage = np.mean(scores, axis=0)
    assert crps_mv <= most_mv
    assert 0.85 <= coverage <= 0.96
