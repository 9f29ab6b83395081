import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from fcjax.ageing.rates import degradation_rates
from fcjax.data.health.derive import read_record, to_record
from fcjax.data.health.description import describe
from fcjax.data.logs.formats import typed_files
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError
from fcjax.simulate.cycle import polarisation, simulate_cycle


@pytest.fixture(scope="module")
def cycle():
    return simulate_cycle(hours=40, duty_drift=0.5, long_rest_every_h=16, interval_s=10)


@pytest.mark.parametrize(("seed", "duty_drift"), [(0, 0.8), (1, -0.8), (2, 0.0)])
def test_the_irreversible_rate_survives_a_drifting_duty(seed, duty_drift):
    frame, truth = simulate_cycle(seed=seed, duty_drift=duty_drift, interval_s=10)
    record = read_record(frame)
    assert record.reference_current == pytest.approx(truth.reference_current, rel=1e-3)
    assert record.rests_h.tolist() == list(truth.recoveries_h)
    assert (len(record.starts_h), record.load_h.sum()) == (340, pytest.approx(truth.load_h))
    rate = degradation_rates(record, record.rests_h).irreversible.per_h
    assert rate == pytest.approx(truth.irreversible_per_h, rel=0.1)


def on_load(current, interval_s, settling_s=30.0):
    """A stack that does not age, and that undershoots by up to 30 mV after a step in load."""
    lagging = pd.Series(current).ewm(alpha=-np.expm1(-interval_s / settling_s)).mean()
    volts = polarisation(current) - 0.03 * (current - lagging) / 350
    return pd.DataFrame(
        {"t (s)": np.arange(len(current)) * interval_s, "U (V)": volts, "I": current}
    )


@pytest.mark.parametrize("step_h", [1.0, 0.25])
def test_holds_that_shorten_do_not_look_like_ageing(step_h):
    seconds = np.arange(0, 40 * 3600, 2)
    hold_s = np.interp(seconds, [0, seconds[-1]], [400, 60])
    record = read_record(on_load(np.where(seconds % 900 < hold_s, 350.0, 30.0), 2), step_h=step_h)
    assert np.ptp(record.values[4:]) < 1e-4  # a plain mean at 350 A moves by 10 mV


def test_polarisation_curves_amid_constant_load_are_left_out():
    current = np.full(100 * 120, 200.0)
    curve = np.repeat([0, 20, 50, 100, 150, 250, 300, 350, 400.0], 10)
    for hour in range(5, 100, 24):
        current[hour * 120 : hour * 120 + len(curve)] = curve
    record = read_record(on_load(current, 30))
    assert record.reference_current == 200
    np.testing.assert_allclose(record.values, polarisation(200.0), atol=1e-6)


def test_a_spell_at_a_higher_current_is_not_the_reference():
    current = np.where(np.arange(1000) // 150 == 3, 300.0, 200.0)
    record = read_record(on_load(current, 360))
    assert record.reference_current == 200
    np.testing.assert_allclose(record.values, polarisation(200.0), atol=1e-4)


@pytest.mark.parametrize("interval_s", [10, 3600])
def test_ripple_is_one_load_level(interval_s):
    current = 200 * (1 + np.random.default_rng(0).uniform(-0.1, 0.1, 100 * 3600 // interval_s))
    record = read_record(on_load(current, interval_s))
    assert record.reference_current == pytest.approx(200, rel=0.02)
    assert np.isfinite(record.values).all()


def test_levels_and_a_chosen_reference(cycle):
    log = read_log(cycle[0], LogSettings(reference_current=30.0))
    assert [round(level.current) for level in log.levels] == [30, 90, 240, 350]
    assert sum(level.hours for level in log.levels) == pytest.approx(cycle[1].load_h, rel=1e-3)
    assert to_record(log).values[0] == pytest.approx(162 * polarisation(30.0), rel=0.003)
    with pytest.raises(UserError, match=r"data\.reference_current to one of 30, 90"):
        read_record(cycle[0], reference_current=150.0)


def test_a_varying_load_with_no_current_is_refused(cycle):
    log = read_log(cycle[0].drop(columns="Current (A)"))
    with pytest.raises(UserError, match=r"data\.current"):
        to_record(log)


def test_nightly_rests_are_routine_but_weekends_are_not(simulated):
    frame = simulated(hours=21 * 24)
    hour = frame["Time (h)"]
    record = read_record(frame[(hour % 24 < 10) & (hour // 24 % 7 < 5)])
    assert record.rests_h.tolist() == [168, 336]
    assert len(record.starts_h) == 15


def test_the_size_of_blocks_changes_nothing(cycle, monkeypatch, assert_same):
    whole = read_record(cycle[0])
    monkeypatch.setattr(typed_files, "BLOCK_VALUES", 3001)
    pieces = read_record(cycle[0])
    assert_same(pieces, whole)
    np.testing.assert_array_equal(pieces.starts_h, whole.starts_h)


@given(
    as_of_h=st.integers(3, 50),
    later_h=st.sampled_from([0, 0.5, 7]),
    change=st.sampled_from(["scale", "shrink", "zero", "blank", "noise", "cut"]),
    kind=st.sampled_from(["cycle", "hourly", "no current", "power"]),
)
def test_no_row_depends_on_a_later_reading(cycle, simulated, as_of_h, later_h, change, kind):
    frame = cycle[0] if kind in ("cycle", "power") else simulated(70, 1.0)
    frame = frame.drop(columns="I (A)") if kind == "no current" else frame
    settings = LogSettings(target="power" if kind == "power" else "voltage")
    cut_h, altered = as_of_h + later_h, frame.copy()
    future, columns = frame["Time (h)"] >= cut_h - 1e-9, frame.columns[1:]
    noise = np.random.default_rng(0).uniform(0, 500, (future.sum(), len(columns)))
    factor = {"scale": 60.0, "shrink": 0.5, "zero": 0.0, "blank": np.nan}.get(change, noise)
    altered.loc[future, columns] *= factor
    altered = frame[~future] if change == "cut" else altered
    one, other = (
        to_record(read_log(table, settings), as_of_h).before(cut_h) for table in (frame, altered)
    )
    for name in ("time_h", "values", "load_h", "starts_h", "rests_h", "reference_current"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name)
    np.testing.assert_equal(one.sensors, other.sensors)


def test_a_level_that_creeps_within_its_band_is_not_ageing():
    minutes = np.arange(100 * 60)
    current = np.where(minutes % 60 < 30, np.linspace(297, 303, len(minutes)), 200.0)
    record = read_record(on_load(current, 60))
    assert np.ptp(record.values[1:]) < 0.1 * (polarisation(297.0) - polarisation(303.0))


def test_a_drift_of_the_only_level_is_reported():
    for end, reported in ((201, False), (206, True)):
        log = read_log(on_load(np.linspace(200, end, 100), 3600))
        assert any("drifts" in said for said in describe(log, to_record(log))) == reported
