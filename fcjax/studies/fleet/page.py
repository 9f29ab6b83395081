"""The page on a fleet."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fcjax.ageing.life.result import dated
from fcjax.data.quantities import chance, counted, figure, heading, hours, rounded
from fcjax.data.record import one_of
from fcjax.errors import listing
from fcjax.report import style
from fcjax.report.content import Link, Plot, Report, Section, Table
from fcjax.report.life_text import life_sentence, life_span, limit_of
from fcjax.studies.fleet.population import FEWEST_FOR_B10, WORN
from fcjax.studies.fleet.run import URGENT, FleetResult
from fcjax.studies.stacks.comparison import SAME_SIZE, loads_of
from fcjax.studies.stacks.comparison_text import pairs_table, verdict_on

NAMED, IN_CONSOLE, LABELLED, TO_ACT_ON = 30, 20, 12, 3
FASTER = 1.3  # than the median stack, to be named for it


def own_page(fleet: FleetResult, name: str) -> str | None:
    """By number, since a stack's name may be no file's."""
    names = [stack.name for stack in fleet.reported]
    return f"stack-reports/{names.index(name) + 1}.html" if name in names else None


def _unit(fleet: FleetResult) -> tuple[float, str]:
    first = fleet.members[0]
    if fleet.rates.per_cell:
        return 1e6, f"µV/{one_of(first.axis)} per cell"
    return 1e3, f"{first.unit} per 1,000 {first.axis}"


def _colours(fleet: FleetResult) -> tuple[list[str], dict[str, str]]:
    """Each stack's, and the legend's: by group where there are groups."""
    labels = [one.group or one.name for one in fleet.members]
    distinct = sorted(set(labels))
    if len(distinct) > len(style.COLOURS):
        labels = ["Running" if life.median_h else "Ended" for life in fleet.lives[0]]
        distinct = ["Running", "Ended"]
    legend = dict(zip(distinct, style.COLOURS, strict=False))
    return [legend[label] for label in labels], legend


def _actions(fleet: FleetResult) -> list[str]:
    """The first of the running stacks, and any other that has a reason: why, and by when."""
    (factor, unit), usual, said = _unit(fleet), np.median(fleet.rates.per_h), list[str]()
    for at, (one, found) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        lead = f"{'Then' if said else 'Act first on'} {one.name}."
        if fleet.overdue[at]:
            age = rounded(one.ends[0].ended_h, one.axis)
            said.append(f"{lead} Its life ended at an age of {age}, and its log goes on.")
        reasons = [each.text for each in one.findings if each.kind in URGENT][:1]
        if fleet.rates.low[at] > FASTER * usual > 0:
            rate = fleet.rates.per_h[at]
            reasons.append(f"It ages {rate / usual:.1f} times as fast as the median stack.")
        if not found.median_h or not (reasons or (not said and found.q05_h)):
            continue
        when = life_sentence(dated(found, one.calendar), one.unit, one.axis)
        why = reasons or [
            f"It may be the first to end, at {figure(factor * fleet.rates.per_h[at])} {unit}."
        ]
        if any(each.kind == "too_short" for each in one.findings):
            when += " Its log is too short to be sure of that."
        said.append(" ".join([lead, *why, when]))
    return said[:TO_ACT_ON]


def _life(population: dict, name: str, axis: str) -> str:
    low, high = population[f"{name}_interval"]
    return life_span((low, population[f"{name}_h"], high), axis)


def _ended_sentence(fleet: FleetResult) -> str:
    found, life, unit = fleet.populations[0], fleet.lives[0][0], fleet.members[0].unit
    limit = limit_of(life, unit)
    if fleet.settings.life.losses_percent:
        limit = f"{limit.partition(' (')[0]} of {fleet.members[0].target}"
    causes = [
        f"{count:,} by {'that loss' if cause == WORN else cause}"
        for cause, count in found["causes"].items()
    ]
    has_failures = set(found["causes"]) - {WORN}
    text = f"End of life is {limit}{', or a failure' if has_failures else ''}. "
    text += f"It has come for {found['ended']:,} of {counted(found['stacks'], 'stack')}"
    text += f": {listing(causes)}." if has_failures else "."
    return text + (f" {len(fleet.errors):,} could not be used." if fleet.errors else "")


def _returns(fleet: FleetResult) -> list[str | Table]:
    rows = [
        [str(each["quarter"]), f"{each['expected']:.1f}", "{:,} to {:,}".format(*each["interval"])]
        for each in fleet.populations[0].get("returns", ())
    ]
    how = (
        "The stacks that run now and are expected to end in each quarter of a year, from the end "
        "of their logs, if each keeps its duty."
    )
    if not set(fleet.populations[0]["causes"]) - {WORN}:
        how += (
            " No leak or other failure is counted. List any in the column `failed` of fleet.stacks."
        )
    return [how, Table(["Quarter", "Returns", "90 %"], rows)] if rows else []


def _rated_point(fleet: FleetResult) -> list[str]:
    rates = fleet.rates
    if not rates.load:
        return []
    if np.allclose(loads_of(fleet.members)[0], rates.load, rtol=0.02):
        text = f"Rates and lives are at {figure(rates.load)} {rates.load_unit}"
        if any(one.free_load for one in fleet.members) and not fleet.current_was_given:
            text += (
                ", which fcjax chose from the logs. Give the rated one in data.reference_current"
            )
        text += "."
        if fleet.at_highest_load:
            current, found = fleet.at_highest_load
            median = _life(found, "median", fleet.members[0].axis)
            text += f" At the highest load, {figure(current)} A, median life is {median}."
        usual = [one.own_current or one.current or rates.load for one in fleet.members]
        if rates.load_unit == "A" and max(usual) > SAME_SIZE * min(usual):
            text += (
                f" The stacks usually run at {figure(min(usual))} to {figure(max(usual))} A. If "
                "they differ in size, give each one's area_cm2 in fleet.stacks."
            )
            lacking = [one.name for one in fleet.members if not one.area_cm2]
            text += f" None is known for {listing(lacking, 4)}." * (len(lacking) < len(usual))
        return [text]
    return ["The stacks hold different loads, so each life is at its stack's own. See fleet.csv."]


def _population_sentence(fleet: FleetResult) -> str:
    found, axis, target_h = (
        fleet.populations[0],
        fleet.members[0].axis,
        fleet.settings.life.target_h,
    )

    text = f"Median life is {_life(found, 'median', axis)} under load"
    if found["b10_interval"]:
        text += f", and B10, by which a tenth have ended, is {_life(found, 'b10', axis)}."
    else:
        text += f". A B10, by which a tenth have ended, takes {FEWEST_FOR_B10} stacks or more."
    if target_h:
        low, high = found["share_reaching_target_interval"]
        share, low, high = map(chance, (found["share_reaching_target"], low, high))
        text += f" The share that should last {hours(target_h, axis)} is {share} ({low} to {high})."
    return text


def _plots(fleet: FleetResult, simulated: bool) -> list[Plot]:
    members, (colours, legend), (factor, unit) = fleet.members, _colours(fleet), _unit(fleet)
    axis, count = members[0].axis, len(members)

    def with_legend(canvas: Figure) -> None:
        handles = [canvas.axes[0].plot([], [], color=colour)[0] for colour in legend.values()]
        names = [style.label(name, 18) for name in legend]
        canvas.legend(handles, names, loc="outside lower center", ncols=3)

    def overlay(canvas: Figure) -> None:
        axes = canvas.subplots()
        curves = [np.column_stack(one.curve) * [1, 100 / one.allowance()] for one in members]
        axes.add_collection(
            LineCollection(curves, colors=colours, lw=0.8, rasterized=count > NAMED)
        )
        for one, life, curve, colour in zip(members, fleet.lives[0], curves, colours, strict=True):
            if 0 < life.median_h < np.inf and count <= NAMED:
                axes.plot(
                    [one.age_h, one.age_h + life.median_h], [curve[-1, 1], 100], ":", color=colour
                )
        for one, curve in list(zip(members, curves, strict=True))[:LABELLED]:
            if one.name not in legend:
                axes.annotate(style.label(one.name, 14), curve[-1], size="small", va="bottom")
        axes.axhline(100, color=style.MEASURED, ls="--", lw=0.8)
        axes.autoscale()
        axes.set(xlabel=f"Age under load ({axis})", ylabel="Loss (% of that at end of life)")
        axes.invert_yaxis()
        with_legend(canvas)

    def rates(canvas: Figure) -> None:
        axes, found = canvas.subplots(), fleet.rates
        places = np.argsort(np.argsort(found.per_h))
        axes.hlines(places, factor * found.low, factor * found.high, colors=colours, lw=1.2)
        axes.scatter(factor * found.per_h, places, c=colours, s=22 if count <= NAMED else 4)
        names = [style.label(one.name, 18) for one in members]
        axes.set_yticks(*((places, names) if count <= NAMED else ([],)))
        axes.set(xlabel=style.label(f"Irreversible rate ({unit})", 60), ylim=(-0.6, count - 0.4))
        with_legend(canvas)

    def population(canvas: Figure) -> None:
        axes, found = canvas.subplots(), fleet.populations[0]
        top = 2 * np.nanmax(
            [*found["lives_h"][1][found["lives_h"][1] < np.inf], *(one.age_h for one in members)]
        )
        low, middle, high = np.minimum(found["lives_h"], 2 * top)
        axes.fill_betweenx(100 * found["shares"], low, high, color=style.BLUE, alpha=0.15, lw=0)
        axes.plot(middle, 100 * found["shares"], color=style.BLUE)
        ages_h, shares = found["kaplan_meier"]
        oldest_h = max(one.age_h for one in members)
        steps = 100 * np.r_[0, shares, shares[-1:].sum()]
        axes.step(np.r_[0, ages_h, oldest_h], steps, where="post", color=style.MEASURED)
        axes.set(
            xlabel=f"Age under load ({axis})", ylabel="Share that has ended (%)", xlim=(0, top)
        )

    return [
        Plot(
            "overlay",
            "Each stack's loss. A dotted line runs to its median life.",
            overlay,
            simulated,
            4.2,
        ),
        Plot(
            "rates",
            "Rates on one footing, with 90 % intervals.",
            rates,
            simulated,
            2.0 + 0.16 * min(count, NAMED),
        ),
        Plot(
            "population",
            "The distribution of life, with its 90 % band. The steps are Kaplan-Meier's.",
            population,
            simulated,
        ),
    ]


def _stacks(fleet: FleetResult) -> list[Table]:
    (factor, unit), rows = _unit(fleet), []
    has_dates = any(one.calendar for one in fleet.members)
    for index, (one, life) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        left = life_span(life.quantiles_h, one.axis)
        if life.already_past:
            left = f"{life.failed or 'ended'} at {rounded(life.ended_h, one.axis)}"
        day = (dated(life, one.calendar).dates or [None] * 3)[1] if life.median_h else None
        flags = [heading(found.kind) + f" {found.subject or ''}" for found in one.findings]
        flags = [flag.rstrip(": ") for flag in flags] + ["Unlike the fleet"] * life.unlike_fleet
        page = own_page(fleet, one.name)
        rate, age = figure(factor * fleet.rates.per_h[index]), hours(round(one.age_h), one.axis)
        rows.append(
            [
                Link(one.name, page) if page else one.name,
                age,
                rate,
                left,
                *[day or "–"] * has_dates,
                "; ".join(flags),
            ]
        )
    header = [
        "Stack",
        "Age under load",
        unit,
        "Life left",
        *["Until"] * has_dates,
        "Findings",
    ]
    parts = [Table(header, rows[:IN_CONSOLE], in_console=True), Table(header, rows[IN_CONSOLE:])]
    return [table for table in parts if table.rows]


def fleet_report(fleet: FleetResult) -> Report:
    members, rates = fleet.members, fleet.rates
    simulated = any(one.simulated for one in members)
    overlay, rate_plot, population = _plots(fleet, simulated)
    groups = verdict_on(fleet.group_comparisons, *_unit(fleet), "groups")
    answer = [
        *_actions(fleet),
        *verdict_on(fleet.comparisons, *_unit(fleet), "stacks"),
        *(
            groups
            or ["To compare designs, run several stacks of each, and group them in fleet.stacks."]
        ),
        _population_sentence(fleet),
        *_rated_point(fleet),
        _ended_sentence(fleet),
    ]
    load = f" at {figure(rates.load)} {rates.load_unit}" if rates.load else ""
    how = (
        f"Rates are compared{load}. The intervals hold together, however many pairs there are. "
        "The widest gaps are shown."
    )
    own = (
        "A linked name leads to that stack's own report. Its life there rests on its record alone, "
        "and here on its peers too. For any other stack's report, "
        "add --config.fleet.reports=NAME, or =all."
    )
    pairs = [
        *pairs_table(fleet.group_comparisons, *_unit(fleet), "Group"),
        *pairs_table(fleet.comparisons, *_unit(fleet), "Stack"),
    ]
    sections = [
        Section("The stacks, the most urgent first", [overlay, *_stacks(fleet), own]),
        Section("Rates of loss", [rate_plot, how, *pairs]),
        Section("The population", [population, *_returns(fleet)]),
    ]
    if fleet.errors:
        failed = Table(["Stack", "Cause"], list(fleet.errors.items()), in_console=True)
        sections.append(Section("Stacks that could not be used", [failed]))
    return Report("Fleet", simulated, answer, sections, rates.notes)
