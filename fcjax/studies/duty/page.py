"""The page on a campaign."""

import numpy as np

from fcjax.data.quantities import counted, figure, hours
from fcjax.report.content import Report, Section, Table, failures_section
from fcjax.report.life_text import life_span
from fcjax.studies.common.study import Study
from fcjax.studies.duty import plots
from fcjax.studies.duty.answers import Answers, StressEffect
from fcjax.studies.duty.planned_page import IN_ANSWER, IN_TABLE, factor_text
from fcjax.studies.duty.run import DutyResult, plan_duty
from fcjax.studies.duty.tables import duty_summary, duty_tables

_PER = {"starts": "start", "load_changes": "swing over the rated load"}


def _words(name: str) -> str:
    return name.replace("_", " ")


def _answer(result: DutyResult) -> list[str]:
    """The life under each of the first duties, what that rests on, and the best further test."""
    found, learnt, first = result.answers, result.answers.learnt, result.answers.learnt.trials[0]
    percents, values = result.settings.life.losses_percent, result.settings.life.threshold
    end = f"{percents[0]:g} % loss" if percents else f"{values[0]:g} {first.unit}".strip()
    axis, causes, sentences = first.axis, learnt.law.causes, []
    for at, name in enumerate(list(found.duties)[:IN_ANSWER]):
        life, shares = life_span(found.lives_h[:, at], axis), found.shares[:, at].mean(axis=0)
        text = f"Under “{name}”, a new stack should reach {end} after {life}."
        if len(causes) > 1:
            share, cause = 100 * shares.max(), _words(causes[shares.argmax()])
            text += f" The largest share of its loss, {share:.0f} %, is from {cause}."
        sentences.append(text)
    text = f"That rests on {counted(len(learnt.trials), 'test')}, and the intervals are of 90 %."
    if learnt.seen < 1:
        text += (
            f" The most aged has lost {100 * learnt.seen * learnt.campaign.loss.max():.2g} % of "
            "what ends a life, so the intervals also allow for changes of pace that no test has "
            "shown."
        )
    if result.errors:
        text += f" {len(result.errors):,} more could not be used."
    sentences.append(text)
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
    stresses = Table(["Cause or stress", "Effect (90 %)", "In", "Learnt"], effects, in_console=True)
    tried = [plots.left_out(found, simulated)] if len(learnt.trials) > 1 else []
    against_stress = plots.life_against_stress(found, simulated)
    sections = [
        Section("Life under each duty", _duty_tables(found)),
        Section("What ages the stack", [stresses, how, against_stress]),
        Section("The tests", [plots.paths(found, simulated), accelerated]),
        Section("How well the tests are predicted", [*tried, checks]),
        *failures_section("Test", result.errors),
    ]
    answer = _answer(result)
    return Report("Life under a duty", simulated, answer, sections, result.notes, found.findings)


DUTY = Study(plan_duty, duty_report, duty_tables, duty_summary)
