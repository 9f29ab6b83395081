"""Says in plain sentences how a record came from its log."""

import numpy as np

from fcjax.health.frozen import find_frozen
from fcjax.health.levels import Reference
from fcjax.logs.columns.lookup import listing
from fcjax.logs.log import Log
from fcjax.logs.reduce.reduction import step_of
from fcjax.record import Record


def describe(log: Log, record: Record) -> list[str]:
    """What `to_record` chose and set aside. `log.notes` tells the same of reading.

    Args:
        log: What `read_log` gave.
        record: What `to_record` made of it.

    Returns:
        Plain sentences.
    """
    starts = len(record.starts_h)
    said = [
        f"The stack ran for {record.load_h.sum():,.5g} of {log.end_h - record.time_h[0]:,.5g} "
        f"clock hours, with {starts:,} start{'s' * (starts != 1)}."
    ]
    if not log.reduced.spacing.gaps_are_stops:
        said.append(
            "The readings lie hours apart, so the stack is taken to have run between them, except "
            "after one that shows it at rest."
        )
    said += record.notes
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


def _steps_set_aside(log: Log, record: Record) -> list[str]:
    holds, middle_h = log.reduced.holds, record.time_h + record.step_h / 2
    steps = step_of(middle_h, record.step_h)
    excluded = np.zeros(len(record), bool)
    for start_h, end_h in log.settings.exclude_h:
        excluded |= (middle_h >= start_h) & (middle_h < end_h)
    reasons = {"left out by data.exclude_h": excluded}
    reasons["while the logger was frozen"] = np.isin(
        steps, find_frozen(log, steps, steps[-1] + 1)[0]
    )
    reasons["with no readable value"] = ~np.isin(steps, holds["step"][holds["readings"] > 0])
    if current := record.reference_current:
        at_reference = holds["step"][Reference(current).holds(holds["current"])]
        reasons[f"at currents other than {current:g} A that are seldom held"] = ~np.isin(
            steps, at_reference
        )
    reasons["unsettled as after a cold start, or implausible as open circuit is"] = np.ones(
        len(record), bool
    )
    unexplained, counts = np.isnan(record.values), []
    for reason, applies in reasons.items():
        if count := int((unexplained & applies).sum()):
            counts.append(f"{count:,} {reason}")
        unexplained &= ~applies
    missing = int(np.isnan(record.values).sum())
    sentence = (
        f"{missing:,} of {len(record):,} steps under load have no value: {'; '.join(counts)}."
    )
    if newest := int(np.isfinite(record.values)[::-1].argmax()):
        sentence += f" That includes the newest {newest:,}, from {record.time_h[-newest]:,.6g} h."
    return [sentence] if missing else []
