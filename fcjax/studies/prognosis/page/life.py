"""The sections on remaining life, and on another schedule of recoveries."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from fcjax.ageing.life.result import Life, as_at_a_higher_load
from fcjax.blocks.arrays import MEDIAN
from fcjax.config.settings import Settings
from fcjax.data.quantities import Units, figure, hours, rounded, units_of
from fcjax.data.record import Record
from fcjax.report import style
from fcjax.report.content import Part, Plot, Section, Table, Tile
from fcjax.report.life_text import end_tile, life_span, threshold_text
from fcjax.studies.prognosis.outlook import Outlook, Planning

ALIKE = 1.15  # two lives that differ by a smaller factor need no reason


def lives_by_level(ahead: Outlook) -> Iterator[tuple[str, Life]]:
    """For each threshold, the life of the operating level and then that of the recovered one."""
    for operating, recovered in zip(ahead.life, ahead.life_recovered, strict=True):
        yield "operating", operating
        yield "recovered", recovered


def _why_not_at_the_present_rate(life: Life, ahead: Outlook) -> list[str]:
    """A sentence on why the expected life differs from that at the present rate, if it does."""
    if not (life.at_present_rate_h and life.q50_h):
        return []
    rates, age_h = ahead.status.rates, ahead.status.age_h
    ratio = (age_h + life.q50_h) / (age_h + life.at_present_rate_h)
    if 1 / ALIKE < ratio < ALIKE:
        return []
    if ratio > 1:
        return ["It is expected later, since such ageing tends to go on slowing."]
    if not rates.constant and rates.present.per_h < rates.irreversible.per_h:
        return ["It is expected sooner, since a slower spell often ends in a knee."]
    return ["It is expected sooner, since ageing may well speed up."]


def end_tiles(ahead: Outlook) -> list[Tile]:
    """The age at each end of life, the soonest first."""
    units, tiles = units_of(ahead.status.past), []
    for life in sorted(ahead.life, key=lambda life: life.median_h):
        tile = end_tile(life, units, ahead.status.age_h, ahead.reach_h)
        tiles.append(replace(tile, notes=[*tile.notes, *_why_not_at_the_present_rate(life, ahead)]))
    return tiles


def load_sentences(ahead: Outlook, settings: Settings) -> list[str]:
    """If fcjax chose a free load's reference current: that, and the life at the highest load."""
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
        ages = life_span(ahead.prospects.lives(limit)[1].end_age_h(status.age_h), past.axis)
        text += f" At the highest load, {figure(current)} A, life ends at an age of {ages}."
    return [text]


def _fan_plot(ahead: Outlook, record: Record) -> Plot:
    def draw(axes: Axes) -> None:
        fan = ahead.fan
        time_h, operating = fan.time_h, fan.operating
        style.draw_record(axes, record)
        style.band(axes, time_h, operating[0], operating[-1], "90 % interval")
        style.band(axes, time_h, operating[2], operating[-3], "60 % interval", alpha=0.25)
        axes.plot(time_h, operating[MEDIAN], color=style.BLUE, label="Operating level")
        axes.plot(time_h, fan.recovered[MEDIAN], "--", color=style.GREEN, label="Recovered level")
        limits = [life.threshold for life in ahead.life if life.cell is None]
        for number, limit in enumerate(limits):
            name = "" if number else "End of life"
            axes.axhline(limit, color=style.VERMILION, ls=":", label=name)
        # The far tail of the fan would otherwise squeeze all that matters into a corner.
        first_half = operating[MEDIAN, time_h <= time_h[[0, -1]].mean()]
        seen = np.concatenate([record.values, limits, first_half])
        low, high = np.nanmin(seen), np.nanmax(seen)
        if high > low:
            axes.set_ylim(low - 0.2 * (high - low), high + 0.1 * (high - low))

    caption = (
        "The underlying level, without noise or transient dips. The operating level includes "
        "reversible loss; the recovered level is what a recovery would bring the stack back to."
    )
    return Plot("fan", caption, draw, record.simulated, 4.0)


