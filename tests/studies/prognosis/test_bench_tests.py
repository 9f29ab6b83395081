"""Simulated tests in which things happen, from the raw log to the answer with default settings."""

import re

import numpy as np
import pandas as pd
import pytest
from simulated_bench import simulate_bench
from simulated_programme import Rig

import fcjax

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("bench tests")]
RIG = Rig(hours=900, cells=8)


def answer(*events, rig=RIG, **settings):
    log, truth = simulate_bench(*events, rig=rig, seed=11)
    return fcjax.run(log, "prognosis", settings), truth


def kinds(summary):
    return {finding["kind"] for finding in summary["findings"]}


@pytest.mark.parametrize(
    ("events", "found"),
    [
        ((), set()),
        (("temperature_step",), {"condition_changed"}),
        (("break_in",), {"break_in"}),
        (("frozen",), {"logger_frozen"}),
        (("trips",), set()),
        (("electrolyser",), set()),
        (("break_in", "temperature_step"), {"break_in", "condition_changed"}),
    ],
)
def test_rate_and_life_are_right_and_agree(events, found):
    done, truth = answer(*events)
    summary, [life] = done.summary, done.summary["life_recovered"]
    assert kinds(summary) == found
    assert summary["rates"]["irreversible_per_h"] == pytest.approx(
        truth.irreversible_per_h, rel=0.25
    )
    assert life["at_present_rate_h"] == pytest.approx(truth.life_h(10), rel=0.35)
    for hours in (truth.life_h(10), life["at_present_rate_h"]):
        assert life["q05_h"] < hours < (life["q95_h"] or np.inf)


def test_a_collapse_is_past_end_of_life_and_comes_before_the_answer():
    done, _ = answer("collapse")
    assert done.summary["life"][0]["status"] == "already past"
    assert str(done).splitlines()[1].startswith("Collapse:")
    assert (
        done.html.index("Already past") < done.html.index("Collapse:") < done.html.index("<figure")
    )
    assert {"record", "conditions", "cell_spread", "weekly"} <= set(done.figures)


def test_life_ends_with_a_failing_cell():
    done, truth = answer("failing_cell", **{"life.cell_threshold": 0.3, "life.loss_percent": 10})
    stack, cell = done.summary["life"]
    assert cell["cell"] in truth.failing_cells and cell["q95_h"] < min(200, stack["q50_h"])


def test_a_target_counts_from_the_start_of_life():
    target = {"life.target_h": 4000, "life.initial": simulate_bench(rig=RIG, seed=11)[1].initial}
    (new, truth), (used, _) = answer(**target), answer(**target, **{"data.age_offset_h": 2000})
    [first], [second] = (done.summary["life_recovered"] for done in (new, used))
    allowed = truth.irreversible_per_h * truth.life_h(10) / (4000 - truth.load_h)
    assert first["allowed_per_h"] == pytest.approx(allowed, rel=0.1)
    assert first["p_reaches_target"] < second["p_reaches_target"]


def test_an_earlier_age_counts_as_loss():
    (new, truth), (used, _) = answer(), answer(**{"data.age_offset_h": 1000})
    left_h = [done.summary["life_recovered"][0]["at_present_rate_h"] for done in (new, used)]
    assert left_h[0] - left_h[1] == pytest.approx(900, rel=0.1)
    lost = 100 * (1 - truth.operating_now / truth.initial)
    assert new.summary["status"]["loss_percent"] == pytest.approx(lost, abs=0.4)


@pytest.mark.parametrize(
    "settings",
    [
        {"life.threshold": 5100},
        {"life.threshold": 0.55},
        {"life.initial": 5500},
        {"life.cell_threshold": 300},
    ],
)
def test_a_value_in_another_unit_is_refused(settings):
    with pytest.raises(fcjax.UserError, match=next(iter(settings))):
        answer(**settings)


def test_changing_any_column_after_the_origin_changes_no_answer():
    log, _ = simulate_bench("temperature_step", "trips", rig=RIG, seed=11)
    other, later = log.copy(), log.index > 0.8 * len(log)
    other.loc[later, log.columns[1:]] = log.loc[later, log.columns[1:]] * 0.7
    first, second = (fcjax.run(each, settings={"forecast.origin_h": 700}) for each in (log, other))
    for key in ("findings", "status", "rates", "life", "life_recovered"):
        assert first.summary[key] == second.summary[key]
    pd.testing.assert_frame_equal(
        *(done.tables["forecast"][:168].drop(columns="measured") for done in (first, second))
    )


@pytest.mark.parametrize(("clock", "axis"), [("Time (h)", "h"), ("Cycle", "cycles")])
def test_nine_check_ups_get_a_rate_a_life_and_a_page(clock, axis):
    at = 250 * np.arange(9)
    volts = 0.7 - 1e-5 * at + np.random.default_rng(0).normal(0, 3e-4, 9)
    done = fcjax.run(pd.DataFrame({clock: at, "Voltage (V)": volts}))
    assert done.summary["rates"]["irreversible_per_h"] == pytest.approx(1e-5, rel=0.1)
    assert done.summary["life"][0]["at_present_rate_h"] == pytest.approx(4800, rel=0.15)
    assert f"{axis} under load" in done.html


def test_a_page_on_uneven_check_ups_counts_the_hours_to_the_last():
    at = np.array([0, 24, 50, 100, 200, 300, 500, 750, 1000.0])
    done = fcjax.run(pd.DataFrame({"Time (h)": at, "Voltage (V)": 0.7 - 1e-5 * at}))
    said = re.findall(r"(?:was under load for|From the|after) ([\d,.]+)\sh", done.html)
    assert len(said) >= 3
    assert [float(h.replace(",", "")) for h in said] == pytest.approx([1000] * len(said), abs=2)


def test_the_gain_of_the_first_hours_is_no_trend(real_data):
    record = fcjax.read_record(real_data / "phm2014" / "FC1_hourly.csv")
    scores = fcjax.backtest(record, ["state_space"], [25], 168).scores().set_index("model")
    assert scores["coverage"]["state_space"] > 0.8
