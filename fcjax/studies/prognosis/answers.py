"""What a history keeps of a prognosis."""

from dataclasses import astuple

import numpy as np

from fcjax.ageing.life.prospects import RECORD_LENGTHS
from fcjax.ageing.life.result import Life
from fcjax.data.quantities import Units, units_of
from fcjax.report.life_text import threshold_text
from fcjax.studies.common.history import ALONE
from fcjax.studies.common.news import Answer, Ending
from fcjax.studies.common.same_data import about_log
from fcjax.studies.prognosis.result import Assessment


def ending_of(life: Life, age_h: float, units: Units) -> Ending:
    """A remaining life as ages of the stack, which is now `age_h` old, for the history."""
    limit = threshold_text(life, units, short=True)
    if life.failed:
        limit = f"its end by a failure ({life.failed})"
    ages_h = [None if h is None else age_h + h for h in (life.q05_h, life.q50_h, life.q95_h)]
    reach_h = np.max(life.samples_h, where=life.samples_h < np.inf, initial=RECORD_LENGTHS * age_h)
    return Ending(limit, ages_h, age_h + float(reach_h), life.already_past, life.verdict)


def stack_answers(known: Assessment) -> dict[str, Answer | str]:
    """The history's entry for a stack that is in no fleet."""
    record, status = known.job.record, known.status
    lives = known.outlook.life if known.outlook else ()
    answer = Answer(
        age_h=status.age_h,
        unit=record.unit,
        axis=record.axis,
        reference_current=record.reference_current,
        rate=astuple(status.rates.irreversible),
        endings=[ending_of(life, status.age_h, units_of(record)) for life in lives],
        findings=status.findings,
        simulated=record.simulated,
        **about_log(known.job.source, record),
    )
    return {ALONE: answer}
