"""The outputs on duties. Those of a prognosis or a fleet, which are here, load nothing slow."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fcjax.data.findings import KINDS, most_serious_first
from fcjax.data.quantities import figure
from fcjax.report.content import Report, Section, Table
from fcjax.report.life_text import life_span
from fcjax.studies.common.study import Study

if TYPE_CHECKING:
    from fcjax.studies.duty.planned import PlannedLives

IN_ANSWER, IN_TABLE = 4, 200


def factor_text(low: float, middle: float, high: float) -> str:
    return f"{figure(middle, 2)} ({figure(low, 2)} to {figure(high, 2)})"


def _report_on(planned: "PlannedLives | None", beside: Report) -> Report:
    if planned is None:
        return beside
    rows = [
        [stack, duty, life_span(numbers[:3], planned.axis), factor_text(*numbers[3:])]  # type: ignore[call-arg]
        for stack, duty, *numbers in planned.table.iloc[:IN_TABLE, :8].to_numpy()
    ]
    alone = planned.table["stack"].nunique() == 1
    answer = [
        f"Under the planned duty “{duty}”, the pace is {pace} times the present one, and the life "
        f"left is {life}."
        for _, duty, life, pace in rows[: IN_ANSWER * alone]
    ]
    header = ["Stack", "Duty", "Life left (90 %)", "Pace, against the present"]
    section = Section("Under a planned duty", [Table(header, rows, in_console=not alone)])
    return replace(
        beside,
        answer=[*beside.answer, *answer],
        sections=[*beside.sections, section],
        notes=[*beside.notes, *planned.notes],
        findings=most_serious_first([*beside.findings, *planned.findings]),
    )


def _summary_on(planned: "PlannedLives | None", summary: dict[str, Any]) -> dict[str, Any]:
    if planned is None:
        return summary
    findings = [*summary.get("findings", ()), *map(vars, planned.findings)]
    findings.sort(key=lambda finding: KINDS.index(finding["kind"]))
    return {**summary, "findings": findings, "duties": planned.table.to_dict("records")}


def with_planned_lives(kind: Study) -> Study:
    """For a kind whose outcome has `planned`."""
    return replace(
        kind,
        report=lambda done: _report_on(done.planned, kind.report(done)),
        tables=lambda done: (
            kind.tables(done) | ({"duty": done.planned.table} if done.planned else {})
        ),
        summary=lambda done: _summary_on(done.planned, kind.summary(done)),
        early_answer=lambda known: (
            (own := kind.early_answer(known)) and _report_on(known.planned, own)
        ),
    )
