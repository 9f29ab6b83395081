"""The sections on the record, the forecast and the sensors that it reads."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fcjax.data.quantities import counted, figure, hours, moment, quantity, units_of
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.result import Assessment, Result

SENSORS_SHOWN = 12


def model_name(result: Result) -> str:
    return result.job.forecaster.label or result.job.settings.model.name


def forecast_sentence(result: Result) -> str:
    """The forecast's error where later readings exist, and otherwise its last value."""
    job, axis = result.job, result.job.record.axis
    factor, unit = units_of(job.record).of_level
    ahead = f"{'up to ' if job.steps > 1 else ''}{hours(job.steps * job.record.step_h, axis)} ahead"
    error, persistence = factor * result.scores["rmse"], factor * result.baseline["rmse"]
    if np.isfinite(error):
        ratio = f": {error / persistence:.2f} times that" if persistence > 0 else ", against that"
        untuned = result.rivals.untuned_rmse if result.rivals else None
        beside = "" if untuned is None else f" Untuned, it is {quantity(factor * untuned, unit)}."
        return (
            f"Forecasting {ahead} from {hours(job.origin_h, axis)} on, the RMSE is "
            f"{quantity(error, unit)}{ratio} of holding the last value "
            f"({quantity(persistence, unit)}).{beside}"
        )
    last = result.evaluation.forecasts.iloc[job.steps - 1]
    low, high = (figure(factor * last[key], 4) for key in ("q05", "q95"))
    return (
        f"At {moment(job.record, last['time_h'])}, expect "
        f"{quantity(factor * last['forecast'], unit, 4)} (90 %: {low} to {high})."
    )


def record_plot(result: Assessment) -> Plot:
    record, status, origin_h = result.job.record, result.status, result.job.origin_h

    def draw(axes: Axes) -> None:
        style.draw_record(axes, record)
        for stack in status.stacks:
            level, name = stack.rates.recovered_level, "Recovered level" if stack is status else ""
            axes.plot(stack.past.time_h, level, "--", color=style.GREEN, label=name)
        line = status.straight_line(status.past.read_h)
        axes.plot(status.past.time_h, line, color=style.BLUE, lw=0.9, label="Straight line")
        style.mark_recoveries(axes, result.recoveries_h)
        if origin_h < record.end_h:
            axes.axvline(origin_h, color=style.BLUE, ls="--", label="Origin")
        for number, found in enumerate(f for f in status.findings if f.kind != "too_short"):
            name = "" if number else "Finding"
            axes.axvline(found.time_h, color=style.VERMILION, ls=":", label=name)

    caption = (
        "The record, at the reference load and conditions. The recovered level leaves out what a "
        "rest would give back."
    )
    return Plot("record", caption, draw, record.simulated, 3.2)


def record_sentence(result: Assessment) -> str:
    record, status = result.job.record, result.status
    found = "as given" if status.schedule.given else "detected"
    start, end = (moment(record, time_h) for time_h in (record.time_h[0], record.end_h))
    run = hours(round(record.run_h, 1), record.axis)
    recoveries = f"and {counted(len(result.recoveries_h), 'recovery', 'recoveries')} ({found})"
    if record.in_a_cycle and not len(result.recoveries_h):
        recoveries = "whose recoveries are part of its cycle"
    return (
        f"The record runs from {start} to {end}. The stack was under load for {run}, with "
        f"{counted(len(record.starts_h), 'start')}, {recoveries}."
    )


def record_section(result: Assessment) -> Section:
    return Section("The record", [record_plot(result), record_sentence(result)])


def _with_gaps(forecasts: pd.DataFrame, steps: int) -> pd.DataFrame:
    """The forecasts with a row of NaN after every `steps`, so that no line joins two of them."""
    if steps == 1:
        return forecasts
    ends = np.arange(steps, len(forecasts), steps)
    return pd.DataFrame(
        np.insert(forecasts.to_numpy(), ends, np.nan, axis=0), columns=forecasts.columns
    )


def forecast_section(result: Result) -> Section:
    job, record = result.job, result.job.fit.record

    def draw(axes: Axes) -> None:
        rows = _with_gaps(result.evaluation.forecasts, job.steps)
        end_h = result.evaluation.forecasts["time_h"].max() + record.step_h
        past_h = max((end_h - job.origin_h) * (0.1 if job.steps == 1 else 1), 12 * record.step_h)
        first = min(int(record.row_at(job.origin_h - past_h)), len(record) - 1)
        style.draw_record(axes, record.rows(first, len(record)))
        time_h, dots = rows["time_h"], "o" if len(rows) == 1 else ""
        style.band(axes, time_h, rows["q05"], rows["q95"], "90 % interval")
        axes.plot(
            time_h, rows["persistence"], "--", color=style.ORANGE, lw=1, label="Last value held"
        )
        axes.plot(time_h, rows["forecast"], color=style.BLUE, marker=dots, label=model_name(result))

    caption = "Each forecast sees only the readings before its issue time."
    parts: list[str | Table | Plot] = [Plot("forecast", caption, draw, record.simulated)]
    scores = result.scores
    if np.isfinite(scores["rmse"]):
        factor, unit = units_of(record).of_level
        header = ["Forecast", f"RMSE ({unit})", f"MAE ({unit})", "MAPE (%)"]
        factors = {"rmse": factor, "mae": factor, "mape_percent": 1}
        rows = [
            [name, *(figure(times * values[key]) for key, times in factors.items())]
            for name, values in ((model_name(result), scores), ("Last value held", result.baseline))
        ]
        parts += [
            Table(header, rows, in_console=True),
            f"Errors are against the unsmoothed record. The 90 % interval held "
            f"{100 * scores['coverage']:.0f} % of the readings after the origin, and the CRPS is "
            f"{quantity(factor * scores['crps'], unit)}.",
        ]
    return Section("The forecast", parts)


def features_section(result: Result) -> Section | None:
    """The sensors' Shapley values. None where the run did not rank them."""
    features, record = result.job.features, result.job.record
    if features is None or features.empty:
        return None
    shown = features.head(SENSORS_SHOWN)

    def draw(axes: Axes) -> None:
        places = np.arange(len(shown))
        for kept, colour, name in ((True, style.BLUE, "Kept"), (False, "#bbbbbb", "Left out")):
            if (chosen := (shown["kept"] == kept).to_numpy()).any():
                axes.barh(places[chosen], shown["shapley"][chosen], color=colour, label=name)
        axes.set_yticks(places, [style.label(name, 26) for name in shown.index])
        axes.set(xlabel=style.label(f"Mean |Shapley value| ({record.unit})"))
        axes.invert_yaxis()

    caption = "How much each sensor says about the next step, on the training data."
    kept = ", ".join(result.job.fit.inputs) or "nothing"
    text = f"Besides the target's own past, the model reads: {kept}."
    plot = Plot("shapley", caption, draw, record.simulated, 1.4 + 0.2 * len(shown))
    return Section("Inputs, by Shapley value", [text, plot])
