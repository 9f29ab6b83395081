"""The sections on remaining life, and on another schedule of recoveries."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fcjax.ageing.life.result import Life, as_at_a_higher_load
from fcjax.blocks.arrays import MEDIAN
from fcjax.config.settings import Settings
from fcjax.data.quantities import figure, hours, quantity, rounded
from fcjax.data.record import Record
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.report.life_text import life_sentence, life_span, limit_of
from fcjax.studies.prognosis.outlook import Outlook, Planning
from fcjax.studies.prognosis.page.forecast import draw_record

ALIKE = 1.15  # two lives that differ by a smaller factor need no reason
DATE_COLUMNS = ("q05_date", "q50_date", "q95_date")


def _at_present_rate(life: Life, ahead: Outlook) -> str:
    if not life.at_present_rate_h or life.already_past:
        return ""
    rates, (low, high) = ahead.status.rates, life.at_present_rate_interval
    slowed = not rates.constant and rates.present.per_h < rates.irreversible.per_h
    ratio = life.median_h / life.at_present_rate_h
    if life.q50_h is None or 1 / ALIKE < ratio < ALIKE:
        why = "The forecast also allows for ageing that speeds up or slows down"
    elif ratio > 1:
        why = "More is expected, since ageing of this shape tends to go on slowing"
    elif slowed:
        why = "Less is expected, since in the prior a slower spell often ends in a knee"
    else:
        why = "Less is expected, since ageing may well speed up before then"
    present = life_span((low, life.at_present_rate_h, high), ahead.status.past.axis)
    return f" At the present rate it takes {present}. {why}."


def life_sentences(ahead: Outlook) -> list[str]:
    unit, axis = ahead.status.past.unit, ahead.status.past.axis
    return [
        life_sentence(life, unit, axis, ahead.reach_h) + _at_present_rate(life, ahead)
        for life in ahead.life
    ]


def load_sentences(ahead: Outlook, settings: Settings) -> list[str]:
    """Where fcjax chose the current of a free load: which, and the life at the highest load."""
    status, past = ahead.status, ahead.status.past
    if not (past.other_loads and past.reference_current) or settings.data.reference_current:
        return []
    text = (
        f"Rates and lives are at {figure(past.reference_current)} A, which fcjax chose from the "
        "log. Give the rated one in data.reference_current."
    )
    current, times = status.highest_load or (0.0, 1.0)
    limit = as_at_a_higher_load(ahead.life[0].limit, status.initial.value, times)
    if limit and settings.life.losses_percent:
        left = life_span(ahead.prospects.lives(limit)[1].quantiles_h, past.axis)
        text += f" At the highest load, {figure(current)} A, the same loss comes in {left}."
    return [text]


def _fan_plot(ahead: Outlook, record: Record) -> Plot:
    def draw(canvas: Figure) -> None:
        axes, fan = canvas.subplots(), ahead.fan
        time_h, operating = fan.time_h, fan.operating
        draw_record(axes, record)
        for edge, alpha, name in ((0, 0.15, "90 % interval"), (2, 0.25, "60 % interval")):
            axes.fill_between(
                time_h,
                operating[edge],
                operating[-1 - edge],
                color=style.BLUE,
                alpha=alpha,
                lw=0,
                label=name,
            )
        axes.plot(time_h, operating[MEDIAN], color=style.BLUE, label="Operating level")
        axes.plot(time_h, fan.recovered[MEDIAN], "--", color=style.GREEN, label="Recovered level")
        limits = [life.threshold for life in ahead.life if life.cell is None]
        for number, limit in enumerate(limits):
            axes.axhline(
                limit, color=style.VERMILION, ls=":", label="" if number else "End of life"
            )
        # The far tail of the fan would otherwise squeeze all that matters into a corner.
        seen = np.concatenate(
            [
                record.values,
                limits,
                operating[MEDIAN, time_h <= time_h[[0, -1]].mean()],
            ]
        )
        low, high = np.nanmin(seen), np.nanmax(seen)
        if high > low:
            axes.set_ylim(low - 0.2 * (high - low), high + 0.1 * (high - low))
        style.legend_below(canvas)

    caption = (
        "The underlying level, without noise or transient dips. The operating level includes "
        "reversible loss; the recovered level is what a recovery would bring the stack back to."
    )
    return Plot("fan", caption, draw, record.simulated, 4.0)


def _distribution_plot(ahead: Outlook, record: Record) -> Plot:
    def draw(canvas: Figure) -> None:
        axes, grid = canvas.subplots(), np.linspace(0, ahead.fan.ahead_h[-1], 400)
        for number, levels in enumerate(zip(ahead.life, ahead.life_recovered, strict=True)):
            for life, dash, level in zip(
                levels, ("-", "--"), ("operating", "recovered"), strict=True
            ):
                reached = 100 * (life.samples_h[:, None] <= grid).mean(axis=0)
                name = style.label(f"{limit_of(life, record.unit).split(' (')[0]}, {level}")
                axes.plot(
                    grid,
                    reached,
                    dash,
                    color=style.COLOURS[number % len(style.COLOURS)],
                    label=name,
                )
        axes.set(
            xlabel=style.time_label(record, "Time under load after the origin"),
            ylabel="Chance of having reached it (%)",
            ylim=(-2, 102),
        )
        style.legend_below(canvas)

    return Plot("life", "The distribution of remaining life.", draw, record.simulated)


def life_table(ahead: Outlook) -> pd.DataFrame:
    rows = []
    for levels in zip(ahead.life, ahead.life_recovered, strict=True):
        for level, life in zip(("operating", "recovered"), levels, strict=True):
            row = {"level": level, **life.summary()}
            row["at_present_rate_low_h"], row["at_present_rate_high_h"] = row.pop(
                "at_present_rate_interval"
            )
            rows.append(row | dict(zip(DATE_COLUMNS, row.pop("dates") or (), strict=False)))
    return pd.DataFrame(rows)


def life_section(ahead: Outlook, record: Record) -> Section:
    initial, axis = ahead.status.initial, record.axis
    rows = [
        [
            f"{limit_of(life, record.unit)}, {level}",
            *(
                "already past" if value == 0 else rounded(value, axis)
                for value in (life.q05_h, life.q50_h, life.q95_h, life.at_present_rate_h)
            ),
            " to ".join(rounded(value, axis) for value in life.at_present_rate_interval),
        ]
        for levels in zip(ahead.life, ahead.life_recovered, strict=True)
        for level, life in zip(("operating", "recovered"), levels, strict=True)
    ]
    header = ["Threshold, level", "5 %", "Median", "95 %", "At the present rate", "Its 90 %"]
    return Section(
        "Remaining life",
        [
            _fan_plot(ahead, record),
            f"Loss is counted from {quantity(initial.value, record.unit, 5)}: {initial.source}. "
            f"Lives count time under load after {hours(ahead.status.schedule.as_of_h, axis)}.",
            Table(header, rows, in_console=True),
            _distribution_plot(ahead, record),
        ],
    )


def planning_section(planning: Planning | None, record: Record) -> Section | None:
    if planning is None:
        return None
    scenarios = (planning.present, planning.alternative)

    def draw(canvas: Figure) -> None:
        axes = canvas.subplots()
        for scenario, colour, dash in zip(scenarios, style.COLOURS, style.DASHES, strict=False):
            bands = scenario.quantiles
            axes.fill_between(scenario.time_h, bands[0], bands[-1], color=colour, alpha=0.12, lw=0)
            axes.plot(scenario.time_h, bands[MEDIAN], dash, color=colour, label=scenario.label)
        axes.set(ylabel=style.target_label(record))
        style.time_axis(axes, record)
        style.legend_below(canvas)

    header = [
        "Schedule",
        "Spacing",
        f"Mean ({record.unit})",
        *(f"Life to {limit_of(life, record.unit)}" for life in planning.present.life),
    ]
    rows = [
        [
            each.label,
            rounded(each.spacing_h, record.axis) if each.spacing_h else "–",
            figure(each.mean, 4),
            *(rounded(life.q50_h, record.axis) for life in each.life),
        ]
        for each in scenarios
    ]
    plot = Plot(
        "planning", "Medians and 90 % intervals under each schedule.", draw, record.simulated
    )
    return Section(
        "Another schedule of recoveries", [plot, Table(header, rows), planning.assumption]
    )