def _distribution_plot(ahead: Outlook, record: Record) -> Plot:
    def draw(axes: Axes) -> None:
        grid = np.linspace(0, ahead.fan.ahead_h[-1], 400)
        for number, (level, life) in enumerate(lives_by_level(ahead)):
            reached = 100 * (life.samples_h[:, None] <= grid).mean(axis=0)
            name = style.label(f"{threshold_text(life, units_of(record), short=True)}, {level}")
            dash = "-" if level == "operating" else "--"
            axes.plot(grid, reached, dash, color=style.colour(number // 2), label=name)
        axes.set_xlabel(f"Time under load after the origin ({record.axis})")
        axes.set(ylabel="Chance of having reached it (%)", ylim=(-2, 102))

    return Plot("life", "The distribution of remaining life.", draw, record.simulated)


def _allowed_rates(ahead: Outlook) -> Iterator[str]:
    """For each threshold, the rate that would just reach the target."""
    units = units_of(ahead.status.past)
    for life in ahead.life:
        if life.allowed_per_h and ahead.target_h:
            own = Units("V", units.axis, cell_uv=1e6) if life.cell else units
            yield (
                f"To last {hours(ahead.target_h, units.axis)} to {threshold_text(life, units)} "
                f"takes a mean rate of at most {own.rate(life.allowed_per_h)} from now on."
            )


def life_section(ahead: Outlook, record: Record) -> Section:
    initial, axis = ahead.status.initial, record.axis
    rows = [
        [
            f"{threshold_text(life, units_of(record))}, {level}",
            *(
                "already past" if value == 0 else rounded(value, axis)
                for value in (life.q05_h, life.q50_h, life.q95_h, life.at_present_rate_h)
            ),
            " to ".join(rounded(value, axis) for value in life.at_present_rate_interval),
        ]
        for level, life in lives_by_level(ahead)
    ]
    header = ["Threshold, level", "5 %", "Median", "95 %", "At the present rate", "Its 90 %"]
    text = (
        f"Loss is counted from {units_of(record).level(initial.value)}: {initial.source}. "
        f"These are the {'hours' if axis == 'h' else axis} left under load, after an age of "
        f"{hours(ahead.status.age_h, axis)}."
    )
    fan, distribution = _fan_plot(ahead, record), _distribution_plot(ahead, record)
    parts: list[Part] = [fan, text, Table(header, rows), *_allowed_rates(ahead), distribution]
    return Section("Remaining life", parts)


def planning_section(planning: Planning | None, record: Record) -> Section | None:
    if planning is None:
        return None
    scenarios = (planning.present, planning.alternative)

    def draw(axes: Axes) -> None:
        for scenario, colour, dash in zip(scenarios, style.COLOURS, style.DASHES, strict=False):
            bands = scenario.quantiles
            style.band(axes, scenario.time_h, bands[0], bands[-1], color=colour, alpha=0.12)
            axes.plot(scenario.time_h, bands[MEDIAN], dash, color=colour, label=scenario.label)
        style.target_axis(axes, record)
        style.time_axis(axes, record)

    header = ["Schedule", "Spacing", "Mean"]
    header += [
        f"Life left to {threshold_text(life, units_of(record))}" for life in planning.present.life
    ]
    rows = [
        [
            each.label,
            rounded(each.spacing_h, record.axis) if each.spacing_h else "–",
            units_of(record).level(each.mean),
            *(rounded(life.q50_h, record.axis) for life in each.life),
        ]
        for each in scenarios
    ]
    caption = "Medians and 90 % intervals under each schedule."
    plot, table = Plot("planning", caption, draw, record.simulated), Table(header, rows)
    return Section("Another schedule of recoveries", [plot, table, planning.assumption])
