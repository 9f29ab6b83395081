"""Accelerated tests count cycles, and their loss slows."""

import re

import numpy as np
import pandas as pd
import pytest

import fcjax

CYCLES, AMPERES = (0, 1000, 3000, 6000, 12_000, 18_000), np.array([2, 5, 10, 20, 30, 40, 60, 80.0])


def curve(cycles):
    volts = 0.9 - 0.03 * np.log(AMPERES) - 0.002 * AMPERES - 0.08 * np.sqrt(cycles / 18_000)
    return pd.DataFrame({"Current (A)": AMPERES, "Voltage (V)": volts})


def test_a_root_is_followed_and_not_taken_for_a_line():
    table = pd.concat(curve(cycles).assign(Cycles=cycles) for cycles in CYCLES)
    end = float(curve(27_000)["Voltage (V)"][5])
    done = fcjax.run(
        table, "polarisation", {"polarisation.rated_current": 40, "life.threshold": end}
    )
    found = done.summary["polarisation"]
    assert found["axis"] == "cycles" and found["split"]["loss_v"] == pytest.approx(0.08, rel=0.02)
    assert found["life"][0]["q50_h"] == pytest.approx(9000, rel=0.2)
    assert (
        "µV/cycle" in repr(done) and "slowing" in repr(done) and not re.search(r" h\b", repr(done))
    )


def test_cycles_come_from_names_or_from_settings(tmp_path):
    names = ["BOL", "1k_cycles", "3,000 cycles", "6000cyc"]
    for name, cycles in zip(names, CYCLES, strict=False):
        curve(cycles).to_csv(tmp_path / f"pol_{name}.csv", index=False)
    beside = curve(0)[["Current (A)"]].assign(
        **{f"U after {cycles} cycles (V)": curve(cycles)["Voltage (V)"] for cycles in CYCLES[:4]}
    )
    numbered = pd.concat(curve(CYCLES[at]).assign(Cycle=at) for at in range(4))
    for found in (
        fcjax.read_curves(tmp_path),
        fcjax.read_curves(beside),
        fcjax.read_curves(numbered, CYCLES[:4], time_unit="cycles"),
    ):
        assert found.axis == "cycles" and tuple(found.ages_h) == CYCLES[:4]
    with pytest.raises(fcjax.UserError, match="time_unit=cycles"):
        fcjax.read_curves(numbered)


def test_a_log_with_many_rows_in_each_cycle_takes_that_axis():
    row = np.arange(4000)
    amperes = np.where(row % 20 < 10, 10.0, 50.0)
    volts = 0.8 - 0.002 * amperes - 5e-6 * row + np.random.default_rng(0).normal(0, 1e-4, len(row))
    log = pd.DataFrame({"Time (s)": row / 2, "Cycle": row // 20, "I (A)": amperes, "U (V)": volts})
    record = fcjax.read_record(log, time="Cycle")
    assert record.axis == "cycles" and len(record) == 200
    assert np.polyfit(record.time_h, record.values, 1)[0] == pytest.approx(-1e-4, rel=0.02)
