import numpy as np
import pytest

from fcjax.data.health.derive import read_record, to_record
from fcjax.data.health.description import describe
from fcjax.data.logs.reading import read_log
from fcjax.errors import UserError

BAD = ["", "ERR", "#N/A", "-999", "9999", "9.9e37", "inf", "0", "4.99", "850", "-1"]


@pytest.mark.parametrize("interval_h", [1.0, 0.1])
@pytest.mark.parametrize("bad", BAD)
def test_a_bad_voltage_is_as_good_as_none(simulated, save, bad, interval_h):
    frame = simulated(60, interval_h)
    rows = [0, 7, 8, 33, len(frame) - 1]
    expected = frame["Utot (V)"].drop(index=rows).groupby((frame["Time (h)"] + 1e-9) // 1).mean()
    frame = frame.astype({"Utot (V)": object})
    frame.loc[rows, "Utot (V)"] = bad
    log = read_log(save(frame))
    record = to_record(log)
    np.testing.assert_allclose(record.values, expected.reindex(range(60)))
    assert record.load_h.sum() == pytest.approx(60)
    assert any(
        "set aside" in said or "no value" in said for said in (*log.notes, *describe(log, record))
    )


@pytest.mark.parametrize("interval_h", [1.0, 0.1])
@pytest.mark.parametrize("bad", [np.nan, -999, 9999, 5000, 1e20])
def test_a_bad_current_or_sensor_moves_nothing(simulated, bad, interval_h):
    frame = simulated(60, interval_h)
    clean = read_record(frame)
    frame.loc[[3, 20], "I (A)"] = bad
    frame.loc[[5, 41], "T (°C)"] = bad
    record = read_record(frame)
    assert record.reference_current == pytest.approx(70, abs=0.05)
    assert (record.load_h.sum(), len(record.starts_h)) == (60, 1)
    assert np.nanmax(np.abs(record.values - clean.values)) < 0.001
    assert np.nanmax(np.abs(record.sensors["T (°C)"] - 55)) < 4


@pytest.mark.parametrize("has_current", [True, False])
@pytest.mark.parametrize("volts", [0.0, 0.02, 4.9])
def test_a_shutdown_or_an_open_circuit_hold_is_a_stop(simulated, has_current, volts):
    frame = simulated(60, 0.05)
    stopped = frame["Time (h)"].between(19.99, 29.99)
    frame.loc[stopped, "Utot (V)"] = volts
    frame.loc[stopped, "I (A)"] = np.random.default_rng(0).normal(0.1, 0.1, stopped.sum())
    record = read_record(frame if has_current else frame.drop(columns="I (A)"))
    assert record.time_h.tolist() == [*range(20), *range(30, 60)]
    assert (record.starts_h.tolist(), record.rests_h.tolist()) == ([0, 30], [30])
    assert np.abs(record.values - (3.3 - 5e-4 * record.time_h)).max() < 0.003


def test_real_dips_and_deep_ageing_stay(simulated):
    frame = simulated(400, 1.0)
    frame["Utot (V)"] *= np.linspace(1, 0.65, 400)
    frame.loc[100:102, "Utot (V)"] *= 0.94
    np.testing.assert_array_equal(read_record(frame).values, frame["Utot (V)"])


def test_a_failed_cell_is_believed_once_it_lasts(simulated):
    frame = simulated(100, 1.0)
    frame.loc[70:, "Utot (V)"] *= 0.8
    np.testing.assert_array_equal(read_record(frame).values[77:], frame["Utot (V)"][77:])


def test_dead_and_constant_sensors_are_dropped_and_named(frame):
    log = read_log(frame.assign(Stuck=4.2, Dead=np.nan, Unplugged=-999.0, Note="fine"))
    assert set(to_record(log).sensors) == {"I (A)", "T (°C)"}
    roles = {column.name: column.role for column in log.columns}
    assert [roles[name] for name in ("Stuck", "Dead", "Note")] == ["constant", "empty", "text"]
    assert any("'Stuck', 'Dead', 'Unplugged'" in note for note in log.notes)


def test_a_dead_current_sensor_can_be_ignored(frame):
    log = read_log(frame.assign(**{"I (A)": 0.0}))
    with pytest.raises(UserError, match=r"data\.current=none"):
        to_record(log)
    record = read_record(frame.assign(**{"I (A)": 0.0}), current="none")
    np.testing.assert_allclose(record.values, read_record(frame).values)


def test_rows_that_stay_blank_are_a_stop_but_one_blank_row_is_not(simulated):
    frame = simulated(60, 0.01)
    frame.iloc[[500, *range(2000, 3000)], 1:] = np.nan
    record = read_record(frame)
    assert record.load_h.sum() == pytest.approx(50, abs=0.1)
    assert (record.starts_h.tolist(), record.rests_h.tolist()) == ([0, 30], [30])
