"""Forecasts that a model would have issued before the origin, beside what then happened."""

from dataclasses import dataclass, replace

import numpy as np

from fcjax.data.prepare import MIN_TRAINING_ROWS, padded_length
from fcjax.data.record import Floats, Record
from fcjax.data.schedule import Plan
from fcjax.forecast.issue import Fitted, Forecast, fit_at, forecast_at
from fcjax.models.protocol import QUANTILES
from fcjax.models.statespace import StateSpace

TRIALS = 24
# The share of the past before the first trial. The state-space model learns as it goes, so it
# can start sooner than one that is fitted once.
FIRST_SHARE, FIRST_SHARE_STATE_SPACE = 0.4, 0.25
# A shorter forecast shows too few errors, so trials are longer or, where cheap, more frequent.
MIN_STEPS, MOST_TRIALS = 24, 192
# Fewer paths than this are an ensemble of point forecasts, not a distribution.
MIN_PATHS = 50
MEDIAN = len(QUANTILES) // 2


@dataclass(frozen=True, eq=False)
class Trial:
    issued_h: float
    time_h: Floats
    point: Floats
    offsets: Floats | None  # [quantiles, horizon] the model's own, from the point
    measured: Floats
    last_value: float

    def as_known_at(self, as_of_h: float, step_h: float) -> "Trial":
        known = self.time_h + step_h / 2 < as_of_h
        return replace(self, measured=np.where(known, self.measured, np.nan))


def point_and_offsets(forecast: Forecast) -> tuple[Floats, Floats | None]:
    if len(forecast.paths) < MIN_PATHS:
        return forecast.point, None
    levels = np.quantile(forecast.paths, QUANTILES, axis=0)
    return levels[MEDIAN], levels - levels[MEDIAN]


def run_trials(fitted: Fitted, past: Record, steps: int, plan: Plan) -> list[Trial]:
    """Fits once more, early in `past`, and forecasts from evenly spread times after that."""
    readings = np.flatnonzero(np.isfinite(past.values))
    share = FIRST_SHARE_STATE_SPACE if isinstance(fitted.forecaster, StateSpace) else FIRST_SHARE
    readings = readings[max(MIN_TRAINING_ROWS, int(share * len(readings))) :]
    if not len(readings):
        return []
    count = TRIALS
    if fitted.forecaster.context and steps < MIN_STEPS:
        count = min(TRIALS * MIN_STEPS // steps, MOST_TRIALS)
    else:
        steps = max(steps, MIN_STEPS)
    picks = np.unique(np.linspace(0, len(readings), count, endpoint=False).astype(int))
    times_h = past.time_h[readings[picks]].tolist()
    # The length of the fit at the origin, whose compiled code is then used again.
    length = padded_length(len(past))
    early = fit_at(
        fitted.forecaster,
        past,
        times_h[0],
        plan,
        hyperparameters=fitted.hyperparameters,
        inputs=tuple(fitted.scaling.sensors),
        seed=fitted.seed,
        length=length,
    )
    steps = min(steps, length)
    trials = []
    for issued_h in times_h:
        forecast = forecast_at(early, past, issued_h, steps, plan, length)
        if np.isfinite(forecast.paths).all():
            point, offsets = point_and_offsets(forecast)
            measured = past.values_at(forecast.time_h)
            trials.append(
                Trial(issued_h, forecast.time_h, point, offsets, measured, forecast.last_value)
            )
    return trials
