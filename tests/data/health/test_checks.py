"""Sensors against each other, rows that were filled in, masks, and the kind of device."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fcjax.data.direction import health_sign, is_electrolyser
from fcjax.data.health.derive import read_record, to_record
from fcjax.data.logs.reading import read_log
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.studies.curves.read.reading import read_curves

T, V, I, J = "Time (h)", "Stack voltage (V)", "Current (A)", "Current density (A/cm2)"  # noqa: E741
CELLS = [f"Cell {k} (V)" for k in range(1, 7)]
HOURS, RATE = np.arange(0, 500, 1 / 6), 2e-5


def bench(running=HOURS % 100 < 96, density=1.0, kelvin=0.0, seed=0):
    """A rest gives back up to 8 mV a cell, and a kelvin adds 1.5 mV."""
    rng, run_h = np.random.default_rng(seed), np.cumsum(running) / 6
    since_h = run_h - np.maximum.accumulate(np.where(running, 0, run_h))
    volts = 0.85 - 0.2 * density - RATE * run_h + 0.008 * np.expm1(-since_h / 30) + 0.0015 * kelvin
    cells = volts[:, None] + rng.normal(0, 0.002, 6) + rng.normal(0, 5e-4, (len(HOURS), 6))
    cells = np.where(running[:, None], cells, 0.02)
    amperes = 100 * density * running * rng.normal(1, 1e-3, len(HOURS))
    log = pd.DataFrame({V: cells.sum(axis=1), I: amperes, J: density * running})
    log[CELLS], log["Coolant in (C)"] = cells, 70 + kelvin + rng.normal(0, 0.05, len(HOURS))
    return log.round(4).assign(**{T: HOURS})


def scaled(log, columns, share):
    return log.assign(**{name: (log[name] * (1 + share)).round(4) for name in columns})


def slope(record, values):
    read = np.isfinite(record.values)
    return np.polyfit(record.operating_h[read], values[read], 1)[0]


def spans(record, true):
    spread = np.linalg.norm([slope(record, doubt) for doubt in record.doubts.values()])
    return abs(slope(record, record.values) - slope(true, true.values)) < 1.645 * spread


@pytest.fixture(scope="module")
def true():
    return read_record(bench())


@pytest.mark.parametrize(
    ("faulty", "dropped", "subject"),
    [
        ([V], [], V),
        (CELLS, [], V),
        ([V], CELLS[2:], V),
        ([V], [*CELLS, J], V),
        ([I], [], I),
        ([I], [J], I),
    ],
)
def test_a_drift_that_could_be_either_sensors_is_in_the_doubts(true, faulty, dropped, subject):
    log = bench().assign(**{"Power (W)": lambda log: (log[V] * log[I]).round(1)})
    record = read_record(scaled(log, faulty, 0.015 * HOURS / 500).drop(columns=dropped))
    assert [(f.kind, f.subject) for f in record.findings] == [("sensor_disagrees", subject)]
    assert spans(record, true)


@pytest.mark.parametrize("faulty", [[V], CELLS])
@pytest.mark.parametrize("at_h", [250.5, 298])
def test_the_sensor_that_did_not_jump_is_used(true, faulty, at_h):
    record = read_record(scaled(bench(), faulty, -0.02 * (at_h < HOURS)))
    (finding,) = record.findings
    assert finding.kind == "sensor_disagrees" and finding.time_h == pytest.approx(at_h, abs=3)
    np.testing.assert_allclose(record.values, true.values, atol=0.002)
    assert not record.doubts


def test_one_drifting_channel_is_left_out_but_a_failing_cell_is_not(true):
    log = scaled(bench(), CELLS[2:3], -0.1 * HOURS / 500)
    record = read_record(log)
    assert [f.subject for f in record.findings] == CELLS[2:3] and not record.doubts
    assert CELLS[2] not in record.cell_voltages and record.cells == 6
    np.testing.assert_array_equal(record.values, true.values)
    failing = read_record(log.assign(**{V: log[CELLS].sum(axis=1)}))
    assert not failing.findings and CELLS[2] in failing.cell_voltages


@pytest.mark.parametrize("seed", range(3))
def test_cables_rounding_and_a_partial_monitor_raise_nothing(seed):
    log = bench(density=1.0 + 0.5 * (HOURS > 200) * (seed == 1), seed=seed)
    for fine in (
        log.assign(**{V: log[V] - 1e-3 * log[I]}),
        log.drop(columns=CELLS[1 + seed :]),
        log.round(dict.fromkeys([V, J, *CELLS], 2)),
    ):
        assert not read_record(fine).findings


def filled(log, columns, start_h, end_h, digits=9):
    blank = log[columns].mask(log[T].between(start_h, end_h, "left"))
    return log.assign(**blank.interpolate().round(digits))


@pytest.mark.parametrize(("digits", "every"), [(9, 1), (4, 1), (3, 1), (3, 6)])
def test_lines_after_which_the_stack_has_recovered_were_a_stop(digits, every):
    log = bench((HOURS % 100 < 96) & ((HOURS < 190) | (HOURS >= 300))).round(digits)
    record = read_record(filled(log, log.columns.drop(T), 190, 300, digits)[::every])
    true = read_record(log[::every])
    (finding,) = record.findings
    assert finding.kind == "logger_frozen" and finding.time_h == pytest.approx(190, abs=2)
    assert record.load_h.sum() == pytest.approx(true.load_h.sum(), abs=3)
    np.testing.assert_allclose(record.rests_h, true.rests_h, atol=2)
    assert spans(record, true)


def test_lines_with_no_recovery_after_them_keep_their_hours(true):
    whole, voltage, cells = (
        read_record(filled(bench(), columns, 210, 280, 4))
        for columns in ([V, I, J, *CELLS], [V], CELLS)
    )
    inside = (true.time_h > 210) & (true.time_h < 279)
    for record in (whole, voltage, cells):
        assert [finding.kind for finding in record.findings] == ["logger_frozen"]
        np.testing.assert_array_equal(record.load_h, true.load_h)
    assert whole.masks["frozen"][inside].all() and voltage.masks["frozen"][inside].all()
    assert whole.doubts and not voltage.doubts  # the current shows that the stack ran
    np.testing.assert_array_equal(cells.values, true.values)
    assert np.isnan(cells.cell_voltages[CELLS[0]][inside]).all()


def test_the_voltage_shows_a_stop_that_a_filled_current_hides(true):
    record = read_record(filled(bench(), [I, J], 250, 350))
    np.testing.assert_array_equal(record.time_h, true.time_h)


@pytest.mark.parametrize("digits", [12, 4, 2])
def test_a_log_without_noise_was_not_filled_in(digits):
    for hours in (HOURS, HOURS[::6], HOURS[::750]):
        for gain in (0, 0.05):
            volts = 6.5 - 1e-4 * hours + gain * np.exp(-(hours % 200) / 8)
            record = read_record(pd.DataFrame({T: hours, V: volts.round(digits)}))
            assert not record.findings


@pytest.mark.parametrize("as_of_h", [150, 200, 260, 301, 400])
def test_no_later_reading_changes_what_the_checks_knew(as_of_h):
    log = scaled(bench(), [V], 0.01 * (HOURS > 148) + 0.01 * HOURS / 500)
    log = filled(log, log.columns.drop(T), 190, 300, 4)
    one, other = (
        to_record(read_log(rows), as_of_h).before(as_of_h) for rows in (log, log[as_of_h > HOURS])
    )
    for name in ("values", "load_h", "doubts", "masks", "findings"):
        np.testing.assert_equal(getattr(one, name), getattr(other, name), name)


def test_each_step_with_no_value_is_in_one_mask():
    log = bench(density=np.where((HOURS >= 120) & (HOURS < 122), 0.5, 1.0)).drop(columns=CELLS)
    log.loc[HOURS // 1 == 30, V] *= 1.5
    log.loc[HOURS // 1 == 40, V] *= 0.85
    log.loc[HOURS // 1 == 50, V] = np.nan
    record = read_record(log, exclude_h=((10, 12),))
    hours = {name: record.time_h[mask].tolist() for name, mask in record.masks.items()}
    assert {name: found for name, found in hours.items() if found} == {
        "excluded": [10, 11],
        "implausible": [30],
        "outlier": [40],
        "unreadable": [50],
        "other_load": [120, 121],
    }
    np.testing.assert_array_equal(sum(record.masks.values()), np.isnan(record.values))
    assert record.before(35).masks["implausible"].shape == (35,)


def test_curves_are_brought_to_the_conditions_that_run_now():
    levels = np.array([1.0, 1.6, 1.4, 1.2, 1.0, 0.8, 0.6, 0.4, 0.3, 0.2, 0.1, 0.05])
    at = np.round((HOURS % 100 - 94) * 6).astype(int)
    density = np.where((at >= 0) & (at < 12), levels[at.clip(0, 11)], 1.0)
    warmed, warm = (read_curves(bench(density=density, kelvin=k)) for k in (6 * (HOURS > 250), 6))
    assert len(warm) == 5
    for curve, true in zip(warmed.curves, warm.curves, strict=True):
        np.testing.assert_allclose(curve.voltage, true.voltage, atol=0.004)  # of 54 mV
        np.testing.assert_allclose(curve.cell_voltages, true.cell_voltages, atol=0.001)


@pytest.mark.parametrize(
    ("volts", "rate", "amperes", "celsius", "at_rest", "cells", "expected"),
    [
        (1.18, 1e-5, -60, 780, None, 10, True),
        (1.18, -1e-5, 60, 780, None, 10, True),
        (1.18, 0.2e-5, -60, 780, None, None, True),
        (1.05, 1e-5, 60, 780, None, 10, True),
        (0.95, 1e-5, -60, 850, None, 10, True),
        (1.02, -1e-5, 60, 780, 0.87, None, True),
        (0.85, -1e-5, -60, 780, None, 10, False),
        (0.85, -1e-5, -60, 780, None, None, False),
        (0.85, 1e-5, 60, 780, None, 10, False),
        (0.85, 1e-5, -60, 780, 1.1, None, False),
        (1.03, -1e-5, -5, 780, None, 10, False),
        (0.85, 1e-5, -60, 70, None, 10, False),
    ],
)
def test_a_device_is_known_by_its_physics(volts, rate, amperes, celsius, at_rest, cells, expected):
    rng, hours = np.random.default_rng(0), np.arange(800.0)
    resting = (hours % 200 > 190) & bool(at_rest)
    cell = np.where(resting, at_rest or 0, volts + rate * hours) + rng.normal(0, 2e-4, 800)
    log = pd.DataFrame({T: hours, V: 10 * cell, I: amperes * ~resting})
    log["Furnace temperature (C)"] = rng.normal(celsius, 0.3, 800)
    record = read_record(log, cells=cells)
    assert record.electrolyser is expected and health_sign(record) == (-1 if expected else 1)


def test_the_setting_decides_and_a_record_made_by_hand_goes_by_its_cells():
    assert read_record(bench(), device="electrolyser").electrolyser
    with pytest.raises(UserError, match="fuel_cell or electrolyser"):
        read_record(bench(), device="battery")
    record = Record.from_values([3.6, 3.7], cells=2)
    assert is_electrolyser(record) and not is_electrolyser(replace(record, cells=5))
