"""The page on a campaign."""

import numpy as np

from fcjax.data.quantities import counted, figure, hours, rounded
from fcjax.report.content import Part, Report, Section, Table, Tile, failures_section, sentences_of
from fcjax.report.life_text import interval_text, life_span
from fcjax.studies.common.study import Study
from fcjax.studies.duty import plots
from fcjax.studies.duty.answers import Answers, StressEffect
from fcjax.studies.duty.planned_page import IN_ANSWER, IN_TABLE, factor_text
from fcjax.studies.duty.run import DutyResult, plan_duty
from fcjax.studies.duty.tables import duty_summary, duty_tables

_PER = {"starts": "start", "load_changes": "swing over the rated load"}


def _words(name: str) -> str:
    return name.replace("_", " ")


def _head(result: DutyResult) -> list[tuple[str, str]]:
    trials = result.answers.learnt.trials
    return [
        ("Tests", f"{len(trials):,}"),
        ("The longest", hours(max(one.age_h[-1] for one in trials), trials[0].axis)),
        ("Health", trials[0].target),
        ("End of life", _end_text(result)),
    ]


def _end_text(result: DutyResult) -> str:
    percents, first = result.settings.life.losses_percent, result.answers.learnt.trials[0]
    return first.units.share(percents[0]) if percents else first.units.level(first.threshold)


def _life_tiles(result: DutyResult) -> list[Tile]:
    """A new stack's life under each of the first duties, and the cause that takes most of it."""
    found, learnt = result.answers, result.answers.learnt
    axis, causes, tiles = learnt.trials[0].axis, learnt.law.causes, []
    for at, name in enumerate(list(found.duties)[:IN_ANSWER]):
        (low, middle, high), shares = found.lives_h[:, at], found.shares[:, at].mean(axis=0)
        notes = [f"{interval_text(low, high, axis)}."] if np.isfinite(low) else []
        if len(causes) > 1:
            share, cause = 100 * shares.max(), _words(causes[shares.argmax()])
            notes.append(f"The largest share of its loss, {share:.0f} %, is from {cause}.")
        label = f"Under “{name}”, a new stack's age at {_end_text(result)}"
        tiles.append(Tile(label, rounded(middle, axis), notes))
    return tiles


def _remarks(result: DutyResult) -> list[str]:
    """What the lives rest on, and the best further test."""
    found, learnt = result.answers, result.answers.learnt
    axis = learnt.trials[0].axis
    text = f"That rests on {counted(len(learnt.trials), 'test')}."
    if learnt.seen < 1:
        text += (
            f" The most aged has lost {100 * learnt.seen * learnt.campaign.loss.max():.2g} % of "
            "what ends a life, so the intervals also allow for changes of pace that no test has "
            "shown."
        )
    if result.errors:
        text += f" {len(result.errors):,} more could not be used."
    sentences = [text]
    test, test_h, width = found.next_tests[0]
    if np.isfinite(width):
        sentences.append(
            f"The one further test that would most narrow the life under "
            f"“{next(iter(found.duties))}” is {test}, for "
            f"{hours(float(f'{test_h:.2g}'), axis)}. The interval would then span a factor of "
            f"{figure(width, 2)}, and now spans "
            f"{figure(found.lives_h[2, 0] / found.lives_h[0, 0], 2)}."
        )
    return sentences


def _duty_tables(found: Answers) -> list[Table]:
    """A table of each duty's life and, if there are several causes, one of their shares."""
    axis, causes, names = found.learnt.trials[0].axis, found.learnt.law.causes, [*found.duties]
    rows = [
        [name, life_span(life, axis), figure(float(f"{steady:.3g}")), test.test]
        for name, life, steady, test in zip(
            names, found.lives_h.T, found.steady_h, found.next_tests, strict=True
        )
    ]
    header = ["Duty", "Life", f"At a steady rate ({axis})", "Best further test"]
    shares = [
        [name, *(f"{100 * share:.0f} %" for share in own)]
        for name, own in zip(names, found.shares.mean(axis=0), strict=True)
    ]
    lives = Table(header, rows[:IN_TABLE], in_console=len(rows) > IN_ANSWER)
    header = ["Loss by cause", *(_words(cause).capitalize() for cause in causes)]
    return [lives, Table(header, shares[:IN_TABLE])] if len(causes) > 1 else [lives]


def _effect_row(found: Answers, effect: StressEffect) -> list[str]:
    """A stress as a factor on the pace, or a cause as the loss for each hour, start or swing."""
    first, factor = found.learnt.trials[0], 1.0
    if effect.between:
        name = plots.stress_label(found, effect.name)
        what = "times the pace, from {} to {}".format(*map(figure, effect.between))
    else:
        name, unit = _words(effect.name).capitalize(), first.unit or first.target
        if first.unit == "V":
            factor, unit = 1e6 / (first.cells or 1), "µV a cell" if first.cells else "µV a stack"
        what = f"{unit} for each {_PER.get(effect.name, 'hour' if first.axis == 'h' else 'cycle')}"
    return [name, factor_text(*factor * effect.quantiles), what, f"{100 * effect.learnt:.0f} %"]


def duty_report(result: DutyResult) -> Report:
    found, learnt, simulated = result.answers, result.answers.learnt, result.simulated
    effects = [_effect_row(found, effect) for effect in found.effects]
    how = "“Learnt” is the share of the prior's width that the tests took away. "
    if len(learnt.law.causes) > 1:
        how += f"A cause's loss is that at {learnt.law.stresses[0].usual:.0f} °C, "
        how += "and idling and high load add to that of time. "
    how += f"Like stacks differ in pace by about {100 * learnt.usual_sizes.scatter:.0f} %."
    names = list(found.duties)[:IN_ANSWER]
    factors = np.array([found.acceleration(at) for at in range(len(names))]).transpose(2, 0, 1)
    rows = [
        [one.name, *(factor_text(*each) for each in own)]
        for one, own in zip(learnt.trials[:IN_TABLE], factors, strict=False)
    ]
    accelerated = Table(["Acceleration factor (90 %)", *(f"Against {n}" for n in names)], rows)
    last_step, proposals, effective = learnt.fitted.diagnostics
    checks = (
        f"Importance sampling left {effective:.0f} effective draws of {proposals:,}. The fit's "
        f"last step changed a path by {100 * last_step:.1f} % of the largest loss at most."
    )
    if effective < 5 or last_step > 0.1:
        checks += " That is a poor fit, so take the intervals as rough."
    stresses = Table(
        ["Cause or stress", "Effect (90 %)", "In", "Learnt from the tests"],
        effects,
        in_console=True,
    )
    tried = [plots.left_out(found, simulated)] if len(learnt.trials) > 1 else []
    against_stress = plots.life_against_stress(found, simulated)
    sections = [
        Section("Life under each duty", _duty_tables(found)),
        Section("What ages the stack", [how, against_stress]),
        Section("The tests", [accelerated]),
        Section("How well the tests are predicted", [*tried, checks]),
        *failures_section("Test", result.errors),
    ]
    sheet: list[Tile | Part] = [*_life_tiles(result), *_remarks(result)]
    sheet += [plots.paths(found, simulated), stresses]
    return Report(
        "Life under a duty",
        simulated,
        sentences_of(sheet),
        sections,
        result.notes,
        found.findings,
        head=_head(result),
        sheet=sheet,
    )


DUTY = Study(plan_duty, duty_report, duty_tables, duty_summary)
