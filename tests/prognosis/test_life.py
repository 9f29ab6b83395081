from dataclasses import replace

import numpy as np
import pytest
from fcjax.prognosis.projection import MOST_TEETH, project
from hypothesis import given, settings, strategies as st

import fcjax
from fcjax.errors import UserError
from fcjax.prognosis.life import end_of_life, first_crossings
from fcjax.prognosis.remaining_life import life_model
from fcjax.prognosis.status import Initial, initial_value, status_at
from fcjax.record import Record
from fcjax.simulate.stack import simulate_stack

HOURS = np.arange(1000.0)
few = settings(max_examples=8)


def projected(record, loss_percent=10, plan=None, with_fan=False):
    status = status_at(record, record.end_h, plan)
    limits = end_of_life(status, [loss_percent], [])
    return project(status, limits, life_model(status), with_fan=with_fan, length=1024)


def test_crossings_are_interpolated_and_the_first_counts():
    margins = np.array([[3.0, -1, 1], [-1, 1, 1], [1, -1, 1], [-1, -1, 1]])
    assert first_crossings(np.array([0.0, 8, 9, 10]), margins).tolist() == [6, 0, np.inf]


def test_a_sawtooth_ends_when_arithmetic_says():
    def level(hours):
        return 3.35 - 1e-4 * hours - 4e-4 * (hours % 168)

    found = projected(Record.from_values(level(HOURS)))
    (operating,), (recovered,) = found.life, found.life_recovered
    ahead = np.arange(10_000.0)
    true_h = np.argmax(level(1000 + ahead) <= operating.threshold)
    assert operating.q50_h == pytest.approx(true_h, rel=0.1)
    assert recovered.q50_h == pytest.approx((3.35 - operating.threshold) / 1e-4 - 1000, rel=0.07)
    assert operating.q05_h < true_h < operating.q95_h
    assert found.reach_h >= 10_000


@few
@given(st.integers(0, 1000), st.sampled_from(["none", "improving"]), st.sampled_from([24, 168]))
def test_a_stack_that_does_not_age_never_gets_there(seed, ageing, spacing_h):
    found = projected(simulate_stack(seed=seed, ageing=ageing, spacing_h=spacing_h)[0])
    for (life,) in (found.life, found.life_recovered):
        assert (life.status, life.q50_h, life.q95_h) == ("not reached", None, None)
        assert life.p_not_reached > 0.8


def test_a_constant_record_never_gets_there():
    assert projected(Record.from_values(np.full(100, 3.3))).life[0].p_not_reached == 1


def test_a_threshold_behind_the_stack_is_already_past():
    (life,) = projected(simulate_stack()[0], loss_percent=1).life
    assert (life.status, life.q95_h, life.p_not_reached) == ("already past", 0, 0)


@few
@given(st.integers(0, 1000), st.integers(100, 850), st.integers(3, 40), st.booleans())
def test_a_dip_through_the_threshold_gives_the_next_crossing(seed, start, length, sudden):
    record, truth = simulate_stack(6000, seed)
    record = record.before(1000)
    shape = np.ones(length) if sudden else np.sin(np.linspace(0, np.pi, length + 2)[1:-1])
    record.values[start : start + length] -= 0.4 * shape
    (life,) = projected(record).life
    assert record.values.min() < life.threshold
    true_h = np.argmax(truth.operating_level[1000:] <= life.threshold)
    assert life.q50_h == pytest.approx(true_h, rel=0.4)
    assert 0 < life.q05_h < true_h


@given(st.floats(0.01, 3), st.sampled_from([0.1, 0.25, 1, 2, 24]))
def test_the_warm_up_is_not_the_initial_value(shortfall, step_h):
    hours = step_h * np.arange(200)
    initial = initial_value(Record.from_values(3.35 - shortfall * (hours < 1), step_h))
    assert initial.value == 3.35
    assert 1 <= initial.window_h[0] <= initial.window_h[1] <= max(5, step_h)


def test_life_counts_hours_under_load():
    record, truth = simulate_stack()
    stopping = replace(record, time_h=HOURS + 12 * (HOURS // 12), load_h=np.full(1000, 0.5))
    plan = stopping.time_h[truth.recoveries_h.astype(int)]
    found, steady = projected(stopping, plan=plan, with_fan=True), projected(record)
    assert found.life[0].q50_h == pytest.approx(steady.life[0].q50_h / 2, rel=0.1)
    assert found.fan.time_h[-1] - stopping.end_h == pytest.approx(4 * found.reach_h)


def test_a_resistance_ends_by_rising():
    record = Record.from_values(10 + 4e-4 * HOURS, target="resistance", unit="mOhm")
    (life,) = projected(record).life
    assert life.threshold == pytest.approx(11, abs=0.01)
    assert life.q50_h == pytest.approx(1500, rel=0.05)


def test_the_fan_stays_small_however_many_recoveries_lie_ahead():
    fan = projected(simulate_stack(spacing_h=8)[0], plan=np.arange(8, 1000, 8), with_fan=True).fan
    assert MOST_TEETH < len(fan.time_h) <= 2 * MOST_TEETH + 1
    assert (fan.operating[5] < fan.recovered[5]).mean() > 0.9


def starting_at(initial):
    status = status_at(Record.from_values(4 - 1e-4 * HOURS), 1000)
    return replace(status, initial=Initial(initial, None, ""))


def test_an_absolute_threshold_knows_its_loss():
    (limit,) = end_of_life(starting_at(4.0), [], [3.0])
    assert (limit.value, limit.loss_percent) == (3.0, 25.0)


@pytest.mark.parametrize(
    ("initial", "loss", "value"),
    [(3, 0, 2), (3, 100, 2), (3, np.nan, 2), (3, 5, 3.1), (3, 5, np.inf), (0, 5, 1)],
)
def test_an_impossible_threshold_is_named(initial, loss, value):
    with pytest.raises(UserError, match=r"life\."):
        end_of_life(starting_at(initial), [loss], [value])


def test_life_follows_a_knee_that_has_begun():
    hours = np.arange(3000.0)
    level = 3.35 - 5e-5 * hours - 0.004 * np.expm1(hours / 330)
    noise = np.random.default_rng(0).normal(0, 5e-4, 1000)
    (life,) = projected(Record.from_values(level[:1000] + noise)).life
    true_h = np.argmax(level[1000:] <= life.threshold)
    assert life.q05_h < true_h < life.q95_h
    assert abs(life.q50_h - true_h) < 0.5 * (life.at_present_rate_h - true_h)


def test_a_steady_record_vouches_for_the_near_future_but_not_the_far():
    record = simulate_stack(rate_uv_per_h=20, faults_per_1000_h=0)[0]
    near, far = (projected(record, loss).life_recovered[0] for loss in (5.5, 60))
    assert near.q95_h / near.q05_h < 4
    assert far.q05_h < far.at_present_rate_h / 2 < far.q50_h < 1.2 * far.at_present_rate_h


def test_neither_the_seed_nor_the_grid_moves_a_bound_by_a_tenth(real_data):
    record, bounds = fcjax.read_record(real_data / "phm2014" / "FC1_hourly.csv"), []
    for seed, candidates in ((0, 128), (1, 128), (2, 128), (0, 160)):
        model = fcjax.build("hybrid", candidates=candidates)
        fitted = fcjax.fit_at(model, record, record.end_h, seed=seed)
        (life,) = fcjax.remaining_life(record, record.end_h, fitted=fitted).life
        bounds.append([life.q05_h, life.q50_h, life.q95_h])
    assert (np.max(bounds, axis=0) / np.min(bounds, axis=0)).max() < 1.1
