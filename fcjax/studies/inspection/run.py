"""What was read from a log, before anything is forecast."""

import contextlib
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fcjax.ageing.status import status_at
from fcjax.config.settings import Settings
from fcjax.data.findings import Finding
from fcjax.data.record import Record
from fcjax.data.schedule import schedule_of
from fcjax.errors import UserError
from fcjax.runtime.progress import Progress
from fcjax.studies.common.identity import identity_of
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData, read_source
from fcjax.studies.curves.run import curves_beside

if TYPE_CHECKING:
    from fcjax.studies.curves.analyse.analysis import Polarisation


@dataclass(frozen=True, eq=False)
class Inspection:
    settings: Settings
    source: LoadedData
    record: Record | None  # None where the log gives no health values; the notes say why
    recoveries_h: np.ndarray
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    polarisation: "Polarisation | None" = None


def _inspected(settings: Settings, source: LoadedData) -> Inspection:
    """The record, recoveries and findings of a log, or the reason why it gives no record."""
    try:
        record = source.record()
    except UserError as error:
        read = source.log.notes if source.log else ()
        return Inspection(settings, source, None, np.empty(0), (*read, str(error)))
    recoveries_h = schedule_of(record, record.end_h, settings.data.recoveries).past_h
    findings = record.findings
    with contextlib.suppress(UserError):  # too short for the findings that need rates
        findings = status_at(record, record.end_h, recoveries_h.tolist()).findings
    return Inspection(settings, source, record, recoveries_h, tuple(source.notes(record)), findings)


def plan_inspection(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    source = read_source(settings, data, progress)
    seen = _inspected(settings, source)
    seen = replace(seen, polarisation=curves_beside(settings, source, seen.record))
    content = fingerprint(seen.record) if seen.record else list(seen.notes)
    return PlannedRun(settings, identity_of(settings, data=content), source.files, lambda _: seen)
