"""Chooses and orders the sections of a run's report."""

from fcjax.pipeline.benchmark import BenchmarkResult
from fcjax.pipeline.fleet import FleetResult
from fcjax.pipeline.polarisation import CurveStudy
from fcjax.pipeline.result import Result
from fcjax.pipeline.sweep import SweepResult
from fcjax.pipeline.tasks import Outcome
from fcjax.report import curves, forecast, life, rates
from fcjax.report.benchmark import benchmark_report
from fcjax.report.content import Report
from fcjax.report.evidence import evidence_section
from fcjax.report.fleet import fleet_report
from fcjax.report.inspection import inspection_report
from fcjax.report.search import search_section
from fcjax.report.status import operation_section, status_sentence
from fcjax.report.sweep import sweep_report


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
    return Report(
        f"{title}: {record.name}", record.simulated, answer, shown, notes, status.findings
    )


def report_of(outcome: Outcome) -> Report:
    if isinstance(outcome, SweepResult):
        return sweep_report(outcome)
    if isinstance(outcome, BenchmarkResult):
        return benchmark_report(outcome)
    if isinstance(outcome, FleetResult):
        return fleet_report(outcome)
    if isinstance(outcome, CurveStudy):
        return curves.report_on(outcome.polarisation)
    report = (
        _forecast_report(outcome) if isinstance(outcome, Result) else inspection_report(outcome)
    )
    return curves.report_on(outcome.polarisation, report) if outcome.polarisation else report
