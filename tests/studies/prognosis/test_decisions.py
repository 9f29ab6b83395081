"""Targets, changes, designs and the size of a test, on simulated benches."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_bench import simulate_bench
from simulated_programme import Rig

import fcjax
from fcjax.ageing.changes import effects_of
from fcjax.ageing.foresight import rate_error

RIG = Rig(hours=1500, interval_h=0.5, cells=9)
LOG, TRUTH = simulate_bench(rig=RIG)
LOG.insert(0, "Timestamp", pd.Timestamp("2026-01-01") + pd.to_timedelta(LOG.pop("Time (h)"), "h"))
RECORD = replace(fcjax.read_record(LOG))
LIFE_H = 0.1 * TRUTH.initial / TRUTH.irreversible_per_h
QUICK = {"model.name": "drift"}


def life_against(target_h, origin_h=1500):
    return fcjax.remaining_life(RECORD, origin_h, target_h=target_h).life_recovered[0]


def test_a_verdict_closes_within_the_hours_that_it_asked_for():
    assert [life_against(share * LIFE_H).verdict for share in (0.1, 0.8, 1.2)] == [
        *("met", "met", "missed")
    ]
    early = life_against(0.92 * LIFE_H, 320)
    assert early.verdict == "open" and 0 < early.more_h < 1100
    assert life_against(0.92 * LIFE_H, 320 + 1.1 * early.more_h).verdict == "met"


def test_a_longer_good_test_raises_the_chance():
    chances = [life_against(0.8 * LIFE_H, hours).p_reaches_target for hours in (500, 1500)]
    assert chances[0] < chances[1]


@pytest.mark.parametrize("factor", [0.5, 1.0])
def test_a_change_has_its_step_and_rates_and_life_follows_it(factor):
    since_h = np.maximum(RECORD.read_h - RECORD.operating_h[RECORD.row_at(1008)], 0)
    lost = (factor - 1) * TRUTH.irreversible_per_h * since_h + 0.02 * (since_h > 0)
    changed = replace(RECORD, values=RECORD.values - lost)
    found = fcjax.run(changed, settings=QUICK | {"data.changes": "2026-02-12"}).summary
    [change], true = found["changes"], factor * TRUTH.irreversible_per_h
    assert (change["time_h"], change["differ"]) == (1008, factor != 1)
    assert change["step"] == pytest.approx(0.02, abs=0.008) and not found["findings"]
    assert change["after_per_h"] == pytest.approx(true, rel=0.25)
    low, high = found["rates"]["present_interval"]
    assert low < true < high < 1.5 * true


def test_changes_at_nearly_one_time_share_their_effect():
    since_h = np.maximum(RECORD.read_h - RECORD.operating_h[RECORD.row_at(1008)], 0)
    changed = replace(RECORD, values=RECORD.values + 0.5 * TRUTH.irreversible_per_h * since_h)
    done = fcjax.run(changed, settings=QUICK | {"data.changes": [1008, 1011]})
    first, second = done.summary["changes"]
    assert first["differ"] and first["after_per_h"] == second["after_per_h"]
    assert str(done).count("slowed the ageing") == 1


def test_changes_too_close_to_tell_apart_do_not_hide_what_they_did():
    hours, noise = np.arange(1200.0), np.random.default_rng(0).normal(0, 4e-3, 1200)
    record = fcjax.Record.from_values(3.4 - 5e-5 * (hours + (hours - 700).clip(0)) + noise, cells=5)
    rates = fcjax.degradation_rates(record, [], changes_h=[700, 730])
    first, second = effects_of(rates.events, rates.fit)
    assert first.together_h == second.together_h == (700, 730) and first.differ
    assert first.after.per_h == pytest.approx(2 * first.before.per_h, rel=0.1)


def test_designs_are_compared_or_seen_as_clusters_and_their_names_stay_text(tmp_path):
    cells = dict(RECORD.cell_voltages)
    for name in list(cells)[2::3]:
        cells[name] = cells[name] - 10e-6 * RECORD.read_h
    rainbow = replace(RECORD, cell_voltages=cells)
    assert "two clusters: 'Cell 03 (V)', 'Cell 06 (V)'" in str(fcjax.run(rainbow, settings=QUICK))
    groups = {"data.cell_groups": "=<b>A=1,4,7;B=2,5;C=3,6,9;D=8", "life.target_h": 9000}
    done = fcjax.run(rainbow, settings=QUICK | groups, workdir=tmp_path)
    pairs = {(p["first"][-1], p["second"]): p["differ"] for p in done.summary["group_comparisons"]}
    assert pairs == {("A", "B"): False, ("A", "C"): True, ("B", "C"): True} | {
        (name, "D"): None for name in "ABC"
    }
    assert "<b>" not in done.html and "'=<b>A" in (tmp_path / "rates.csv").read_text()
    assert pd.read_csv(tmp_path / "life.csv")["verdict"].tolist() == ["missed", "missed"]
    assert {path.stem for path in tmp_path.glob("figures/*.svg")} == set(done.figures)


def test_the_foreseen_error_is_the_scatter_of_real_repeats():
    rates = fcjax.degradation_rates(RECORD, TRUTH.recoveries_h)
    found = []
    for seed in range(12):
        log, truth = simulate_bench(rig=replace(RIG, hours=600), seed=seed)
        found.append(
            fcjax.degradation_rates(fcjax.read_record(log), truth.recoveries_h).irreversible
        )
    error = np.sqrt(np.mean([(rate.per_h - TRUTH.irreversible_per_h) ** 2 for rate in found]))
    assert 0.5 < rate_error(rates.fit, 575) / error < 2
    sizes = fcjax.size_test(rates, 2, 20).set_index(["goal", "stacks"])["hours"]
    assert sizes["one stack's rate", 1] > 600 and np.isnan(sizes["two designs apart", 3])
    assert sizes["two designs apart", 8] <= sizes["two designs apart", 6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.changes": "2027-01-01"}, "are from 2026-01-01 to 2026-03-04"),
        ({"data.changes": 5000}, "are from 0 to 1499.* h"),
        ({"data.changes": "03/04/2026"}, "a date as in"),
        ({"data.cell_groups": "A=1,2;B=2,3"}, "cell 2 in both 'A' and 'B'"),
        ({"data.cell_groups": "A=1-4;B=5-10"}, "cell 10 in 'B'"),
        ({"data.cell_groups": "1,2,3"}, "names with their cells"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(fcjax.UserError, match=message):
        fcjax.run(RECORD, settings=settings)
