"""The page on a fleet."""

from dataclasses import replace

import numpy as np

from fcjax.ageing.life.result import dated
from fcjax.data.quantities import Units, chance, counted, figure, heading, hours, rounded
from fcjax.errors import listing
from fcjax.report.content import (
    Link,
    Part,
    Report,
    Section,
    Table,
    Tile,
    failures_section,
    sentences_of,
    verdict_tile,
)
from fcjax.report.life_text import interval_text, life_span, threshold_text
from fcjax.studies.fleet import plots
from fcjax.studies.fleet.population import FEWEST_FOR_B10, WORN
from fcjax.studies.fleet.run import URGENT, FleetResult
from fcjax.studies.stacks.comparison import SAME_SIZE, loads_of
from fcjax.studies.stacks.comparison_text import pairs_table, verdict_on

ON_THE_SHEET, TO_ACT_ON = 6, 3
FASTER = 1.3  # a stack that clearly ages this many times as fast as the median one is named


def own_page(fleet: FleetResult, name: str) -> str | None:
    """The path of a stack's own page, if any. It is a number, as a name may not suit a file."""
    names = [stack.name for stack in fleet.reported]
    return f"stack-reports/{names.index(name) + 1}.html" if name in names else None


def _units(fleet: FleetResult) -> Units:
    """The units of the compared rates, which are for one cell where the logs allow."""
    return replace(fleet.members[0].units, cell_uv=1e6 if fleet.rates.per_cell else None)


def _actions(fleet: FleetResult) -> dict[int, str]:
    """By a member's number, why and by when to act on it: the overdue, failing, fast or first."""
    usual, said = np.median(fleet.rates.per_h), dict[int, str]()
    for at, (one, found) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        lead = f"{'Then' if said else 'Act first on'} {one.name}."
        if fleet.overdue[at]:
            age = rounded(one.ends[0].ended_h, one.axis)
            said[at] = f"{lead} Its life ended at an age of {age}, and its log goes on."
        reasons = [each.text for each in one.findings if each.kind in URGENT][:1]
        if fleet.rates.low[at] > FASTER * usual > 0:
            times = fleet.rates.per_h[at] / usual
            reasons.append(f"It ages {times:.1f} times as fast as the median stack.")
        if not found.median_h or not (reasons or (not said and found.q05_h)):
            continue
        reasons = reasons or ["It may be the next to end."]
        if found.q50_h:
            reasons.append(f"It has about {rounded(found.q50_h, one.axis)} left under load.")
        if any(each.kind == "too_short" for each in one.findings):
            reasons.append("Its log is too short to be sure of that.")
        said[at] = " ".join([lead, *reasons])
    return dict(list(said.items())[:TO_ACT_ON])


def _life(population: dict, name: str, axis: str) -> str:
    """A population's "median" or "b10" life in words, with its interval."""
    low, high = population[f"{name}_interval"]
    return life_span((low, population[f"{name}_h"], high), axis)


def _verdicts(fleet: FleetResult) -> list[Tile]:
    """Each member's verdict on the target life and the limit to the rate together."""
    pairs = zip(fleet.lives[0], fleet.rate_verdicts, strict=True)
    return [verdict_tile([life.verdict, on_rate], []) for life, on_rate in pairs]


def _verdict_tile(fleet: FleetResult) -> Tile:
    """How many stacks pass, and the share of the population that should reach the target."""
    asked, units, found = fleet.settings.life, _units(fleet), fleet.populations[0]
    verdicts = [each.verdict for each in _verdicts(fleet)]
    if asked.target_h:
        verdicts += ["missed" if h < asked.target_h else "met" for h in fleet.failed_unread_h]
    targets = [f"a life of {hours(asked.target_h, units.axis)}"] if asked.target_h else []
    targets += [f"a limit of {asked.rate_limit:g} {units.of_rate[1]}"] if asked.rate_limit else []
    notes = [
        f"Against {' and '.join(targets)}, at their present rates: {verdicts.count('met'):,} pass, "
        f"{verdicts.count('missed'):,} fail and {verdicts.count('open'):,} not yet known."
    ]
    if asked.target_h:
        low, high = found["share_reaching_target_interval"]
        share, low, high = map(chance, (found["share_reaching_target"], low, high))
        notes.append(f"Of stacks like these, {share} should last that long ({low} to {high}).")
    tile = verdict_tile(verdicts, notes)
    if tile.verdict == "missed":
        return replace(tile, value=f"{verdicts.count('missed'):,} of {len(verdicts):,} fail")
    return tile


def _rate_tile(fleet: FleetResult) -> Tile:
    units, rates = _units(fleet), fleet.rates.per_h
    slowest, fastest = (figure(units.of_rate[0] * rate) for rate in (min(rates), max(rates)))
    note = f"The stacks range from {slowest} to {fastest}."
    return Tile(f"Median irreversible {units.worsening}", units.rate(np.median(rates)), [note])


def _ended_tile(fleet: FleetResult) -> Tile:
    """How many stacks have ended, and by what."""
    found, notes = fleet.populations[0], []
    if set(found["causes"]) - {WORN}:
        causes = [f"{n:,} by {'wear' if by == WORN else by}" for by, n in found["causes"].items()]
        notes.append(f"{listing(causes)}.")
    if losses := [one.loss_percent for one in fleet.members if one.loss_percent is not None]:
        least, most = figure(min(losses), 2), figure(max(losses), 2)
        notes.append(f"The {_units(fleet).worsening} so far is {least} % to {most} %.")
    if fleet.errors:
        notes.append(f"{len(fleet.errors):,} could not be used.")
    return Tile("Ended so far", f"{found['ended']:,} of {counted(found['stacks'], 'stack')}", notes)


