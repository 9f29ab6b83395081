"""Chooses and orders the sections of a forecast's report."""

from dataclasses import replace

from fcjax.data.quantities import heading
from fcjax.report.content import Report, Section, sentences_of
from fcjax.report.search import search_section, search_sentences
from fcjax.studies.curves import study as curves
from fcjax.studies.prognosis.outlook import Outlook
from fcjax.studies.prognosis.page import forecast, life, rates, sheet, training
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


def _ageing_sections(known: Assessment, ahead: Outlook) -> list[Section]:
    sections = [
        *decision_sections(known),
        life.life_section(ahead, known.job.record),
        rates.rates_section(known),
        operation_section(known.status, forecast.record_sentence(known)),
    ]
    return [section for section in sections if section]


def assessment_report(known: Assessment) -> Report:
    """The first sheet, and all of its appendix that needs no forecaster."""
    report, ahead = prognosis_report(known), known.outlook
    assert report and ahead
    notes = [*known.notes, *ahead.notes]
    return replace(report, sections=_ageing_sections(known, ahead), notes=notes)


def _ageing_aside(result: Result) -> Section:
    """The findings and rates of a training run, none of which its console prints."""
    section = rates.rates_section(result)
    found = [f"{heading(each.kind)} {each.text}" for each in result.status.findings]
    return replace(section, parts=[*found, *rates.rate_sentences(result), *section.parts])


def forecast_report(result: Result) -> Report:
    """The whole page: a prognosis where the run has an outlook, and otherwise a plain forecast."""
    record, ahead, notes = result.job.record, result.outlook, list(result.notes)
    opening = forecast.record_section(result)
    tuning = [
        search_section(result.job.search, record.unit, record.simulated),
        forecast.features_section(result),
        training.training_section(result),
        training.attention_section(result),
    ]
    coming, findings = forecast.forecast_sentence(result), result.status.findings
    prognosis = prognosis_report(result)
    if ahead and prognosis:
        title, answer, notes = prognosis.title, [*prognosis.answer, coming], [*notes, *ahead.notes]
        sections = [
            *_ageing_sections(result, ahead),
            evidence_section(result, ahead),
            forecast.forecast_section(result),
            life.planning_section(result.planning, record),
            *tuning,
        ]
    else:
        title = f"{forecast.model_name(result)} forecast: {record.name}"
        answer = [*search_sentences(result.job.search, forecast.model_name(result)), coming]
        answer += decision_sentences(result)
        sections = [tuning[0], forecast.forecast_section(result), training.lead_section(result)]
        sections += [*tuning[1:], opening, *decision_sections(result), _ageing_aside(result)]
        findings = ()
    shown = [section for section in sections if section]
    report = Report(title, record.simulated, answer, shown, notes, findings)
    if prognosis:
        report = replace(report, head=prognosis.head, sheet=prognosis.sheet)
    return curves.report_on(result.polarisation, report) if result.polarisation else report
