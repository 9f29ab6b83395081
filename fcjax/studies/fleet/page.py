"""The page on a fleet."""

from typing import Any

import numpy as np

from fcjax.ageing.life.result import dated
from fcjax.data.quantities import chance, counted, figure, heading, hours, rounded
from fcjax.data.record import one_of
from fcjax.errors import listing
from fcjax.report.content import Link, Report, Section, Table, failures_section
from fcjax.report.life_text import life_sentence, life_span, threshold_text
from fcjax.studies.fleet import plots
from fcjax.studies.fleet.population import FEWEST_FOR_B10, WORN
from fcjax.studies.fleet.run import URGENT, FleetResult
from fcjax.studies.stacks.comparison import SAME_SIZE, loads_of
from fcjax.studies.stacks.comparison_text import pairs_table, verdict_on

IN_CONSOLE, TO_ACT_ON = 20, 3
FASTER = 1.3  # a stack that clearly ages this many times as fast as the median one is named


def own_page(fleet: FleetResult, name: str) -> str | None:
    """The path of a stack's own page, if any. It is a number, as a name may not suit a file."""
    names = [stack.name for stack in fleet.reported]
    return f"stack-reports/{names.index(name) + 1}.html" if name in names else None


def _unit(fleet: FleetResult) -> tuple[float, str]:
    """The factor by which to quote the compared rates, and the unit that they then have."""
    first = fleet.members[0]
    if fleet.rates.per_cell:
        return 1e6, f"µV/{one_of(first.axis)} per cell"
    return 1e3, f"{first.unit} per 1,000 {first.axis}"


def _actions(fleet: FleetResult) -> list[str]:
    """Which stacks to act on, why and by when: the most urgent, the overdue, failing or fast."""
    (factor, unit), usual, said = _unit(fleet), np.median(fleet.rates.per_h), list[str]()
    for at, (one, found) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        rate = fleet.rates.per_h[at]
        lead = f"{'Then' if said else 'Act first on'} {one.name}."
        if fleet.overdue[at]:
            age = rounded(one.ends[0].ended_h, one.axis)
            said.append(f"{lead} Its life ended at an age of {age}, and its log goes on.")
        reasons = [each.text for each in one.findings if each.kind in URGENT][:1]
        if fleet.rates.low[at] > FASTER * usual > 0:
            reasons.append(f"It ages {rate / usual:.1f} times as fast as the median stack.")
        if not found.median_h or not (reasons or (not said and found.q05_h)):
            continue
        when = life_sentence(dated(found, one.calendar), one.unit, one.axis)
        why = reasons or [f"It may be the first to end, at {figure(factor * rate)} {unit}."]
        if any(each.kind == "too_short" for each in one.findings):
            when += " Its log is too short to be sure of that."
        said.append(" ".join([lead, *why, when]))
    return said[:TO_ACT_ON]


def _life(population: dict, name: str, axis: str) -> str:
    """A population's "median" or "b10" life in words, with its interval."""
    low, high = population[f"{name}_interval"]
    return life_span((low, population[f"{name}_h"], high), axis)


def _ended_sentence(fleet: FleetResult) -> str:
    """What ends a life, and how many stacks have ended by each cause."""
    found, life, first = fleet.populations[0], fleet.lives[0][0], fleet.members[0]
    limit = threshold_text(life, first.unit)
    if fleet.settings.life.losses_percent:
        limit = f"{threshold_text(life, first.unit, short=True)} of {first.target}"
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
    """A table of how many stacks are expected to end in each coming quarter, if any run."""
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


