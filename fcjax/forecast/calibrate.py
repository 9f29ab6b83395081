"""Intervals for any forecaster, sized by how it fared before the origin.

A model with sample paths brings its own intervals, and a point model gets normal ones as wide
as its past errors at each lead. Each interval is then widened or narrowed towards the width
that would have covered its share of the past. The less past there is, the less it moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fcjax.data.record import Floats, Record
from fcjax.data.schedule import Plan
from fcjax.forecast.hindcast import MEDIAN, Trial, point_and_offsets, run_trials
from fcjax.forecast.issue import Fitted, Forecast
from fcjax.models.protocol import QUANTILES

# What each starting guess is worth, in forecasts that do not overlap.
SPREAD_PRIOR, WIDENING_PRIOR = 2.0, 6.0
WIDENING_RANGE = (0.25, 8.0)
# Beyond the longest lead that the past shows, errors grow faster than a random walk's (0.5)
# and slower than a wrong slope's (1).
GROWTH_POWER = 0.75
MEAN_ERROR_TO_SD = np.sqrt(np.pi / 2)


@dataclass(frozen=True)
class Calibration:
    """Plain numbers: `Calibration(**json.loads(json.dumps(asdict(c))))` is the same."""

    scale: float  # the unit of `spread`: the model's scaling.scale
    leads: list[float]  # in steps
    spread: list[float]  # the standard deviation of the error at each lead
    widening: list[float]  # a factor for each of QUANTILES
    trials: int


def calibrate(
    fitted: Fitted, record: Record, origin_h: float, steps: int, plan: Plan = None
) -> Calibration:
    """Calibrates for forecasts of about `steps`, at the cost of one more fit."""
    past = record.before(origin_h)
    return calibration_from(run_trials(fitted, past, steps, plan), past, fitted.scaling.scale)


def quantiles(forecast: Forecast, calibration: Calibration) -> Floats:
    """[len(QUANTILES), horizon], in the target's unit."""
    return calibrated(*point_and_offsets(forecast), calibration)


def calibrated(point: Floats, offsets: Floats | None, calibration: Calibration) -> Floats:
    if offsets is None:
        spread = calibration.scale * np.array(calibration.spread)
        offsets = _normal_offsets(np.array(calibration.leads), spread, len(point))
    return point + np.sort(np.array(calibration.widening)[:, None] * offsets, axis=0)


def calibration_from(trials: Sequence[Trial], past: Record, scale: float) -> Calibration:
    trials = [trial for trial in trials if np.isfinite(trial.measured).any()]
    leads = np.unique(np.round(np.geomspace(1, max(len(past) // 3, 2), 12)).astype(int))
    spread = np.maximum(_holding_spread(past, leads), 1e-6 * scale)
    widening = np.ones(len(QUANTILES))
    if trials:
        errors = np.array([trial.measured - trial.point for trial in trials])
        issued = np.array([trial.issued_h for trial in trials]) / past.step_h
        spread = _model_spread(errors, issued, leads, spread)
        normal = _normal_offsets(leads, spread, errors.shape[1])
        offsets = np.array([normal if trial.offsets is None else trial.offsets for trial in trials])
        widening = _widening(errors, offsets, _independent(issued, errors.shape[1] / 2))
    return Calibration(
        float(scale), leads.tolist(), (spread / scale).tolist(), widening.tolist(), len(trials)
    )


def _normal_offsets(leads: np.ndarray, spread: Floats, steps: int) -> Floats:
    ahead = np.arange(1, steps + 1)
    growth = np.maximum(ahead / leads[-1], 1) ** GROWTH_POWER
    return ndtri(QUANTILES)[:, None] * np.interp(ahead, leads, spread) * growth


def _independent(issued: Floats, lead: float) -> float:
    """How many forecasts of this lead the trials are worth, given how they overlap."""
    return float(1 + np.minimum(np.diff(issued) / lead, 1).sum())


def _holding_spread(past: Record, leads: np.ndarray) -> Floats:
    """The error of holding the last value, which needs no model: the starting guess."""
    values = past.values[np.isfinite(past.values)]
    changes = [np.abs(values[lead:] - values[:-lead]) for lead in leads.clip(max=len(values) - 1)]
    return MEAN_ERROR_TO_SD * np.maximum.accumulate([change.mean() for change in changes])


def _model_spread(errors: Floats, issued: Floats, leads: np.ndarray, holding: Floats) -> Floats:
    """The model's error at each lead, as a multiple of the error of holding the last value."""
    ahead = np.arange(1, errors.shape[1] + 1)
    relative = MEAN_ERROR_TO_SD * np.abs(errors) / np.interp(ahead, leads, holding)
    ratio, spread = 1.0, []
    for lead, guess in zip(leads, holding, strict=True):
        near = relative[:, (ahead > lead / 1.5) & (ahead < lead * 1.5)]
        tried = np.isfinite(near).any(axis=1)
        if tried.any():
            # The guess for each lead is what the lead before it showed.
            weight = _independent(issued[tried], lead)
            ratio = (weight * np.nanmean(near) + SPREAD_PRIOR * ratio) / (weight + SPREAD_PRIOR)
        spread.append(ratio * guess)
    return np.maximum.accumulate(spread)


def _widening(errors: Floats, offsets: Floats, independent: float) -> Floats:
    known = np.isfinite(errors)
    widening = np.ones(len(QUANTILES))
    for low in range(MEDIAN):
        reach = np.abs(np.where(errors < 0, offsets[:, low], offsets[:, -1 - low]))[known]
        needed = np.abs(errors[known]) / np.maximum(reach, 1e-100)
        factor = np.quantile(needed, 1 - 2 * QUANTILES[low])
        widening[[low, -1 - low]] = np.clip(factor, *WIDENING_RANGE)
    return widening ** (independent / (independent + WIDENING_PRIOR))
