"""Adds the lives under a planned duty to the outputs of a prognosis or a fleet.

It imports nothing of the model of duties, so a run that plans none does not wait for that.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fcjax.data.findings import KINDS, most_serious_first
from fcjax.data.quantities import figure
from fcjax.report.content import Report, Section, Table
from fcjax.report.life_text import life_span
from fcjax.studies.common.study import Study

if TYPE_CHECKING:
    from fcjax.studies.duty.planned import PlannedLives

IN_ANSWER, IN_TABLE = 4, 200  # the most duties that get a sentence, and the most rows of a table


def factor_text(low: float, middle: float, high: float) -> str:
    return f"{figure(middle, 2)} ({figure(low, 2)} to {figure(high, 2)})"


def _report_with(planned: "PlannedLives | None", report: Report) -> Report:
    if planned is None:
        return report
    rows = [
        [stack, duty, life_span(numbers[:3], planned.axis), factor_text(*numbers[3:])]  # type: ignore[call-arg]
        for stack, duty, *numbers in planned.table.iloc[:IN_TABLE, :8].to_numpy()
    ]
    alone = planned.table["stack"].nunique() == 1
    answer = [
        f"Under the planned duty “{duty}”, the pace is {pace} times the present one, and the life "
        f"left is {life}."
        for _, duty, life, pace in rows[:IN_ANSWER]
        if alone
    ]
    header = ["Stack", "Duty", "Life left (90 %)", "Pace, against the present"]
    section = Section("Under a planned duty", [Table(header, rows, in_console=not alone)])
    return replace(
        report,
        answer=[*report.answer, *answer],
        sheet=[*report.sheet, *answer],
        sections=[*report.sections, section],
        notes=[*report.notes, *planned.notes],
        findings=most_serious_first([*report.findings, *planned.findings]),
    )


def _summary_with(planned: "PlannedLives | None", summary: dict[str, Any]) -> dict[str, Any]:
    if planned is None:
        return summary
    findings = [*summary.get("findings", ()), *map(vars, planned.findings)]
    findings.sort(key=lambda finding: KINDS.index(finding["kind"]))
    return {**summary, "findings": findings, "duties": planned.table.to_dict("records")}


def with_planned_lives(study: Study) -> Study:
    """The study, with its outcome's `planned` lives added to its report, tables and summary."""
    return replace(
        study,
        report=lambda done: _report_with(done.planned, study.report(done)),
        tables=lambda done: (
            study.tables(done) | ({"duty": done.planned.table} if done.planned else {})
        ),
        summary=lambda done: _summary_with(done.planned, study.summary(done)),
        early_answer=lambda known: (
            (own := study.early_answer(known)) and _report_with(known.planned, own)
        ),
    )
