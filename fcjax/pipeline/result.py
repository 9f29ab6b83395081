"""What a forecasting run found, and the forecasts that it rests on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.data.schedule import Schedule, schedule_of
from fcjax.errors import UserError
from fcjax.evaluate import metrics
from fcjax.forecast.calibrate import Calibration, calibrate, quantiles
from fcjax.forecast.issue import Fitted, forecast_at, issue_times
from fcjax.pipeline.job import LIFE_MODEL, Job
from fcjax.pipeline.source import Progress, no_progress
from fcjax.prognosis.outlook import Outlook, outlook
from fcjax.prognosis.rates import Rates, Recovery, degradation_rates

QUANTILE_COLUMNS = [f"q{round(100 * level):02d}" for level in metrics.QUANTILES]
RUNAWAY = 1e6  # standard deviations of the record


@dataclass(frozen=True, eq=False)
class Result:
    job: Job
    fitted: Fitted
    calibration: Calibration
    # issued_h, time_h, measured, forecast, QUANTILE_COLUMNS, and held: the last value.
    forecasts: pd.DataFrame
    schedule: Schedule  # as known at the origin
    recoveries_h: np.ndarray  # over the whole record
    recoveries: tuple[Recovery, ...]  # likewise
    rates: Rates  # from before the origin
    outlook: Outlook | None
    notes: tuple[str, ...]

    @property
    def scores(self) -> dict[str, float]:
        """NaN where nothing was measured after the origin."""
        measured = self.forecasts["measured"].to_numpy()
        bands = self.forecasts[QUANTILE_COLUMNS].to_numpy().T
        return {
            **scores_of(self.forecasts, "forecast"),
            "crps": float(metrics.crps(measured, bands)),
            "coverage": float(metrics.coverage(measured, bands)),
        }

    @property
    def baseline(self) -> dict[str, float]:
        return scores_of(self.forecasts, "held")


def scores_of(forecasts: pd.DataFrame, column: str) -> dict[str, float]:
    return metrics.point_scores(forecasts["measured"].to_numpy(), forecasts[column].to_numpy())


def issue_forecasts(
    job: Job, fitted: Fitted, calibration: Calibration | None, progress: Progress = no_progress
) -> pd.DataFrame:
    """Forecasts at the origin and every horizon after it, with intervals if calibrated."""
    times, blocks = issue_times(job.record, job.origin_h, job.steps), []
    for done, issued_h in enumerate(times):
        progress("Forecasting", done, len(times))
        forecast = forecast_at(fitted, job.record, float(issued_h), job.steps, job.plan)
        reach = np.abs(forecast.point - forecast.last_value) / fitted.scaling.scale
        if not (np.isfinite(forecast.paths).all() and reach.max() < RUNAWAY):
            raise UserError(
                f"The {job.model} model diverged: its forecast from {issued_h:g} h runs away. "
                "Lower model.learning_rate, or leave the model's settings unset."
            )
        bands = list(quantiles(forecast, calibration)) if calibration else []
        measured = job.record.values_at(forecast.time_h)
        columns = [issued_h, forecast.time_h, measured, forecast.point, *bands, forecast.last_value]
        blocks.append(np.column_stack(np.broadcast_arrays(*columns)))
    progress("Forecasting", len(times), len(times))
    names = ["issued_h", "time_h", "measured", "forecast", *QUANTILE_COLUMNS * bool(calibration)]
    return pd.DataFrame(np.concatenate(blocks), columns=[*names, "held"])


def _outlook(job: Job, fitted: Fitted) -> Outlook | None:
    settings = job.settings
    asked = any(
        value not in (None, ()) for key, value in settings.items() if key.startswith("life.")
    )
    if job.model != LIFE_MODEL and not asked:
        return None
    percents, thresholds = settings["life.loss_percent"], settings["life.threshold"]
    return outlook(
        fitted,
        job.record,
        job.origin_h,
        job.steps,
        job.plan,
        loss_percent=percents or (() if thresholds else (10.0,)),
        thresholds=thresholds,
        initial=settings["life.initial"],
        alternative_plan=settings["life.other_recoveries"],
    )


def _notes(job: Job, schedule: Schedule, ahead: Outlook | None) -> tuple[str, ...]:
    notes = job.source.notes(job.record)
    if job.search and job.search.best is None:
        notes.append("Every candidate of the search diverged, so the model's defaults were used.")
    if job.steps > 1 and job.model != "lstm" and not ahead:  # an outlook says this itself
        unplanned = len(schedule.future_h(job.steps * job.record.step_h)) > len(schedule.planned_h)
        if schedule.spacing_h and (unplanned or not schedule.given):
            notes.append(
                f"Recoveries that no plan gives are assumed to go on every "
                f"{schedule.spacing_h:.4g} h, as before. Set data.recoveries to give your own."
            )
    if job.record.target in ("voltage", "power") and not (
        job.record.cells or job.record.cell_voltages
    ):
        notes.append("The number of cells is unknown. Set data.cells for rates in µV/h per cell.")
    if schedule.duty < 1:
        notes.append(f"Forecasts assume the stack goes on running {schedule.duty:.0%} of the time.")
    return tuple(notes)


def conclude(
    job: Job, fitted: Fitted, calibration: Calibration | None, progress: Progress
) -> Result:
    """Everything that follows the fit. A saved model brings its calibration with it."""
    record, past = job.record, job.record.before(job.origin_h)
    progress("Checking against the past", 0, 1)
    ahead = _outlook(job, fitted)
    calibration = (
        calibration
        or (ahead.calibration if ahead else None)
        or calibrate(fitted, record, job.origin_h, job.steps, job.plan)
    )
    progress("Checking against the past", 1, 1)
    schedule = schedule_of(past, job.origin_h, job.plan)
    recoveries_h = schedule_of(record, record.end_h, job.plan).past_h
    return Result(
        job=job,
        fitted=fitted,
        calibration=calibration,
        forecasts=issue_forecasts(job, fitted, calibration, progress),
        schedule=schedule,
        recoveries_h=recoveries_h,
        recoveries=degradation_rates(record, recoveries_h).recoveries,
        rates=degradation_rates(past, schedule.past_h),
        outlook=ahead,
        notes=_notes(job, schedule, ahead),
    )
