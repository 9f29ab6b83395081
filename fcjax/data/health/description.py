"""Says in plain sentences how a record came from its log."""

import numpy as np

from fcjax.data.logs.log import Log
from fcjax.data.record import Record
from fcjax.errors import listing

_REASONS = {
    "excluded": "left out by data.exclude_h",
    "frozen": "while the logger was frozen",
    "unreadable": "with no readable value",
    "other_load": "at loads that are seldom held",
    "unsettled": "unsettled, as after a load step or a cold start",
    "implausible": "implausible, as open circuit is",
    "outlier": "far from their neighbours",
}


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
        f"The stack ran for {record.run_h:,.5g} of {log.end_h - record.time_h[0]:,.5g} "
        f"clock hours, with {starts:,} start{'s' * (starts != 1)}."
    ]
    first_h = record.time_h[0]
    if log.began is None and log.start_h > record.step_h and log.settings.age_offset_h is None:
        said.append(
            f"Age and loss count from {first_h:,.6g} {record.axis}, where the record begins. If "
            "the stack had run before that, set data.age_offset_h."
        )
    if not log.reduced.spacing.gaps_are_stops:
        said.append(
            "The readings lie hours apart, so the stack is taken to have run between them, except "
            "after one that shows it at rest."
        )
    said += record.notes
    said += _steps_set_aside(record)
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


def _steps_set_aside(record: Record) -> list[str]:
    reasons = _REASONS | ({"unreadable": "between check-ups"} if len(record.late_h) else {})
    counts = [
        f"{mask.sum():,} {reasons[name]}" for name, mask in record.masks.items() if mask.any()
    ]
    missing = int(np.isnan(record.values).sum())
    sentence = (
        f"{missing:,} of {len(record):,} steps under load have no value: {'; '.join(counts)}."
    )
    if newest := int(np.isfinite(record.values)[::-1].argmax()):
        sentence += f" That includes the newest {newest:,}, from {record.time_h[-newest]:,.6g} h."
    return [sentence] if missing else []
