import numpy as np
import pandas as pd
import pytest

from fcjax.data.health.derive import read_record, to_record
from fcjax.data.health.description import describe
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings

CHECK_UPS = {
    "regular": np.arange(9) * 125.0,
    "late start": 100 + np.arange(9) * 250.0,
    "never quite on time": np.arange(9) * 168.0 + [0, -3, 4, 9, -8, 2, 0, -11, 5],
    "irregular": np.array([0, 48, 185, 348, 515, 658, 823, 991, 1154.0]),
    "ever rarer": np.array([0, 24, 50, 100, 200, 300, 500, 750, 1000.0]),
}


def table(time_h):
    return pd.DataFrame({"Time (h)": time_h, "Voltage (V)": 3.3 - 1e-4 * time_h, "I (A)": 70.0})


@pytest.mark.parametrize("time_h", CHECK_UPS.values(), ids=CHECK_UPS)
def test_nine_check_ups_keep_their_readings_and_their_hours(time_h):
    record = read_record(table(time_h))
    read = np.isfinite(record.values)
    np.testing.assert_allclose(record.values[read], table(time_h)["Voltage (V)"])
    assert record.load_h.sum() == pytest.approx(np.ptp(time_h), rel=0.02)
    slope = np.polyfit(record.operating_h[read], record.values[read], 1)[0]
    assert slope == pytest.approx(-1e-4, rel=0.02)
    assert (len(record.starts_h), record.findings) == (1, ())
    np.testing.assert_array_equal(
        read_record(table(time_h), step_h=record.step_h).values, record.values
    )


@pytest.mark.parametrize(("pace_h", "step_h"), [(0.01, 1), (1, 1), (2, 2), (9.5, 9.5), (24, 24)])
def test_the_step_is_an_hour_or_the_pace(pace_h, step_h):
    record = read_record(table(np.arange(min(1500, 9000 // pace_h)) * pace_h))
    assert record.step_h == step_h and np.isfinite(record.values).all()


def test_missing_days_are_a_stop_in_a_diary_but_not_on_an_hour_meter():
    time_h = 24.0 * np.delete(np.arange(60), range(20, 30))
    dates = pd.Timestamp("2025-01-13") + pd.to_timedelta(time_h, "h")
    dated = table(time_h).drop(columns="Time (h)").assign(Date=dates)
    assert read_record(table(time_h)).operating_h[-1] == 59 * 24
    assert read_record(dated).operating_h[-1] == 49 * 24


def test_the_zsw_record_has_a_row_for_each_cycle(real_data):
    path = real_data / "zsw/voltage_at_221A.csv"
    record, written = read_record(path), pd.read_csv(path)
    assert record.step_h == pytest.approx(9.52, abs=0.01)
    np.testing.assert_allclose(record.values[np.isfinite(record.values)], written["Voltage (V)"])
    assert record.load_h.sum() == pytest.approx(np.ptp(written["Time (h)"]), abs=10)


@pytest.mark.parametrize("first_h, offset_h", [(0, None), (3000, None), (3000, 3000)])
def test_a_clock_that_starts_late_is_remarked_on_unless_the_age_is_given(first_h, offset_h):
    log = read_log(table(first_h + CHECK_UPS["regular"]), LogSettings(age_offset_h=offset_h))
    said = " ".join(describe(log, to_record(log)))
    assert ("data.age_offset_h" in said) == bool(first_h and not offset_h)
