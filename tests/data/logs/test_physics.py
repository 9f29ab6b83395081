"""Names propose columns, and physics decides."""

import numpy as np
import pandas as pd
import pytest

from fcjax.data.health.derive import read_record
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError


def around(level, rows=120, seed=5):
    return level * (1 + 3e-4 * np.random.default_rng(seed).standard_normal(rows))


def with_cells(frame, name="Cell {} (V)", count=5, scale=1.0):
    cells = {name.format(n): scale * frame["Utot (V)"] / 5 for n in range(1, count + 1)}
    return frame.assign(**cells)


def renamed(frame, voltage, current="I (A)"):
    return frame.rename(columns={"Utot (V)": voltage, "I (A)": current})


def test_of_two_like_names_the_one_that_answers_to_the_load_is_the_stack(cycled, assert_reads):
    assert_reads(renamed(cycled, "U (V)").assign(**{"Voltage (V)": around(24)}), cycled)


def test_of_two_like_names_the_one_that_the_cells_add_up_to_is_the_stack(frame, assert_reads):
    table = renamed(with_cells(frame), "U (V)").assign(**{"Voltage (V)": around(24)})
    assert_reads(table, frame)


def test_power_picks_its_voltage_and_current(frame, assert_reads):
    table = frame.assign(**{"Power (kW)": frame["Utot (V)"] * frame["I (A)"] / 1e3})
    others = {"Voltage (V)": around(24), "Current (A)": around(2)}
    assert_reads(renamed(table, "U (V)").assign(**others), frame)


def test_a_plain_name_that_physics_doubts_is_asked_about(cycled, assert_reads):
    table = renamed(cycled, "AI 7 (V)").assign(**{"Voltage (V)": around(24)})
    with pytest.raises(UserError, match=r"'Voltage \(V\)', 'AI 7 \(V\)'.*data\.voltage"):
        read_log(table)
    assert_reads(table, cycled, voltage="AI 7")


def test_a_held_voltage_is_not_doubted_for_a_shunt_or_a_transducer(cycled, assert_reads):
    cycled["Utot (V)"] = around(3.0)
    signals = {"AI 1 (mV)": cycled["I (A)"] / 2, "AI 2 (V)": cycled["I (A)"] / 10}
    assert_reads(renamed(cycled, "Voltage (V)").assign(**signals), cycled)


def test_a_row_of_groups_tells_like_names_apart(frame, save, assert_reads):
    frame.insert(1, "a", around(48))
    frame.insert(2, "b", around(3))
    header = ",Compressor,,Fuel cell,,\nTime (h),U (V),I (A),U (V),I (A),T (°C)\n"
    assert_reads(save(header + frame.to_csv(index=False, header=False)), frame)
    frame.columns = pd.MultiIndex.from_arrays(
        [["Time", "Pump", "Pump", "Stack", "Stack", "T"], ["h", *["U (V)", "I (A)"] * 2, "°C"]]
    )
    assert read_record(frame).reference_current == pytest.approx(70, abs=0.1)


@pytest.mark.parametrize("stack", ["Stack B (V)", "U0 (V)", "U99 (V)", "Rig voltage (V)"])
@pytest.mark.parametrize("watched", [3, 5])
def test_a_stack_is_not_taken_for_a_cell_nor_some_cells_for_it(frame, assert_reads, stack, watched):
    assert_reads(renamed(with_cells(frame, "U{} (V)", watched), stack), frame)


@pytest.mark.parametrize("spare", [{"Ch1 (V)": 1.1}, {"U7 (V)": 24.0}, {"XY voltage (V)": 12.0}])
def test_a_spare_channel_is_not_added_to_the_cells(frame, assert_reads, spare):
    table = with_cells(frame, "U{} (V)").drop(columns="Utot (V)")
    assert_reads(table.assign(**{name: around(level) for name, level in spare.items()}), frame)


def test_unlike_inputs_of_a_logger_are_not_added(frame):
    table = frame.assign(Voltage_0=frame.pop("Utot (V)") / 5, Voltage_1=around(1.4))
    with pytest.raises(UserError, match=r"'Voltage_0', 'Voltage_1'"):
        read_log(table)


def test_an_electrolysers_cells_are_cells(frame):
    frame["Utot (V)"] *= 3
    assert read_record(with_cells(frame)).cells == 5
    assert read_record(with_cells(frame).drop(columns="Utot (V)")).cells == 5


def test_sizes_show_a_missing_unit(frame, assert_reads):
    assert_reads(with_cells(frame, "Cell {}", scale=1e3).drop(columns="Utot (V)"), frame)
    watts = {"Power (W)": frame["Utot (V)"] * frame["I (A)"]}
    assert_reads(renamed(frame.assign(**watts) * [1, 1, 1e3, 1, 1], "U (V)", "Current"), frame)
    assert_reads(renamed(frame * [1, 1e3, 1, 1], "Voltage"), frame)


def test_swapped_leads_are_turned_round_but_a_late_reversal_is_not(frame, assert_reads):
    assert_reads(frame * [1, -1, -1, 1], frame)
    frame.loc[110:, "Utot (V)"] = -1.0
    assert_reads(frame, frame)


def test_a_cold_start_longer_than_the_sample_decides_nothing(simulated, assert_reads):
    frame = simulated(hours=250)
    frame.loc[:400, ["Utot (V)", "I (A)"]] = [-0.2, 0.0]
    assert_reads(renamed(frame, "U (V)").assign(**{"Voltage (V)": around(24, 1000)}), frame)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PT 101 (mA)", 12 + 3 * np.sin(np.arange(120))),
        ("Current segment", np.arange(120) // 7),
        ("Tracing (W)", 150 + 90 * np.sin(np.arange(120))),
    ],
)
def test_a_signal_that_the_voltage_ignores_is_no_load(frame, assert_reads, name, values):
    density = {"J (A/cm²)": frame["I (A)"] / 100, name: values}
    assert_reads(frame.drop(columns="I (A)").assign(**density), frame, area_cm2=100.0)
    log = read_log(frame.assign(**{name: values}))
    assert {column.name: column.role for column in log.columns}[name] == "sensor"


def test_a_vaguely_named_current_is_used_if_the_voltage_answers(cycled, assert_reads):
    table = renamed(cycled, "U (V)", "LEM (A)").assign(**{"X (A)": 5 + np.sin(np.arange(120))})
    assert_reads(table, cycled)


def test_instruments_other_voltages_are_not_the_cells(frame, assert_reads):
    others = ["|Ewe|/V", "<Ece>/V", "control/V", "Potential applied (V)", "E_iR_Avg (V)"]
    table = frame.assign(**{name: around(0.4) for name in others})
    for name in ("<Ewe>/V", "Ecell/V", "WE(1).Potential (V)", "E_Stack (V)", "Ewe/V vs. SHE"):
        assert_reads(renamed(table, name), frame)


def test_a_count_of_cycles_is_the_axis_where_there_is_no_clock(frame):
    table = pd.DataFrame({"Cycle number": np.arange(1, 41), "Capacity (Ah)": around(1.1, 40)})
    log = read_log(table, LogSettings(target="Capacity"))
    assert (log.axis, log.start_h, log.last_h) == ("cycles", 1, 40)
    named = table.rename(columns={"Cycle number": "n"})
    assert (
        read_log(named, LogSettings(target="Capacity", time="n", time_unit="cycles")).last_h == 40
    )
    assert read_log(frame.assign(Cycle=np.arange(120))).axis == "h"
    with pytest.raises(UserError, match=r"data\.time_unit"):
        read_log(frame.rename(columns={"Time (h)": "time"}).assign(Cycle=np.arange(120)))
