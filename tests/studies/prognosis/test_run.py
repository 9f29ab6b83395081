import importlib
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fcjax

pytestmark = pytest.mark.slow

QUICK_SEARCH = {"search.ants": 4, "search.generations": 3, "model.steps": 20, "model.hidden": 8}


def log_of(record):
    columns = {"Time (h)": record.time_h, "Utot (V)": record.values, **record.sensors}
    return pd.DataFrame(columns).rename(columns={"current": "I (A)"})


@pytest.mark.parametrize(
    ("config", "settings"), [("ensaco", QUICK_SEARCH), ("prognosis", {"forecast.horizon_h": 24})]
)
def test_changing_the_future_of_the_log_changes_no_earlier_forecast(stack, config, settings):
    log, settings = log_of(stack[0]), {**settings, "forecast.origin_h": 200}
    changed = log.copy()
    changed.loc[224:, changed.columns[1:]] *= 1.02
    first, second = (fcjax.run(each, config, settings) for each in (log, changed))
    before, after = (done.tables["forecast"].drop(columns="measured") for done in (first, second))
    early = before["issued_h"] <= 224
    pd.testing.assert_frame_equal(before[early], after[early], check_exact=True)
    assert not before[~early].equals(after[~early])
    for key in ("model", "features", "rates", "life"):
        assert first.summary[key] == second.summary[key]


@pytest.mark.parametrize("config", ["lstm", "transformer", "esn", "seq2seq", "prognosis"])
def test_presets_write_the_standard_outputs(config, tmp_path):
    small = {"model.steps": 10} if config in ("transformer", "seq2seq") else {}
    fcjax.run(None, config, {"data.end_h": 250, **small}, workdir=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert {"scores", "baseline", "features", "search", "rates", "life"} <= set(summary)
    assert summary["data"]["simulated"] and "Simulated" in (tmp_path / "report.html").read_text()
    table = pd.read_csv(tmp_path / "forecast.csv")
    assert list(table)[:5] == ["issued_h", "time_h", "measured", "forecast", "q05"]
    assert (np.diff(table.filter(regex=r"^q\d"), axis=1) >= 0).all()
    if config == "prognosis":
        assert summary["scores"]["rmse"] is None and table["time_h"][0] == 250
        assert summary["life"][0]["loss_percent"] == 10
    else:
        error = np.sqrt(((table["forecast"] - table["measured"]) ** 2).mean())
        assert summary["scores"]["rmse"] == pytest.approx(error) and table["time_h"][0] == 200
    outputs = (path for path in tmp_path.iterdir() if path.stem != "history")  # which comes after
    newest = max(outputs, key=lambda path: path.stat().st_mtime_ns)
    assert newest.name == "summary.json"

    again = fcjax.run(None, "apply", {"data.end_h": 250, "model.path": tmp_path})
    np.testing.assert_allclose(again.tables["forecast"]["q95"], table["q95"], rtol=1e-7)


def test_the_cycled_stack_has_no_readings_while_it_rests():
    done = fcjax.run(None, "esn", {"data.simulator": "cycle"})
    assert done.summary["data"]["operating_h"] < 0.85 * done.summary["data"]["hours"]
    assert done.summary["scores"]["mape_percent"] < 1


def test_the_shortest_record_is_as_stated(stack):
    fcjax.run(stack[0].before(25), "ensaco", QUICK_SEARCH)
    with pytest.raises(fcjax.UserError, match="search needs 20"):
        fcjax.run(stack[0].before(24), "ensaco", QUICK_SEARCH)


def test_a_setting_that_the_user_fixed_is_not_searched(stack):
    done = fcjax.run(stack[0], "ensaco", {**QUICK_SEARCH, "model.dropout": 0.25})
    assert done.summary["model"]["dropout"] == 0.25
    assert list(done.summary["search"]["best"]) == ["learning_rate"]
    assert set(done.figures) >= {"record", "forecast", "convergence", "candidates", "shapley"}


def test_a_diverged_model_is_an_error_not_a_forecast(stack):
    with pytest.raises(fcjax.UserError, match="diverged"):
        fcjax.run(stack[0], "lstm", {"model.learning_rate": 1e30})


def test_importing_changes_no_global_state():
    script = """
import logging, warnings, jax, matplotlib, flax.linen, optax, pandas, scipy.signal, scipy.stats
def state():
    return dict(jax.config.values), dict.copy(matplotlib.rcParams), logging.root.handlers[:]
before = state()
import fcjax
for name in fcjax.__all__:
    getattr(fcjax, name)
assert state() == before
fcjax.use_all_cores(3)
assert jax.device_count("cpu") == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_tuning_beats_the_untuned_lstm_and_nears_the_last_value_on_fc1(real_data):
    path = real_data / "phm2014" / "FC1_hourly.csv"
    tuned = fcjax.run(path, "ensaco", {"search.generations": 5}).summary
    assert tuned["baseline"]["rmse"] == pytest.approx(0.381, abs=5e-4)  # the published figure
    assert 0.8 < tuned["scores"]["rmse"] / tuned["baseline"]["rmse"] <= 1.05
    assert tuned["scores"]["rmse"] < fcjax.run(path, "lstm").summary["scores"]["rmse"]


def test_the_main_job_derives_its_inputs_once(stack, monkeypatch):
    calls = []
    for name in ("data.schedule.detect_recoveries", "forecast.preparation.hold_gaps"):
        module, function = name.rsplit(".", 1)
        real = getattr(importlib.import_module(f"fcjax.{module}"), function)
        monkeypatch.setattr(f"fcjax.{name}", lambda x, f=real: calls.append(f) or f(x))
    fcjax.run(stack[0], "ensaco", {**QUICK_SEARCH, "features.most": 0})
    assert calls.count(fcjax.detect_recoveries) <= 2 and len(calls) < 50
