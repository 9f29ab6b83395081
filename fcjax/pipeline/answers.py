"""What a history keeps of a prognosis, and of a fleet."""

from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from fcjax.findings import Finding
from fcjax.pipeline.growth import about_log
from fcjax.pipeline.history import ALONE
from fcjax.pipeline.news import Answer, Ending
from fcjax.pipeline.result import Assessment
from fcjax.prognosis.ahead import RECORD_LENGTHS
from fcjax.prognosis.life import Life

if TYPE_CHECKING:
    from fcjax.pipeline.fleet import FleetResult


def _ending(life: Life, age_h: float, unit: str) -> Ending:
    limit = f"{life.threshold:.4g} {unit}"
    if life.failed:
        limit = f"its end by a failure ({life.failed})"
    elif life.cell:
        limit = f"{life.threshold:.4g} V in one cell"
    elif life.loss_percent is not None:
        limit = f"{life.loss_percent:.3g} % loss"
    ages_h = [None if h is None else age_h + h for h in (life.q05_h, life.q50_h, life.q95_h)]
    reach_h = np.max(life.samples_h, where=life.samples_h < np.inf, initial=RECORD_LENGTHS * age_h)
    return Ending(limit, ages_h, age_h + float(reach_h), life.already_past, life.verdict)


def stack_answers(known: Assessment) -> dict[str, Answer | str]:
    record, status = known.job.record, known.status
    lives = known.outlook.life if known.outlook else ()
    answer = Answer(
        age_h=status.age_h,
        unit=record.unit,
        axis=record.axis,
        reference_current=record.reference_current,
        rate=astuple(status.rates.irreversible),
        endings=[_ending(life, status.age_h, record.unit) for life in lives],
        findings=status.findings,
        simulated=record.simulated,
        **about_log(known.job.source, record),
    )
    return {ALONE: answer}


def fleet_answers(fleet: "FleetResult") -> dict[str, Answer | str]:
    return fleet.errors | {
        one.name: Answer(
            age_h=one.age_h,
            unit=one.unit,
            axis=one.axis,
            reference_current=one.current,
            rate=one.irreversible,
            endings=[_ending(lives[index], one.age_h, one.unit) for lives in fleet.lives],
            findings=[Finding(**found) for found in one.findings],
            simulated=one.simulated,
            **fleet.logs[one.name],
        )
        for index, one in enumerate(fleet.members)
    }
