"""Intervals for any forecaster, sized by how it fared before the origin.

A model with sample paths brings its own intervals, and a point model gets normal ones as wide
as its past errors at each lead. Each interval is then widened or narrowed towards the width
that would have covered its share of the past. The less past there is, the less it moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from fcjax.blocks.arrays import MEDIAN, QUANTILES, Floats
from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.forecast.fit import FitJob, Fitted, fit_together
from fcjax.forecast.hindcast import Hindcast, early_job, hindcasts_after
from fcjax.forecast.issue import Forecast

# The weights of the priors on the spread and the widening, in forecasts that do not overlap.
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
    trials: int  # the hindcasts that it rests on


def calibrate(
    fitted: Fitted, record: Record, origin_h: float, steps: int, plan: Plan = None
) -> Calibration:
    """Sizes a model's intervals by its hindcasts, at the cost of one more fit.

    Args:
        fitted: From `fit_at`. Its hyperparameters are taken to have been known from the start.
        record: What it holds from `origin_h` on is not seen.
        origin_h: The origin, on the record's clock.
        steps: About how long the forecasts will be.
        plan: The hours of recoveries, past and planned. None detects them.

    Returns:
        The calibration, for `quantiles`.
    """
    model, inputs = fitted.forecaster, tuple(fitted.scaling.sensors)
    job = FitJob(record, origin_h, plan, fitted.hyperparameters, inputs, fitted.seed)
    job = replace(job, others=fitted.others)
    early = early_job(model, job)
    hindcasts = hindcasts_after(fit_together(model, [early])[0], early, steps) if early else []
    past = fitted.scaling.residual(record.before(origin_h))
    return calibration_from(hindcasts, past, fitted.scaling.scale)


def quantiles(forecast: Forecast | Hindcast, calibration: Calibration) -> Floats:
    """A forecast's calibrated intervals.

    Args:
        forecast: From `forecast_at`.
        calibration: From `calibrate`.

    Returns:
        [len(QUANTILES), horizon], in the target's unit.
    """
    offsets = forecast.offsets
    if offsets is None:
        spread = calibration.scale * np.array(calibration.spread)
        offsets = _normal_offsets(np.array(calibration.leads), spread, len(forecast.point))
    return forecast.point + np.sort(np.array(calibration.widening)[:, None] * offsets, axis=0)


def calibration_from(hindcasts: Sequence[Hindcast], past: Record, scale: float) -> Calibration:
    hindcasts = [one for one in hindcasts if np.isfinite(one.measured - one.point).any()]
    leads = np.unique(np.round(np.geomspace(1, max(len(past) // 3, 2), 12)).astype(int))
    spread = np.maximum(
        _persistence_spread(past, leads), 1e-9 * (np.nanmax(np.abs(past.values)) or 1)
    )
    widening = np.ones(len(QUANTILES))
    if hindcasts:
        errors = np.array([one.measured - one.point for one in hindcasts])
        issued = np.array([one.issued_h for one in hindcasts]) / past.step_h
        spread = _model_spread(errors, issued, leads, spread)
        normal = _normal_offsets(leads, spread, errors.shape[1])
        offsets = np.array([normal if one.offsets is None else one.offsets for one in hindcasts])
        widening = _widening(errors, offsets, _independent(issued, errors.shape[1] / 2))
    return Calibration(
        float(scale), leads.tolist(), (spread / scale).tolist(), widening.tolist(), len(hindcasts)
    )


def _normal_offsets(leads: np.ndarray, spread: Floats, steps: int) -> Floats:
    ahead = np.arange(1, steps + 1)
    growth = np.maximum(ahead / leads[-1], 1) ** GROWTH_POWER
    return ndtri(QUANTILES)[:, None] * np.interp(ahead, leads, spread) * growth


def _independent(issued: Floats, lead: float) -> float:
    """The effective number of independent forecasts, among those `issued` with this lead."""
    return float(1 + np.minimum(np.diff(issued) / lead, 1).sum())


def _persistence_spread(past: Record, leads: np.ndarray) -> Floats:
    """The error of holding the last value, which needs no model: the starting guess."""
    values = past.values[np.isfinite(past.values)]
    changes = [np.abs(values[lead:] - values[:-lead]) for lead in leads.clip(max=len(values) - 1)]
    return MEAN_ERROR_TO_SD * np.maximum.accumulate([change.mean() for change in changes])


def _model_spread(errors: Floats, issued: Floats, leads: np.ndarray, persistence: Floats) -> Floats:
    """The model's error at each lead, as a multiple of the error of holding the last value."""
    ahead = np.arange(1, errors.shape[1] + 1)
    relative = MEAN_ERROR_TO_SD * np.abs(errors) / np.interp(ahead, leads, persistence)
    ratio, spread = 1.0, []
    for lead, guess in zip(leads, persistence, strict=True):
        near = relative[:, (ahead > lead / 1.5) & (ahead < lead * 1.5)]
        tried = np.isfinite(near).any(axis=1)
        if tried.any():
            # The guess for each lead is what the lead before it showed.
            weight = _independent(issued[tried], lead)
            ratio = (weight * np.nanmean(near) + SPREAD_PRIOR * ratio) / (weight + SPREAD_PRIOR)
        spread.append(ratio * guess)
    return np.maximum.accumulate(spread)


def _widening(errors: Floats, offsets: Floats, independent: float) -> Floats:
    """The factor at which each interval would have covered its share, shrunk towards 1."""
    known = np.isfinite(errors)
    widening = np.ones(len(QUANTILES))
    for low in range(MEDIAN):
        reach = np.abs(np.where(errors < 0, offsets[:, low], offsets[:, -1 - low]))[known]
        needed = np.abs(errors[known]) / np.maximum(reach, 1e-100)
        factor = np.quantile(needed, 1 - 2 * QUANTILES[low])
        widening[[low, -1 - low]] = np.clip(factor, *WIDENING_RANGE)
    return widening ** (independent / (independent + WIDENING_PRIOR))
