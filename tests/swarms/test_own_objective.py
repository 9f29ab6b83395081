"""Searches of a user's own objective."""

import functools

import evosax.algorithms
import jax
import numpy as np
import optuna
import pytest

import fcjax

SPACE = {"x": fcjax.Dimension(-5, 5, size=3), "gain": fcjax.Dimension(0.01, 100, "log")}


def bowl(values):
    return ((values["x"] - np.array([1, -2, 3])) ** 2).sum(axis=-1) + (
        values["gain"] - 1
    ) ** 2 / 100


def searched(method, size=20, generations=50, **options):
    search = fcjax.Search(SPACE, method, size, generations, **options)
    search.run(lambda request: bowl(request.values))
    return search


def test_the_default_resolves_what_single_precision_cannot():
    search = fcjax.Search({"x": fcjax.Dimension(-500, 500)}, "pso")
    search.run(lambda request: 1e6 + (request.values["x"] - np.pi) ** 2)
    assert search.best["x"] == pytest.approx(np.pi, abs=1e-4)
    assert jax.numpy.ones(1).dtype == np.float32


def test_a_finished_search_goes_on_as_a_longer_one_would():
    told = []
    search = searched(
        "pso", 5, 3, callback=lambda number, losses: told.append((number, losses.min()))
    )
    search.generations = 8
    search.run(lambda request: bowl(request.values))
    np.testing.assert_array_equal(search.curve(), searched("pso", 5, 8).curve())
    numbers, least = np.transpose(told)
    assert list(numbers) == list(range(1, 9)) and min(least) == search.best_loss
    assert search.table()["x"][39].shape == (3,)


@pytest.mark.parametrize(
    "method",
    [
        lambda: "pso",
        lambda: functools.partial(fcjax.pso, inertia=0.5),
        lambda: fcjax.pso(20, 4, 50),
    ],
)
def test_both_searches_take_a_swarm_in_the_same_ways_and_a_vector(method):
    found = fcjax.minimise(jax.random.key(0), bowl, SPACE, method())
    for best in (found.values, searched(method()).best):
        np.testing.assert_allclose(best["x"], [1, -2, 3], atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["CMA_ES", "DifferentialEvolution"])
def test_a_strategy_of_evosax_drives_the_population(strategy):
    method = fcjax.from_evosax(getattr(evosax.algorithms, strategy))
    assert searched(method).best_loss < 0.1 * searched("random").best_loss
    assert fcjax.minimise(jax.random.key(0), bowl, SPACE, method).loss < 0.05


@pytest.mark.slow
def test_a_sampler_of_optuna_drives_the_population():
    found = searched(fcjax.from_optuna(optuna.samplers.TPESampler), 5, 30)
    assert found.best_loss < 0.5 * searched("random", 5, 30).best_loss
