"""The study of one record: with a model that is fitted now, or with a saved one."""

from dataclasses import replace

from fcjax.studies.common.study import Study
from fcjax.studies.duty.planned_page import with_planned_lives
from fcjax.studies.prognosis.answers import stack_answers
from fcjax.studies.prognosis.page.compose import forecast_report, prognosis_report
from fcjax.studies.prognosis.run import plan_apply, plan_forecast
from fcjax.studies.prognosis.tables import forecast_summary, forecast_tables

FORECAST = Study(
    plan_forecast,
    forecast_report,
    forecast_tables,
    forecast_summary,
    early_answer=prognosis_report,
    answers=stack_answers,
    follows_log=True,
)
APPLY = replace(FORECAST, plan=plan_apply)
FORECAST = with_planned_lives(FORECAST)
