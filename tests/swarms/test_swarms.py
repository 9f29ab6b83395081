import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fcjax import SWARMS, Dimension, aco, ensaco, minimise, random_search

each_swarm = pytest.mark.parametrize("method", SWARMS.values(), ids=SWARMS)
SQUARE = {"x": Dimension(-5, 5), "y": Dimension(-5, 5)}


def bowl(values):
    return (values["x"] - 1) ** 2 + (values["y"] + 2) ** 2


@each_swarm
def test_finds_the_minimum_in_a_mixed_space(method):
    space = {"rate": Dimension(1e-5, 1, "log"), "layers": Dimension(1, 8, "integer")}

    def objective(values):
        return (jnp.log10(values["rate"]) + 3) ** 2 + (values["layers"] - 6) ** 2

    found = minimise(jax.random.key(0), objective, space, method)
    assert found.values["layers"] == 6
    assert float(found.values["rate"]) == pytest.approx(1e-3, rel=0.2)
    assert float(found.loss) == pytest.approx(float(objective(found.values)), abs=1e-6)
    assert (np.diff(found.curve) <= 0).all()


@pytest.mark.parametrize("name", ["ensaco", "aco", "pso"])
def test_beats_random_search_on_a_bowl(name):
    def median_loss(method):
        keys = jax.random.split(jax.random.key(0), 20)
        return np.median(jax.vmap(lambda key: minimise(key, bowl, SQUARE, method).loss)(keys))

    assert median_loss(SWARMS[name]) < median_loss(random_search) / 5


@each_swarm
@pytest.mark.parametrize("failure", [np.nan, np.inf, -np.inf])
def test_a_diverged_candidate_never_wins(method, failure):
    def objective(values):
        return jnp.where(values["x"] > 0, failure, bowl(values))

    found = minimise(jax.random.key(1), objective, SQUARE, method, 8, 10)
    assert found.values["x"] <= 0 and np.isfinite(found.loss)


@each_swarm
@pytest.mark.parametrize("loss", [np.nan, 0.0, 3.0])
def test_keeps_looking_when_all_candidates_tie_or_fail(method, loss):
    swarm = method(6, 3, 5)
    state, asked = swarm.init(jax.random.key(0)), []
    for key in jax.random.split(jax.random.key(1), 5):
        asked.append(swarm.ask(key, state))
        state = swarm.tell(state, asked[-1], jnp.full(6, loss))
    assert ((np.array(asked) >= 0) & (np.array(asked) <= 1)).all()
    assert not np.array_equal(asked[-1], asked[-2])
    assert state["best_loss"] == (np.inf if np.isnan(loss) else loss)


def test_pheromone_follows_the_stated_equations():
    losses, fitness = jnp.array([3.0, 1.0, np.nan, 2.0]), np.array([0.5, 1.0, 0.25, 0.75])
    for swarm, evaporation in (
        (aco(4, 2, 10), 0.9),
        (ensaco(4, 2, 10, beta=0.5, phi=0.8), 0.8 * np.exp(-0.5 * 2 / 10)),
    ):
        state = swarm.init(jax.random.key(0))
        for _ in range(2):
            state = swarm.tell(state, state["positions"], losses)
        np.testing.assert_allclose(state["pheromone"], (2 - evaporation) * fitness, rtol=1e-6)


def test_an_enhanced_ant_that_did_not_improve_searches_nearby():
    swarm, losses = ensaco(50, 2, 10, reach=0.1), jnp.arange(50.0)
    state = swarm.init(jax.random.key(0))
    moves = []
    for _ in range(2):
        state = swarm.tell(state, state["positions"], losses)
        moves.append(np.abs(swarm.ask(jax.random.key(1), state) - state["positions"]).max())
    assert moves[0] > 0.3 and moves[1] <= 0.1 / 2 + 1e-6


@given(st.integers(-5, 5), st.integers(0, 6))
def test_each_integer_gets_an_equal_share(low, span):
    side = Dimension(low, low + span, "integer")
    values, counts = np.unique(side.decode((np.arange(420) + 0.5) / 420), return_counts=True)
    assert list(values) == list(range(low, low + span + 1)) and len(set(counts)) == 1
    assert side.decode(np.array(1.0)) == low + span
