"""Runs a campaign: reads its tests as a fleet's stacks, learns, and answers for duties."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fcjax.config.settings import Settings
from fcjax.runtime.progress import Progress
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.source import Inputs, log_settings
from fcjax.studies.duty.answers import Answers, answer
from fcjax.studies.duty.campaign import Learnt, learn
from fcjax.studies.duty.footing import Footing, changed, design_notes
from fcjax.studies.duty.profiles import read_profiles
from fcjax.studies.duty.settings import DutySettings
from fcjax.studies.duty.typed import read_duty_table, typed_stresses
from fcjax.studies.stacks.exposure import AMOUNTS, condensed
from fcjax.studies.stacks.reading import Reading
from fcjax.studies.stacks.settings import FleetSettings
from fcjax.studies.stacks.stack import stacks_of
from fcjax.studies.stacks.stack_table import by_stack
from fcjax.studies.stacks.trial import Trial
from fcjax.studies.stacks.workers import errors_in, of_the_usual_kind, planned_over, read_stacks

Duties = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class DutyResult:
    settings: Settings
    answers: Answers
    notes: list[str]
    errors: dict[str, str]  # by the name of each test that could not be used
    simulated: bool


def asked_duties(settings: Settings) -> Duties:
    named = DutySettings(settings).stresses
    if path := DutySettings(settings).table:
        return read_duty_table(Path(path).expanduser(), named)
    if path := DutySettings(settings).profiles:
        return read_profiles(str(Path(path).expanduser()), log_settings(settings), named)
    return {}


def change_of(settings: Settings) -> tuple[str, float, float]:
    """In words, which are empty for none; how much hotter; and the factor on the starts."""
    hotter_k, times = DutySettings(settings).hotter_k, DutySettings(settings).starts_times
    words = [f"{abs(hotter_k):g} K {'hotter' if hotter_k > 0 else 'cooler'}"] if hotter_k else []
    words += [f"{times:g} times the starts"] if times != 1 else []
    return " and ".join(words), hotter_k, times


def with_changes(settings: Settings, learnt: Learnt, duties: Duties) -> Duties:
    """The duties, and a changed copy of each if a change is asked for."""
    words, *change = change_of(settings)
    return duties | {
        f"{name}, {words}": changed(each, learnt.law, *change)
        for name, each in duties.items()
        if words
    }


def learn_from(
    settings: Settings, trials: Sequence[Trial], duties: Duties
) -> tuple[Learnt, Duties, list[str]]:
    """What the tests teach, the duties on their footing, and notes."""
    named, fixed = DutySettings(settings).stresses, pd.DataFrame()
    if named and (path := FleetSettings(settings).stacks):
        rows = typed_stresses(Path(path).expanduser(), "stack", named).to_dict("index")
        fixed = pd.DataFrame(by_stack(rows, [one.name for one in trials])).T
    footing = Footing(trials, named, DutySettings(settings).rated_current)
    tests, duties = footing.tests(fixed), footing.duties(duties)
    learnt = learn(trials, tests, named)
    return learnt, duties, [*footing.notes, *design_notes(learnt.law, learnt.duties)]


def _kind(one: Trial) -> str:
    device = "an electrolyser" if one.electrolyser else "a fuel cell"
    return f"{device}’s {one.target} over {'hours' if one.axis == 'h' else one.axis}"


def _run_campaign(
    settings: Settings, readings: dict[str, Reading], asked: Duties, made_up: bool
) -> DutyResult:
    errors = errors_in(readings, "test")
    trials = [one.trial for one in readings.values() if one.trial]
    complaint = (
        "It is read as {kind}, and most as {usual}. If that is wrong, set data.device, "
        "data.target or data.time."
    )
    usable = of_the_usual_kind(trials, errors, _kind, complaint)
    learnt, duties, notes = learn_from(settings, usable, asked)
    if not duties:
        evenly = [test.assign(**(test[AMOUNTS] / test["hours"].sum())) for test in learnt.duties]
        duties = {"as tested": condensed(pd.concat(evenly))}
        if len(evenly) > 1:
            notes.append("The duty “as tested” spends equal times at each test's.")
    duties = with_changes(settings, learnt, duties)
    simulated = made_up or any(one.simulated for one in trials)
    return DutyResult(settings, answer(learnt, duties), notes, errors, simulated)


def plan_duty(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    if made_up := data is None and not settings.data.path:
        from fcjax.simulate.campaign import simulated_tests  # slow to import

        data = simulated_tests()
    stacks, asked = stacks_of(settings, data), asked_duties(settings)

    def execute(workdir: Path | None) -> DutyResult:
        readings = read_stacks(stacks, workdir, progress)
        progress("Learning", 0, 1)
        result = _run_campaign(settings, readings, asked, made_up)
        progress("Learning", 1, 1)
        return result

    return planned_over(settings, data, stacks, execute)
