"""The page on a campaign."""

import numpy as np

from fcjax.data.quantities import counted, figure, hours
from fcjax.report.content import Report, Section, Table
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
    found, trials = result.answers, result.answers.learnt.trials
    percents, values = result.settings.life.losses_percent, result.settings.life.threshold
    end = f"{percents[0]:g} % loss" if percents else f"{values[0]:g} {trials[0].unit}"
    axis, causes, sentences = trials[0].axis, found.learnt.law.causes, []
    for at, name in enumerate(list(found.duties)[:IN_ANSWER]):
        shares = found.shares[:, at].mean(axis=0)
        sentences.append(
            f"Under “{name}”, a new stack should reach {end.strip()} after "
            f"{life_span(found.lives_h[:, at], axis)}."
            + f" The largest share of its loss, {100 * shares.max():.0f} %, is from "
            f"{_words(causes[shares.argmax()])}." * (len(causes) > 1)
        )
    most = 100 * found.learnt.seen * found.learnt.campaign.loss.max()
    seen = (
        f"The most aged has lost {most:.2g} % of what ends a life, so the "
        "intervals also allow for changes of pace that no test has shown."
    )
    sentences.append(
        f"That rests on {counted(len(trials), 'test')}, and the intervals are of 90 %."
        + f" {seen}" * (found.learnt.seen < 1)
        + f" {len(result.errors):,} more could not be used." * bool(result.errors)
    )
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


def _duties(found: Answers) -> list[Table]:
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
    by_cause = Table(
        ["Loss by cause", *(_words(c).capitalize() for c in causes)], shares[:IN_TABLE]
    )
    return [Table(header, rows[:IN_TABLE], len(rows) > IN_ANSWER), by_cause][: len(causes)]


def _effect(found: Answers, effect: StressEffect) -> list[str]:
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
    effects = [_effect(found, effect) for effect in found.effects]
    how = (
        "“Learnt” is the share of the prior's width that the tests took away. "
        + f"A cause's loss is that at {learnt.law.stresses[0].usual:.0f} °C, "
        "and idling and high load "
        "add to that of time. "
        * (len(learnt.law.causes) > 1)
        + f"Like stacks differ in pace by about {100 * learnt.usual_sizes.scatter:.0f} %."
    )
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
        + " That is a poor fit, so take the intervals as rough."
        * (effective < 5 or last_step > 0.1)
    )
    stresses = Table(["Cause or stress", "Effect (90 %)", "In", "Learnt"], effects, in_console=True)
    tried = [plots.left_out(found, simulated)] * (len(learnt.trials) > 1)
    sections = [
        Section("Life under each duty", _duties(found)),
        Section(
            "What ages the stack", [stresses, how, plots.life_against_stress(found, simulated)]
        ),
        Section("The tests", [plots.paths(found, simulated), accelerated]),
        Section("How well the tests are predicted", [*tried, checks]),
    ]
    if result.errors:
        failed = Table(["Test", "Cause"], list(result.errors.items()), in_console=True)
        sections.append(Section("Tests that could not be used", [failed]))
    answer = _answer(result)
    return Report("Life under a duty", simulated, answer, sections, result.notes, found.findings)


DUTY = Study(plan_duty, duty_report, duty_tables, duty_summary)
