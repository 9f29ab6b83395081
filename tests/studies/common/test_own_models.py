"""A user's forecaster in plain NumPy is tuned, swept, run, saved and reported."""

from dataclasses import replace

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


@pytest.fixture
def helper(tmp_path):
    """A model that reads its factor from elsewhere, where no hash of its code would look."""

    def predict(key, state, history, future):
        factor = float((tmp_path / "factor").read_text())
        return line_model(factor=factor).predict(key, state, history, future)

    def edit(factor, **version):
        (tmp_path / "factor").write_text(str(factor))
        fcjax.register("line", replace(line_model(), predict=predict, defaults=ONE), **version)

    return edit


ONE = {"gain": 1.0}


@pytest.mark.parametrize(("preset", "table"), [("sweep", "sweep"), ("benchmark", "scores")])
def test_a_score_is_reused_only_for_the_same_code(preset, table, helper, tmp_path, monkeypatch):
    monkeypatch.setattr("fcjax.api.render_page", lambda *_: "")

    def rmse(factor, **version):
        helper(factor, **version)
        settings = {f"{preset}.models": "line", f"{preset}.origins_h": 190, "forecast.horizon_h": 4}
        done = fcjax.run(LINE, preset, settings, under=tmp_path / "runs")
        return done.tables[table]["rmse"].iloc[-1]

    assert rmse(1) < 1e-6 < rmse(2)
    vouched = rmse(2, version="a")
    assert rmse(1, version="a") == vouched > 1e-6 > rmse(1, version="b")
    monkeypatch.setattr(
        "fcjax.studies.common.cache.library_versions", lambda: {"jax": "a later one"}
    )
    assert rmse(1, version="a") < 1e-6


def test_a_search_resumes_only_while_the_model_repeats_its_losses(helper, tmp_path, monkeypatch):
    monkeypatch.setattr("fcjax.api.render_page", lambda *_: "")

    def search(factor):
        helper(factor)
        done = fcjax.run(LINE, "esn", {**SEARCH, "model.name": "line"}, workdir=tmp_path / "run")
        return done.summary["search"]

    first, again, edited = search(1), search(1), search(2)
    assert [each["resumed_from_generation"] for each in (first, again, edited)] == [0, 6, 0]
    assert edited["best"]["gain"] == pytest.approx(0.5, abs=0.15)


def searched_before(folder, preset, model, **version):
    """The generations that a search over `model` starts with. It is stopped after one more."""
    begun = []

    def stop(stage, done, total):
        if stage == "Searching":
            begun.append(done)
        if len(begun) > 1:
            raise InterruptedError

    fcjax.register("line", model, **version)
    name = "sweep.models" if preset == "sweep" else "model.name"
    with pytest.raises(InterruptedError):
        fcjax.run(LINE, preset, {**SEARCH, name: "line"}, under=folder, progress=stop)
    return begun[0]


@pytest.mark.parametrize("version", [None, "a"])
@pytest.mark.parametrize("preset", ["esn", "sweep"])
def test_a_search_outlasts_a_release_but_no_edit(preset, version, tmp_path, monkeypatch):
    def resumed(factor, release):
        for module in ("resume", "migrations"):
            monkeypatch.setattr(f"fcjax.studies.common.{module}.__version__", release)
        # The label stands for what a release changes in a Forecaster, or in the code of `blend`.
        model = replace(line_model(factor=factor), label=release)
        return searched_before(tmp_path, preset, model, version=version)

    assert [resumed(1, "7"), resumed(1, "8"), resumed(1, "8")] == [0, 1, 2]
    assert len(list(tmp_path.iterdir())) == 1
    assert [resumed(1.001, "8"), resumed(1.002, "9")] == [0, 0]
    assert len(list(tmp_path.iterdir())) == (1 if preset == "sweep" else 3)


@pytest.mark.parametrize("key", ["sweep.models", "model.name"])
def test_a_sweep_finds_each_search_in_a_folder_of_any_name(key, tmp_path, monkeypatch):
    """Release 0.3.0 named the folders for a hash that took in its own code."""
    monkeypatch.setattr("fcjax.api.render_page", lambda *_: "")
    axes = {"sweep.optimisers": "ensaco,aco", "sweep.seeds": "0,1", "sweep.origins_h": "150,190"}
    bent = fcjax.Record.from_values(LINE.values - 1e-5 * LINE.time_h**2)

    def sweep(release):
        """Its table, and the generations that were done at each report of progress."""
        for module in ("resume", "migrations"):
            monkeypatch.setattr(f"fcjax.studies.common.{module}.__version__", release)
        fcjax.register("line", replace(line_model(), label=release))
        seen, settings = [], {**SEARCH, **axes, key: "line"}
        run = fcjax.run(bent, "sweep", settings, under=tmp_path, progress=lambda *p: seen.append(p))
        return run.tables["sweep"], [done for stage, done, _ in seen if stage == "Searching"]

    (table, afresh), (_, resumed) = sweep("7"), sweep("8")
    folders = sorted(tmp_path.glob("*/cells/*"))
    for number, folder in enumerate(reversed(folders)):
        folder.rename(folder.with_name(f"old{number}"))
    again, found = sweep("9")
    assert afresh[0] == 0 < min(found) and found == resumed and again.equals(table)
    assert len(folders) == 8 and sorted(tmp_path.glob("*/cells/*")) == folders


def test_a_benchmark_tunes_it_for_each_seed_and_gives_it_its_sensors():
    def predict(key, state, history, future):
        assert history.sensors.shape[1] == 1
        return line_model().predict(key, state, history, future)

    fcjax.register("line", replace(line_model(), predict=predict, uses_sensors=True))
    record = replace(LINE, sensors={"heat": np.random.default_rng(0).normal(size=200)})
    settings = {**SEARCH, "benchmark.models": "line", "benchmark.origins_h": 190}
    done = fcjax.run(record, "benchmark", {**settings, "benchmark.seeds": "0,1"})
    scores = done.tables["scores"].query("model == 'line'")
    assert scores[["seed", "inputs"]].to_numpy().tolist() == [[0, "heat"], [1, "heat"]]
    assert scores["best.gain"].tolist() == pytest.approx([1, 1], abs=0.3)
    assert done.summary["crps"]["record"]["line"] == pytest.approx(scores["crps"].mean())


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
