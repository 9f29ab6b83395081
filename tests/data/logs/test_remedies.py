"""Each refusal names a setting, and that setting gives the right readings."""

import numpy as np
import pandas as pd
import pytest

from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

CASES = []


def case(function):
    """It writes a log from a frame, and returns it with the settings that mend it."""
    CASES.append(function)
    return function


def stamps(frame, start="2024-02-01"):
    return pd.Timestamp(start) + pd.to_timedelta(frame["Time (h)"], unit="h")


def from_zero(rows):
    return rows.assign(**{"Time (h)": rows["Time (h)"] - rows["Time (h)"].iloc[0]})


@case
def unknown_voltage(frame, save):
    return frame.rename(columns={"Utot (V)": "ET1"}), {"voltage": "ET1"}


@case
def two_voltages(frame, save):
    return frame.assign(**{"Stack (V)": 9.0}), {"voltage": "Utot"}


@case
def a_voltage_that_is_deaf_beside_cells(frame, save):
    frame["I (A)"] -= 50 * (frame.index % 8 > 3)
    frame["Utot (V)"] += 0.6 * (frame.index % 8 > 3)
    cells = {f"Cell {n} (V)": frame["Utot (V)"] / 5 for n in range(5)}
    return frame.drop(columns="Utot (V)").assign(Voltage=24.0, **cells), {"voltage": "none"}


@case
def two_currents(frame, save):
    return frame.assign(**{"Current (A)": 2.0}), {"current": "I (A)"}


@case
def a_signal_for_a_current(frame, save):
    table = frame.assign(**{"PT1 (mA)": 12 + np.sin(frame.index)})
    return table.drop(columns=frame.pop("I (A)").name), {"current": "none"}


@case
def unknown_time(frame, save):
    return frame.rename(columns={"Time (h)": "x"}), {"time": "x", "time_unit": "h"}


@case
def two_times(frame, save):
    return frame.assign(**{"Age (h)": frame["Time (h)"] + 90}), {"time": "Time (h)"}


@case
def no_time_unit(frame, save):
    return frame.rename(columns={"Time (h)": "Time"}), {"time_unit": "h"}


@case
def days_or_hundredths(frame, save):
    frame["Time (h)"] /= 2
    return frame.assign(**{"Time (h)": stamps(frame).dt.strftime("00:%H:%M:%S")}), {
        "time_unit": "d"
    }


@case
def dates_in_either_order(frame, save):
    frame["Time (h)"] = frame["Time (h)"] / 2 + 48 * (frame.index >= 60)
    written = stamps(frame).dt.strftime("%m/%d/%Y %H:%M:%S")
    return frame.assign(**{"Time (h)": written}), {"date_order": "mdy"}


@case
def names_in_either_order(frame, save):
    save(frame[:60], "log 05-03-2024.csv")
    return save(from_zero(frame[60:]), "log 02-06-2024.csv").parent, {"date_order": "dmy"}


@case
def local_and_zoned_parts(frame, save):
    save(frame.assign(**{"Time (h)": stamps(frame)})[:60], "part1.csv")
    zoned = frame.assign(**{"Time (h)": stamps(frame).dt.tz_localize("Asia/Tokyo")})
    return save(zoned[60:], "part2.csv").parent, {"timezone": "Asia/Tokyo"}


@case
def dated_and_undated_parts(frame, save):
    save(frame.assign(Date=stamps(frame))[:60], "part1.csv")
    return save(frame[60:], "part2.csv").parent, {"time": "Time (h)"}


@case
def thousands_or_decimals(frame, save):
    frame["Utot (V)"], frame["I (A)"] = frame["Utot (V)"].round(3), 70
    table = {"t (s)": frame.index * 900, "U (mV)": frame["Utot (V)"].map("{:.3f}".format), "I": 70}
    return save(pd.DataFrame(table), sep=";"), {"decimal": "comma"}


@case
def another_encoding(frame, save):
    names = ["时间(h)", "电压(V)", "电流(A)", "温度"]
    return save(frame.set_axis(names, axis=1), encoding="gb18030"), {"encoding": "gb18030"}


def workbook(save, **sheets):
    path = save("", "test.xlsx")
    with pd.ExcelWriter(path) as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)
    return path


@case
def a_curve_on_another_sheet(frame, save):
    curve = frame.assign(**{"Time (h)": frame["Time (h)"] / 100})
    return workbook(save, Log=frame, Curve=curve), {"sheet": "Log"}


@case
def a_stack_on_each_sheet(frame, save):
    return workbook(save, FC1=frame, FC2=frame * 0.9), {"sheet": "FC1"}


@case
def a_serial_number_that_was_retyped(frame, save):
    return frame.assign(Serial=["A17"] * 60 + ["A-17"] * 60), {"stack": "none"}


@case
def a_recovery_between_unnumbered_files(frame, save):
    frame.loc[60:, "Utot (V)"] += 0.05
    save(frame[:60], "first.csv")
    return save(from_zero(frame[60:]), "second.csv").parent, {"stack": "none"}


@case
def parts_named_like_stacks(frame, save):
    save(frame[:60], "cell1.csv")
    return save(from_zero(frame[60:]), "cell2.csv").parent, {"stack": "none"}


@case
def two_logging_rates(frame, save):
    frame.loc[100:, "Time (h)"] = 25 + np.arange(20)
    save(frame[:100], "fast.csv")
    return save(from_zero(frame[100:]), "slow.csv").parent, {"stack": "none"}


@case
def a_sensor_that_dies(frame, save):
    dead = [frame.assign(**{"Time (h)": frame["Time (h)"] + h, "Utot (V)": -999}) for h in (30, 60)]
    return pd.concat([frame, *dead]), {"end_h": 30.0}


@pytest.mark.parametrize("write", CASES)
def test_the_remedy_works(frame, save, assert_reads, write):
    source, remedy = write(frame, save)
    with pytest.raises(UserError, match=rf"data\.{next(iter(remedy))}\b"):
        read_log(source)
    assert_reads(source, frame, **remedy)


def test_narrowing_the_path_works(frame, simulated, save, tmp_path, assert_reads):
    for name, rows in {"A_1": frame[:60], "A_2": frame[60:], "B_1": simulated(seed=1)}.items():
        save(rows, f"{name}.csv")
    with pytest.raises(UserError, match=r"Narrow data\.path"):
        read_log(tmp_path)
    assert_reads(tmp_path / "A_*", frame)


def test_an_unknown_zone_is_named(frame):
    with pytest.raises(UserError, match=r"data\.timezone is 'Mars/Olympus'"):
        read_log(frame, LogSettings(timezone="Mars/Olympus"))
