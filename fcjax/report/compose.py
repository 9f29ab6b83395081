"""Chooses and orders the sections of a forecast's report."""

from dataclasses import replace

from fcjax.pipeline.result import Result
from fcjax.pipeline.tasks import plan_apply, plan_forecast
from fcjax.report import curves, forecast, life, rates
from fcjax.report.content import Report
from fcjax.report.evidence import evidence_section
from fcjax.report.kinds import Kind
from fcjax.report.search import search_section
from fcjax.report.status import earlier_sentences, operation_section, status_sentence
from fcjax.report.summary import forecast_summary, forecast_tables


def _forecast_report(result: Result) -> Report:
    record, status, ahead = result.job.record, result.status, result.outlook
    how = [
        search_section(result.job.search, record.unit, record.simulated),
        forecast.features_section(result),
    ]
    if ahead is None:
        title, notes = f"{forecast.model_name(result)} forecast", list(result.notes)
        answer = [*forecast.forecast_sentences(result), *rates.rate_sentences(result)]
        sections = [
            forecast.record_section(result),
            forecast.forecast_section(result),
            *how,
            rates.rates_section(result),
        ]
    else:
        title, notes = "Prognosis", [*result.notes, *ahead.notes]
        answer = [
            *life.life_sentences(ahead),
            status_sentence(status),
            *rates.rate_sentences(result),
            *earlier_sentences(status),
            *forecast.forecast_sentences(result),
        ]
        sections = [
            forecast.record_section(result),
            life.life_section(ahead, record),
            rates.rates_section(result),
            operation_section(status),
            evidence_section(result, ahead),
            forecast.forecast_section(result),
            life.planning_section(ahead, record),
            *how,
        ]
    shown = [section for section in sections if section]
    title = f"{title}: {record.name}"
    report = Report(title, record.simulated, answer, shown, notes, status.findings)
    return curves.report_on(result.polarisation, report) if result.polarisation else report


FORECAST = Kind(plan_forecast, _forecast_report, forecast_tables, forecast_summary)
APPLY = replace(FORECAST, plan=plan_apply)
