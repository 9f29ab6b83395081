"""What a forecasting run found, and the forecasts that it rests on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fcjax.ageing.result import Rates, Recovery
from fcjax.ageing.schedule import Schedule
from fcjax.config import asked
from fcjax.errors import UserError
from fcjax.evaluate import metrics
from fcjax.evaluate.scoring import Evaluation, scores_of
from fcjax.pipeline.job import Job, is_prognosis
from fcjax.prognosis.life import end_of_life
from fcjax.prognosis.outlook import Outlook, outlook
from fcjax.prognosis.remaining_life import EndOfLife
from fcjax.prognosis.status import Status, status_at

if TYPE_CHECKING:
    from fcjax.curves.analyse.analysis import Polarisation


@dataclass(frozen=True, eq=False)
class Result:
    job: Job
    evaluation: Evaluation
    status: Status  # as known at the origin
    recoveries_h: np.ndarray  # over the whole record
    recoveries: tuple[Recovery, ...]  # likewise
    outlook: Outlook | None
    notes: tuple[str, ...]
    polarisation: "Polarisation | None" = None

    @property
    def rates(self) -> Rates:
        return self.status.rates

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


def _end_of_life(job: Job) -> EndOfLife:
    keys = ("loss_percent", "threshold", "cell_threshold", "target_h")
    percents, values, cell, target_h = (job.settings[f"life.{key}"] for key in keys)
    return EndOfLife(
        percents or (() if values or cell is not None else (10.0,)), values, cell, target_h
    )


def status_of(job: Job) -> Status:
    """It comes before any training, so that a threshold in the wrong unit is refused at once."""
    status = status_at(job.record, job.origin_h, job.fit.plan, job.settings["life.initial"])
    end_of_life(status, (), job.settings["life.threshold"])
    return status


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


def _recoveries(status: Status | None) -> tuple[Recovery, ...]:
    return (*_recoveries(status.earlier), *status.rates.recoveries) if status else ()


def conclude(job: Job, status: Status, evaluation: Evaluation, *notes: str) -> Result:
    """What an engineer asks, beside the forecasts."""
    record, settings, ahead = job.record, job.settings, None
    if is_prognosis(settings, job.forecaster) or asked(settings, "life."):
        fitted, other = (
            (evaluation.fitted, evaluation.calibration),
            settings["life.other_recoveries"],
        )
        ahead = outlook(*fitted, status, job.steps, _end_of_life(job), other)
    whole = (
        status
        if status.past.end_h == record.end_h
        else status_at(record, record.end_h, status.plan)
    )
    notes = (*_notes(job, status.schedule, ahead), *notes)
    recoveries = _recoveries(whole)
    found_h = whole.schedule.past_h if whole.plan else np.array([one.time_h for one in recoveries])
    return Result(job, evaluation, status, found_h, recoveries, ahead, notes)
