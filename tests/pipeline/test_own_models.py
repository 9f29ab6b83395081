"""A user's forecaster in plain NumPy is tuned, swept, run, saved and reported."""

import numpy as np
import pytest

import fcjax

SEARCH = {"search.ants": 6, "search.generations": 6, "forecast.horizon_h": 4}


def line_model(seen=None, factor=1.0):
    def fit(key, hyperparameters, history):
        if seen is not None:
            seen.append((int(history.valid.sum()), float(hyperparameters["gain"])))
        return {"step": hyperparameters["gain"] * np.diff(history.values[history.valid]).mean()}

    def predict(key, state, history, future):
        return factor * state["step"] * np.arange(1, len(future) + 1)

    space = {"gain": fcjax.Dimension(-2, 4)}
    return fcjax.Forecaster(fit, predict, {"gain": 0.0}, space, traceable=False)


@pytest.fixture(autouse=True)
def own_registry():
    before = dict(fcjax.MODELS)
    yield
    fcjax.MODELS.clear()
    fcjax.MODELS.update(before)


LINE = fcjax.Record.from_values(3.3 - 1e-3 * np.arange(200.0))


def test_it_is_tuned_run_saved_and_reported(tmp_path):
    fcjax.register("line", line_model())
    done = fcjax.run(LINE, "esn", {**SEARCH, "model.name": "line"}, workdir=tmp_path)
    assert done.summary["search"]["best"]["gain"] == pytest.approx(1, abs=0.15)
    assert "line forecast" in done.html
    again = fcjax.run(LINE, "apply", {"model.path": tmp_path})
    assert again.summary["scores"] == pytest.approx(done.summary["scores"], rel=1e-4)
    fixed = fcjax.run(LINE, "esn", {"model.name": "line", "model.gain": 1})
    assert fixed.summary["scores"]["rmse"] < 1e-6


def test_a_one_dimensional_forecast_is_tuned_on_the_right_loss():
    flat = fcjax.Forecaster(
        lambda key, chosen, history: chosen["gain"] * (history.values[-1] - history.values[-2]),
        lambda key, step, history, future: step * (1 + np.arange(len(future))),
        {"gain": 0.0},
    )
    search = fcjax.Search({"gain": fcjax.Dimension(1, 1)}, size=1, generations=1)
    tuning = fcjax.Tuning(search, fcjax.make_validation(flat, LINE, 160, 4))
    list(fcjax.Population(flat, [tuning]).generations())
    assert search.best_loss < 1e-6


def test_hindcasts_use_nothing_that_was_chosen_later():
    def hindcast_fit(record):
        seen = []
        fcjax.register("line", line_model(seen))
        fcjax.run(record, "esn", {**SEARCH, "model.name": "line"})
        return seen[-2:]

    steeper = fcjax.Record.from_values(LINE.values - 2e-3 * np.maximum(LINE.time_h - 120, 0))
    (main, early), (other_main, other_early) = hindcast_fit(LINE), hindcast_fit(steeper)
    assert main != other_main and early == other_early and early[0] == 64


def test_a_sweep_does_not_reuse_what_other_code_computed(tmp_path, monkeypatch):
    def rmse(factor, **place):
        fcjax.register("line", line_model(factor=factor))
        settings = {"sweep.models": "line", "model.gain": 1, "forecast.horizon_h": 4}
        return fcjax.run(LINE, "sweep", settings, **place).tables["sweep"]["rmse"].tolist()

    other, first = rmse(2.0, workdir=tmp_path), rmse(1.0, workdir=tmp_path)
    assert first[2] < 1e-6 < other[2]
    monkeypatch.setattr("fcjax.pipeline.sweep.scores_of", lambda _: {"rmse": 9.0, **OTHERS})
    assert rmse(1.0, workdir=tmp_path) == first
    monkeypatch.setattr("fcjax.pipeline.cache.package_digest", lambda: "a later release")
    assert rmse(1.0, workdir=tmp_path) == [9.0] * 3


OTHERS = dict.fromkeys(["mae", "mape_percent", "crps", "coverage"], 0.5)


def test_a_state_that_cannot_be_stored_loses_no_forecast(tmp_path):
    model = fcjax.Forecaster(lambda *_: object(), lambda *given: given[3] * 0, traceable=False)
    fcjax.register("opaque", model)
    done = fcjax.run(LINE, "esn", {"model.name": "opaque"}, workdir=tmp_path)
    assert "not saved" in done.summary["notes"][-1] and (tmp_path / "forecast.csv").exists()


def test_a_blend_is_the_weighted_mean_and_keeps_a_members_level(stack):
    record, deep = stack[0], fcjax.build("state_space", paths=64, candidates=8)
    members = {"deep": deep, "drift": fcjax.build("drift")}
    mixed = fcjax.blend(members, {"deep": 3, "drift": 1})
    fits = [fcjax.fit_at(model, record, 200) for model in (*members.values(), mixed)]
    first, second, both = (fcjax.forecast_at(fitted, record, 200, 24) for fitted in fits)
    np.testing.assert_allclose(both.point, 0.75 * first.point + 0.25 * second.point, atol=1e-6)
    np.testing.assert_allclose(both.offsets, first.offsets, atol=1e-6)
    lives = [fcjax.remaining_life(record, 200, fitted=fits[at]).life[0].q50_h for at in (0, 2)]
    assert lives[0] == lives[1]
