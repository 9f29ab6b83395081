"""One page holds one posterior, so its answers agree. Seeded properties, on simulated logs."""

import numpy as np
import pandas as pd
import pytest

import fcjax

pytestmark = pytest.mark.slow

QUICK = {"model.name": "drift", "data.cells": 10}
SHAPES = {
    "steady": lambda x: x,
    "slowing": np.sqrt,
    "speeding": lambda x: x**2,
    "turning": lambda x: np.minimum(1.6 * x, 0.72 + 0.4 * x),
    "kneeing": lambda x: 0.6 * x + 1.6 * np.maximum(x - 0.75, 0),
}


def log_of(seed, shape="steady", lost_mv=None, added=lambda x: 0, **columns):
    """A week's run between rests, 1,000 to 1,600 h in all, and its true mean rate."""
    rng = np.random.default_rng(seed)
    hours = np.arange(rng.integers(1000, 1600))
    x, lost = hours / len(hours), 1e-3 * (lost_mv or rng.uniform(8, 25))
    noise = np.convolve(rng.normal(0, 2e-4, len(x) + 4), np.ones(5), "valid")
    volts = (
        0.67 - lost * SHAPES[shape](x) + 0.006 * np.expm1(-(hours % 168) / 50) + noise + added(x)
    )
    log = {"Time (h)": hours + 6 * (hours // 168), "Current (A)": 200.0, "Voltage (V)": 10 * volts}
    others = {name: column(x, rng) for name, column in columns.items()}
    return pd.DataFrame(log | others), 10 * lost / len(hours)


def summary(log, **settings):
    return fcjax.run(log, settings=QUICK | settings).summary


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_rates_the_finding_and_the_life_agree(shape, seed):
    done = fcjax.run(log_of(seed, shape)[0], settings=QUICK)
    rates, [life], status = (
        done.outcome.rates,
        done.summary["life_recovered"],
        done.summary["status"],
    )
    whole, now = rates.irreversible, rates.present
    said = [found["text"] for found in done.summary["findings"] if found["kind"] == "rate_changed"]
    if said:
        way = 1 if "slowed" in said[0] else -1
        assert way * rates.before.per_h > way * whole.per_h > way * now.per_h
        assert way < 0 or "may well speed up" not in str(done)
    else:
        assert now.low <= whole.high and whole.low <= now.high
    assert bool(said) == (shape != "steady") or shape == "slowing"
    margin = status["recovered_level"] - life["threshold"]
    assert life["at_present_rate_h"] == pytest.approx(margin / now.per_h, rel=0.03)


@pytest.mark.parametrize(
    ("name", "column", "volts"),
    [
        (
            "Coolant inlet temperature (C)",
            lambda x, rng: 75 - 6 * x + rng.normal(0, 0.1, len(x)),
            0.01,
        ),
        ("Air stoichiometry (-)", lambda x, rng: 2 - 0.4 * x + rng.normal(0, 0.005, len(x)), 0.01),
        ("lambda_cathode", lambda x, rng: 2 - 0.4 * x + rng.normal(0, 0.005, len(x)), 0.01),
    ],
)
def test_a_correction_and_its_doubt_are_in_every_figure(name, column, volts):
    held = []
    for seed in range(4):
        log, true = log_of(seed, lost_mv=6, added=lambda x: -volts * x, **{name: column})
        found = summary(log, **{"life.target_h": 0.45 / true})
        assert ("condition_changed", name) in {(f["kind"], f["subject"]) for f in found["findings"]}
        intervals = [found["rates"][f"{rate}_interval"] for rate in ("irreversible", "present")]
        held.append(all(low < true < high for low, high in intervals))
        assert found["life"][0]["verdict"] != "missed"
    assert sum(held) >= 3


@pytest.mark.parametrize("seed", range(4))
def test_a_stack_past_its_threshold_has_met_no_later_target(seed):
    share = np.random.default_rng(seed).uniform(0.3, 0.8)
    log, _ = log_of(seed, added=lambda x: -0.1 * (x > share))
    for factor, verdict in ((0.9, "met"), (1.1, "missed")):
        found = summary(log, **{"life.target_h": factor * share * len(log)})
        assert found["life"][0]["verdict"] == found["life_recovered"][0]["verdict"] == verdict
        assert found["life"][0]["ended_h"] == pytest.approx(share * len(log), abs=15)


def test_the_answer_does_not_depend_on_how_the_log_is_split_or_named(tmp_path):
    log, _ = log_of(0, "slowing")
    for name, rows in (("b", log[:300]), ("c", log[300:420]), ("a", log[420:])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    whole, parts = summary(log), summary(tmp_path)
    assert parts["life"][0]["q50_h"] == pytest.approx(whole["life"][0]["q50_h"], rel=1e-3)


@pytest.mark.parametrize("shape", ["steady", "slowing"])
def test_a_made_up_change_is_seldom_called_real(shape):
    asked = [(log_of(seed, shape)[0], 200 + 70 * seed) for seed in range(10)]
    assert sum(summary(log, **{"data.changes": h})["changes"][0]["differ"] for log, h in asked) <= 1


def test_few_made_up_changes_on_real_stacks_are_called_real(real_data):
    records = [fcjax.read_record(real_data / f"phm2014/FC{n}_hourly.csv") for n in (1, 2)]
    asked = [
        summary(one, **{"data.changes": h, "data.cells": None})
        for one in records
        for h in range(200, 901, 100)
    ]
    assert sum(found["changes"][0]["differ"] for found in asked) <= 3


@pytest.mark.parametrize(("factor", "named"), [(1.3, []), (4, ["Cell 3 (V)"])])
def test_a_cell_that_ages_far_faster_is_a_finding(factor, named):
    log, rate = log_of(1, lost_mv=5)
    noise = np.random.default_rng(0).normal(0, 3e-4, (10, len(log)))
    cells = log.pop("Voltage (V)").to_numpy() / 10 + noise
    cells[2] -= (factor - 1) * rate / 10 * np.arange(len(log))
    found = summary(log.assign(**{f"Cell {n} (V)": cell for n, cell in enumerate(cells, 1)}))
    assert [f["subject"] for f in found["findings"] if f["kind"] == "cell_faster"] == named
