"""The study of a fleet, with the pages of single stacks and the answers for its history."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from fcjax.errors import UserError
from fcjax.report.content import Report
from fcjax.report.page import render_page
from fcjax.runtime.workdir import write_text
from fcjax.studies.common.news import Answer
from fcjax.studies.common.study import Study
from fcjax.studies.duty.planned_page import with_planned_lives
from fcjax.studies.fleet.page import fleet_report, own_page
from fcjax.studies.fleet.run import FleetResult, plan_fleet
from fcjax.studies.fleet.tables import fleet_summary, fleet_tables
from fcjax.studies.prognosis.answers import ending_of
from fcjax.studies.prognosis.page.compose import assessment_report
from fcjax.studies.prognosis.run import own_assessment, with_forecasts
from fcjax.studies.prognosis.study import FORECAST
from fcjax.studies.stacks.settings import FleetSettings


def _is_our_page(path: Path) -> bool:
    """Whether a file has the footer of a page of fcjax, and so is not the user's own."""
    return path.is_file() and b"</details>\n<p>fcjax " in path.read_bytes().replace(b"\r", b"")


def _write_pages(fleet: FleetResult, summary: dict[str, Any], workdir: Path) -> None:
    """Writes each reported stack's own prognosis, and deletes an earlier run's further pages."""
    # Hindcasts and the weekly history cost several times the rest, so they wait to be asked for.
    asked = FleetSettings(fleet.settings).reports is not None
    for stack in fleet.reported:
        try:
            known = own_assessment(stack)
            alone = FORECAST.report(with_forecasts(known)) if asked else assessment_report(known)
            report = replace(alone, title=f"Prognosis: {stack.name}")
        except UserError as error:
            report = Report(stack.name, False, [str(error)], [], [])
        write_text(workdir / str(own_page(fleet, stack.name)), render_page(report, summary))
    # Pages are numbered from 1, so any that an earlier run left follow straight on.
    later = (workdir / f"stack-reports/{n}.html" for n in itertools.count(len(fleet.reported) + 1))
    for page in reversed(list(itertools.takewhile(_is_our_page, later))):
        page.unlink()


def _answers(fleet: FleetResult) -> dict[str, Answer | str]:
    """By each stack's name, what the history keeps of it, or why it could not be used."""
    return fleet.errors | {
        one.name: Answer(
            age_h=one.age_h,
            unit=one.unit,
            axis=one.axis,
            reference_current=one.current,
            rate=one.irreversible,
            endings=[ending_of(lives[index], one.age_h, one.units) for lives in fleet.lives],
            findings=one.findings,
            simulated=one.simulated,
            **fleet.logs[one.name],
        )
        for index, one in enumerate(fleet.members)
    }


FLEET = with_planned_lives(
    Study(
        plan_fleet,
        fleet_report,
        fleet_tables,
        fleet_summary,
        _write_pages,
        answers=_answers,
        follows_log=True,
    )
)
