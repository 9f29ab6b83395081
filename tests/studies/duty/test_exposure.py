import numpy as np
import pandas as pd
import pytest

from fcjax.data.logs.reading import read_log
from fcjax.data.logs.reduce.exposure import ExposureCounter
from fcjax.simulate.campaign import TESTS, Wear
from fcjax.studies.stacks.exposure import logged_exposure


def counted(current, rows_per_h, pieces=1):
    counter, step = ExposureCounter(), np.arange(len(current)) // rows_per_h
    parts = np.array_split(np.arange(len(current)), pieces)
    dwell = np.full(len(current), 1 / rows_per_h)
    tables = (counter.by_step(step[at], current[at], dwell[at]) for at in parts)
    return pd.concat(map(pd.DataFrame, tables))


@pytest.mark.parametrize("rows_per_h", [120, 3600])
def test_swings_depend_on_neither_noise_nor_logging_rate(rows_per_h):
    time_h = np.arange(10 * rows_per_h) / rows_per_h
    noise = np.random.default_rng(0).normal(0, 0.3, len(time_h))
    table = counted(np.where(time_h * 12 % 2 < 1, 100.0, 30.0) + noise, rows_per_h)
    assert table["swung"].sum() == pytest.approx(118 * 70, rel=0.02)
    assert table["charge"].sum() / table["hours"].sum() == pytest.approx(65, rel=0.01)
    assert counted(np.exp(4.6) + noise, rows_per_h)["swung"].sum() < 2


def test_the_count_does_not_depend_on_where_the_stream_is_cut():
    current = np.exp(np.cumsum(np.random.default_rng(1).normal(0, 0.05, 3000)))
    whole, cut = (counted(current, 60, n).groupby("step").sum() for n in (1, 37))
    np.testing.assert_allclose(whole, cut, rtol=1e-5)


def test_no_later_reading_changes_the_exposure():
    log = Wear().log(TESTS["mixed"], 120, np.random.default_rng(0))
    later = log["Time (h)"] >= 60
    log["Coolant temperature (C)"] = log["Coolant temperature (C)"].where(later)
    log["Current (A)"] *= 1 + 4 * later
    whole, cut = (logged_exposure(read_log(each), (), 58) for each in (log, log[~later]))
    pd.testing.assert_frame_equal(whole, cut)
    assert whole["stress 0"].isna().all() and whole["starts"].sum() == 9
