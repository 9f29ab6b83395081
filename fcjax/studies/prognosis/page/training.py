"""The sections on a model that was trained: its errors by lead, its training and its attention."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fcjax.data.quantities import figure, hours
from fcjax.forecast.issue import attention_at
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.page.forecast import model_name
from fcjax.studies.prognosis.result import Result

LEADS_LISTED = 4
BEFORE_RECOVERY = 6  # forecasts whose attention is shown


def lead_section(result: Result) -> Section | None:
    if not result.rivals or len(errors := result.rivals.by_lead) < 2:
        return None
    record = result.job.record
    names = {"model": model_name(result), "untuned": "Untuned", "last_value": "Last value held"}
    colours = {"model": style.BLUE, "untuned": style.PURPLE, "last_value": style.ORANGE}

    def draw(axes: Axes) -> None:
        for dashes, (name, line) in zip(style.DASHES, errors.items(), strict=False):
            axes.plot(line, ls=dashes, color=colours[name], label=style.label(names[name]))
        axes.set(xlabel=f"Lead ({record.axis})", ylabel=style.label(f"RMSE ({record.unit})"))
        axes.set_ylim(0, None)

    listed = errors.iloc[
        np.unique(np.geomspace(1, len(errors), LEADS_LISTED).round().astype(int)) - 1
    ]
    rows = [[hours(lead_h, record.axis), *map(figure, row)] for lead_h, row in listed.iterrows()]
    table = Table([f"RMSE ({record.unit}) at a lead of", *map(names.__getitem__, errors)], rows)
    caption = "The error by lead, over the forecasts from the origin on."
    return Section("Further ahead", [Plot("leads", caption, draw, record.simulated, 3.0), table])


def training_section(result: Result) -> Section | None:
    if not len(losses := result.evaluation.fitted.losses):
        return None

    def draw(axes: Axes) -> None:
        mean = pd.Series(losses).rolling(len(losses) // 10 + 1, min_periods=1, center=True).mean()
        axes.plot(losses, color=style.SKY, lw=0.7, label="Each batch")
        axes.plot(mean, color=style.BLUE, label="Running mean")
        axes.set(xlabel="Step", ylabel="Training loss")

    caption = "The loss at each step of the final fit, in the model's own units."
    return Section("Training", [Plot("training", caption, draw, result.job.record.simulated, 2.6)])


def attention_section(result: Result) -> Section | None:
    """Where the encoder looks as it passes the last recovery before the origin."""
    job, fitted = result.job, result.evaluation.fitted
    record, recoveries_h = job.fit.record, result.status.schedule.past_h
    if fitted.forecaster.attention is None or not len(recoveries_h):
        return None
    window, at = (
        len(attention_at(fitted, record, job.origin_h)),
        int(record.row_at(recoveries_h[-1])),
    )
    rows = np.arange(max(at - BEFORE_RECOVERY, 2), min(at + window + BEFORE_RECOVERY, len(record)))
    # As derived at the origin, so that each forecast's past need not be derived again.
    record = record.rows(0, len(record))
    plan = recoveries_h.tolist()
    means = [attention_at(fitted, record, h, plan).mean(axis=1) for h in record.time_h[rows]]
    weights = pd.concat(means, axis=1).sort_index()

    def draw(axes: Axes) -> None:
        ahead = record.row_at(weights.index.to_numpy()) - at
        shown = axes.pcolormesh(ahead, rows - at, weights.T, cmap="Blues", vmin=0, rasterized=True)
        axes.axvline(-0.5, color=style.GREEN, label="Recovery")
        axes.set(xlabel="Reading, in steps after the recovery", ylabel="Step that is forecast")
        axes.grid(False)
        axes.figure.colorbar(shown, label="Attention")

    caption = (
        f"The encoder's attention around the recovery at {hours(recoveries_h[-1], record.axis)}, "
        f"as a mean over its heads. The mask has s = {fitted.hyperparameters.get('s', 0):g}."
    )
    return Section("Attention", [Plot("attention", caption, draw, record.simulated)])
