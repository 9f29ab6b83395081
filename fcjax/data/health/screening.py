"""Sets wild values aside, but never a collapse."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.findings import Finding
from fcjax.data.health.collapse import (
    DEPTH,
    MIN_HOURS,
    Collapse,
    find_collapse,
    reversed_cells,
)
from fcjax.data.health.conditions import Condition
from fcjax.data.health.control import with_load
from fcjax.data.health.correction import BenchSetting, Corrected, StepClock
from fcjax.data.health.levels import Reference
from fcjax.data.health.outliers import glitches, lone_jumps
from fcjax.data.health.readings import Readings
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.pace import SETTLED
from fcjax.errors import listing

_SHUT_DOWN = 0.1  # of the usual level
_LEAST_LOAD, _EASED_H = 0.2, 0.5  # a shutdown bleeds the stack at less, or for less
_MAX_RISE = 1.6  # an electrolyser's supply gives no more
_RECENT_ROWS = 48


def unused_readings(
    log: Log,
    holds: pd.DataFrame,
    unread: NDArray[np.int64],
    reference: Reference | None,
    setting: BenchSetting,
) -> pd.DataFrame:
    """What may show a collapse, though it gave no step its value."""
    unused = with_load(log.reduced.final_spikes, setting.load, log.channels.target)
    if not reference:
        return unused[:0]
    unused = unused[reference.holds(unused["load"]) & (unused["hours"] >= MIN_HOURS)]
    if setting.role not in ("voltage", "cell") or not len(unread):
        return unused
    # A bench may back off when the stack fails. A voltage that is worse even so has collapsed.
    eased = holds[np.isin(holds["step"], unread) & (holds["held"] == SETTLED)]
    eased = eased[eased["load"].between(_LEAST_LOAD * reference.load, reference.load)]
    eased = eased[eased["hours"] >= _EASED_H]
    return pd.concat([part for part in (unused, eased) if len(part)] or [unused])


def screen(
    log: Log,
    corrected: Corrected,
    readings: Readings,
    unused: pd.DataFrame,
    cells: Mapping[str, Floats],
    conditions: Sequence[Condition],
    clock: StepClock,
    is_known: NDArray[np.bool_],
    setting: BenchSetting,
) -> tuple[Floats, list[Finding]]:
    """The record's values, given the `unused_readings`."""
    values = np.where(readings.plausible & corrected.in_range, corrected.values, np.nan)
    if log.channels.target_is_output and setting.load != "voltage":
        values[lone_jumps(values, is_known, log.reduced.spacing.sparse)] = np.nan
    else:
        values[glitches(values, is_known)] = np.nan
    if not setting.is_electric:
        return values, []

    sign = setting.sign
    whole, counts, hours = _with_unused(log, corrected, readings, unused, clock, is_known, sign)
    depth = min(setting.gain.size, 3) * (DEPTH + _explained(conditions, is_known))
    collapse = find_collapse(sign * whole, is_known, depth, log.step_h)
    known = is_known & np.isfinite(whole)
    turned = reversed_cells(cells, known)
    if not collapse and turned:  # in a long stack, one cell is less than DEPTH
        share = 0.5 * np.nanmedian([np.nanmedian(c[known]) for c in cells.values()])
        share /= np.nanmedian(readings.voltage[known])
        collapse = find_collapse(sign * whole, is_known, np.full(len(whole), share), log.step_h)
    if not collapse:
        return values, []
    since = known & (np.arange(len(values)) >= collapse.onset)
    enough = counts[since].sum() >= 2 and hours[since].sum() >= MIN_HOURS
    if not log.current_unit:  # nothing else would show a shutdown
        enough = since.sum() >= 2
    if not (enough or turned or log.reduced.spacing.sparse):
        return values, []
    values[collapse.onset :] = whole[collapse.onset :]
    newest = float(whole[since][-1])
    return values, [_finding(collapse, newest, list(turned), clock, setting)]


