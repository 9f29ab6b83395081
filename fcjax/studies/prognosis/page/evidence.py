"""The section on how the forecaster did on the record's own past."""

import numpy as np
from matplotlib.figure import Figure

from fcjax.data.quantities import counted, figure, hours
from fcjax.data.record import Record
from fcjax.forecast.scoring.evaluation import track_record
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.evidence import AlphaLambda
from fcjax.studies.prognosis.outlook import Outlook
from fcjax.studies.prognosis.page.weekly import weekly_plot
from fcjax.studies.prognosis.result import Result


def _track_record(result: Result) -> list[str | Table]:
    job, hindcasts, unit = result.job, result.evaluation.hindcasts, result.job.record.unit
    if not (job.early and hindcasts):
        return ["There are no hindcasts: the record is too short, or the model was trained on it."]
    past, steps, rows = job.early.record, min(job.steps, len(hindcasts[0].point)), []
    for name, persistence in (("This forecaster", False), ("Last value held", True)):
        rmse, _, _, crps, coverage = track_record(hindcasts, past, steps, persistence).values()
        rows.append([name, figure(rmse), figure(crps), f"{100 * coverage:.0f} %"])
    span, first = (hours(h, past.axis) for h in (steps * past.step_h, hindcasts[0].issued_h))
    return [
        f"These are {counted(len(hindcasts), 'hindcast')} of {span}, issued from {first} up to the "
        "origin, each from its own past alone.",
        Table(["Forecast", f"RMSE ({unit})", f"CRPS ({unit})", "In the 90 % interval"], rows),
    ]


def _alpha_lambda(test: AlphaLambda, record: Record) -> list[str | Plot]:
    def draw(canvas: Figure) -> None:
        axes, top = canvas.subplots(), 3 * test.true_h.max()
        time_h, true_h = np.append(test.issued_h, test.reached_h), np.append(test.true_h, 0)
        cone = ((1 - test.alpha) * true_h, (1 + test.alpha) * true_h)
        axes.fill_between(
            time_h,
            *cone,
            color=style.GREEN,
            alpha=0.2,
            lw=0,
            label=f"Within {100 * test.alpha:.0f} %",
        )
        axes.plot(time_h, true_h, color=style.MEASURED, label="True")
        axes.vlines(
            test.issued_h,
            *np.minimum([test.q05_h, test.q95_h], top),
            color=style.BLUE,
            lw=1,
            label="90 % interval",
        )
        axes.plot(
            test.issued_h,
            np.minimum(test.q50_h, top),
            "o",
            color=style.BLUE,
            clip_on=False,
            label="Predicted",
        )
        axes.set(
            xlabel=style.time_label(record, "Time of the prediction"),
            ylabel=style.time_label(record, "Time left under load"),
            ylim=(0, top),
        )
        style.legend_below(canvas)

    reached = hours(test.reached_h, record.axis)
    within = np.abs(test.q50_h - test.true_h) <= test.alpha * test.true_h
    text = (
        f"The level reached {figure(test.threshold, 4)} {record.unit} at {reached}. "
        f"Of {len(within)} earlier predictions of that moment, {within.sum() or 'none'} came "
        f"within {100 * test.alpha:.0f} % of the time left."
    )
    if test.prognostic_horizon_h:
        horizon = hours(round(test.prognostic_horizon_h), record.axis)
        text += f" From {horizon} before it, which is the prognostic horizon, all of them did."
    caption = (
        "The alpha-lambda plot. A point on the top edge is off the scale, or never reached it."
    )
    return [text, Plot("alpha_lambda", caption, draw, record.simulated)]


def life_evidence(ahead: Outlook, record: Record) -> list[str | Plot]:
    test = ahead.alpha_lambda
    too_little = ["The record has lost too little to test predictions of life."]
    return [*weekly_plot(ahead), *(_alpha_lambda(test, record) if test else too_little)]


def evidence_section(result: Result, ahead: Outlook) -> Section:
    parts = [*life_evidence(ahead, result.job.record), *_track_record(result)]
    return Section("How it did on this record's past", parts)