def _load_sentences(fleet: FleetResult) -> list[str]:
    """The load at which the rates and lives are given, if it is known."""
    rates, members = fleet.rates, fleet.members
    if not rates.load:
        return []
    if not np.allclose(loads_of(members)[0], rates.load, rtol=0.02):
        return [
            "The stacks hold different loads, so each life is at its stack's own. See fleet.csv."
        ]
    text = f"Rates and lives are at {figure(rates.load)} {rates.load_unit}"
    if any(one.free_load for one in members) and not fleet.current_was_given:
        text += ", which fcjax chose from the logs. Give the rated one in data.reference_current"
    text += "."
    if fleet.at_highest_load:
        current, found = fleet.at_highest_load
        median = _life(found, "median", members[0].axis)
        text += f" At the highest load, {figure(current)} A, median life is {median}."
    usual = [one.own_current or one.current or rates.load for one in members]
    if rates.load_unit == "A" and max(usual) > SAME_SIZE * min(usual):
        text += (
            f" The stacks usually run at {figure(min(usual))} to {figure(max(usual))} A. If "
            "they differ in size, give each one's area_cm2 in fleet.stacks."
        )
        if len(lacking := [one.name for one in members if not one.area_cm2]) < len(members):
            text += f" None is known for {listing(lacking, 4)}."
    return [text]


def _population_sentence(fleet: FleetResult) -> str:
    """The median life, the B10, and the share of stacks that should reach any target."""
    found, axis = fleet.populations[0], fleet.members[0].axis
    text = f"Median life is {_life(found, 'median', axis)} under load"
    if found["b10_interval"]:
        text += f", and B10, by which a tenth have ended, is {_life(found, 'b10', axis)}."
    else:
        text += f". A B10, by which a tenth have ended, takes {FEWEST_FOR_B10} stacks or more."
    if target_h := fleet.settings.life.target_h:
        low, high = found["share_reaching_target_interval"]
        share, low, high = map(chance, (found["share_reaching_target"], low, high))
        text += f" The share that should last {hours(target_h, axis)} is {share} ({low} to {high})."
    return text


def _stack_tables(fleet: FleetResult) -> list[Table]:
    """A row for each stack. The first rows are a table of their own, which the console shows."""
    (factor, unit), rows = _unit(fleet), []
    has_dates = any(one.calendar for one in fleet.members)
    for index, (one, life) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        left = life_span(life.quantiles_h, one.axis)
        if life.already_past:
            left = f"{life.failed or 'ended'} at {rounded(life.ended_h, one.axis)}"
        day = (dated(life, one.calendar).dates or [None] * 3)[1] if life.median_h else None
        flags = [heading(found.kind) + f" {found.subject or ''}" for found in one.findings]
        flags = [flag.rstrip(": ") for flag in flags]
        if life.unlike_fleet:
            flags.append("Unlike the fleet")
        page = own_page(fleet, one.name)
        rate, age = figure(factor * fleet.rates.per_h[index]), hours(round(one.age_h), one.axis)
        name, until = Link(one.name, page) if page else one.name, [day or "–"] if has_dates else []
        rows.append([name, age, rate, left, *until, "; ".join(flags)])
    until = ["Until"] if has_dates else []
    header = ["Stack", "Age under load", unit, "Life left", *until, "Findings"]
    parts = [Table(header, rows[:IN_CONSOLE], in_console=True), Table(header, rows[IN_CONSOLE:])]
    return [table for table in parts if table.rows]


def fleet_report(fleet: FleetResult) -> Report:
    rates, (factor, unit) = fleet.rates, _unit(fleet)
    simulated = any(one.simulated for one in fleet.members)
    no_groups = "To compare designs, run several stacks of each, and group them in fleet.stacks."
    answer = [
        *_actions(fleet),
        *verdict_on(fleet.comparisons, factor, unit, "stacks"),
        *(verdict_on(fleet.group_comparisons, factor, unit, "groups") or [no_groups]),
        _population_sentence(fleet),
        *_load_sentences(fleet),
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
        *pairs_table(fleet.group_comparisons, factor, unit, "Group"),
        *pairs_table(fleet.comparisons, factor, unit, "Stack"),
    ]
    stacks: list[Any] = [plots.overlay(fleet, simulated), *_stack_tables(fleet), own]
    sections = [
        Section("The stacks, the most urgent first", stacks),
        Section("Rates of loss", [plots.rates(fleet, factor, unit, simulated), how, *pairs]),
        Section("The population", [plots.population(fleet, simulated), *_returns(fleet)]),
        *failures_section("Stack", fleet.errors),
    ]
    return Report("Fleet", simulated, answer, sections, rates.notes)
