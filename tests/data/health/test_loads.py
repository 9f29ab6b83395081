from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_bench import new_cell_v, simulate_bench
from simulated_programme import Rig

import fcjax
from fcjax.data.direction import health_sign
from fcjax.data.health.derive import read_record
from fcjax.data.record import Record
from fcjax.errors import UserError

RIG = Rig(hours=1296, interval_h=0.2, cells=4)
BARE = ["Time (h)", "Stack voltage (V)", "Current (A)"]


def rate_between_rests(record, rig=RIG):
    """The slope through the mean of each block, all of which hold the same reversible loss."""
    block_h = rig.rest_every_h - rig.rest_h
    means = pd.Series(record.values).groupby((record.operating_h + 0.01) // block_h).mean()
    return -np.polyfit(block_h * means.index, means, 1)[0]


@pytest.mark.parametrize("rests_are_logged", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_phases_give_the_rate_and_level_of_the_present_load(seed, rests_are_logged):
    log, truth = simulate_bench("phases", rig=RIG, seed=seed)
    if not rests_are_logged:
        log = log[log["Current (A)"] > 1]
        log = log.assign(**{"Time (h)": RIG.interval_h * np.arange(len(log))})
    record = read_record(log)
    assert record.reference_current == pytest.approx(truth.current_a, rel=0.002)
    assert rate_between_rests(record) == pytest.approx(truth.irreversible_per_h, rel=0.12)
    assert record.values[1] == pytest.approx(truth.initial, rel=0.005)
    np.testing.assert_allclose(sum(record.cell_voltages.values()), record.values, atol=0.003)


def at_loads(shares, interval_h=0.1, volts_at_rest=None):
    amperes = 100 * np.asarray(shares, float)
    time_h = interval_h * np.arange(len(amperes))
    noise = np.random.default_rng(0).normal(0, 1e-4, len(amperes))
    volts = new_cell_v(amperes / 100) - 1e-5 * time_h + noise
    volts = volts if volts_at_rest is None else np.where(amperes > 0, volts, volts_at_rest)
    return pd.DataFrame({"Time (h)": time_h, "Voltage (V)": volts, "Current (A)": amperes})


@pytest.mark.parametrize("share", [0.5, 1.4])
@pytest.mark.parametrize(("last_h", "is_reference"), [(2, False), (30, False), (120, True)])
def test_a_last_load_is_the_reference_only_once_it_has_lasted(share, last_h, is_reference):
    record = read_record(at_loads(np.where(np.arange(6000) < 6000 - 10 * last_h, 1, share)))
    assert record.reference_current == pytest.approx(100 * share if is_reference else 100)
    true = new_cell_v(record.reference_current / 100) - 1e-5 * record.time_h
    assert np.nanmax(np.abs(record.values - true)) < 1.5e-3
    assert np.isnan(record.values).sum() == (2 if last_h == 2 else 0)


def test_a_load_that_never_repeats_gives_a_value_in_nearly_every_step():
    record = read_record(at_loads(np.random.default_rng(0).uniform(0.3, 1.3, 500), 1.0))
    true = new_cell_v(record.reference_current / 100) - 1e-5 * record.time_h
    assert np.isfinite(record.values).mean() > 0.95
    assert np.nanstd(record.values - true) < 3e-4


@pytest.mark.parametrize(
    "curve",
    [
        np.repeat([1.5, 1.2, 0.8, 0.4, 0.1, 0.01, 0, 0], 5),
        np.concatenate([np.linspace(1, 1.6, 20), np.linspace(1.6, 0, 60), np.zeros(10)]),
        np.repeat([0, 0.1, 0.3, 0.6, 0.9, 1.3, 1.6], 20),
    ],
    ids=["stepped", "swept", "slow"],
)
def test_a_polarisation_curve_is_no_start_and_moves_no_value(curve):
    shares = np.ones(400 * 60)
    for minute in range(3000, len(shares), 6013):
        shares[minute : minute + len(curve)] = curve
    record = read_record(at_loads(shares, 1 / 60))
    assert (record.reference_current, len(record.starts_h), record.doubts) == (100, 1, {})
    assert np.nanmax(np.abs(record.values - new_cell_v(1.0) + 1e-5 * record.time_h)) < 3e-4
    assert len(read_record(at_loads(shares, 1 / 60, volts_at_rest=0.02)).starts_h) == 5


def test_a_daily_curve_does_not_become_the_reference():
    day = np.ones(240)
    day[100:130] = np.repeat([1.5, 1.2, 0.9, 0.6, 0.3, 0.1], 5)
    record = read_record(at_loads(np.tile(day, 20)))
    assert record.reference_current == 100
    assert np.nanmax(np.abs(record.values - new_cell_v(1.0) + 1e-5 * record.time_h)) < 3e-4


@pytest.mark.parametrize("interval_h", [0.2, 1.0])
@pytest.mark.parametrize(
    ("events", "control", "target", "sign"),
    [
        ((), "current", "voltage", 1),
        (("phases",), "current", "voltage", 1),
        (("constant_power",), "power", "voltage", 1),
        (("constant_power", "phases"), "power", "voltage", 1),
        (("constant_voltage",), "voltage", "current", 1),
        (("electrolyser",), "current", "voltage", -1),
        (("electrolyser", "constant_voltage"), "voltage", "current", 1),
    ],
)
def test_what_the_bench_held_and_which_way_is_worse(events, control, target, sign, interval_h):
    log, _ = simulate_bench(*events, rig=replace(RIG, interval_h=interval_h))
    record = read_record(log[BARE])
    assert (record.control, record.target, health_sign(record)) == (control, target, sign)
    assert sign * (np.nanmean(record.values[:200]) - np.nanmean(record.values[-200:])) > 0
    assert np.isfinite(record.values).mean() > 0.99


def test_at_constant_power_health_is_the_voltage_as_measured():
    log, _ = simulate_bench("constant_power", rig=replace(RIG, rate_uv_per_h=40))
    running = log[log["Current (A)"] > 1]
    measured = running["Stack voltage (V)"].groupby((running["Time (h)"] + 1e-9) // 1).mean()
    np.testing.assert_allclose(read_record(log).values, measured)


@pytest.mark.parametrize(
    ("name", "sign"), [("HFR-free voltage", 1), ("Ohmic corrected U", 1), ("Voltage decay", -1)]
)
def test_a_name_says_which_way_is_worse(name, sign):
    assert health_sign(replace(Record.from_values(np.ones(9)), target=name, unit="V")) == sign


def test_a_model_of_a_held_voltage_s_current_can_be_applied(tmp_path):
    log = simulate_bench("constant_voltage", rig=replace(RIG, hours=200))[0][BARE]
    log = log.rename(columns={"Current (A)": "I (A)"})
    fcjax.run(log, settings={"model.name": "drift"}, workdir=tmp_path)
    assert fcjax.run(log, "apply", {"model.path": tmp_path}).summary["data"]["target"] == "current"


def test_the_control_can_be_set():
    log = simulate_bench("constant_voltage", rig=RIG)[0][BARE]
    assert read_record(log, control="current").target == "voltage"
    with pytest.raises(UserError, match=r"data\.control is power, which takes both"):
        read_record(log[BARE[:2]], control="power")
    with pytest.raises(UserError, match="current, power or voltage"):
        read_record(log, control="flow")


def test_a_fuel_cell_that_gains_in_break_in_is_no_electrolyser():
    log, _ = simulate_bench("break_in", "screening", rig=Rig(hours=250, event_size=3))
    assert health_sign(read_record(log[BARE])) == 1


def test_a_record_that_came_from_no_log_goes_by_its_voltage_per_cell():
    record = Record.from_values(np.full(9, 19.0))
    assert [health_sign(replace(record, cells=n)) for n in (10, 28, None)] == [-1, 1, 1]
