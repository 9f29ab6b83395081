"""Earlier stacks and inputs that are known ahead: what they give, and that neither leaks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.forecast.preparation import other_stacks
from fcjax.forecast.signatures import share_readings
from tests.forecast.models.test_module import Net, error_of, wave

pytestmark = pytest.mark.slow

SMALL = {
    "lstm": {"hidden": 4, "steps": 20, "stretch": 40},
    "paper_lstm": {"hidden": 4, "steps": 5},
    "paper_transformer": {"window": 8, "steps": 20},
    "seq2seq": {"window": 8, "rollout": 4, "steps": 20, "members": 1},
    "esn": {"units": 8},
}


def test_thirty_hours_are_enough_after_three_other_stacks():
    model, others = fcjax.from_module(Net(), 24, 12), [wave(seed) for seed in (1, 2, 3)]
    alone, taught = (fcjax.fit_at(model, wave(0), 30, others=given) for given in ((), others))
    assert error_of(taught, 30) < min(0.002, 0.7 * error_of(alone, 30))
    with pytest.raises(fcjax.UserError, match="seen its future"):
        fcjax.forecast_at(taught, wave(2), 300, 12)


@pytest.mark.parametrize("name", SMALL)
def test_each_network_learns_from_others_and_never_from_its_own_copy(name):
    model, record = fcjax.build(name, **SMALL[name]), wave(0, 200)
    changed = replace(record, values=np.where(record.time_h < 100, record.values, 9.0))

    def forecast(own, *others):
        return fcjax.forecast_at(fcjax.fit_at(model, own, 100, others=others), own, 100, 5).point

    expected = forecast(record, wave(1, 200))
    np.testing.assert_array_equal(forecast(changed, record, wave(1, 200), changed), expected)
    assert np.isfinite(expected).all() and (forecast(record, wave(2, 200)) != expected).any()


def test_a_copy_is_known_in_any_form_and_a_sister_is_not():
    record, rng = wave(0), np.random.default_rng(0)
    copies = [
        record.values[320:],
        record.values[:250].round(4),
        1.02 * record.values + 2e-5 * record.time_h + rng.normal(0, 5e-5, 400),
    ]
    assert other_stacks(map(fcjax.Record.from_values, copies), record, 300) == ()
    sisters = [fcjax.simulate_stack(400, seed, spacing_h=70)[0] for seed in range(30)]
    assert len(other_stacks(sisters[1:], sisters[0], 300)) == 29


def test_a_run_takes_other_logs_and_a_search_on_top(tmp_path):
    for seed in range(3):
        log = pd.DataFrame({"Time (h)": wave(seed).time_h, "Voltage (V)": wave(seed).values})
        log[: 400 if seed else 150].to_csv(tmp_path / f"stack_{seed}.csv", index=False)
    settings = {"search.ants": 2, "search.generations": 1, "forecast.horizon_h": 12}
    done = fcjax.run(tmp_path / "stack_0.csv", "esn", settings | {"data.others": str(tmp_path)})
    assert len(done.outcome.evaluation.fitted.seen) == 2 and "stack_2" in done.html
    with pytest.raises(fcjax.UserError, match="does not train"):
        fcjax.run(tmp_path / "stack_0.csv", "prognosis", {"data.others": str(tmp_path)})


def stepped_log(hours=500):
    """The voltage follows the load at once, and by a tenth more through the stack's heat."""
    rng, t = np.random.default_rng(0), np.arange(hours)
    amps = np.repeat(rng.choice([20.0, 45, 70, 95], hours // 4), 4)
    heat = pd.Series(amps).ewm(halflife=3).mean()
    volts = 4.6 - 0.1 * np.log(amps) - 0.01 * amps + 1e-3 * heat - 1e-4 * t
    volts += rng.normal(0, 2e-3, hours)
    return pd.DataFrame({"Time (h)": t, "Voltage (V)": volts, "Current (A)": amps})


@pytest.mark.parametrize("name", ["drift", "module"])
def test_the_voltage_follows_the_plan_and_no_later_reading(name):
    model = fcjax.from_module(Net(), 24, 12, steps=100) if name == "module" else fcjax.build(name)
    log = stepped_log()

    def forecast(log):
        record = fcjax.read_planned(log, "current")
        return fcjax.forecast_at(fcjax.fit_at(model, record, 400), record, 400, 24).point

    found = forecast(log)
    assert fcjax.rmse(log["Voltage (V)"][400:424], found) < 0.006
    log.loc[400:, "Voltage (V)"] -= 0.1
    np.testing.assert_array_equal(forecast(log), found)


def test_a_plan_gives_the_load_past_the_end_and_a_saved_model_takes_it(tmp_path):
    log, plan = stepped_log(), tmp_path / "plan.csv"
    log[400:424:4][["Time (h)", "Current (A)"]].to_csv(plan, index=False)
    settings = {"features.planned": "Current (A)", "forecast.train_fraction": 1}
    with pytest.raises(fcjax.UserError, match=r"forecast\.plan"):
        fcjax.run(log[:400], "esn", settings)
    settings |= {"forecast.plan": plan, "forecast.horizon_h": 24}
    done = fcjax.run(log[:400], "esn", settings, workdir=tmp_path / "run")
    table, truth = done.tables["forecast"], log["Voltage (V)"][400:424].to_numpy()
    assert (
        fcjax.rmse(truth, table["forecast"]) < 0.006 and (table["q95"] - table["q05"]).max() < 0.04
    )
    again = fcjax.run(
        log[:400], "apply", settings | {"model.path": tmp_path / "run", "features.planned": None}
    )
    np.testing.assert_allclose(again.tables["forecast"], table, rtol=1e-6)


def test_sensors_can_be_named(stack):
    name = list(stack[0].sensors)[-1]
    small = {"data.target": None, "model.steps": 3, "model.hidden": 4}
    done = fcjax.run(stack[0], "lstm", small | {"features.sensors": name.upper()})
    assert list(done.outcome.evaluation.fitted.scaling.sensors) == [name]
    with pytest.raises(fcjax.UserError, match=r"features\.sensors has 'smell'"):
        fcjax.run(stack[0], "lstm", small | {"features.sensors": "smell"})


@pytest.mark.parametrize("name", ["transformer", "paper_transformer"])
def test_attention_is_hidden_from_what_came_before_a_recovery(name):
    fitted = fcjax.fit_at(fcjax.build(name, window=12, steps=2), wave(0), 100, [95])
    weights = fcjax.attention_at(fitted, wave(0), 100, [95])
    assert list(weights.index) == list(range(88, 100)) and weights.shape[1] == 2
    assert (weights.loc[:94] == 0).all(axis=None) and np.allclose(weights.loc[95:].sum(), 1)


@pytest.mark.parametrize("every", [5, 8])
def test_a_copy_with_gaps_is_known_for_one(every):
    record = wave(0)
    gappy = fcjax.Record.from_values(
        np.where(np.arange(len(record)) % every, record.values, np.nan)
    )
    assert share_readings(record, gappy) and not share_readings(wave(1), gappy)
