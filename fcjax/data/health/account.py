"""Says how health was read and corrected, and which conditions changed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import Z_90
from fcjax.data.findings import Finding
from fcjax.data.health.conditions import Condition
from fcjax.data.health.control import LOAD_UNITS
from fcjax.data.health.correction import BenchSetting, Corrected
from fcjax.data.health.levels import Reference
from fcjax.data.health.terms import LOAD
from fcjax.data.logs.log import Log


def reference_notes(
    log: Log,
    target: str,
    reference: Reference | None,
    setting: BenchSetting,
    translated: int,
    free: bool,
) -> list[str]:
    if not reference:
        return []
    load = f"{reference.load:g} {LOAD_UNITS.get(setting.load, log.current_unit)}"
    if setting.load != "current":
        why = f"since the bench holds the {setting.load}; data.control changes that"
    elif log.settings.reference_current:
        why = "as data.reference_current says"
    elif free:
        why = "a round figure high in the range of loads; data.reference_current changes that"
    else:
        why = "the highest load that still runs regularly; data.reference_current changes that"
    notes = [f"Health is the settled {target} at {load}, {why}."]
    if free:
        notes.append(
            f"No load is held, so every reading is converted to {load}. What a stop gives back, "
            "and the warm-up after it, are part of the cycle and are averaged out."
        )
    if translated:
        notes.append(f"{translated:,} steps at other loads are converted to {load}.")
    return notes


def correction_notes(
    conditions: Sequence[Condition], corrected: Corrected, setting: BenchSetting, translated: int
) -> list[str]:
    notes = []
    if LOAD in corrected.doubts and not translated:
        notes.append(f"The {setting.load} drifts, and health is corrected for that.")
    units = {condition.name: condition.unit for condition in conditions}
    if corrected.references:
        listed = (f"{n} at {x:.4g} {units[n]}".strip() for n, x in corrected.references.items())
        notes.append(
            f"Health is corrected to the conditions that run now: {', '.join(listed)}. "
            "data.conditions changes that."
        )
    return notes


def condition_findings(
    conditions: Sequence[Condition], corrected: Corrected, time_h: Floats, fitted: NDArray[np.bool_]
) -> list[Finding]:
    findings = []
    for condition in conditions:
        if not (condition.changed and (change := condition.change)):
            continue
        measured, scaled = condition.measured[fitted], condition.scaled[fitted]
        measured = pd.Series(measured).ffill().bfill().to_numpy()
        first, furthest = (np.median(measured[at]) for at in (change.before, change.furthest))
        newest = np.median(measured[-change.before.stop :])
        onset_h = float(time_h[fitted][change.onset])
        text = (
            f"From about {onset_h:,.6g} h, {condition.name} went from {first:.4g} to {furthest:.4g}"
        )
        if abs(newest - furthest) > abs(furthest - first) / 4:
            text += f", and is now at {newest:.4g}"
        if found := corrected.sensitivities.get(condition.name):
            moved = 100 * (np.median(scaled[change.furthest]) - np.median(scaled[change.before]))
            text += (
                f". That moves the readings by {moved * found.mean:+.2f} ± "
                f"{Z_90 * abs(moved) * found.sd:.2f} %, which is taken out of the record."
            )
        else:
            text += ". Health is not corrected for it, so the rates include its effect."
        findings.append(Finding("condition_changed", onset_h, condition.name, text))
    return findings
