"""Reads one stack as a test of a campaign. No JAX, for the workers."""

from dataclasses import replace
from typing import Any

from fcjax.ageing.status import Status, status_at
from fcjax.config.settings import Settings
from fcjax.data.health.derive import to_record
from fcjax.data.logs.log import Log
from fcjax.data.quantities import is_output
from fcjax.data.record import Record
from fcjax.runtime.workdir import plain
from fcjax.studies.stacks.trial import Trial, has_few_readings, trial_of


def trial_for(name: str, settings: Settings, log: Log | None, known: Record | Status) -> Trial:
    """To the first threshold."""
    percents, values = settings.life.losses_percent, settings.life.threshold
    limit = (percents[0], None) if percents else (10.0, values[0] if values else None)
    return trial_of(name, log, known, settings["duty.stresses"], *limit, settings.life.initial)


def read_trial(
    name: str, settings: Settings, log: Log | None, record: Record, origin_h: float
) -> dict[str, Any]:
    is_checked_up = has_few_readings(record) or not is_output(record)
    if log and record.conditions and is_checked_up and settings.data.conditions is None:
        # It is measured apart from its ageing, so a correction for a stress would hide its effect.
        record = to_record(replace(log, settings=replace(log.settings, conditions=())))
    known: Record | Status = (past := record.before(origin_h))
    if not has_few_readings(past):
        known = status_at(record, origin_h, settings.data.recoveries, settings.life.initial)
    load = {"current": past.reference_current, "area_cm2": past.area_cm2, "own_current": None}
    trial = vars(trial_for(name, settings, log, known))
    return plain({"trial": trial, **load, "free_load": bool(past.other_loads)})
