import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.evaluate.skill import standings
from fcjax.models.registry import MODELS

PLAIN = {"benchmark.models": "drift"}


def log(seed, rows=120):
    noise = np.random.default_rng(seed).normal(0, 1e-4, rows)
    return pd.DataFrame({"Time (h)": range(rows), "Voltage (V)": 3 - np.arange(rows) / 1e3 + noise})


def test_skill_and_win_rate_match_arithmetic():
    errors = pd.DataFrame({"base": [1.0, 10], "good": [0.25, 10], "broken": [np.inf, 20]})
    table = standings(errors, "base")
    assert list(table.index) == ["good", "base", "broken"]
    assert table["skill"].tolist() == pytest.approx([0.5, 0, 1 - np.sqrt(200)])
    assert table["win_rate"].tolist() == [0.875, 0.625, 0]
    assert table.loc["good", ["skill_low", "skill_high"]].tolist() == pytest.approx([0, 0.75])
    assert standings(errors[:1], "base")["skill_low"].isna().all()


def test_the_interval_covers_a_known_skill():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        errors = pd.DataFrame({"base": 1.0, "model": 0.7 * rng.lognormal(0, 0.4, 30)})
        low, high = standings(errors, "base").loc["model", ["skill_low", "skill_high"]]
        covered.append(low < 0.3 < high)
    assert 0.88 < np.mean(covered) < 0.99


@pytest.fixture
def calls():
    """Registers a model that raises, and notes each call."""
    made = []

    def predict(*_):
        made.append(1)
        raise RuntimeError("no forecast")

    own = fcjax.Forecaster(lambda *_: {}, predict, traceable=False, calibrated=True)
    fcjax.register("mine", own)
    yield made
    del MODELS["mine"]


def test_a_users_model_is_ranked_and_its_failures_count(calls, tmp_path):
    records = {r"[a]_&\input{x}": log(0), "<b>": log(1)}
    done = fcjax.run(records, "benchmark", {"benchmark.models": "mine"}, workdir=tmp_path)
    table = pd.read_csv(tmp_path / "benchmark.csv").set_index("model")
    assert list(table.index) == ["drift", "last_value", "mine"]
    assert table["failed"].tolist() == [0, 0, 10] and table["win_rate"].tolist() == [1, 0.5, 0]
    assert "no forecast" in done.html and "<b> (V)" not in done.html
    latex = (tmp_path / "benchmark.tex").read_text()
    assert r"{[a]\_\&\textbackslash input\{x\} (V)} &" in latex and r"Skill, \%" in latex


def test_a_list_sets_each_record_and_a_fleet_counts_once(tmp_path, monkeypatch):
    log(0).to_csv(tmp_path / "one.csv", index=False)
    pd.concat(log(seed).assign(unit=seed) for seed in (1, 2, 3)).to_csv(
        tmp_path / "fleet.csv", index=False
    )
    (tmp_path / "list.toml").write_text(
        '[one]\npath = "one.csv"\norigins_h = [60, 80]\nhorizon_h = 10\nrecoveries = []\n'
        '[many]\npath = "fleet.csv"\nstack = "unit"\nstacks = [1, 3]\norigins_h = [90]\n'
    )
    settings = {**PLAIN, "benchmark.records": [tmp_path / "list.toml"]}
    done = fcjax.run(None, "benchmark", settings, workdir=tmp_path / "run")
    scores = done.tables["scores"].query("model == 'last_value'")
    assert scores[["record", "device", "origin_h"]].to_numpy().tolist() == [
        ["one", "", 60],
        ["one", "", 80],
        ["many", "1", 90],
        ["many", "3", 90],
    ]
    assert scores["mae"].iloc[0] == pytest.approx(5.5e-3, rel=0.05)
    assert list(done.summary["crps"]) == ["one", "many"]

    monkeypatch.setattr("fcjax.pipeline.benchmark.backtest", pytest.fail)
    again = fcjax.run(None, "benchmark", settings, workdir=tmp_path / "run")
    pd.testing.assert_frame_equal(again.tables["scores"], done.tables["scores"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"benchmark.models": "pretraned"}, "pretrained"),
        ({"benchmark.origins_h": "500"}, "nothing after an origin"),
        ({"benchmark.records": "other.csv"}, "unset benchmark.records"),
        ({"model.name": "esn"}, "would not read"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(fcjax.UserError, match=message):
        fcjax.run(log(0), "benchmark", {**PLAIN, **settings})


def test_without_data_it_says_that_its_records_are_simulated():
    done = fcjax.run(None, "benchmark", {**PLAIN, "benchmark.origins_h": "100"})
    assert done.report.simulated and done.tables["benchmark"]["simulated"].all()
    assert "simulated" in done.report.files["benchmark.tex"]
