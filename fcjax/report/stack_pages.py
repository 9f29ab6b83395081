"""The pages of single stacks, beside their fleet's."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from fcjax.errors import UserError
from fcjax.pipeline.answers import fleet_answers
from fcjax.pipeline.fleet import FleetResult, plan_fleet
from fcjax.pipeline.tasks import own_prognosis
from fcjax.report.compose import FORECAST
from fcjax.report.content import Report
from fcjax.report.duty import with_planned_lives
from fcjax.report.fleet import fleet_report, own_page
from fcjax.report.fleet_tables import fleet_summary, fleet_tables
from fcjax.report.kinds import Kind
from fcjax.report.page import render_page
from fcjax.workdir import write_text


def _is_our_page(path: Path) -> bool:
    return path.is_file() and b"</details>\n<p>fcjax " in path.read_bytes().replace(b"\r", b"")


def _write_pages(fleet: FleetResult, summary: dict[str, Any], workdir: Path) -> None:
    for stack in fleet.reported:
        try:
            alone = FORECAST.report(own_prognosis(stack))
            report = replace(alone, title=f"Prognosis: {stack.name}")
        except UserError as error:
            report = Report(stack.name, False, [str(error)], [], [])
        write_text(workdir / str(own_page(fleet, stack.name)), render_page(report, summary))
    # Pages are numbered from 1, so any that an earlier run left follow straight on.
    later = (workdir / f"stack-reports/{n}.html" for n in itertools.count(len(fleet.reported) + 1))
    for page in reversed(list(itertools.takewhile(_is_our_page, later))):
        page.unlink()


FLEET = with_planned_lives(
    Kind(
        plan_fleet,
        fleet_report,
        fleet_tables,
        fleet_summary,
        _write_pages,
        answers=fleet_answers,
        follows_log=True,
    )
)
