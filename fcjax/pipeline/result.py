"""What a forecasting run found, and the forecasts that it rests on."""

from dataclasses import dataclass

import numpy as np

from fcjax.config import asked
from fcjax.data.schedule import Schedule, schedule_of
from fcjax.errors import UserError
from fcjax.evaluate import metrics
from fcjax.evaluate.scoring import Evaluation, scores_of
from fcjax.pipeline.job import Job, is_prognosis
from fcjax.prognosis.outlook import Outlook, outlook
from fcjax.prognosis.rates import Rates, Recovery, degradation_rates


@dataclass(frozen=True, eq=False)
class Result:
    job: Job
    evaluation: Evaluation
    schedule: Schedule  # as known at the origin
    recoveries_h: np.ndarray  # over the whole record
    recoveries: tuple[Recovery, ...]  # likewise
    rates: Rates  # from before the origin
    outlook: Outlook | None
    notes: tuple[str, ...]

    @property
    def scores(self) -> dict[str, float]:
        return scores_of(self.evaluation.forecasts)

    @property
    def baseline(self) -> dict[str, float]:
        return persistence_scores(self.evaluation)


def persistence_scores(evaluation: Evaluation) -> dict[str, float]:
    return metrics.point_scores(*evaluation.forecasts[["measured", "persistence"]].to_numpy().T)


def succeeded(job: Job, outcome: Evaluation | Exception) -> Evaluation:
    """Raises where a forecast failed."""
    if isinstance(outcome, Exception):
        raise outcome
    if len(failed_h := outcome.forecasts["issued_h"][outcome.forecasts["forecast"].isna()]):
        raise UserError(
            f"The {job.settings['model.name']} model diverged: its forecast from "
            f"{failed_h.iloc[0]:g} h runs away. Lower model.learning_rate, or leave the model's "
            "settings unset."
        )
    return outcome


def _outlook(job: Job, evaluation: Evaluation) -> Outlook | None:
    settings = job.settings
    if not (is_prognosis(settings, job.forecaster) or asked(settings, "life.")):
        return None
    percents, thresholds = settings["life.loss_percent"], settings["life.threshold"]
    return outlook(
        evaluation.fitted,
        evaluation.calibration,
        job.record,
        job.origin_h,
        job.steps,
        job.fit.plan,
        loss_percent=percents or (() if thresholds else (10.0,)),
        thresholds=thresholds,
        initial=settings["life.initial"],
        alternative_plan=settings["life.other_recoveries"],
    )


def _notes(job: Job, schedule: Schedule, ahead: Outlook | None) -> list[str]:
    notes, record = job.source.notes(job.record), job.record
    if job.search and job.search.best is None:
        notes.append("Every candidate of the search diverged, so the model's defaults were used.")
    if job.steps > 1 and job.forecaster.uses_recoveries and not ahead:  # an outlook says so itself
        unplanned = len(schedule.future_h(job.steps * record.step_h)) > len(schedule.planned_h)
        if schedule.spacing_h and (unplanned or not schedule.given):
            notes.append(
                f"Recoveries that no plan gives are assumed to go on every "
                f"{schedule.spacing_h:.4g} h, as before. Set data.recoveries to give your own."
            )
    if record.target in ("voltage", "power") and not (record.cells or record.cell_voltages):
        notes.append("The number of cells is unknown. Set data.cells for rates in µV/h per cell.")
    if schedule.duty < 1:
        notes.append(f"Forecasts assume the stack goes on running {schedule.duty:.0%} of the time.")
    return notes


def conclude(job: Job, evaluation: Evaluation, *notes: str) -> Result:
    """What an engineer asks, beside the forecasts."""
    record, past, plan = job.record, job.record.before(job.origin_h), job.fit.plan
    ahead, schedule = _outlook(job, evaluation), schedule_of(past, job.origin_h, plan)
    recoveries_h = schedule_of(record, record.end_h, plan).past_h
    return Result(
        job=job,
        evaluation=evaluation,
        schedule=schedule,
        recoveries_h=recoveries_h,
        recoveries=degradation_rates(record, recoveries_h).recoveries,
        rates=degradation_rates(past, schedule.past_h),
        outlook=ahead,
        notes=(*_notes(job, schedule, ahead), *notes),
    )