def named_masks(
    log: Log,
    values: Floats,
    corrected: Corrected,
    readings: Readings,
    steps: NDArray[np.int64],
    frozen: NDArray[np.int64],
) -> dict[str, NDArray[np.bool_]]:
    """Each row with no value, under the first filter that took it."""
    holds, middle_h = log.reduced.holds, (steps + 0.5) * log.step_h
    spans = log.settings.exclude_h
    filters = {
        "excluded": np.any([(start <= middle_h) & (middle_h < end) for start, end in spans], 0),
        "frozen": np.isin(steps, frozen),
        "unreadable": ~np.isin(steps, holds["step"][holds["readings"] > 0]),
        "other_load": ~readings.reached & np.isnan(corrected.values),
        "unsettled": np.isnan(readings.values) | ~corrected.in_range,
        "implausible": ~readings.plausible,
        "outlier": True,
    }
    left, masks = np.isnan(values), {}
    for name, applies in filters.items():
        masks[name] = left & applies
        left = left & ~masks[name]
    return masks


def _with_unused(
    log: Log,
    corrected: Corrected,
    readings: Readings,
    unused: pd.DataFrame,
    clock: StepClock,
    is_known: NDArray[np.bool_],
    sign: float,
) -> tuple[Floats, Floats, Floats]:
    """Each step's value, count of readings and hours, with those that may show a collapse.

    A reading that was set aside as implausible, or `unused` as a spike at the log's end, comes back
    if it is worse than the usual level and a failing stack could give it.
    """
    level, steps = corrected.level, log.reduced.steps
    # A current that never wavers is a set point, and may stay on through a shutdown.
    jitter = steps["jitter"][np.isin(steps["step"], clock.steps[is_known])].median()
    least = 0.0 if jitter > 0 else _SHUT_DOWN * level

    def possible(values: Floats) -> NDArray[np.bool_]:
        worse = (sign * (values - level) < 0) & bool(log.current_unit)
        return worse & (np.abs(values) > least) & (np.abs(values) < _MAX_RISE * level)

    values = corrected.values
    values = np.where(readings.plausible | possible(values), values, np.nan)
    unused = unused[unused["readings"] >= 2]
    if not len(unused):
        return values, readings.counts, readings.hours
    unused = unused.sort_values("hours").groupby("step").last().reindex(clock.steps)
    spare = unused["value"].to_numpy() - level * corrected.effect  # at reference conditions
    newest = np.arange(len(values)) == np.flatnonzero(is_known & np.isfinite(values))[-1]
    taken = possible(spare) & (np.isnan(values) | (newest & (sign * (spare - values) < 0)))
    return (
        np.where(taken, spare, values),
        np.where(taken, unused["readings"], readings.counts),
        np.where(taken, unused["hours"], readings.hours),
    )


def _explained(conditions: Sequence[Condition], is_known: NDArray[np.bool_]) -> Floats:
    """The most that a passing change of conditions, such as a cool-down, could take."""
    explained = np.zeros(len(is_known))
    for condition in conditions:
        recent = np.median(condition.scaled[is_known][-_RECENT_ROWS:])
        explained += 2 * condition.sensitivity.size * np.abs(condition.scaled - recent)
    return explained


def _finding(
    collapse: Collapse, newest: float, cells: list[str], clock: StepClock, setting: BenchSetting
) -> Finding:
    time_h = round(float(clock.steps[collapse.onset] * clock.step_h), 12)
    change = newest / collapse.before - 1
    what = setting.role if setting.role in ("current", "power") else "voltage"
    text = (
        f"From {time_h:,.6g} h the {what} under load {'fell' if change < 0 else 'rose'} by "
        f"{abs(change):.0%}, from {collapse.before:.4g} to {newest:.4g}, and has not come back."
    )
    if cells:
        text += f" {listing(cells, 6)} {'has' if len(cells) == 1 else 'have'} reversed."
    return Finding("collapse", time_h, cells[0] if len(cells) == 1 else None, text)
