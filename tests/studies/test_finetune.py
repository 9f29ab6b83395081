import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.forecast.tuning import fine_tuning

pytestmark = pytest.mark.slow

SMALL = {"model.name": "pretrained", "model.steps": 30, "forecast.horizon_h": 40}


def unit(seed):
    """A simulated kind of device that the prior lacks: it holds, and then falls at hour 90."""
    level = 3 - 0.002 * np.maximum(np.arange(160) - 90, 0)
    return fcjax.Record.from_values(level + np.random.default_rng(seed).normal(0, 0.002, 160))


UNITS = {f"unit {seed}": unit(seed) for seed in range(16)}


@pytest.fixture(autouse=True)
def few_forecasts(monkeypatch):
    monkeypatch.setattr(fine_tuning, "EXAMPLES", 240)
    monkeypatch.setattr(fine_tuning, "TRIALS", 32)


@pytest.mark.xdist_group("finetune")
def test_tuned_weights_are_stored_and_taken_everywhere(tmp_path):
    done = fcjax.run(UNITS, "finetune", SMALL, workdir=tmp_path / "tuned")
    assert done.summary["finetune"]["improved"] and "clear gain, so" in done.html
    new, own = unit(99), {"model.weights": done.workdir}
    at = {"forecast.origin_h": 80, "forecast.horizon_h": 40}

    plain = {**at, "model.name": "pretrained"}
    before = fcjax.run(new, "esn", plain).summary["scores"]["crps"]
    after = fcjax.run(new, "esn", plain | own, workdir=tmp_path / "forecast")
    assert after.summary["scores"]["crps"] < 0.9 * before
    for stored in (done.workdir, after.workdir):
        applied = fcjax.run(new, "apply", {**at, "model.path": stored})
        pd.testing.assert_frame_equal(applied.tables["forecast"], after.tables["forecast"])
    vary = {"sweep.vary": {"model.weights": ["shipped", str(done.workdir)]}}
    swept = fcjax.run(new, "sweep", plain | vary).tables["sweep"]["crps"]
    assert swept[-2:].tolist() == pytest.approx([before, after.summary["scores"]["crps"]])

    ranked = {**own, "benchmark.models": "pretrained", "forecast.horizon_h": 40}
    ranked["benchmark.origins_h"] = 80
    scores = fcjax.run(new, "benchmark", ranked).summary["crps"]["record"]
    assert scores["pretrained, tuned"] < 0.9 * scores["pretrained"]
    assert sorted(done.tables["finetune"]["record"]) == sorted(UNITS)
    with pytest.raises(fcjax.UserError, match="would have seen its future"):
        fcjax.run(UNITS["unit 0"], "benchmark", ranked)


@pytest.mark.xdist_group("finetune")
def test_the_shipped_weights_stay_unless_a_swarm_finds_better():
    ruined = fcjax.fine_tune(UNITS, 40, learning_rate=1e3, steps=30)
    assert not ruined.improved and ruined.weights == fcjax.load_weights()
    swarm = {"search.method": "pso", "search.ants": 4, "search.generations": 1}
    swarm["search.space"] = "learning_rate=0.001,1000"
    done = fcjax.run(UNITS, "finetune", SMALL | swarm)
    assert set(done.tables["search"]["learning_rate"]) == {0.001, 1000}
    assert done.summary["model"]["learning_rate"] == 0.001


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        ("finetune", {"model.name": "lstm"}, "no weights to tune"),
        ("finetune", {"model.trust": 1}, "would not read model.trust"),
        ("finetune", {}, "fine-tuning needs 64"),
        ("esn", {"model.weights": "shipped"}, "no setting model.weights"),
        ("prognosis", {"model.weights": "nowhere"}, "no weights at nowhere"),
        ("benchmark", {"model.weights": "shipped", "benchmark.models": "esn"}, "takes model.weig"),
    ],
)
def test_mistakes_are_named(config, settings, message):
    with pytest.raises(fcjax.UserError, match=message):
        fcjax.run(unit(0).before(50), config, settings)
