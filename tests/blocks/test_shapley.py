import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fcjax import shapley_values, simulate_stack
from fcjax.forecast.tuning.sensors import rank_sensors


def sample(inputs):
    rng = np.random.default_rng(inputs)
    return rng.normal(size=(3, inputs)), rng.normal(size=(6, inputs)), rng.normal(size=inputs)


def test_exact_values_match_the_definition():
    points, background, _ = sample(4)

    def function(x):
        return jnp.sin(x[0] * x[1]) * x[2] + x[3] ** 2

    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        mixed = background.copy()
        for joining in order:
            before = function(mixed.T).mean()
            mixed[:, joining] = points[0, joining]
            expected[joining] += (function(mixed.T).mean() - before) / 24
    values = shapley_values(jax.random.key(0), function, points, background)
    np.testing.assert_allclose(values[0], expected, atol=1e-5)


@pytest.mark.parametrize("inputs", [3, 20])
def test_values_match_the_closed_form_of_a_line_with_one_product(inputs):
    points, background, weights = sample(inputs)
    expected = weights * (points - background.mean(axis=0))
    for own, other in ((0, 1), (1, 0)):
        gains = (points[:, [own]] - background[:, own]) * (
            points[:, [other]] + background[:, other]
        )
        expected[:, own] += gains.mean(axis=1) / 2
    values = shapley_values(
        jax.random.key(0), lambda x: x @ weights + x[0] * x[1], points, background
    )
    np.testing.assert_allclose(values, expected, atol=1e-4)


def test_sensors_that_matter_rank_first():
    record, truth = simulate_stack(1500, spacing_h=None, faults_per_1000_h=0)
    ranking = rank_sensors(record)
    assert set(ranking.index[:3]) == set(truth.sensors_that_matter)
    assert ranking["kept"].iloc[0] and not ranking["kept"].iloc[-1]


def test_dead_sensors_are_never_kept(stack):
    dead = {"flat": np.ones(250), "blank": np.full(250, np.nan)}
    assert rank_sensors(replace(stack[0], sensors=dead)).empty


def test_a_large_offset_costs_no_digits():
    points, background = np.random.default_rng(0).integers(-8, 8, (2, 4, 8)).astype("float32")
    # Whole numbers below 2**24 are exact in float32, so any error is the method's.
    values = shapley_values(jax.random.key(0), lambda row: 1e6 + row.sum(), points, background)
    np.testing.assert_allclose(values, points - background.mean(axis=0), atol=1e-4)
