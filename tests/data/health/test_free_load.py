"""Simulated vehicles: a load that is never held, the weather, and dates."""

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.ageing.status import status_at
from fcjax.data.health.levels import rated_load
from fcjax.simulate.cycle import polarisation

LOG, TRUTH = fcjax.simulate_vehicle(150, 1, first_day="2026-02-01")
RECORD = fcjax.read_record(LOG, cells=TRUTH.cells)


def rate_over_truth(log, truth=TRUTH, **settings):
    record = fcjax.read_record(log, cells=truth.cells, **settings)
    status = status_at(record, record.end_h)
    true = truth.irreversible_per_h(record.reference_current)
    return status.rates.irreversible.times(1 / true), {found.kind for found in status.findings}


def test_a_warming_spring_is_corrected_without_an_alarm_and_cold_starts_leave_no_dips():
    rate, kinds = rate_over_truth(LOG)
    assert 0.7 < rate.low < 1 < rate.high < 1.35 and not kinds
    assert np.nanmax(np.abs(RECORD.values - np.nanmedian(RECORD.values))) < 3
    assert RECORD.in_a_cycle and not len(fcjax.detect_recoveries(RECORD))


def test_a_new_set_point_is_an_alarm_all_the_same():
    hotter, log = 8.0 * (LOG["Timestamp"] > "2026-05-01"), LOG.copy()
    log["Coolant inlet temperature (°C)"] += hotter
    log["Stack voltage (V)"] += TRUTH.cells * 8e-4 * hotter * (log["Current (A)"] / 300) ** 0.5
    rate, kinds = rate_over_truth(log)
    assert kinds == {"condition_changed"} and rate.per_h == pytest.approx(1, abs=0.2)


def test_a_vehicle_s_new_stack_starts_a_new_life():
    worn, _ = fcjax.simulate_vehicle(120, 1, rate_uv_per_h=15)
    new, _ = fcjax.simulate_vehicle(30, 2, first_day="2026-05-08")
    kinds = rate_over_truth(pd.concat([worn, new], ignore_index=True))[1]
    assert kinds == {"stack_replaced", "too_short"}


def test_a_rated_current_that_is_never_reached_has_a_wider_interval_about_the_truth():
    city, truth = fcjax.simulate_vehicle(150, 2, mean_current=90)
    city = city[city["Current (A)"] < 200]
    near, far = (rate_over_truth(city, truth, reference_current=i)[0] for i in (100, 330))
    assert far.low < 1 < far.high and far.high - far.low > near.high - near.low
    with pytest.raises(fcjax.UserError, match="runs at up to 200 A"):
        fcjax.read_record(city, reference_current=1000)


def test_with_no_temperature_the_season_is_unknown_until_the_second_year():
    rate, kinds = rate_over_truth(LOG.iloc[:, :3])
    assert kinds >= {"season_unknown"} and rate.low < 1 < rate.high
    log, truth = fcjax.simulate_vehicle(600, 3, trips=1)
    rate, kinds = rate_over_truth(log.iloc[::3, :3], truth)
    assert not kinds and 0.85 < rate.low < rate.high < 1.15


def test_the_reference_is_round_and_moves_only_with_the_duty():
    rng = np.random.default_rng(0)
    loads = 100 * rng.lognormal(0, 0.4, 2000) * np.repeat([1, 1.3, 0.3, 0.3], 500)
    holds = pd.DataFrame({"load": loads, "hours": 1.0})
    assert {rated_load(holds[:rows]) for rows in range(201, 1000, 37)} == {120}
    assert rated_load(holds) == 40


def test_the_curve_is_the_stacks_own_and_no_later_reading_changes_the_past():
    first = {
        load: np.nanmedian((RECORD.values + x)[:200]) for load, x in RECORD.other_loads.items()
    }
    loads = np.array(list(first))
    warmer = 8e-4 * (62 + 0.03 * loads + 2 - 70) * (loads / 300) ** 0.5
    true = polarisation(loads) + 0.045 * np.log((1.3 + loads / 400) / 2) + warmer - 0.003
    assert np.array(list(first.values())) / TRUTH.cells == pytest.approx(true, abs=0.006)
    later = LOG["Timestamp"] >= LOG["Timestamp"][0] + pd.Timedelta(hours=1500)
    changed = LOG.assign(**{"Stack voltage (V)": LOG["Stack voltage (V)"] - 9 * later})
    np.testing.assert_allclose(
        fcjax.read_record(changed).before(1500).values, RECORD.before(1500).values
    )


def test_a_thermometer_that_fails_later_changes_nothing_before():
    log, as_of_h = LOG.iloc[:, :3], 1000
    outside = LOG["Coolant inlet temperature (°C)"].rolling(600, min_periods=1).mean() - 55
    early = log["Timestamp"] < log["Timestamp"][0] + pd.Timedelta(hours=as_of_h + 1)
    sound, failed = (
        fcjax.read_record(log.assign(**{"Ambient temperature (°C)": each})).before(as_of_h)
        for each in (outside, outside.where(early))
    )
    assert sound.conditions == ("Ambient temperature (°C)",)
    np.testing.assert_allclose(failed.values, sound.values, rtol=1e-9)


