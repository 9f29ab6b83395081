from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from simulated_bench import simulate_bench
from simulated_programme import Rig

from fcjax.data.health.derive import read_record, to_record
from fcjax.data.health.description import describe
from fcjax.data.logs.reading import read_log

RIG = Rig(hours=400, interval_h=0.05)
V, I = "Stack voltage (V)", "Current (A)"  # noqa: E741


@pytest.fixture(scope="module")
def calm():
    return simulate_bench(rig=RIG)[0][["Time (h)", V, I]]


def changed(log, start_h, end_h=np.inf, **factors):
    during = log["Time (h)"].between(start_h - 1e-9, end_h - 1e-9)
    columns = {{"volts": V, "amperes": I}[name]: factor for name, factor in factors.items()}
    return log.assign(**{n: log[n].mask(during, log[n] * f) for n, f in columns.items()})


def found(record):
    return [(finding.kind, finding.time_h) for finding in record.findings]


@pytest.mark.parametrize("interval_h", [0.05, 1.0])
def test_a_collapse_stays_in_the_record_with_its_reversed_cells(interval_h):
    log, truth = simulate_bench("collapse", rig=replace(RIG, interval_h=interval_h))
    record = read_record(log)
    assert found(record) == [("collapse", 397)]
    assert record.values[-1] == pytest.approx(log[V].iloc[-1], abs=0.01)
    assert all(record.cell_voltages[name][-1] < 0 for name in truth.failing_cells)
    assert not record.before(396).findings


@pytest.mark.parametrize(
    ("start_h", "left"),
    [*product([150, 394, 399.8], [0.92, 0.6, 0.15]), (394, -0.3), (399.8, -0.3)],
)
def test_a_collapse_of_any_depth_and_age_is_found(calm, start_h, left):
    record = read_record(changed(calm, start_h, volts=left))
    assert found(record) == [("collapse", int(start_h))]
    assert record.values[-1] == pytest.approx(left * calm[V].iloc[-1], rel=0.005)


def test_a_collapse_is_found_after_the_bench_has_backed_off_or_tripped(calm):
    failed = changed(calm, 395, volts=0.7)
    for log in (changed(failed, 395, amperes=0.5), changed(failed, 398, amperes=0, volts=0)):
        assert found(read_record(log)) == [("collapse", 395)]


def test_one_reversed_cell_in_a_long_stack_is_a_collapse():
    log, _ = simulate_bench(rig=replace(RIG, cells=60, interval_h=0.5))
    log.loc[log["Time (h)"] >= 396, [V, "Cell 17 (V)"]] -= 0.9
    (finding,) = read_record(log).findings
    assert (finding.kind, finding.time_h, finding.subject) == ("collapse", 396, "Cell 17 (V)")


@pytest.mark.parametrize("has_current", [True, False])
def test_a_shutdown_or_a_dip_that_passed_is_no_collapse(calm, has_current):
    for log in (
        changed(calm, 396.5, volts=0.01, amperes=0),
        changed(calm, 396.5, volts=1.45, amperes=0),
        changed(changed(calm, 396.5, volts=0.5), 396.55, volts=0.01, amperes=0),
        changed(calm, 380, 384, volts=0.8),
    ):
        assert not read_record(log if has_current else log.drop(columns=I)).findings


def test_one_wild_last_reading_is_set_aside_but_not_in_silence(calm):
    log = read_log(changed(calm[::20], 399, volts=0.7))
    record = to_record(log)
    assert not record.findings and np.isnan(record.values[-1])
    assert any("the newest 1, from 399 h" in said for said in describe(log, record))


def held(log, columns, start_h, end_h):
    during = log["Time (h)"].between(start_h, end_h)
    return log.assign(
        **{name: log[name].mask(during, log[name][during].iloc[0]) for name in columns}
    )


@pytest.mark.parametrize("every", [1, 20])
@pytest.mark.parametrize(("columns", "subject"), [([V, I], None), ([V], V)])
@pytest.mark.parametrize("end_h", [340, 400])
def test_a_frozen_stretch_keeps_its_hours_and_has_no_value(calm, every, columns, subject, end_h):
    record, whole = (read_record(log[::every]) for log in (held(calm, columns, 300, end_h), calm))
    (finding,) = record.findings
    assert (finding.kind, finding.time_h, finding.subject) == ("logger_frozen", 301, subject)
    np.testing.assert_array_equal(record.load_h, whole.load_h)
    lost = record.time_h[np.isnan(record.values)]
    assert lost.tolist() == list(range(301, int(lost[-1]) + 1)) and abs(lost[-1] - end_h) <= 1


def test_a_logger_that_writes_each_reading_many_times_can_freeze_too(calm):
    slow = calm.assign(**{name: np.repeat(calm[name][::10].to_numpy(), 10) for name in (V, I)})
    assert not read_record(slow).findings
    assert found(read_record(held(slow, [V, I], 350, 400))) == [("logger_frozen", 351)]


@pytest.mark.parametrize("every", [1, 20])
@pytest.mark.parametrize("quantum", [0.002, 0.005, 0.01, 0.02, 0.1])
def test_a_steady_coarse_log_is_not_frozen(calm, every, quantum):
    coarse = calm.assign(**{V: (calm[V] / quantum).round() * quantum, I: calm[I].round(-1)})
    record = read_record(coarse[::every])
    assert not record.findings and np.isfinite(record.values).all()


def test_uneventful_tests_raise_nothing():
    rng = np.random.default_rng(0)
    for seed in range(10):
        rig = Rig(rng.uniform(50, 900), rng.choice([0.2, 1.0]), 4, wander_mv=rng.uniform(0.2, 1))
        assert not read_record(simulate_bench(rig=rig, seed=seed)[0]).findings
