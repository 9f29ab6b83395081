from dataclasses import replace

import jax
import numpy as np
import pytest

import fcjax
from fcjax.forecast.tuning.search import Request

pytestmark = pytest.mark.slow

ORIGIN_H = 200.0
LSTM = {"steps": 20, "hidden": 8}


def tuning(forecaster, record, steps=1, **search):
    inputs = ["air humidity"] if forecaster.uses_sensors else []
    validation = fcjax.make_validation(forecaster, record, ORIGIN_H, steps, [], inputs)
    return fcjax.Tuning(fcjax.Search(forecaster.space, **{"size": 3, **search}), validation)


@pytest.mark.parametrize(
    ("devices", "working_bytes"), [(1, 1), (2, 2**30)], ids=["vmapped", "sharded"]
)
def test_losses_equal_those_of_members_trained_alone(stack, devices, working_bytes):
    record, lstm = stack[0], fcjax.build("lstm", **LSTM)
    values = {"learning_rate": np.array([1e-3, 0.01, 0.03]), "dropout": np.array([0, 0.5, 0.2])}
    population = fcjax.Population(
        replace(lstm, working_bytes=working_bytes),
        [tuning(lstm, record, seed=7)],
        jax.devices()[:devices],
    )
    for member, loss in enumerate(population.losses({0: Request(values, 1.0)})[0]):
        chosen = {name: column[member] for name, column in values.items()}
        alone = fcjax.fit_at(
            lstm, record, 160, [], hyperparameters=chosen, inputs=["air humidity"], seed=7
        )
        forecasts = [fcjax.forecast_at(alone, record, t, 1, []).point[0] for t in range(160, 200)]
        errors, changes = record.values[160:200] - forecasts, record.values[159:199] - forecasts
        cautious = np.mean(errors**2) + 60 / 40 * np.mean(changes**2)
        assert loss == pytest.approx(cautious**0.5, rel=1e-4)


def test_a_search_compiles_once_and_does_not_mind_company(stack):
    traces, lstm = [], fcjax.build("lstm", **LSTM)
    counted = replace(lstm, fit=lambda *arguments: traces.append(1) or lstm.fit(*arguments))
    alone, together = (tuning(lstm, stack[0], generations=4, prune=True) for _ in range(2))
    list(fcjax.Population(counted, [alone]).generations())
    assert len(traces) == 1
    other = tuning(lstm, stack[0], generations=2, method="pso", seed=3)
    list(fcjax.Population(lstm, [other, together]).generations())
    np.testing.assert_allclose(
        together.search.table()["loss"], alone.search.table()["loss"], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("name", "method"),
    [("transformer", "pso"), ("seq2seq", "aco"), ("esn", "ensaco"), ("state_space", "random")],
)
def test_any_swarm_tunes_any_model_on_forecasts_as_long_as_asked(stack, name, method):
    shape = {"esn": {}, "state_space": {"paths": 64, "candidates": 8}}.get(
        name, {"steps": 5, "members": 1}
    )
    forecaster = fcjax.build(name, **shape)
    tuned = tuning(forecaster, stack[0], 64, method=method, generations=2)
    list(fcjax.Population(forecaster, [tuned]).generations())
    assert tuned.validation.measured.shape[1] == 64
    assert tuned.search.table()["loss"].nunique() > 1 and tuned.search.best_loss < 0.05


def test_an_accelerators_layout_prunes_alike_in_one_pass_a_generation(stack, monkeypatch):
    lstm, tables, passes = fcjax.build("lstm", **LSTM), [], []
    call = fcjax.PopulationMap.__call__
    monkeypatch.setattr(
        fcjax.PopulationMap, "__call__", lambda *given: passes.append(1) or call(*given)
    )
    for layout in ("", "accelerator"):
        monkeypatch.setenv("FCJAX_LAYOUT", layout)
        passes.clear()
        one = tuning(lstm, stack[0], method="random", size=6, generations=3, prune=True)
        list(fcjax.Population(lstm, [one]).generations())
        tables.append(one.search.table())
    assert len(passes) == 3 and tables[0]["pruned"].any()
    assert tables[0]["pruned"].equals(tables[1]["pruned"])
    np.testing.assert_allclose(tables[0]["loss"], tables[1]["loss"], rtol=1e-3)
