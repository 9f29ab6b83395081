import numpy as np
import pytest

from fcjax import SWARMS, Dimension, Search

SPACE = {"x": Dimension(0, 1), "y": Dimension(0, 1)}


def objective(request):
    """Training for less leaves a higher loss."""
    x, y = request.values.values()
    return (x - 0.3) ** 2 + (y - 0.6) ** 2 + 0.01 * (1 - request.effort)


def efforts_spent(search):
    spent = []

    def counting(request):
        spent.extend([request.effort] * len(request.values["x"]))
        return objective(request)

    search.run(counting)
    return spent


@pytest.mark.parametrize("method", SWARMS)
def test_a_plain_search_trains_every_candidate_in_full(method):
    assert efforts_spent(Search(SPACE, method, 5, 6, frugal=False)) == [1.0] * 30


def test_a_frugal_search_does_far_less_for_the_same_answer():
    search = Search(SPACE, prune=True)
    assert sum(efforts_spent(search)) < 300
    assert search.best == pytest.approx({"x": 0.3, "y": 0.6}, abs=0.01)
    assert len(search.table()) == 1000


def test_a_repeated_candidate_gets_the_loss_that_it_would_have_earned():
    search = Search(SPACE, frugal=True)
    search.run(objective)
    table = search.table()
    assert table["reused"].any()
    expected = (table["x"] - 0.3) ** 2 + (table["y"] - 0.6) ** 2
    np.testing.assert_allclose(table["loss"], expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_pruned_candidate_never_wins_even_if_short_training_misleads(seed):
    rng, search = np.random.default_rng(seed), Search(SPACE, size=8, generations=20, prune=True)
    search.run(lambda request: rng.random(len(request.values["x"])))
    table = search.table()
    assert table["pruned"].any()
    assert table.loc[table["pruned"], "loss"].min() > search.best_loss == table["loss"].min()


@pytest.mark.parametrize("method", SWARMS)
def test_a_search_in_which_all_fail_ends_with_no_winner(method):
    search = Search(SPACE, method, 4, 3, prune=True)
    search.run(lambda request: np.full(len(request.values["x"]), np.nan))
    assert search.best is None and len(search.table()) == 12


def test_a_steady_search_prefers_a_broad_valley_to_a_lucky_point():
    def chosen(steady):
        def losses(request):
            x = request.values["x"]
            return np.where(x < 0.5, 1 + (x - 0.25) ** 2, 2 + 1.2 * rng.uniform(-1, 1, len(x)))

        rng, search = np.random.default_rng(0), Search(SPACE, "random", steady=steady)
        search.run(losses)
        return search.best["x"]

    assert chosen(False) > 0.5 and chosen(True) == pytest.approx(0.25, abs=0.03)
