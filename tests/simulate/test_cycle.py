import numpy as np
import pandas as pd
import pytest

from fcjax.errors import UserError
from fcjax.simulate.cycle import IDLE_A, RATED_A, simulate_cycle


def minutes_at(frame, current):
    return np.isclose(frame["Current (A)"], current, rtol=0.02).sum() * 5 / 60


def test_the_cycle_is_the_papers():
    frame, truth = simulate_cycle(hours=8)
    hours = dict(list(frame.groupby(frame["Time (h)"] // 1)))
    assert (minutes_at(hours[0], IDLE_A), minutes_at(hours[0], RATED_A)) == (21, 18)
    assert hours[0]["Current (A)"].diff().between(140, 160).sum() == 27
    assert [hour for hour, rows in hours.items() if not rows["Current (A)"].any()] == [4]
    assert truth.initial * truth.reference_current == pytest.approx(37_000, rel=0.01)


def test_a_drifting_duty_hides_ageing_from_a_plain_mean():
    frame, truth = simulate_cycle(hours=40, duty_drift=0.5)
    running = frame[frame["Current (A)"] > 0]
    means = running.groupby(running["Time (h)"] // 1)["Stack voltage (V)"].mean()
    assert means.iloc[-1] - means.iloc[0] > truth.irreversible_per_h * truth.load_h > 0


def test_a_seed_fixes_the_log():
    first, again, other = (simulate_cycle(hours=2, seed=seed)[0] for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_an_impossible_drift_is_refused():
    with pytest.raises(UserError, match="duty_drift"):
        simulate_cycle(duty_drift=1.5)
