import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax import Dimension, Search
from fcjax.forecast.registry import MODELS

pytestmark = pytest.mark.slow

SPACE = {"depth": Dimension(1, 300, "integer"), "kind": Dimension.among("relu", "tanh", None)}
SMALL = {"search.ants": 4, "search.generations": 2, "model.steps": 5, "features.most": 0}


@pytest.mark.parametrize("frugal", [True, False])
def test_integers_and_choices_come_back_as_given_and_none_is_tried_twice(frugal):
    tried = []

    def losses(request):
        pairs = list(zip(*request.values.values(), strict=True))
        tried.extend(pairs)
        return [abs(depth - 201) + 9 * (kind != "tanh") for depth, kind in pairs]

    search = Search(SPACE, frugal=frugal)
    search.run(losses)
    assert search.best == {"depth": 201, "kind": "tanh"} and type(search.best["depth"]) is int
    assert len(set(tried)) == len(tried) == (~search.table()["reused"]).sum()
    assert search.table()["depth"].dtype.kind == "i"


def test_a_traced_objective_takes_them_too():
    def objective(values):
        table = jnp.array([5.0, 1.0, 3.0])[values["row"]]
        return table + (values["width"] - 16) ** 2 + {"relu": 1, "tanh": 0, None: 2}[values["kind"]]

    space = {"kind": SPACE["kind"], "row": Dimension(0, 2, "integer")}
    found = fcjax.minimise(jax.random.key(0), objective, space | {"width": Dimension.among(8, 16)})
    assert (found.values, found.loss) == ({"kind": "tanh", "row": 1, "width": 16}, 1)


@pytest.mark.parametrize("shape", [(1,), (3,), (2, 2)])
def test_an_objective_of_the_wrong_shape_is_refused(shape):
    space = {"x": Dimension(0, 1)}
    with pytest.raises(fcjax.UserError, match="one number"):
        fcjax.minimise(jax.random.key(0), lambda values: jnp.full(shape, values["x"]), space)
    with pytest.raises(fcjax.UserError, match="a loss each"):
        Search(space).run(lambda request: np.zeros(shape))


def test_a_searched_size_is_used_and_saved(stack, tmp_path):
    space = {"search.space": "window=6,40", "model.hidden": 4}
    done = fcjax.run(stack[0], "ensaco", {**SMALL, **space}, workdir=tmp_path)
    best, model = done.summary["search"]["best"], done.summary["model"]
    assert model["window"] == best["window"] and set(done.tables["search"]["window"]) == {6, 40}
    again = fcjax.run(stack[0], "apply", {"model.path": tmp_path})
    assert again.summary["model"] == model
    pd.testing.assert_frame_equal(again.tables["forecast"], done.tables["forecast"], rtol=1e-6)


@pytest.mark.parametrize("traceable", [True, False])
def test_a_users_model_gets_its_integers_and_words_untraced(stack, traceable, monkeypatch):
    def fit(key, chosen, history):
        assert type(chosen["rows"]) is int
        return {"rise": history.values[-chosen["rows"] :].std() * (chosen["way"] == "up")}

    def predict(key, state, history, coming):
        return state["rise"] + 0 * coming

    space = {"rows": Dimension(5, 6, "integer"), "way": Dimension.among("up", "flat")}
    model = fcjax.Forecaster(fit, predict, {"rows": 5, "way": "up"}, space, traceable=traceable)
    monkeypatch.setitem(MODELS, "mine", None)
    fcjax.register("mine", model)
    settings = {"model.name": "mine", "forecast.horizon_h": 24}
    done = fcjax.run(stack[0], "esn", {**settings, "search.ants": 8})
    assert done.summary["model"]["way"] == "flat" and "flat" in done.html
    fixed = fcjax.run(stack[0], "esn", {**settings, "model.way": "flat", "model.rows": "6"})
    assert fixed.summary["scores"] == done.summary["scores"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search.space": "hiden=8,16"}, "has no hiden"),
        ({"search.space": "hidden=8.5,16"}, "whole number"),
        ({"search.space": "hidden=16..8"}, "must rise"),
        ({"search.space": "steps=5,10"}, "Unset one"),
        ({"search.inertia": 0.5}, "no constant inertia"),
        ({"search.method": "none", "search.beta": 0.5}, "not being tuned"),
    ],
)
def test_a_search_that_cannot_be_honoured_is_refused(settings, message):
    with pytest.raises(fcjax.UserError, match=message):
        fcjax.run(None, "ensaco", {**SMALL, **settings})


@pytest.mark.parametrize("method", ["ensaco", "aco", "pso"])
def test_every_constant_is_a_setting_and_changes_the_search(method):
    def positions(**constants):
        search = Search({"x": Dimension(0, 1)}, method, 20, 30, frugal=False, constants=constants)
        search.run(lambda request: np.cos(30 * request.values["x"]))
        return search.table()["x"]

    for name in fcjax.swarms.registry.constants_of(method):
        assert name in fcjax.preset(method).search
        assert not positions(**{name: 0.05}).equals(positions())
