"""Chooses and orders the sections of a forecast's report."""

from collections.abc import Iterator

from fcjax.report.content import Plot, Report, Section
from fcjax.report.search import search_section
from fcjax.studies.curves import study as curves
from fcjax.studies.prognosis.page import forecast, life, rates
from fcjax.studies.prognosis.page.decisions import decision_sections, decision_sentences
from fcjax.studies.prognosis.page.evidence import evidence_section, life_evidence
from fcjax.studies.prognosis.page.status import (
    earlier_sentences,
    operation_section,
    status_sentence,
)
from fcjax.studies.prognosis.result import Assessment, Result


def prognosis_report(known: Assessment) -> Report | None:
    """The answer alone."""
    status, record = known.status, known.job.record
    if known.outlook is None:
        return None
    answer = [
        *decision_sentences(known),
        *life.life_sentences(known.outlook),
        *life.load_sentences(known.outlook, known.job.settings),
        status_sentence(status),
        *rates.rate_sentences(known),
        *earlier_sentences(status),
    ]
    return Report(f"Prognosis: {record.name}", record.simulated, answer, [], [], status.findings)


def _stack_sections(known: Assessment) -> list[Section | None]:
    first, ahead = forecast.record_section(known), known.outlook
    if ahead is None:
        return [first, *decision_sections(known), rates.rates_section(known)]
    lives = life.life_section(ahead, known.job.record)
    rest = [lives, rates.rates_section(known), operation_section(known.status)]
    return [first, *decision_sections(known), *rest]


def early_plots(known: Assessment) -> Iterator[Plot]:
    """The evidence takes longest to work out, so the others are given before it is begun."""
    for section in filter(None, _stack_sections(known)):
        yield from (part for part in section.parts if isinstance(part, Plot))
    evidence = life_evidence(known.outlook, known.job.record) if known.outlook else []
    yield from (part for part in evidence if isinstance(part, Plot))


def forecast_report(result: Result) -> Report:
    record, ahead, own = result.job.record, result.outlook, _stack_sections(result)
    how = [
        search_section(result.job.search, record.unit, record.simulated),
        forecast.features_section(result),
    ]
    coming, notes = forecast.forecast_sentences(result), list(result.notes)
    if ahead and (prognosis := prognosis_report(result)):
        title, answer, notes = prognosis.title, [*prognosis.answer, *coming], [*notes, *ahead.notes]
        sections = [
            *own,
            evidence_section(result, ahead),
            forecast.forecast_section(result),
            life.planning_section(result.planning, record),
            *how,
        ]
    else:
        title = f"{forecast.model_name(result)} forecast: {record.name}"
        answer = [*decision_sentences(result), *coming, *rates.rate_sentences(result)]
        sections = [own[0], forecast.forecast_section(result), *how, *own[1:]]
    shown = [section for section in sections if section]
    report = Report(title, record.simulated, answer, shown, notes, result.status.findings)
    return curves.report_on(result.polarisation, report) if result.polarisation else report
