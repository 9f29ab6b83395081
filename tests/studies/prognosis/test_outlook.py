from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from fcjax.ageing.status import status_at
from fcjax.config.resolve import resolve
from fcjax.data.schedule import schedule_of
from fcjax.errors import UserError
from fcjax.forecast.calibrate import calibration_from
from fcjax.forecast.fit import fit_at
from fcjax.forecast.registry import build
from fcjax.simulate.stack import simulate_stack
from fcjax.studies.prognosis.evidence import phm_score, prognostic_horizon
from fcjax.studies.prognosis.outlook import outlook, replanned, twice_as_often

pytestmark = pytest.mark.slow

RECORD, TRUTH = simulate_stack(1200)
ORIGIN_H = 1000.0


def outlook_of(record, origin_h=ORIGIN_H, model="hybrid", settings=None):
    fitted = fit_at(build(model), record, origin_h)
    return outlook(status_at(record, origin_h), 168, resolve("prognosis", settings).life, fitted)


def planning_of(found):
    past = found.status.past
    fitted = fit_at(build("hybrid"), past, past.end_h)
    return found.planning(fitted, calibration_from([], past, 1.0), 168)


@pytest.fixture(scope="module")
def plain():
    return outlook_of(RECORD)


def test_changing_the_future_changes_nothing(plain):
    changed = replace(RECORD, values=np.where(RECORD.time_h >= ORIGIN_H, 9.0, RECORD.values))
    parts = [
        (o.life[0], o.fan, planning_of(o), o.alpha_lambda) for o in (outlook_of(changed), plain)
    ]
    np.testing.assert_equal(*(jax.tree.leaves(list(map(asdict, each))) for each in parts))


@settings(max_examples=4)
@given(factor=st.floats(1e-3, 1e4), shift_h=st.floats(-500, 5e5))
def test_units_and_the_clock_rescale_and_shift_the_answer(plain, factor, shift_h):
    moved = replace(RECORD, values=RECORD.values * factor, time_h=RECORD.time_h + shift_h)
    found = outlook_of(moved, ORIGIN_H + shift_h)
    lives = zip(found.life + found.life_recovered, plain.life + plain.life_recovered, strict=True)
    for life, expected in lives:
        scaled = {**expected.summary(), "threshold": expected.threshold * factor}
        summary, key = life.summary(), "at_present_rate_interval"
        assert summary.pop(key) == pytest.approx(scaled.pop(key), rel=0.01)
        for name in [name for name, value in scaled.items() if not isinstance(value, float)]:
            assert summary.pop(name) == scaled.pop(name)
        assert summary == pytest.approx(scaled, rel=0.01)
    assert found.fan.time_h - shift_h == pytest.approx(plain.fan.time_h, abs=1e-6)
    assert found.fan.recovered / factor == pytest.approx(plain.fan.recovered, abs=0.01)
    bands, expected = (
        planning_of(found).alternative.quantiles,
        planning_of(plain).alternative.quantiles,
    )
    assert bands / factor == pytest.approx(expected, abs=3e-4)
    assert found.alpha_lambda.q50_h == pytest.approx(plain.alpha_lambda.q50_h, rel=0.02)


def test_recovering_more_often_lifts_the_forecast(plain):
    present, often = planning_of(plain).present, planning_of(plain).alternative
    assert often.spacing_h == present.spacing_h / 2
    assert len(often.recoveries_h) == 2 * len(present.recoveries_h)
    assert often.mean > present.mean + 0.002


def test_giving_up_recoveries_shortens_life(plain):
    never = planning_of(outlook_of(RECORD, settings={"life.other_recoveries": "none"})).alternative
    assert not len(never.recoveries_h)
    assert never.mean < planning_of(plain).present.mean - 0.005
    assert never.life[0].q50_h < plain.life[0].q50_h


def test_schedules_are_halved_and_replanned():
    schedule = schedule_of(RECORD.before(330), 330, [100, 200, 300, 420])
    assert twice_as_often(schedule).future_h(300).tolist() == [360, 420, 470, 520, 570, 620]
    assert replanned(schedule, np.array([340.0, 350])).future_h(45).tolist() == [340, 350, 360, 370]
    with pytest.raises(UserError, match="no recovery at or after"):
        replanned(schedule, np.array([24.0]))


def test_the_evidence_shows_skill_against_a_loss_that_was_reached(plain):
    alpha = plain.alpha_lambda
    crossed_h = np.argmax(TRUTH.operating_level <= alpha.threshold)
    assert alpha.reached_h == pytest.approx(crossed_h, abs=30)
    assert alpha.issued_h + alpha.true_h == pytest.approx(alpha.reached_h)
    assert np.mean((alpha.q05_h <= alpha.true_h) & (alpha.true_h <= alpha.q95_h)) >= 0.75


def test_life_is_the_same_whichever_model_forecasts(plain):
    found = outlook_of(RECORD, model="last_value")
    assert found.life[0].summary() == plain.life[0].summary()


def test_the_shortest_record_gets_an_answer_without_evidence():
    found = outlook_of(RECORD, 16.0, model="drift")
    assert found.reach_h >= 168
    assert (found.other, found.alpha_lambda) == (None, None)


def test_the_phm_score_punishes_lateness_more():
    assert phm_score([100], [120]) == pytest.approx(0.0625)
    assert phm_score([100], [80]) == pytest.approx(0.5)
    assert phm_score([100, 0, 0, 50], [100, 0, 10, np.inf]) == 0.5


def test_the_prognostic_horizon_starts_where_predictions_stay_close():
    true_h = np.array([400.0, 300, 200, 100])
    assert prognostic_horizon(true_h, np.array([400, np.inf, 220, 90]), 30) == 200
    assert prognostic_horizon(true_h, np.array([400, 300, 200, 10]), 30) == 0
