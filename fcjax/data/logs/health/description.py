"""Says in plain sentences how a record came from its log."""

import numpy as np

from fcjax.data.logs.columns.channels import CURRENT, VOLTAGE
from fcjax.data.logs.columns.roles import listing
from fcjax.data.logs.health.levels import Reference
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import step_of
from fcjax.data.record import Record

_DRIFT_SHARE = 0.01


def describe(log: Log, record: Record) -> list[str]:
    """What `to_record` chose and set aside. `log.notes` tells the same of reading."""
    starts = len(record.starts_h)
    said = [
        f"The stack ran for {record.load_h.sum():,.5g} of {log.end_h - record.time_h[0]:,.5g} "
        f"clock hours, with {starts:,} start{'s' * (starts != 1)}."
    ]
    if current := record.reference_current:
        if log.settings.reference_current:
            why = "as data.reference_current says"
        elif len(log.levels) > 1:
            why = "the highest current regularly held; data.reference_current changes that"
        else:
            why = "the one load level"
        said.append(f"Health is the settled {record.target} at {current:g} A, {why}.")
    said += _current_drift(log, record)
    said += _steps_set_aside(log, record)
    if len(record.rests_h):
        times = ", ".join(f"{time_h:g}" for time_h in record.rests_h[:12])
        said.append(f"Long rests end at {times}{', …' * (len(record.rests_h) > 12)} h.")
    kept = {*record.sensors, *record.cell_voltages, record.target}
    if dropped := [c.name for c in log.columns if c.role == "sensor" and c.name not in kept]:
        said.append(f"Dropped as dead or constant under load: {listing(dropped, 6)}.")
    if record.cells and not log.settings.cells:
        said.append(f"The number of cells is {record.cells}, going by the cell columns.")
    elif record.cell_voltages and not record.cells:
        said.append("The cell columns do not add up to the stack's voltage, so set data.cells.")
    if record.area_cm2 and not log.settings.area_cm2:
        said.append(f"The active area is {record.area_cm2:g} cm², from current and density.")
    return said


def _current_drift(log: Log, record: Record) -> list[str]:
    """With one load level there is no slope to correct by, so a drift can only be reported."""
    current = record.sensors.get(log.channels.names[CURRENT - VOLTAGE])
    if current is None or len(log.levels) > 1 or not record.reference_current:
        return []
    current = current[np.isfinite(current)]
    tenth = max(len(current) // 10, 1)
    first, last = np.median(current[:tenth]), np.median(current[-tenth:])
    if len(current) < 50 or abs(last / first - 1) < _DRIFT_SHARE:
        return []
    return [
        f"The current drifts from {first:.4g} A to {last:.4g} A, as it does at constant power. "
        "The rates include the effect of that drift, so they are not those of ageing alone."
    ]


def _steps_set_aside(log: Log, record: Record) -> list[str]:
    holds, middle_h = log.reduced.holds, record.time_h + record.step_h / 2
    steps = step_of(middle_h, record.step_h)
    excluded = np.zeros(len(record), bool)
    for start_h, end_h in log.settings.exclude_h:
        excluded |= (middle_h >= start_h) & (middle_h < end_h)
    reasons = {"left out by data.exclude_h": excluded}
    reasons["with no readable value"] = ~np.isin(steps, holds["step"][holds["readings"] > 0])
    if current := record.reference_current:
        at_reference = holds["step"][Reference(current).holds(holds["current"])]
        reasons[f"at currents other than {current:g} A"] = ~np.isin(steps, at_reference)
    reasons["unsettled, or implausible as open circuit is"] = np.ones(len(record), bool)
    unexplained, counts = np.isnan(record.values), []
    for reason, applies in reasons.items():
        if count := int((unexplained & applies).sum()):
            counts.append(f"{count:,} {reason}")
        unexplained &= ~applies
    missing = int(np.isnan(record.values).sum())
    sentence = (
        f"{missing:,} of {len(record):,} steps under load have no value: {'; '.join(counts)}."
    )
    return [sentence] if missing else []
