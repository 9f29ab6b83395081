from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.signal import savgol_filter

from fcjax import Record, UserError, smooth, smooth_between
from fcjax.data.schedule import schedule_of
from fcjax.forecast.preparation import prepare

NOISE = np.random.default_rng(0).normal(size=120)


@pytest.mark.parametrize(("window", "order"), [(11, 2), (21, 3)])
def test_smoothing_matches_scipy(window, order):
    expected = savgol_filter(NOISE, window, order)
    np.testing.assert_allclose(smooth(NOISE, window, order), expected, atol=1e-10)


@given(st.lists(st.integers(0, 120), max_size=12))
def test_stretches_of_any_length_keep_their_jumps(breaks):
    rows = np.arange(120)
    cubic_with_jumps = (rows / 50) ** 3 + np.searchsorted(sorted(breaks), rows, side="right")
    np.testing.assert_allclose(
        smooth_between(cubic_with_jumps, breaks), cubic_with_jumps, atol=1e-9
    )


def test_a_step_that_straddles_the_origin_is_not_seen():
    record = Record.from_values(NOISE, step_h=0.1)
    assert [len(record.before(as_of_h)) for as_of_h in (0.3, 0.35, 0.7, 99)] == [3, 3, 7, 120]


@given(st.integers(30, 119), st.integers(1, 64))
def test_a_short_history_is_the_end_of_the_long_one(origin_h, length):
    record = Record.from_values(NOISE, sensors={"a": NOISE[::-1].copy()})
    whole = prepare(record, origin_h, [20, 70], inputs=["a"]).history
    short = prepare(record, origin_h, [20, 70], inputs=["a"], length=length).history
    for ours, expected in zip(*map(jax.tree.leaves, (short, whole)), strict=True):
        np.testing.assert_allclose(ours, expected[-length:], atol=1e-6)


def test_too_short_a_record_states_the_limit():
    with pytest.raises(UserError, match=r"15 steps .* needs 16"):
        prepare(Record.from_values(NOISE), 15)


def test_recoveries_follow_the_plan_and_then_their_spacing():
    schedule = schedule_of(Record.from_values(NOISE), 120, [30, 70, 110, 135])
    assert list(np.flatnonzero(schedule.signal(100))) == [15, 55, 95]


def test_an_overdue_recovery_is_expected_soon_but_not_at_once():
    schedule = schedule_of(Record.from_values(NOISE), 120, [10, 50])
    assert list(np.flatnonzero(schedule.signal(60))) == [4, 44]


def test_regular_stops_slow_the_forecast_but_one_long_stop_does_not():
    record = Record.from_values(np.zeros(800))
    resting = replace(record, time_h=record.time_h + record.time_h // 4)
    stopped = replace(record, time_h=record.time_h + 300 * (record.time_h > 400))
    duties = [schedule_of(each, each.end_h, []).duty for each in (resting, stopped)]
    assert duties == pytest.approx([0.8, 1.0], abs=0.01)
