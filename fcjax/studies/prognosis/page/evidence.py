"""The section on how the forecaster did on the record's own past."""

import numpy as np
from matplotlib.axes import Axes

from fcjax.ageing.life.prospects import prospects_of
from fcjax.ageing.status import Status
from fcjax.data.quantities import counted, figure, hours, quoted_unit, units_of
from fcjax.data.record import Record
from fcjax.forecast.scoring.evaluation import track_record
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.evidence import AlphaLambda
from fcjax.studies.prognosis.outlook import Outlook
from fcjax.studies.prognosis.result import Result


def _weekly_plot(ahead: Outlook) -> list[Plot]:
    """The rate and the age at end of life, as estimated at each earlier week."""
    past, weeks = ahead.status.past, ahead.weekly
    if len(weeks) < 2:
        return []
    time_h, (factor, unit) = [week.schedule.as_of_h for week in weeks], quoted_unit(past)
    rates = [week.rates.irreversible.times(factor) for week in weeks]
    life = next((life for life in ahead.life if life.cell is None), None)

    def end_h(week: Status) -> float:
        assert life is not None
        # The same loss, since an earlier week may have been read at another load.
        limit = life.threshold + week.initial.value - ahead.status.initial.value
        left_h = np.median(prospects_of(week).hours(limit)[1])
        return week.age_h + left_h if 0 < left_h < np.inf else np.nan

    def draw(*panels: Axes) -> None:
        panels[0].vlines(time_h, [r.low for r in rates], [r.high for r in rates], color=style.BLUE)
        panels[0].plot(time_h, [rate.per_h for rate in rates], "o-", color=style.BLUE, lw=0.7)
        panels[0].set_title(style.label(f"Irreversible rate ({unit})", 60), loc="left")
        if life:
            panels[1].plot(time_h, list(map(end_h, weeks)), "o-", color=style.VERMILION, lw=0.7)
            panels[1].set_title(f"Expected age at end of life ({past.axis} under load)", loc="left")
            panels[1].set_ylim(0, None)
        style.time_axis(panels[-1], past, panels[0])

    caption = "What would have been said earlier, from the record until then. Bars span 90 %."
    return [Plot("weekly", caption, draw, past.simulated, 4.0, panels=2 if life else 1)]


def _track_record(result: Result) -> list[str | Table]:
    """The scores of the hindcasts, beside those of holding the last value."""
    job, hindcasts = result.job, result.evaluation.hindcasts
    factor, unit = units_of(job.record).of_level
    if not (job.early and hindcasts):
        return ["There are no hindcasts: the record is too short, or the model was trained on it."]
    past, steps, rows = job.early.record, min(job.steps, len(hindcasts[0].point)), []
    for name, persistence in (("This forecaster", False), ("Last value held", True)):
        rmse, _, _, crps, coverage = track_record(hindcasts, past, steps, persistence).values()
        rows.append([name, figure(factor * rmse), figure(factor * crps), f"{100 * coverage:.0f} %"])
    span, first = (hours(h, past.axis) for h in (steps * past.step_h, hindcasts[0].issued_h))
    return [
        f"These are {counted(len(hindcasts), 'hindcast')} of {span}, issued from {first} up to the "
        "origin, each from its own past alone.",
        Table(["Forecast", f"RMSE ({unit})", f"CRPS ({unit})", "In the 90 % interval"], rows),
    ]


def _alpha_lambda(test: AlphaLambda, record: Record) -> list[str | Plot]:
    """Earlier predictions of the time to a loss that was then reached, against the truth."""

    def draw(axes: Axes) -> None:
        top = 3 * test.true_h.max()
        time_h, true_h = np.append(test.issued_h, test.reached_h), np.append(test.true_h, 0)
        cone = ((1 - test.alpha) * true_h, (1 + test.alpha) * true_h)
        style.band(axes, time_h, *cone, f"Within {100 * test.alpha:.0f} %", style.GREEN, 0.2)
        axes.plot(time_h, true_h, color=style.MEASURED, label="True")
        low, median, high = np.minimum([test.q05_h, test.q50_h, test.q95_h], top)
        axes.vlines(test.issued_h, low, high, color=style.BLUE, lw=1, label="90 % interval")
        axes.plot(test.issued_h, median, "o", color=style.BLUE, clip_on=False, label="Predicted")
        axes.set_xlabel(f"Time of the prediction ({record.axis})")
        axes.set(ylabel=f"Time left under load ({record.axis})", ylim=(0, top))

    reached = hours(test.reached_h, record.axis)
    within = np.abs(test.q50_h - test.true_h) <= test.alpha * test.true_h
    text = (
        f"The level reached {units_of(record).level(test.threshold)} at {reached}. "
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


def evidence_section(result: Result, ahead: Outlook) -> Section:
    too_little = ["The record has lost too little to test predictions of life."]
    test = ahead.alpha_lambda
    lives = _alpha_lambda(test, result.job.record) if test else too_little
    parts = [*_weekly_plot(ahead), *lives, *_track_record(result)]
    return Section("How it did on this record's past", parts)
