from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.models.pretrained import training, weights
from fcjax.models.pretrained.beat import regularity
from fcjax.models.pretrained.features import features, running_median
from fcjax.models.pretrained.network import Network
from fcjax.record import Record
from fcjax.simulate.ageing import simulate


def bands(record, steps, plan=None, **shape):
    fitted = fcjax.fit_at(fcjax.build("pretrained", **shape), record, record.end_h, plan)
    return fcjax.forecast_at(fitted, record, record.end_h, steps, plan).paths


def noisy(level, noise=0.002, **fields):
    values = level + np.random.default_rng(0).normal(0, noise, len(level))
    return Record.from_values(values, **fields)


def test_the_weights_are_small_and_need_no_pickle():
    assert weights.SHIPPED.stat().st_size < 5e6
    with np.load(weights.SHIPPED, allow_pickle=False) as arrays:
        assert all(np.isfinite(array).all() for array in arrays.values())


def test_the_weights_are_calibrated_on_fresh_draws_from_the_prior():
    @jax.jit
    def tried(shipped, keys):
        examples, future = jax.vmap(simulate)(keys)
        x = jax.vmap(features)(examples)
        return future[..., None] < Network().apply(shipped, x, np.ones(len(keys))), examples

    below, examples = tried(weights.load(), jax.random.split(jax.random.key(12345), 1024))
    far = np.asarray(examples.ahead) > 2 * 384
    for share in (np.asarray(below)[far].mean(axis=0), np.asarray(below)[~far].mean(axis=0)):
        assert share == pytest.approx(fcjax.QUANTILES, abs=0.05)


def test_the_running_median_is_pandas_own():
    values = np.random.default_rng(0).normal(size=384).astype(np.float32)
    expected = pd.Series(values).rolling(5, center=True).median()
    np.testing.assert_array_equal(jax.jit(running_median)(values)[2:-2], expected[2:-2])


@pytest.mark.parametrize("rows", [20, 385, 30_000])
def test_a_line_of_any_length_is_continued(rows):
    level = 1 - np.arange(1.3 * rows) / rows
    found = bands(noisy(level[:rows], 0.01), len(level) - rows)
    assert found[5] == pytest.approx(level[rows:], abs=0.05)
    # The band holds the readings' own scatter, though the network sees means of many rows.
    assert 0.025 < found[-1, 0] - found[0, 0] < 0.08


def test_it_follows_ageing_that_speeds_up_or_slows_down():
    age = np.arange(450) / 300
    for level in (-0.5 * age - age**3, -np.sqrt(age)):
        tangent = level[300] + (level[300] - level[299]) * 149
        end = bands(noisy(level[:300]), 150)[:, -1]
        assert end[0] < level[-1] < end[-1]
        assert abs(end[5] - level[-1]) < abs(tangent - level[-1])


def test_a_rising_column_is_the_mirror_of_a_falling_one(stack):
    record = stack[0]
    mirror = replace(record, values=7 - record.values, target="resistance", unit="mOhm")
    assert 7 - bands(mirror, 50)[::-1] == pytest.approx(bands(record, 50), abs=1e-5)


def test_a_planned_recovery_comes_when_planned_and_the_mask_acts():
    record, truth = fcjax.simulate_stack(900, reversible_mv=10, faults_per_1000_h=0)
    plan = [*truth.recoveries_h[truth.recoveries_h < 900], 1000]
    found = bands(record, 168, plan)
    assert np.diff(found[5]).argmax() == 99
    assert found[5, 101] - found[5, 98] == pytest.approx(np.median(truth.given_back), rel=0.4)
    assert not np.allclose(bands(record, 168, plan, s=0.0), found, atol=1e-5, rtol=0)


def test_rows_with_no_reading_at_the_end_still_count_as_ageing():
    record = noisy(1 - np.arange(300) / 300)
    blind = replace(record, values=np.where(record.time_h < 260, record.values, np.nan))
    assert bands(blind, 10)[5] == pytest.approx(bands(record, 10)[5], abs=0.02)


def test_only_a_steady_beat_foretells_recoveries():
    def beat(*rows):
        return regularity(np.isin(np.arange(1000), rows))

    assert beat(*range(150, 1000, 160)) > 0.85
    assert beat(20, 60, 700) < 0.1 and beat(400, 420) < 0.1
    assert beat(500) == beat() == 0


def test_the_learning_rate_warms_up_holds_and_ends_at_zero():
    rates = np.array([training.learning_rate(step, 1000) for step in range(1001)])
    assert rates[0] < rates[50] < rates[100] == rates[200] == rates.max() > rates[600] > rates[-1]
    assert rates[-1] == 0
