from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import linregress

from fcjax.ageing.rates import degradation_rates
from fcjax.data.health.derive import read_record
from fcjax.data.record import Record
from fcjax.data.recoveries import detect_recoveries
from fcjax.errors import UserError
from fcjax.simulate.stack import simulate_stack

HOURS = np.arange(1000.0)
SAWTOOTH = Record.from_values(3.3 - 1e-4 * HOURS - 2e-4 * (HOURS % 200), cells=5)


def test_a_sawtooth_gives_its_own_rates():
    rates = degradation_rates(SAWTOOTH, [0, 200, 400, 600, 800, 1000, 1200])
    assert rates.irreversible.times(rates.cell_uv_factor).per_h == pytest.approx(20)
    assert [recovery.time_h for recovery in rates.recoveries] == [200, 400, 600, 800]
    assert rates.recoveries[0].given_back == pytest.approx(0.04)
    assert rates.reversible.per_h == pytest.approx(4 * 0.04 / 800)
    assert rates.overall.per_h == pytest.approx(-linregress(HOURS, SAWTOOTH.values).slope)
    assert rates.constant
    assert rates.notes == ()


def test_steady_stacks_get_their_irreversible_rate_within_a_tenth():
    covered = []
    for seed in range(30):
        record, truth = simulate_stack(1600, seed)
        rate = degradation_rates(record, detect_recoveries(record)).irreversible
        assert rate.per_h == pytest.approx(truth.irreversible_per_h, rel=0.1)
        covered.append(rate.low <= truth.irreversible_per_h <= rate.high)
    assert np.mean(covered) >= 0.8


@pytest.mark.parametrize("recoveries", [[], [200]])
def test_fewer_than_two_recoveries_give_no_reversible_rate(recoveries):
    rates = degradation_rates(SAWTOOTH, recoveries)
    assert rates.reversible is None
    assert "takes two" in rates.notes[0]


def test_stops_do_not_count_as_ageing():
    stopping = replace(SAWTOOTH, time_h=HOURS + 500 * (HOURS // 200))
    rates = degradation_rates(stopping, [700, 1400, 2100, 2800])
    assert rates.irreversible.per_h == pytest.approx(1e-4)


@pytest.mark.parametrize("target", ["voltage", "power"])
def test_each_cell_gets_its_rate(target):
    record, truth = simulate_stack(3000, target=target, cells=8, noise_mv=0.1)
    record.cell_voltages["U3"][::7] = np.nan
    rates = degradation_rates(record, truth.recoveries_h)
    assert rates.irreversible.times(rates.cell_uv_factor).per_h == pytest.approx(25, rel=0.03)
    assert rates.cell_uv_per_h == pytest.approx(truth.cell_uv_per_h, rel=0.04)
    worst = max(truth.cell_uv_per_h, key=truth.cell_uv_per_h.get)
    assert rates.weakest_cell == rates.fastest_cell == worst


def test_a_knee_is_reported():
    record, truth = simulate_stack(1600, ageing="knee", change_h=800)
    rates = degradation_rates(record, truth.recoveries_h)
    assert not rates.constant
    assert rates.late.per_h == pytest.approx(2.5 * rates.early.per_h, rel=0.2)
    assert rates.changed_h == pytest.approx(800, abs=150)


def test_a_dip_at_the_middle_recovery_is_no_change_of_rate():
    record, truth = simulate_stack(1000, seed=1, faults_per_1000_h=0)
    middle = int(truth.recoveries_h[2])
    record.values[middle : middle + 10] -= 0.02
    assert len(truth.recoveries_h) == 5
    assert degradation_rates(record, truth.recoveries_h).constant


def test_a_rise_in_resistance_is_a_loss():
    record = replace(SAWTOOTH, values=9 - SAWTOOTH.values, target="resistance", unit="mOhm")
    rates = degradation_rates(record, [200, 400, 600, 800])
    assert rates.irreversible.per_h == pytest.approx(1e-4)
    assert rates.reversible.per_h > 0
    assert rates.cell_uv_factor is None


@given(st.integers(0, 50), st.floats(1e-3, 1e4), st.integers(-99, 10**6), st.integers(16, 1000))
def test_rates_rescale_with_the_target_and_ignore_the_clock(seed, factor, shift_h, rows):
    record, truth = simulate_stack(rows, seed)
    moved = replace(record, values=record.values * factor, time_h=record.time_h + shift_h)
    plain = degradation_rates(record, truth.recoveries_h)
    found = degradation_rates(moved, truth.recoveries_h + shift_h)
    for name in ("irreversible", "reversible", "overall"):
        if rate := getattr(plain, name):
            assert vars(getattr(found, name)) == pytest.approx(vars(rate.times(factor)))
    assert found.constant == plain.constant


def test_too_few_readings_are_named():
    with pytest.raises(UserError, match="Too short"):
        degradation_rates(SAWTOOTH.before(3), [])


@pytest.mark.parametrize(
    ("name", "known_h", "constant"),
    [
        ("FC1", [49, 186, 349, 516, 659, 824, 992], True),
        ("FC2", [36, 182, 343, 506, 667, 831], False),
    ],
)
def test_detected_and_given_recoveries_agree_on_real_stacks(real_data, name, known_h, constant):
    record = read_record(real_data / "phm2014" / f"{name}_hourly.csv")
    told, found = (degradation_rates(record, h) for h in (known_h, detect_recoveries(record)))
    assert found.irreversible.per_h == pytest.approx(told.irreversible.per_h, rel=0.15)
    assert found.reversible.per_h == pytest.approx(told.reversible.per_h, rel=0.15)
    assert told.constant == constant
