from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fcjax.data.direction import health_sign
from fcjax.data.health.derive import read_record
from fcjax.data.record import Record
from fcjax.data.recoveries import detect_recoveries
from fcjax.data.schedule import recovery_spacing
from fcjax.simulate.stack import simulate_stack

KNOWN_H = {"FC1": [49, 186, 349, 516, 659, 824, 992], "FC2": [36, 182, 343, 506, 667, 831]}


def ageing(rows=600, noise=0.002):
    return 3.3 - 1e-4 * np.arange(rows) + noise * np.random.default_rng(0).normal(size=rows)


@pytest.mark.parametrize("target", ["voltage", "power"])
@pytest.mark.parametrize(
    ("file", "step_h", "least", "most_false"),
    [
        ("FC1_hourly", 1, 7, 0),
        ("FC2_hourly", 1, 5, 2),
        ("FC2_6min", 1, 5, 2),
        ("FC2_6min", 0.1, 5, 2),
    ],
)
def test_real_recoveries_are_found_within_six_hours(
    real_data, target, file, step_h, least, most_false
):
    record = read_record(real_data / "phm2014" / f"{file}.csv", target=target, step_h=step_h)
    known, found = np.array(KNOWN_H[file[:3]]), detect_recoveries(record)
    near = np.abs(found[:, None] - known) <= 1
    assert near.any(axis=0).sum() >= least
    assert (~near.any(axis=1)).sum() <= most_false
    assert recovery_spacing(found) == pytest.approx(162, rel=0.1)
    for hour in found[near.any(axis=1)]:
        assert np.abs(detect_recoveries(record.before(hour + 6)) - hour).min() <= 1


@pytest.mark.parametrize(
    "options",
    [{}, {"step_h": 0.25}, {"step_h": 4}, {"noise_mv": 0}, {"spacing_h": 24, "reversible_mv": 10}],
)
def test_simulated_recoveries_are_found(options):
    hits = total = false = 0
    for seed in range(10):
        record, truth = simulate_stack(seed=seed, **options)
        gaps = np.abs(detect_recoveries(record)[:, None] - truth.recoveries_h)
        near = gaps <= max(record.step_h, 1)
        hits, total = hits + near.any(axis=0).sum(), total + len(truth.recoveries_h)
        false += (~near.any(axis=1)).sum()
    assert hits >= 0.9 * total
    assert false <= 3


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        (slice(0, 3), np.array([-0.08, -0.03, -0.01])),
        (slice(300, 301), 1.7),
        (slice(300, 301), -1.0),
        (slice(300, 340), -0.06 * np.sin(np.linspace(0, np.pi, 40)) ** 2),
        (slice(300, 360), -0.3),
    ],
    ids=["warm-up", "spike", "dropout", "dip", "sudden fault"],
)
def test_other_rises_are_not_recoveries(rows, change):
    values = ageing()
    values[rows] += change
    assert not len(detect_recoveries(Record.from_values(values)))


@pytest.mark.parametrize(
    "values", [np.ones(300), np.full(300, np.nan), ageing(noise=0), ageing().round(2), ageing(5)]
)
def test_plain_records_have_none(values):
    assert not len(detect_recoveries(Record.from_values(values)))


@given(st.integers(0, 50), st.floats(1e-3, 1e4), st.floats(-100, 100), st.integers(-99, 10**6))
def test_units_and_the_clock_do_not_matter(seed, factor, offset, shift_h):
    record, _ = simulate_stack(seed=seed)
    moved = replace(record, values=record.values * factor + offset, time_h=record.time_h + shift_h)
    assert np.array_equal(detect_recoveries(moved), detect_recoveries(record) + shift_h)


def test_a_gap_puts_a_recovery_off_to_the_next_reading():
    values = ageing() + 0.03 * (np.arange(600) >= 300)
    values[[100, 299, 300, 301]] = np.nan
    assert detect_recoveries(Record.from_values(values)).tolist() == [302]


def test_a_rest_counts_only_where_it_gave_something_back():
    values = ageing() + 0.05 * (np.arange(600) >= 300)
    values[300:303] -= [0.04, 0.025, 0.01]  # a restart too gradual to be taken without the rest
    record = Record.from_values(values)
    assert not len(detect_recoveries(record))
    assert detect_recoveries(replace(record, rests_h=np.array([150.0, 300.0]))).tolist() == [300]


@pytest.mark.parametrize(("target", "unit"), [("HFR", ""), ("R", "mOhm"), ("unknown", "")])
def test_a_rising_column_recovers_downwards(target, unit):
    record, truth = simulate_stack(faults_per_1000_h=0)
    mirrored = replace(record, values=10 - record.values, target=target, unit=unit)
    assert health_sign(mirrored) == -1
    assert np.array_equal(detect_recoveries(mirrored), truth.recoveries_h)
    dipping, _ = simulate_stack()
    mirrored = replace(dipping, values=10 - dipping.values, target=target, unit=unit)
    assert np.array_equal(detect_recoveries(mirrored), detect_recoveries(dipping))


def test_a_voltage_that_improves_is_still_healthier_when_high():
    assert health_sign(simulate_stack(ageing="improving")[0]) == 1
