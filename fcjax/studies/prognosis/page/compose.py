"""Chooses and orders the sections of a forecast's report."""

from dataclasses import replace

from fcjax.report.content import Report, sentences_of
from fcjax.report.search import search_section
from fcjax.studies.curves import study as curves
from fcjax.studies.prognosis.page import forecast, life, rates, sheet
from fcjax.studies.prognosis.page.decisions import decision_sections, decision_sentences
from fcjax.studies.prognosis.page.evidence import evidence_section
from fcjax.studies.prognosis.page.status import operation_section
from fcjax.studies.prognosis.result import Assessment, Result


def prognosis_report(known: Assessment) -> Report | None:
    """The first sheet with no appendix, whose answer is printed early. None without an outlook."""
    status, record = known.status, known.job.record
    if known.outlook is None:
        return None
    parts = sheet.first_sheet(known, known.outlook)
    return Report(
        f"Prognosis: {record.name}",
        record.simulated,
        sentences_of(parts),
        sections=[],
        notes=[],
        findings=status.findings,
        head=sheet.head(known),
        sheet=parts,
    )


def forecast_report(result: Result) -> Report:
    """The whole page: a prognosis where the run has an outlook, and otherwise a plain forecast."""
    record, ahead, notes = result.job.record, result.outlook, list(result.notes)
    opening = forecast.record_section(result)
    tuning = [
        search_section(result.job.search, record.unit, record.simulated),
        forecast.features_section(result),
    ]
    coming = forecast.forecast_sentence(result)
    prognosis = prognosis_report(result)
    if ahead and prognosis:
        title, answer, notes = prognosis.title, [*prognosis.answer, coming], [*notes, *ahead.notes]
        sections = [
            *decision_sections(result),
            life.life_section(ahead, record),
            rates.rates_section(result),
            operation_section(result.status, forecast.record_sentence(result)),
            evidence_section(result, ahead),
            forecast.forecast_section(result),
            life.planning_section(result.planning, record),
            *tuning,
        ]
    else:
        title = f"{forecast.model_name(result)} forecast: {record.name}"
        answer = [*decision_sentences(result), coming, *rates.rate_sentences(result)]
        sections = [opening, forecast.forecast_section(result), *tuning]
        sections += [*decision_sections(result), rates.rates_section(result)]
    shown = [section for section in sections if section]
    report = Report(title, record.simulated, answer, shown, notes, result.status.findings)
    if prognosis:
        report = replace(report, head=prognosis.head, sheet=prognosis.sheet)
    return curves.report_on(result.polarisation, report) if result.polarisation else report
