from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import fcjax
from fcjax.ageing.life.crossing import first_crossings
from fcjax.ageing.life.result import against_target, end_of_life, life_from
from fcjax.ageing.status import RECOVERIES_AHEAD, Initial, initial_value, status_at
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.simulate.stack import simulate_stack

pytestmark = pytest.mark.slow

HOURS = np.arange(1000.0)
few = settings(max_examples=8)


def projected(record, loss_percent=10, plan=None):
    return fcjax.remaining_life(record, record.end_h, plan, loss_percent=[loss_percent])


def by_the_hour(now, pace, recoveries_h, limit):
    """One draw's lives, by walking through every hour."""
    since_h, left, ended = now.since_h, now.reversible[0], [np.inf, np.inf]
    left -= np.interp(since_h, now.build_up_h, now.build_up)
    for hour in range(1, 6000):
        since_h += 1
        level = now.level[0] - now.rate[0] * np.interp(hour, pace.ahead_h, pace.worth_h[:, 0])
        operating = level - left - np.interp(since_h, now.build_up_h, now.build_up)
        ended = [
            min(h, hour) if x <= limit else h
            for h, x in zip(ended, (level, operating), strict=True)
        ]
        if hour in recoveries_h:
            since_h, left = 0, 0.0
    return ended


@few
@given(st.integers(0, 1000))
def test_the_one_life_is_that_of_a_walk_through_the_hours(seed):
    rng = np.random.default_rng(seed)
    since_h = np.arange(0.0, 2000, 5)
    now = fcjax.Posterior(
        1.0, *rng.uniform([0.64, 1e-5, 0], [0.66, 3e-5, 0.01])[:, None], since_h=40.0,
        build_up_h=since_h, build_up=-0.01 * np.expm1(-since_h / 150),
    )  # fmt: skip
    ahead_h = np.arange(0.0, 6001, 10)
    pace = fcjax.Pace(ahead_h, 1000 * (ahead_h[:, None] / 1000) ** rng.uniform(1, 1.5))
    listed_h = np.cumsum(rng.integers(50, 400, 40)).astype(float)
    found = fcjax.lives(now, pace, fcjax.Recoveries(listed_h), 0.6)
    np.testing.assert_allclose(np.ravel(found), by_the_hour(now, pace, set(listed_h), 0.6), atol=2)


def test_the_one_life_composes_with_vmap_and_grad():
    pace = fcjax.Pace(np.array([0.0, 1e5]), np.array([[0.0], [1e5]]))

    def life(rate):
        now = fcjax.Posterior(1.0, np.array([0.65]), rate[None])
        return fcjax.lives(now, pace, fcjax.Recoveries(), 0.6)[1][0]

    rates = np.array([1e-5, 2e-5])
    np.testing.assert_allclose(jax.vmap(jax.grad(life))(rates), -0.05 / rates**2, rtol=1e-3)


def test_crossings_are_interpolated_and_the_first_counts():
    margins = np.array([[3.0, -1, 1], [-1, 1, 1], [1, -1, 1], [-1, -1, 1]])
    assert first_crossings(jax.numpy.array([0.0, 8, 9, 10]), jax.numpy.array(margins)).tolist() == [
        6,
        0,
        np.inf,
    ]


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


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("ageing", ["none", "improving"])
@pytest.mark.parametrize("spacing_h", [24, 168])
def test_a_stack_that_does_not_age_never_gets_there(seed, ageing, spacing_h):
    found = projected(simulate_stack(seed=seed, ageing=ageing, spacing_h=spacing_h)[0])
    for (life,) in (found.life, found.life_recovered):
        assert (life.status, life.q50_h, life.q95_h) == ("not reached", None, None)
        assert life.p_not_reached > 0.7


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
    found, steady = projected(stopping, plan=plan), projected(record)
    assert found.life[0].q50_h == pytest.approx(steady.life[0].q50_h / 2, rel=0.1)
    fan = fcjax.run(stopping, settings={"data.recoveries": plan}).outcome.outlook.fan
    assert fan.time_h[-1] - stopping.end_h == pytest.approx(4 * fan.ahead_h[-1], rel=1e-5)


def test_a_resistance_ends_by_rising():
    record = Record.from_values(10 + 4e-4 * HOURS, target="resistance", unit="mOhm")
    (life,) = projected(record).life
    assert life.threshold == pytest.approx(11, abs=0.01)
    assert life.at_present_rate_h == pytest.approx(1500, rel=0.01)
    assert life.q50_h == pytest.approx(1500, rel=0.15) and life.q05_h < 1500 < life.q95_h


def test_the_fan_stays_small_however_many_recoveries_lie_ahead():
    found = projected(simulate_stack(spacing_h=8)[0], plan=np.arange(8, 1000, 8))
    ahead_h, (recovered, operating) = found.prospects.fan(5000)
    assert 2 * RECOVERIES_AHEAD < len(ahead_h) < 2 * RECOVERIES_AHEAD + 300
    assert (operating[5] < recovered[5])[ahead_h > 8 * RECOVERIES_AHEAD].all()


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


@pytest.mark.parametrize("power", [0.5, 0.75, 1.5])
def test_uneven_check_ups_on_a_power_law_keep_to_it(power):
    hours = np.array([0, 37, 160, 410, 690, 1130, 1520, 2210, 3000.0])
    volts = 1 - 0.06 * (hours / 3000) ** power + np.random.default_rng(0).normal(0, 1e-4, 9)
    record = fcjax.read_record(pd.DataFrame({"Time (h)": hours, "Voltage (V)": volts}))
    np.testing.assert_allclose(record.read_h[np.isfinite(record.values)], hours)
    (life,) = fcjax.remaining_life(record, record.end_h, loss_percent=[9], initial=1.0).life
    true_h = 3000 * (1.5 ** (1 / power) - 1)
    assert life.q50_h == pytest.approx(true_h, rel=0.25) and life.q05_h < true_h < life.q95_h


