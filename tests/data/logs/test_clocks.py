"""One test's time, written in many ways."""

import numpy as np
import pandas as pd
import pytest

from fcjax.data.logs.formats import typed_files
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings

START = pd.Timestamp("2024-05-13 09:00")


def stamps(frame):
    return START + pd.to_timedelta(frame["Time (h)"], unit="h").dt.round("ms")


def timed(frame, **columns):
    return frame.drop(columns="Time (h)").assign(**columns)


@pytest.mark.parametrize(
    "form",
    [
        "{0.days}:{0.hours:02}:{0.minutes:02}:00",
        "{0.days:02}:{0.hours:02}:{0.minutes:02}:00",
        "{0.days}d {0.hours:02}:{0.minutes:02}:00.0",
        "{0.days}.{0.hours:02}:{0.minutes:02}:00",
        "{0.days} days, {0.hours}:{0.minutes:02}:00",
        "{0.days}d {0.hours}h {0.minutes}m 0s",
        "P{0.days}DT{0.hours}H{0.minutes}M0S",
    ],
)
def test_durations_with_days(frame, save, assert_reads, form):
    elapsed = [form.format((stamp - START).components) for stamp in stamps(frame)]
    assert_reads(save(timed(frame, Elapsed=elapsed)), frame)


@pytest.mark.parametrize(
    "form",
    [
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%Y%m%d_%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d_%H-%M-%S",
        "%d.%m.%Y %H.%M.%S",
        "%H:%M:%S %d/%m/%Y",
        "%a %b %d %H:%M:%S %Y",
        "%m/%d/%Y, %I:%M:%S\u202f%p",
        "%Y-%m-%d %H:%M:%S:000",
        "%H:%M:%S:000",
    ],
)
def test_ways_to_write_a_stamp(frame, save, assert_reads, form):
    table = timed(frame, Timestamp=stamps(frame).dt.strftime(form))
    shift = 9 * (form == "%H:%M:%S:000")  # a time of day alone counts from midnight
    assert_reads(save(table, sep=";"), frame.assign(**{"Time (h)": frame["Time (h)"] + shift}))


@pytest.mark.parametrize(
    ("name", "epoch", "unit"),
    [
        ("Time (s)", "1904-01-01", "s"),
        ("Timestamp", "1904-01-01", "s"),
        ("Date", "1899-12-30", "D"),
        ("datenum", None, "D"),
    ],
)
def test_epochs(frame, assert_reads, name, epoch, unit):
    if epoch:
        numbers = (stamps(frame) - pd.Timestamp(epoch)) / pd.Timedelta(1, unit)
    else:
        numbers = START.toordinal() + 366 + (9 + frame["Time (h)"]) / 24
    assert_reads(timed(frame, **{name: numbers, "Test_Time": frame.index}), frame)


def test_a_date_and_its_time_of_day(frame, save, assert_reads, monkeypatch):
    day, clock = stamps(frame).dt.strftime("%d.%m.%Y"), stamps(frame).dt.strftime("%H:%M:%S")
    elapsed = [f"{int(hours)}:{int(hours % 1 * 60):02}:00" for hours in frame["Time (h)"]]
    for columns in (
        {"Date": day, "Time": clock.str.replace(":", ".")},
        {"Date": day.mask(day.duplicated(), ""), "Time": clock},
        {"Date": day.mask(frame.index > 0, ""), "Time": clock},
        {"Date": stamps(frame).dt.strftime("%Y%m%d"), "Time": clock},
        {"Date": (stamps(frame) - pd.Timestamp("1899-12-30")).dt.days, "Time": clock},
        {"Step time": "0:00:10", "Date": day, "Elapsed": elapsed, "Time": clock},
        {"Date": day, "Time": elapsed},
    ):
        assert_reads(save(timed(frame, **columns)), frame)
    assert_reads(timed(frame, Date=day, Time=elapsed)[:80], frame[:80])


def test_a_stamp_in_several_fields(frame, save, assert_reads):
    at = stamps(frame).dt
    fields = {
        "Year": at.year,
        "Month": at.month,
        "Day": at.day,
        "Hour": at.hour,
        "Minute": at.minute,
    }
    assert_reads(timed(frame, **fields), frame)
    assert_reads(save(timed(frame, Time=stamps(frame)).to_string(index=False) + "\n"), frame)


def test_a_steps_clock_and_one_that_pauses_yield(frame, assert_reads):
    seconds = 3600 * frame["Time (h)"]
    stepped = {"Time (s)": seconds.where(seconds < 4e4, seconds % 9000), "Test (s)": seconds}
    assert_reads(timed(frame, **stepped), frame)
    paused = seconds - (seconds - 36_000).clip(0, 18_000)
    assert_reads(timed(frame, **{"Run time (s)": paused, "Time (s)": seconds}), frame)


def test_rows_that_share_a_coarse_stamp_are_spread_over_it(simulated, assert_reads, monkeypatch):
    monkeypatch.setattr(typed_files, "BLOCK_VALUES", 1)
    frame = simulated(hours=2, interval_h=1 / 420)
    assert_reads(timed(frame, Time=stamps(frame).dt.floor("min")), frame)


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
def test_a_stamp_with_a_zone_is_never_shifted(simulated, save, assert_reads, start):
    frame = simulated(hours=48)
    frame = frame[~frame["Time (h)"].between(26, 26.9)]  # an hour's gap on the night of the change
    utc = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(frame["Time (h)"], unit="h")
    local = utc.dt.tz_convert("Europe/Berlin")
    for written in (
        utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        local.dt.strftime("%Y-%m-%d %H:%M:%S%z"),
        local.dt.strftime("%Y-%m-%d %H:%M:%S %Z"),
        (utc - pd.Timestamp(0, tz="UTC")).dt.total_seconds(),
    ):
        for zone in (None, "America/Chicago"):
            assert_reads(save(timed(frame, Timestamp=written)), frame, timezone=zone)
    assert_reads(timed(frame, Timestamp=utc.dt.tz_localize(None)), frame)


def test_the_repeated_hour_may_span_blocks_and_files(simulated, save, tmp_path, assert_reads):
    frame = simulated(hours=6, interval_h=1 / 60)
    start = pd.Timestamp("2024-10-27", tz="Europe/Berlin")
    local = (start + pd.to_timedelta(frame.index, unit="min")).tz_localize(None)
    for number, first in enumerate(range(0, 360, 100)):
        save(timed(frame, Time=local)[first : first + 100], f"part{number}.csv")
    assert_reads(tmp_path, frame, timezone="Europe/Berlin")
    log = read_log(timed(frame, Time=local), LogSettings())
    assert log.last_h == pytest.approx(np.max(frame["Time (h)"]) - 1)
    assert any("data.timezone" in note for note in log.notes)
