"""Curves inside simulated logs, against the voltages that made them."""

import numpy as np
import pandas as pd
import pytest

from fcjax.data.logs.columns.channels import Channels
from fcjax.data.logs.sweeps import finder
from fcjax.data.logs.sweeps.finder import CurveFinder

CHANNELS = Channels(("U", "I"), ("voltage", "current"), "voltage", "voltage", True, "A")
STEPS = np.array([180, 150, 120, 100, 80, 60, 40, 20, 10, 4.0])
AT_H = (20, 70, 120)


def settled(amps, time_h):
    return 9.9 - 0.3 * np.log1p(amps / 0.3) - 0.008 * amps - 1e-4 * time_h * (1 + amps / 100)


def stepped(levels, hold_h=1 / 12):
    return lambda since: levels[(since / hold_h).astype(int)], len(levels) * hold_h - 1e-9


def swept(corners, hours):
    return lambda since: np.interp(since, np.linspace(0, hours, len(corners)), corners), hours


def readings_of(protocol=None, load=100.0, interval_s=10, hours=140, at_h=AT_H, ripple=0.001):
    time_h = np.arange(0, hours * 3600, interval_s) / 3600
    amps = load(time_h) if callable(load) else np.full(len(time_h), load)
    for start_h in at_h if protocol else ():
        inside = (time_h >= start_h) & (time_h < start_h + protocol[1])
        amps[inside] = protocol[0](time_h[inside] - start_h + 1e-10)
    rng = np.random.default_rng(0)
    amps = amps * (1 + ripple * rng.standard_normal(len(amps)))
    volts = settled(amps, time_h) + rng.normal(0, 1e-3, len(amps))
    return np.array([time_h, volts, volts, amps])


def found_in(readings, batch=20_000):
    looking = CurveFinder(CHANNELS)
    for first in range(0, readings.shape[1], batch):
        looking.add(readings[:, first : first + batch])
    return looking.finish()


def assert_right(curves, at_h=AT_H, volts=0.004):
    assert [round(curve.age_h / 2) for curve in curves] == pytest.approx(np.divide(at_h, 2), abs=1)
    for curve in curves:
        assert curve.current[0] < 15 and curve.current[-1] > 170
        assert curve.voltage == pytest.approx(settled(curve.current, curve.age_h), abs=volts)


@pytest.mark.parametrize(
    ("protocol", "interval_s"),
    [
        (stepped(STEPS), 300),
        (stepped(STEPS[::-1]), 30),
        (stepped(STEPS, 0.5), 60),
        (stepped(STEPS, 0.01), 1),
        (stepped(np.r_[STEPS[::-1], STEPS, 0]), 10),
        (swept([180, 0], 0.3), 2),
        (swept([0, 180], 0.05), 1),
        (swept([100, 0, 180, 0, 100], 2), 20),
    ],
)
def test_each_curve_is_found_once_with_its_voltages(protocol, interval_s):
    assert_right(found_in(readings_of(protocol, interval_s=interval_s)).curves())


def test_a_step_is_read_once_it_has_settled():
    readings = readings_of(stepped(STEPS))
    lag = pd.Series(readings[3]).ewm(halflife=2).mean()
    readings[2] -= 0.005 * (readings[3] - lag)
    assert_right(found_in(readings).curves())


def test_ripple_and_spikes_do_not_break_a_sweep():
    readings = readings_of(swept([180, 0], 0.5), interval_s=3, ripple=0.005)
    readings[3, 50::211] = 0
    readings[2, 90::301] *= 1.3
    assert_right(found_in(readings).curves(), volts=0.02)


def test_the_first_hour_may_hold_a_curve():
    readings = readings_of(stepped(STEPS[::-1]), at_h=(0, 70), ripple=0.004)
    assert_right(found_in(readings).curves(), (0, 70))


def staircase(time_h, period_h):
    return STEPS[(time_h % period_h / period_h * len(STEPS)).astype(int)]


def at_random(time_h, hold_h):
    return np.random.default_rng(1).uniform(5, 180, 100_000)[(time_h / hold_h).astype(int)]


def triangle(time_h, period_h):
    return 5 + 350 * np.abs(time_h / period_h % 1 - 0.5)


@pytest.mark.parametrize(
    ("cycle", "hours"),
    [
        (staircase, 0.2),
        (staircase, 6),
        (triangle, 0.1),
        (triangle, 12),
        (at_random, 0.05),
        (at_random, 0.5),
    ],
)
def test_a_load_cycle_is_no_curve(cycle, hours):
    readings = readings_of(load=lambda time_h: cycle(time_h, hours), hours=600, interval_s=30)
    found = found_in(readings)
    assert not found.curves()
    assert len(found.sweeps) < 30


@pytest.mark.parametrize(("cycle", "hours"), [(staircase, 0.1), (triangle, 0.1), (at_random, 0.02)])
def test_a_curve_is_found_amid_a_load_cycle(cycle, hours):
    readings = readings_of(stepped(STEPS, 0.1), lambda time_h: cycle(time_h, hours))
    assert_right(found_in(readings).curves(), volts=0.008)


def test_starting_up_and_shutting_down_are_no_curves():
    def day(time_h):
        return np.interp(time_h % 24, [8, 8.1, 18, 18.1], [0, 100, 100, 0])

    readings = readings_of(load=day)
    readings[2, readings[3] == 0] = 0.1
    assert not found_in(readings).curves()
    assert not found_in(readings[:, readings[3] > 0]).curves()


def test_a_shut_down_stack_has_no_open_circuit_voltage():
    readings = readings_of(stepped(np.r_[STEPS, 0, 0]))
    [curve, *_] = found_in(readings).curves()
    assert curve.open_circuit[-1] == pytest.approx(9.9, abs=0.01)
    readings[2, readings[3] == 0] = 0.2
    assert not any(len(curve.open_circuit) for curve in found_in(readings).curves())


def test_batches_and_later_readings_change_no_curve(monkeypatch):
    readings = readings_of(swept([0, 180, 0], 0.5), ripple=0.004)
    whole = found_in(readings).curves(as_of_h=100)
    monkeypatch.setattr(finder, "_SCAN_VALUES", 100)
    later = readings[0] >= 100
    readings[3, later] = 5 * staircase(readings[0, later], 1)
    again = found_in(readings, batch=777).curves(as_of_h=100)
    assert len(whole) == len(again) == 2
    for first, second in zip(whole, again, strict=True):
        assert np.array_equal(first.voltage, second.voltage)