@pytest.mark.parametrize("power", [0.5, 2, 3])
def test_a_few_check_ups_on_a_curve_give_its_present_level_and_a_near_life(power):
    held = []
    for count in range(4, 10):
        rng = np.random.default_rng(count)
        hours = np.linspace(0, 1000, count).round() + np.r_[0, rng.integers(-40, 40, count - 2), 0]
        volts = 3.3 - 0.15 * (hours / 1000) ** power + rng.normal(0, 3e-4, count)
        record = fcjax.read_record(pd.DataFrame({"Time (h)": hours, "Voltage (V)": volts}))
        ahead = fcjax.remaining_life(record, record.end_h, thresholds=[3.3 - 0.15 * 1.1**power])
        status = status_at(record, record.end_h)
        assert status.rates.operating_now == pytest.approx(3.15, abs=0.003 if count > 4 else 0.01)
        assert status.age_h == pytest.approx(1000)
        assert not any("hardly ages" in found.text for found in status.findings)
        held.append(ahead.life[-1].q05_h < 100 < ahead.life[-1].q95_h)
    assert sum(held) >= 5


def test_life_at_the_present_rate_has_an_interval_that_holds():
    held = []
    for seed in range(10):
        record, truth = simulate_stack(1500, seed)
        (life,) = projected(record).life_recovered
        true_h = (truth.recovered_level[-1] - life.threshold) / truth.irreversible_per_h
        low, high = life.at_present_rate_interval
        held.append(low < true_h < high < 1.6 * low)
    assert sum(held) >= 8


def test_only_a_user_s_own_levels_have_a_say_in_life():
    record, _ = simulate_stack()

    def twice_as_fast(key, slopes, rows, recovery):
        level = 2 * jax.numpy.cumsum(rows)[:, None] * slopes
        return slopes, jax.numpy.stack([level, level], axis=1)

    levels = fcjax.Levels(lambda key, state, history, slopes: slopes, twice_as_fast)
    models = [
        replace(fcjax.build("drift"), levels=levels),
        *map(fcjax.build, ("state_space", "drift")),
    ]
    own, ours, plain = (fcjax.fit_at(model, record, 1000) for model in models)
    faster, same = (
        fcjax.remaining_life(record, 1000, fitted=f).life_recovered[0] for f in (own, ours)
    )
    assert faster.q50_h == pytest.approx(same.at_present_rate_h / 2, rel=0.02)
    assert same.summary() == projected(record).life_recovered[0].summary()
    with pytest.raises(UserError, match="levels"):
        fcjax.remaining_life(record, 1000, fitted=plain)


@pytest.mark.parametrize(("name", "hours"), [("FC1", (990, 1014)), ("FC2", (830, 835, 840, 864))])
def test_a_recovery_that_gives_back_more_is_not_the_end_of_ageing(real_data, name, hours):
    record = fcjax.read_record(real_data / "phm2014" / f"{name}_hourly.csv")
    lives = [(hour, fcjax.remaining_life(record, hour).life[0]) for hour in hours]
    for key in ("q50_h", "at_present_rate_h"):
        ends_h = [hour + getattr(life, key) for hour, life in lives]
        assert np.exp(np.abs(np.diff(np.log(ends_h)))).max() < 1.7


@pytest.mark.parametrize(("target_h", "lasted"), [(3000, 1), (5500, 0)])
def test_a_target_before_the_log_began_is_judged_by_the_level_then(target_h, lasted):
    record = replace(Record.from_values(0.616 - 1.4e-5 * HOURS), age_offset_h=6000)
    status = status_at(record, record.end_h)
    (limit,) = end_of_life(status, [10], [])  # from 0.7 V, and so at 5,000 h
    life = life_from(limit, *np.zeros((2, 10)))
    assert against_target(life, status, target_h, True).p_reaches_target == lasted


def test_reversible_loss_that_no_recovery_has_shown_levels_off():
    now = fcjax.Posterior(1, np.ones(1), np.zeros(1), reversible_rate=np.full(1, 1e-4), since_h=20)
    pace = fcjax.Pace(np.array([0.0, 1e4]), np.array([[0.0], [1e4]]))
    _, operating = fcjax.levels_ahead(now, pace, fcjax.Recoveries(), np.array([0.1, 2000]))
    assert 1 - operating[:, 0] == pytest.approx([1e-5, 2e-3 * np.log(101)], rel=0.02)


def test_life_holds_steady_until_a_fresh_gain_is_known_for_a_recovery(real_data):
    log = pd.read_csv(real_data / "zsw" / "voltage_at_221A.csv")
    records = [fcjax.read_record(log[log["Time (h)"] < hour]) for hour in (800, 810, 820, 830)]
    ends_h = [one.end_h + fcjax.remaining_life(one, one.end_h).life[0].q50_h for one in records]
    assert np.exp(np.abs(np.diff(np.log(ends_h)))).max() < 1.5


def test_a_life_that_ended_before_the_log_began_gets_that_age():
    volts = 0.67 - 1e-5 * np.arange(1000) + np.random.default_rng(0).normal(0, 2e-4, 1000)
    record = replace(fcjax.Record.from_values(volts), age_offset_h=3000.0)
    [life] = fcjax.remaining_life(record, 1000, loss_percent=[3], initial=0.7).life
    assert life.ended_h == pytest.approx(2100, rel=0.05)
