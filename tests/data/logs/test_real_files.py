import numpy as np
import pandas as pd
import pytest

from fcjax.ageing.rates import degradation_rates
from fcjax.data.health.derive import read_record, to_record
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError


@pytest.mark.parametrize("stack", ["FC1", "FC2"])
def test_hourly_values_come_through_unchanged(real_data, stack):
    path = real_data / f"phm2014/{stack}_hourly.csv"
    table, log = pd.read_csv(path, float_precision="round_trip"), read_log(path)
    for as_of_h in (20.0, 550.0, None):
        record = to_record(log, as_of_h)
        np.testing.assert_array_equal(record.time_h, table["Time (h)"])
        np.testing.assert_array_equal(record.values, table["Utot (V)"])
        np.testing.assert_equal(record.sensors, {n: table[n].to_numpy() for n in table.columns[2:]})
    assert (len(log.levels), record.area_cm2, record.load_h.sum()) == (1, 100, len(table))
    power = read_record(path, target="power")
    np.testing.assert_array_equal(power.values, table["Utot (V)"] * table["I (A)"])


def test_the_csv_and_the_workbook_of_one_part_agree(real_data, assert_same):
    path = real_data / "phm2014/FC1_Ageing_part3.csv"
    table, record = pd.read_csv(path, encoding="latin-1"), read_record(path)
    np.testing.assert_allclose(
        record.values, table.groupby(table["Time (h)"] // 1).mean()["Utot (V)"]
    )
    assert (record.cells, len(record.sensors)) == (5, 18)
    assert "TinH2 (°C)" in record.sensors
    assert_same(read_record(path.with_suffix(".xlsx")), record)


def test_two_logging_rates_give_one_irreversible_rate(real_data):
    recoveries_h = [36, 182, 343, 506, 667, 831]
    fine, hourly = (
        degradation_rates(read_record(real_data / f"phm2014/FC2_{rate}.csv"), recoveries_h)
        for rate in ("6min", "hourly")
    )
    assert fine.irreversible.per_h == pytest.approx(hourly.irreversible.per_h, rel=0.1)


@pytest.mark.parametrize("source", ["phm2014", "phm2014/FC2*"])
def test_different_records_are_not_joined(real_data, source):
    with pytest.raises(UserError, match=r"data\.path"):
        read_log(real_data / source)


def test_greenlight(real_data):
    log = read_log(real_data / "benches/greenlight_emerald.csv")
    chosen = {c.role: (c.name, c.unit) for c in log.columns}
    assert (chosen["voltage"], chosen["current"]) == (("voltage", "V"), ("current", "A"))
    assert (log.rows, len(log.columns), log.last_h * 3600) == (18, 359, pytest.approx(17))
    assert (to_record(log).cells, to_record(log).area_cm2) == (1, 25)


def test_biologic(real_data):
    path = real_data / "benches/biologic_export.txt"
    log, table = read_log(path), pd.read_csv(path, sep="\t")
    np.testing.assert_allclose(log.overview.time_h, table["time/s"] / 3600)
    np.testing.assert_allclose(log.overview.voltage, table["Ewe/V"])
    np.testing.assert_allclose(log.overview.current, table["I/mA"] / 1e3)


def test_drive_cycle(real_data):
    path = real_data / "benches/drive_cycle_46_min.csv"
    with pytest.raises(UserError, match=r"data\.time_unit"):
        read_log(path)
    log, table = read_log(path, LogSettings(time_unit="s")), pd.read_csv(path)
    assert (log.rows, len(log.levels)) == (2735, 8)
    assert to_record(log).reference_current == pytest.approx(table["current"].max(), rel=0.01)


def test_semicolons_and_decimal_commas(real_data):
    path = real_data / "benches/phm_semicolon_4_rows.csv"
    log, table = read_log(path), pd.read_csv(path, sep=";", decimal=",")
    np.testing.assert_allclose(
        to_record(log).values, table["Utot (V)"].to_numpy().reshape(2, 2).mean(1)
    )
    assert to_record(log).cells == 5


@pytest.mark.parametrize(
    ("name", "rows", "second"),
    [
        ("decimal_commas", 10, (30, 0.499669, 1.40441e-8)),
        ("two_tables", 11, (0.6, 0.385265, 4.59059e-6)),
    ],
)
def test_gamry(real_data, name, rows, second):
    log = read_log(real_data / f"benches/gamry_{name}.dta")
    time_h, volts, amperes = (column[1] for column in log.overview)
    assert (log.rows, (3600 * time_h, volts, amperes)) == (rows, pytest.approx(second))
    assert np.isfinite(to_record(log).values).all()


def test_a_fleet_is_no_record(real_data):
    with pytest.raises(UserError, match=r"'unit'.*'CS2_35', 'CS2_36'"):
        read_log(real_data / "fleets/calce.csv", LogSettings(target="Capacity (Ah)"))
