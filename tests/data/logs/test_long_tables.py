"""One channel a row, and channels that were logged at different times."""

import numpy as np
import pandas as pd
import pytest

from fcjax.data.health.derive import read_record
from fcjax.data.logs.columns.stacks import SeveralStacksError
from fcjax.data.logs.reading import read_log
from fcjax.errors import UserError

NAMES = {"Utot (V)": "voltage", "I (A)": "current", "T (°C)": "coolant"}


def long_form(frame):
    stamps = pd.Timestamp("2024-05-03", tz="UTC") + pd.to_timedelta(frame["Time (h)"], unit="h")
    wide = frame[list(NAMES)].rename(columns=NAMES).assign(Time=stamps)
    return wide.melt("Time", var_name="Series", value_name="Value")


@pytest.mark.parametrize("order", [["Series", "Time"], ["Time", "Series"]])
@pytest.mark.parametrize("oldest_first", [True, False])
def test_grafanas_series_as_rows(cycled, save, assert_reads, assert_same, order, oldest_first):
    table = long_form(cycled).sort_values(order, ascending=oldest_first)
    path = save("sep=;\n" + table[["Series", "Time", "Value"]].to_csv(index=False, sep=";"))
    assert_reads(table, cycled)
    assert_same(read_record(path), read_record(cycled.rename(columns={"T (°C)": "coolant"})))


def test_influxdbs_annotated_csv(frame, save, assert_reads):
    text = ""
    for number, (field, rows) in enumerate(long_form(frame).groupby("Series")):
        text += "#group,false,false,true,true,false,false,true,true,true\n"
        text += f"#datatype,string,long,{'dateTime:RFC3339,' * 3}double,string,string,string\n"
        text += "#default,mean,,,,,,,,\n"
        text += ",result,table,_start,_stop,_time,_value,_field,_measurement,host\n"
        span = "2024-05-01T00:00:00Z,2024-06-01T00:00:00Z"
        for time, value in zip(rows["Time"], rows["Value"], strict=True):
            text += f",,{number},{span},{time:%Y-%m-%dT%H:%M:%SZ},{value},{field},bench,pc1\n"
        text += "\n"
    assert_reads(save(text), frame)


def test_units_in_a_column_or_in_the_cells(frame, save, assert_reads):
    table = long_form(frame.assign(**{"Utot (V)": (1e3 * frame["Utot (V)"]).round(1)}))
    units = table["Series"].map({"voltage": "mV", "current": "A", "coolant": "°C"})
    assert_reads(save(table.assign(Unit=units, Quality=["Good", "Fair"] * 180)), frame)
    assert_reads(save(table.assign(Value=table["Value"].astype(str) + " " + units)), frame)


def test_a_tag_splits_a_channel_into_cells_or_stacks(frame, assert_reads):
    table = long_form(frame)
    volts = table[table["Series"] == "voltage"]
    cells = [volts.assign(Value=volts["Value"] / 5, cell=n) for n in range(1, 6)]
    assert_reads(pd.concat([table.drop(volts.index), *cells]), frame)
    with pytest.raises(SeveralStacksError, match="'FC1', 'FC2'"):
        read_log(pd.concat([table.assign(stack="FC1"), table.assign(stack="FC2")]))
    with pytest.raises(UserError, match="'north voltage', 'south voltage'"):
        read_log(pd.concat([table.assign(host="north"), table.assign(host="south", Value=3.0)]))


def test_channels_with_unknown_names_can_be_named(frame, assert_reads):
    table = long_form(frame).replace({"Series": {"voltage": "ET101", "current": "IT102"}})
    with pytest.raises(UserError, match=r"'ET101'.*data\.voltage"):
        read_log(table)
    assert_reads(table, frame, voltage="ET101", current="IT102")


@pytest.mark.parametrize("late_s", [-20, 0, 3])
@pytest.mark.parametrize("in_time_order", [True, False])
def test_each_channel_in_rows_of_its_own(cycled, save, assert_reads, late_s, in_time_order):
    changes = cycled[["Time (h)", "I (A)"]].round({"I (A)": 0})
    changes = changes[changes["I (A)"].diff() != 0]  # logged only when it changes
    changes["Time (h)"] += late_s / 3600
    table = pd.concat([cycled[["Time (h)", "Utot (V)"]], changes])
    table = table.sort_values("Time (h)", kind="stable") if in_time_order else table
    assert_reads(save(table), cycled.round({"I (A)": 0}))


def test_a_time_column_for_each_channel(cycled, save, assert_reads):
    slow = cycled[["Time (h)", "I (A)"]][::4].reset_index(drop=True)
    table = pd.concat([cycled[["Time (h)", "Utot (V)"]], slow], axis=1)
    assert_reads(save(table), cycled.assign(**{"I (A)": np.repeat(slow["I (A)"].to_numpy(), 4)}))