def _head(fleet: FleetResult) -> list[tuple[str, str]]:
    first, ages_h = fleet.members[0], [one.age_h for one in fleet.members]
    limit = threshold_text(fleet.lives[0][0], first.units, short=True)
    if not fleet.settings.life.losses_percent:
        limit = first.units.level(fleet.lives[0][0].threshold)
    failures = ", or a failure" if set(fleet.populations[0]["causes"]) - {WORN} else ""
    days = [one.calendar[0][:10] for one in fleet.members if one.calendar]
    return [
        ("Stacks", f"{len(ages_h):,}"),
        *([("Logged until", max(days))] if days else []),
        ("Ages under load", f"{hours(min(ages_h), '')}to {hours(max(ages_h), first.axis)}"),
        ("Health", first.target),
        ("End of life", limit + failures),
    ]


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


def _life_tile(fleet: FleetResult) -> Tile:
    """The population's median life and its B10."""
    found, axis = fleet.populations[0], fleet.members[0].axis
    low, high = found["median_interval"]
    notes = [f"{interval_text(low, high, axis)}."] if np.isfinite(low) else []
    if found["b10_interval"]:
        notes.append(f"B10, by which a tenth have ended, is {_life(found, 'b10', axis)}.")
    else:
        notes.append(f"A B10, by which a tenth have ended, takes {FEWEST_FOR_B10} stacks or more.")
    return Tile("Median age at end of life", rounded(found["median_h"], axis), notes)


def _stack_table(fleet: FleetResult, order: list[int], in_console: bool = False) -> Table:
    """A row for each of the members in `order`, without the columns that are empty."""
    (factor, unit), verdicts, rows = _units(fleet).of_rate, _verdicts(fleet), []
    for at in order:
        one, life, page = (
            fleet.members[at],
            fleet.lives[0][at],
            own_page(fleet, fleet.members[at].name),
        )
        end = life_span(life.end_age_h(one.age_h), one.axis)
        if life.already_past:
            end = f"{life.failed or 'ended'} at {rounded(life.ended_h, one.axis)}"
        days = dated(life, one.calendar).dates if life.median_h else None
        flags = [f"{heading(each.kind)} {each.subject or ''}".rstrip(": ") for each in one.findings]
        flags += ["Unlike the fleet"] if life.unlike_fleet else []
        rows.append(
            {
                "Stack": Link(one.name, page) if page else one.name,
                "Verdict": verdicts[at].value if verdicts[at].verdict else "",
                "Age": hours(one.age_h, one.axis),
                unit: figure(factor * fleet.rates.per_h[at]),
                "Age at end of life": end,
                "Until": (days and days[1]) or "",
                "Findings": "; ".join(dict.fromkeys(flags)),
            }
        )
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return Table(header, [[row[name] for name in header] for row in rows], in_console)


def fleet_report(fleet: FleetResult) -> Report:
    rates, (factor, unit), actions = fleet.rates, _units(fleet).of_rate, _actions(fleet)
    simulated = any(one.simulated for one in fleet.members)
    order = list(dict.fromkeys([*actions, *range(len(fleet.members))]))
    sheet: list[Tile | Part] = [
        *actions.values(),
        _verdict_tile(fleet),
        _rate_tile(fleet),
        _ended_tile(fleet),
        _life_tile(fleet),
        *verdict_on(fleet.group_comparisons, factor, unit, "groups"),
        *_load_sentences(fleet),
        plots.overlay(fleet, list(actions), simulated),
        _stack_table(fleet, order[:ON_THE_SHEET], in_console=True),
    ]
    if len(order) > ON_THE_SHEET:
        sheet.append(f"The table has the {ON_THE_SHEET} most urgent stacks, and fleet.csv has all.")
    answer = [*sentences_of(sheet), *verdict_on(fleet.comparisons, factor, unit, "stacks")]
    if not fleet.group_comparisons:
        answer.append(
            "To compare designs, run several stacks of each, and group them in fleet.stacks."
        )
    load = f" at {figure(rates.load)} {rates.load_unit}" if rates.load else ""
    how = (
        f"Rates are compared{load}. The intervals hold together, however many pairs there are. "
        "The widest gaps are shown."
    )
    own = (
        "A linked name leads to that stack's own report. Its life there rests on its record alone, "
        "and here on its peers too. For any stack's whole report, with its forecast and track "
        "record, add --fleet.reports=NAME, or =all."
    )
    pairs = [
        *pairs_table(fleet.group_comparisons, factor, unit, "Group"),
        *pairs_table(fleet.comparisons, factor, unit, "Stack"),
    ]
    sections = [
        Section("The stacks, the most urgent first", [_stack_table(fleet, order), own]),
        Section("Rates of loss", [plots.rates(fleet, factor, unit, simulated), how, *pairs]),
        Section("The population", [plots.population(fleet, simulated), *_returns(fleet)]),
        *failures_section("Stack", fleet.errors),
    ]
    return Report("Fleet", simulated, answer, sections, rates.notes, head=_head(fleet), sheet=sheet)
