"""What a training run is judged against: the untuned model and the last value, at each lead."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.forecast.fit import Fitted, fit_together
from fcjax.forecast.hindcast import hindcasts_at
from fcjax.studies.common.job import Job

LONGEST_LEAD_H, MOST_LEADS = 24.0, 256


@dataclass(frozen=True, eq=False)
class Rivals:
    by_lead: pd.DataFrame  # the RMSE by `lead_h`, of "model", "last_value" and any "untuned"
    untuned_rmse: float | None  # on the very hours of the run's own score


def _rmse(errors: np.ndarray, read: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Over the hours that have a reading. A forecast that failed is infinitely wrong."""
    squares = np.where(read, np.nan_to_num(errors**2, nan=np.inf, posinf=np.inf), 0)
    return np.sqrt(squares.sum(axis) / np.where(read.any(axis), read.sum(axis), np.nan))


def rivals_of(job: Job, fitted: Fitted) -> Rivals | None:
    """From each of the run's issue times, up to a day ahead or more. None with nothing to score."""
    record, fits = job.fit.record, {"model": fitted}
    if not np.isfinite(record.values[record.row_at(job.origin_h) :]).any():
        return None
    if job.search:
        # Beside the early fit, as the tuned model was, so that nothing compiles again.
        fits["untuned"], *_ = fit_together(job.forecaster, [job.fit, *filter(None, [job.early])])
    steps, errors = max(job.steps, min(record.steps_in(LONGEST_LEAD_H), MOST_LEADS)), {}
    for name, one in fits.items():
        issued = hindcasts_at(one, record, job.task().times_h, steps, job.fit.plan)
        errors[name] = np.array([each.point - each.measured for each in issued])
    errors["last_value"] = np.array([each.last_value - each.measured for each in issued])
    read, own = np.isfinite(errors["last_value"]), np.s_[:, : job.steps]
    leads_h = pd.Index(record.step_h * np.arange(1, steps + 1), name="lead_h")
    by_lead = pd.DataFrame({name: _rmse(each, read, 0) for name, each in errors.items()}, leads_h)
    untuned = float(_rmse(errors["untuned"][own], read[own])) if job.search else None
    return Rivals(by_lead.dropna(), untuned)
