import numpy as np
import pytest

from fcjax.errors import UserError
from fcjax.simulate.stack import AGEING_KINDS, simulate_stack

QUIET = {"noise_mv": 0, "faults_per_1000_h": 0, "warm_up": False}


def test_the_seed_decides_the_record():
    first, again, other = (simulate_stack(200, seed)[0] for seed in (1, 1, 2))
    assert first.simulated
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize("ageing", AGEING_KINDS)
@pytest.mark.parametrize("target", ["voltage", "power"])
def test_without_noise_the_record_is_its_operating_level(ageing, target):
    record, truth = simulate_stack(700, ageing=ageing, target=target, step_h=2, **QUIET)
    assert record.values == pytest.approx(truth.operating_level)
    rows = record.row_at(truth.recoveries_h)
    assert record.values[rows] == pytest.approx(truth.recovered_level[rows])


def test_the_truth_states_the_rates_and_gains_in_the_record():
    record, truth = simulate_stack(rate_uv_per_h=40, cells=3, **QUIET)
    rows = record.row_at(truth.recoveries_h)
    assert truth.irreversible_per_h == pytest.approx(120e-6)
    assert np.polyfit(rows, record.values[rows], 1)[0] == pytest.approx(-120e-6)
    assert np.diff(record.values)[rows - 1] == pytest.approx(truth.given_back, rel=0.03)
    assert sum(record.cell_voltages.values()) == pytest.approx(record.values)


@pytest.mark.parametrize(
    ("ageing", "low", "high"), [("accelerating", 1.5, 3), ("slowing", 0.5, 0.8), ("knee", 2.4, 2.6)]
)
def test_the_rate_changes_as_named(ageing, low, high):
    level = simulate_stack(2001, ageing=ageing, change_h=1000)[1].recovered_level
    assert low < (level[2000] - level[1000]) / (level[1000] - level[0]) < high


def test_only_the_sensors_that_matter_foretell_the_next_reading():
    record, truth = simulate_stack(6000, spacing_h=None, faults_per_1000_h=0)
    for name, column in record.sensors.items():
        link = np.corrcoef(np.diff(column)[:-1], np.diff(record.values)[1:])[0, 1]
        assert (link > 0.1) == (name in truth.sensors_that_matter), name


@pytest.mark.parametrize(
    "mistake", [{"target": "x"}, {"ageing": "x"}, {"hours": 1}, {"cells": 0}, {"spacing_h": 0}]
)
def test_mistakes_are_named(mistake):
    with pytest.raises(UserError):
        simulate_stack(**mistake)
