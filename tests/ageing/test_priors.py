"""The priors: inference on their own draws, learning them, and choosing one. All simulated."""

import json

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.ageing.paths import read_prior
from fcjax.data.loss_terms import PAST

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "design", [{}, {"readings": 8, "step_h": 150, "recovery_every": None}], ids=["log", "check-ups"]
)
def test_the_intervals_cover_the_model_s_own_draws(design):
    covered = []
    for seed in range(50):
        record, truth = fcjax.sample_record(seed=seed, **design)
        plan, limit = truth.recoveries_h.tolist(), truth.recovered_now - 0.02
        rates = fcjax.degradation_rates(record, plan, given=True)
        asked = {"loss_percent": [], "thresholds": [limit], "initial": 1.1}
        [life] = fcjax.remaining_life(record, record.end_h, plan, **asked).life_recovered
        low, _, high = life.quantiles_h
        covered.append(
            [
                rates.irreversible.low <= truth.irreversible_per_h <= rates.irreversible.high,
                rates.present.low <= truth.present_per_h <= rates.present.high,
                low <= truth.life_h(limit) <= high,
            ]
        )
    assert np.min(np.mean(covered, axis=0)) >= 0.72 and np.mean(covered) <= 0.97


@pytest.mark.parametrize("name", ["fuel_cell", "general"])
def test_the_library_stands_for_the_prior(name):
    prior = read_prior(name)
    drawn = prior.sample(20_000, np.random.default_rng(0))

    def halfway(paths):
        return np.divide(*paths.loss(np.array([0.5, 1.0])))

    assert prior.library_weights() @ halfway(prior.library) == pytest.approx(
        halfway(drawn).mean(), abs=0.01
    )
    assert np.mean((drawn.knee_age > 1) & (drawn.knee_age < 5)) > 0.03


def test_a_path_s_present_rate_is_the_slope_of_its_loss():
    paths = read_prior("general").sample(200, np.random.default_rng(1))
    slope = np.diff(paths.loss(np.array([1 - 1e-6, 1])), axis=0)[0] / 1e-6
    np.testing.assert_allclose(paths.present_rate(), slope, rtol=1e-3, atol=1e-8)
    assert (np.diff(paths.loss(PAST), axis=0) >= 0).all()


def kneeing(seed, hours=3000):
    """A stack whose rate begins to climb at about 1,300 h."""
    rng, at = np.random.default_rng(seed), np.arange(0, hours + 1, 150.0)
    knee_h, rate = rng.uniform(1100, 1500), rng.uniform(8e-6, 12e-6)
    loss = rate * (at + np.maximum(at - knee_h, 0) ** 2 / 300)
    volts = 0.7 - loss + rng.normal(0, 1e-4, len(at))
    return pd.DataFrame({"Time (h)": at, "Voltage (V)": volts})


def test_a_prior_learnt_from_earlier_stacks_foresees_their_knee(tmp_path):
    records = {seed: fcjax.read_record(kneeing(seed)) for seed in range(5)}
    fcjax.fit_priors(records, name="ours", worth=0.3).save(tmp_path / "ours.json")
    whole = kneeing(99)
    true_h = np.interp(-0.63, -whole["Voltage (V)"], whole["Time (h)"]) - 900
    shipped, own = (
        fcjax.run(whole[:7], settings={"life.threshold": 0.63, "life.prior": prior})
        for prior in (None, str(tmp_path / "ours.json"))
    )
    before, after = (done.summary["life"][0] for done in (shipped, own))
    assert after["q05_h"] < true_h < after["q95_h"]
    assert abs(after["q50_h"] - true_h) < abs(before["q50_h"] - true_h) / 2
    assert "“fuel_cell”" in shipped.html and "“ours”, which was learnt from 5" in own.html


@pytest.mark.parametrize(
    ("column", "name"),
    [("ECSA (m2/g)", "fuel_cell"), ("HFR (mOhm)", "fuel_cell"), ("Capacity (Ah)", "general")],
)
def test_the_health_column_chooses_the_prior(column, name):
    record = fcjax.read_record(kneeing(0).set_axis(["Cycles", column], axis=1), target=column)
    assert fcjax.degradation_rates(record, []).fit.priors.paths.name == name


@pytest.mark.parametrize("text", [None, "{", "[]", json.dumps({"format": 9})])
def test_a_file_that_is_no_prior_is_named(tmp_path, text):
    if text:
        (tmp_path / "prior.json").write_text(text)
    with pytest.raises(fcjax.UserError, match=r"life\.prior .*fit_priors"):
        fcjax.run(kneeing(0), settings={"life.prior": str(tmp_path / "prior.json")})


def test_records_that_teach_nothing_are_refused():
    with pytest.raises(fcjax.UserError, match="nothing to learn"):
        fcjax.fit_priors([fcjax.read_record(kneeing(0)[:4])])


@pytest.mark.parametrize("seed", range(20))
def test_every_check_up_of_a_falling_voltage_counts(seed):
    rng = np.random.default_rng(seed)
    cycles = np.r_[0, np.sort(rng.choice(np.arange(1, 300), rng.integers(3, 9), False))] * 100
    steps = rng.gamma(1, size=len(cycles) - 1)
    volts = 0.72 * (1 - rng.uniform(0.05, 0.4) * np.r_[0, np.cumsum(steps)] / steps.sum())
    record = fcjax.read_record(pd.DataFrame({"Cycles": cycles, "Voltage (V)": volts}))
    np.testing.assert_allclose(record.values[np.isfinite(record.values)], volts)
