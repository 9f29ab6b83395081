"""Hours under load that a simulated log does not show."""

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.ageing.status import status_at

LOG, TRUTH = fcjax.simulate_vehicle(days=210)
RUN_H = fcjax.read_record(LOG).run_h
WEEK = (LOG["Timestamp"] - LOG["Timestamp"].iloc[0]).dt.days // 7
KEPT = ~(WEEK % 5).isin([1, 3])
METER_H = 3000 + np.linspace(0, RUN_H, len(LOG))


def status_of(log, **settings):
    record = fcjax.read_record(log, **settings)
    return status_at(record, record.end_h)


WHOLE = status_of(LOG).rates.irreversible.per_h


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("Betriebsstunden", np.floor(METER_H)),
        ("Stack run time (s)", 3600 * METER_H),
        ("FC_hours", np.where(np.arange(len(LOG)) % 7, np.nan, METER_H.round(1))),
    ],
)
def test_a_meter_gives_the_age_and_the_rate(name, counts):
    status = status_of(LOG.assign(**{name: counts})[KEPT])
    assert status.age_h == pytest.approx(3000 + RUN_H, rel=0.003)
    assert status.rates.irreversible.per_h == pytest.approx(WHOLE, rel=0.08)
    assert name not in status.past.sensors


def test_with_no_meter_the_gaps_are_named_and_the_interval_allows_for_them():
    status = status_of(LOG[KEPT])
    assert status.rates.irreversible.low < WHOLE < status.rates.irreversible.high
    assert "may hide running" in " ".join(status.past.notes)
    assert "may hide running" not in " ".join(fcjax.read_record(LOG[WEEK < 8]).notes)


def test_a_trip_timer_is_no_meter():
    trip = (LOG["Timestamp"].diff() > pd.Timedelta("10min")).cumsum()
    log = LOG.assign(
        **{"Run time (h)": 5 + METER_H - pd.Series(METER_H).groupby(trip).transform("first")}
    )
    assert fcjax.read_record(log).age_offset_h == 0
    with pytest.raises(fcjax.UserError, match="does not keep counting"):
        fcjax.read_record(log, hour_meter="Run time")


def test_a_gap_that_is_open_at_the_origin_has_no_hours_yet():
    log = LOG.assign(**{"Operating hours": METER_H})[KEPT]
    origin_h = 24 * 7 * 11.5
    cut = log[log["Timestamp"] < log["Timestamp"].iloc[0] + pd.Timedelta(hours=origin_h)]
    assert fcjax.read_record(log).before(origin_h).run_h == pytest.approx(
        fcjax.read_record(cut).run_h, abs=0.1
    )


def test_dated_check_ups_age_by_their_meter():
    hours = 800 + np.cumsum(np.random.default_rng(0).uniform(150, 350, 14)).round()
    days = pd.date_range("2025-01-01", periods=14, freq="30D")
    status = status_of(
        pd.DataFrame({"Date": days, "Operating hours": hours, "U (V)": 200 - 1e-3 * hours})
    )
    assert status.age_h == pytest.approx(hours[-1], rel=0.01)
    assert status.rates.irreversible.per_h == pytest.approx(1e-3, rel=0.02)