def test_the_dates_of_a_parked_vehicle_count_from_the_end_of_its_log():
    days = LOG["Timestamp"].iloc[-1] + pd.to_timedelta(np.arange(1, 60 * 24 + 1), "h")
    rest = LOG.iloc[[-1] * len(days)].assign(Timestamp=days, **dict.fromkeys(LOG.columns[1:3], 0.0))
    parked = fcjax.read_record(pd.concat([LOG, rest]), cells=TRUTH.cells)
    assert pd.Timestamp(status_at(parked, parked.end_h).calendar[0]) == days[-1]
    assert parked.before(1000).stood_h == 0


def test_a_fleet_has_one_rated_point_for_each_area_and_gives_dates():
    truck = fcjax.simulate_vehicle(150, 4, first_day="2026-02-01", mean_current=280)[0]
    done = fcjax.run({"bus": LOG, "truck": truck}, "fleet", {"data.cells": TRUTH.cells})
    table = done.tables["fleet"].set_index("stack")
    assert set(table["reference_current"]) == {RECORD.reference_current}
    assert table["at_present_rate_h"].max() < 1.25 * table["at_present_rate_h"].min()
    days = (pd.Timestamp(table["q50_date"]["bus"]) - LOG["Timestamp"].iloc[-1]).days
    assert days * len(LOG) / 60 / 150 == pytest.approx(table["q50_h"]["bus"], rel=0.02)
    assert str(done).split("\n")[1].startswith("Act first on") and "takes 5 stacks" in str(done)


def around_the_clock(days=60):
    """The first days, and the same with a blank row for each minute that the logger slept."""
    log = LOG[LOG["Timestamp"] < LOG["Timestamp"][0] + pd.Timedelta(days=days)]
    return log, log.set_index("Timestamp").asfreq("min").reset_index()


@pytest.mark.parametrize("offset, volts", [(1.0, 0.0), (12.0, 0.0), (12.0, 0.4)])
def test_a_current_sensor_s_offset_at_rest_is_no_load(offset, volts):
    clean, log = around_the_clock()
    noise = np.random.default_rng(0).normal(1, 0.05, (2, len(log)))
    rest = {"Current (A)": offset * noise[0], "Stack voltage (V)": volts * noise[1]}
    record, expected = map(fcjax.read_record, (log.fillna(pd.DataFrame(rest)), clean))
    assert record.run_h == pytest.approx(expected.run_h, rel=0.01)
    assert record.reference_current == expected.reference_current and not record.findings
    assert len(record.starts_h) == pytest.approx(len(expected.starts_h), rel=0.05)


def test_no_voltage_under_a_real_load_still_counts_as_hours():
    log = around_the_clock()[0]
    dead = log.assign(**{"Stack voltage (V)": log["Stack voltage (V)"] * (log.index % 9000 > 900)})
    assert fcjax.read_record(dead).run_h == pytest.approx(fcjax.read_record(log).run_h, rel=0.04)


def test_nights_that_an_export_filled_with_the_last_reading_are_stops():
    clean, log = around_the_clock()
    clean = clean[clean["Current (A)"] > 0]
    record = fcjax.read_record(
        log.where(log["Current (A)"] > 0).ffill().dropna().assign(Timestamp=log["Timestamp"])
    )
    assert record.in_a_cycle
    hours = clean["Timestamp"].dt.floor("h").nunique()  # a shorter stop cannot be seen
    assert record.run_h == pytest.approx(hours, rel=0.15)


def test_one_day_shows_no_cycle_and_so_no_lasting_loss():
    day = around_the_clock(0.25)[0]
    record = fcjax.read_record(
        day.assign(Timestamp=day["Timestamp"][0] + day.index * pd.Timedelta("2min"))
    )
    assert record.other_loads and not record.in_a_cycle
    assert status_at(record, record.end_h).rates.maybe_reversible


def test_a_bench_whose_logger_freezes_daily_keeps_its_hours():
    time_h = np.arange(0, 400, 0.05)
    volts, amperes = np.random.default_rng(0).normal([[3.3], [70]], [[2e-3], [0.1]], (2, 8000))
    log = pd.DataFrame({"U (V)": volts - 1e-4 * time_h, "I (A)": amperes})
    record = fcjax.read_record(
        log[time_h % 24 < 20].reindex(log.index).ffill().assign(**{"Time (h)": time_h})
    )
    assert record.masks["frozen"].sum() >= 60 and record.run_h == pytest.approx(400)


def test_a_vehicle_s_frozen_readings_have_no_value():
    log, columns = around_the_clock()[0].copy(), LOG.columns[1:]
    first = log.index[log["Current (A)"] > 200][4000]
    log.loc[first : first + 600, columns] = log.loc[first, columns].to_numpy(float)
    record = fcjax.read_record(log)
    assert [found.kind for found in record.findings] == ["logger_frozen"]
    assert record.masks["frozen"].sum() >= 8
