"""A rate that changes at once, at an hour that nobody gave. The records are simulated."""

import numpy as np
import pytest

import fcjax

HOURS, RATE = np.arange(2000.0), 4e-5


def rates_with(factor, turn_h, noise, priors=None):
    lost = RATE * (HOURS + (factor - 1) * (HOURS - turn_h).clip(0))
    readings = 3.4 - lost + np.random.default_rng(1).normal(0, noise, len(HOURS))
    return fcjax.degradation_rates(fcjax.Record.from_values(readings, cells=5), [], priors)


@pytest.mark.parametrize("noise", [7e-4, 3e-3])
@pytest.mark.parametrize(("factor", "turn_h"), [(4, 1333), (2, 1650), (0.4, 900)])
def test_the_present_rate_is_the_one_since_the_turn_and_no_shift_stands_in(factor, turn_h, noise):
    rates = rates_with(factor, turn_h, noise)
    assert rates.present.per_h == pytest.approx(factor * RATE, rel=0.1)
    assert rates.fit.shape.turns_h == pytest.approx([turn_h], abs=40)
    assert not rates.events.shifts


def test_priors_that_name_no_size_leave_every_term_to_the_data():
    rates = rates_with(2, 1200, 3e-3, fcjax.AgeingPriors(sizes={}))
    assert rates.present.per_h == pytest.approx(2 * RATE, rel=0.1)


def test_a_steady_rate_has_no_turn():
    assert not rates_with(1, 0, 7e-4).fit.shape.turns_h
