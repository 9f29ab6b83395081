"""The detector, which proposes the moments at which a stack got reversible loss back.

A recovery is a gain that is large beside the record's own scatter, abrupt, lasting, and that
ends above the stack's recent level. The end of a passing dip fails the second or the last of
these, a lone outlier the third, and the warm-up has no level before it.

Stored networks were trained on these proposals, so they must not change. For rates and lives, the
search in `fcjax.ageing.search` decides which of them were recoveries, and which were full.
"""

import numpy as np
from scipy.special import ndtr

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import robust_sd
from fcjax.data.direction import health_sign
from fcjax.data.record import TIME_TOLERANCE, Record
from fcjax.data.stops import stops_of

LEVEL_H = 4.0  # the levels either side of a step are read over this long
RECENT_H = 24.0  # a recovery must end above the level of the hours before it
LONGEST_FAULT_ROWS = 200
# The least gain, in robust standard deviations. One so small also needs a rest or a schedule.
MIN_GAIN = 2.0
CLEAR_GAIN = 8.0  # a smaller one may match an earlier fall by chance
# The local scatter is that of this many rows, but for those near another step of this gain.
LOCAL_ROWS, OTHER_GAIN = 16, 4.0
FALSE_ALARM_SHARE = 0.01
# Shares of the rise: made at once; kept; above the recent level.
MIN_ABRUPT, MIN_ABRUPT_TO_NEW_HIGH, MIN_LASTING, MIN_NEW = 1.0, 0.7, 0.3, 0.35
SCHEDULE_SLACK = 0.1  # of the spacing
MEMORIES = (0.1, 0.4, 0.7)  # see `_gains`. The one with the least scatter is used
# Beside the full recoveries, a trip is at most this long, and gives back at most this much.
TRIP_LENGTH, TRIP_GAIN = 0.75, 0.6
REGULAR = 0.2  # the share by which the gaps of a schedule differ from the usual one


def detect_recoveries(record: Record) -> Floats:
    """Finds the moments at which a stack got reversible loss back, in full or in part.

    A recovery is found once five hourly readings follow it; with longer steps, three readings.

    Args:
        record: The record to search.

    Returns:
        The time of the first row after each recovery, on the log's clock.

    >>> from fcjax import simulate_stack
    >>> record, truth = simulate_stack(400)
    >>> detect_recoveries(record).tolist() == truth.recoveries_h.tolist()
    True
    """
    rows = np.flatnonzero(np.isfinite(record.values))
    # Short steps are averaged to about an hour, so that one set of rules serves them all.
    block = max(1, int(1 / record.step_h + TIME_TOLERANCE))
    block_h = block * record.step_h
    width = int(np.clip(round(LEVEL_H / block_h), 2, 4))
    if len(rows) // block < 3 * width + 1 or record.in_a_cycle:
        return np.empty(0)
    readings = health_sign(record) * (record.values[rows] - record.values[rows[0]])
    values = readings[: len(rows) // block * block].reshape(-1, block).mean(axis=1)

    gain, scatter = min(
        (_gains(values, width, memory) for memory in MEMORIES), key=lambda pair: pair[1]
    )
    z_scores = gain / scatter
    rests = np.searchsorted(rows, record.row_at(record.rests_h))
    rests = rests[_rests_that_helped(z_scores, rests // block)]
    taken = np.zeros(len(values), bool)
    for at in rests // block:
        taken[at - width : at + width + 1] = True
    steps: list[int] = []
    for at in _rises(values, gain, scatter, width, max(round(RECENT_H / block_h), 8)):
        ends_fault = z_scores[at] > CLEAR_GAIN and _undoes_a_fall(values, gain, at, width)
        if not taken[at] and not ends_fault:
            taken[at - width : at + width + 1] = True
            steps.append(at)
    strength = _strengths(z_scores, np.array(steps, int), rests // block, width)
    steps = [steps[at] for at in _beyond_chance(strength, len(values))]
    steps += _missed_on_schedule(np.sort([*steps, *rests // block]), z_scores)
    found = np.array([*rests, *(_sharpest(readings, at, block) for at in steps)], int)
    return record.time_h[rows[np.unique(found)]]


def _gains(values: Floats, width: int, memory: float) -> tuple[Floats, float]:
    """The level from each row on less the level before it, and how much that usually scatters.

    A reading's weight falls by `memory` with each row from the step. Long memories suit noisy
    readings of a steady level, and short ones a level that wanders.
    """
    before, after = memory ** np.arange(2 * width)[::-1], memory ** np.arange(width)
    weights = np.concatenate([-before / before.sum(), after / after.sum(), [0.0]])
    gain = np.correlate(values, weights, "valid")
    usual = np.median(gain)
    # The floors serve quantised and noise-free records.
    rounding = 1e-9 * np.ptp(values)
    falls = -np.diff(values)
    falls = falls[falls > rounding]
    quantum = falls.min() if len(falls) else 0.0
    scatter = max(robust_sd(gain), 0.5 * quantum, rounding) or 1.0
    padded = np.full(len(values), np.nan)
    padded[2 * width : -width] = gain - min(usual, 0.0)
    return padded, float(scatter)


def _rests_that_helped(z_scores: Floats, rests: np.ndarray) -> np.ndarray:
    """Which rests show a significant gain. If the median rest does, all but clear losses count."""
    own = np.append(z_scores, np.nan)[np.minimum(rests, len(z_scores))]
    judged = own[np.isfinite(own)]
    usually = len(judged) > 2 and np.median(judged) * np.sqrt(len(judged)) > 2 * MIN_GAIN
    return own > (-MIN_GAIN if usually else MIN_GAIN)


def _rises(values: Floats, gain: Floats, scatter: float, width: int, recent: int) -> np.ndarray:
    """The rows at which the level rises abruptly, for good and to a new high. Largest first."""
    at = np.flatnonzero(gain > MIN_GAIN * scatter)
    if not len(at):
        return at
    # Near the start, the rows that there are repeat.
    earlier = values[(at[:, None] + np.arange(-2 * recent, 0)) % at[:, None]]
    before = earlier[:, recent:]
    after = np.sort(values[at[:, None] + np.arange(width + 1)], axis=1)
    # A recovery inside a row shares its rise with that row's neighbour.
    jump = np.maximum(values[at + 1] - values[at - 1], values[at] - values[at - 2])
    # The second highest and second lowest, so that one outlier counts for nothing.
    top = after[:, -2] if width > 2 else values[at]
    bottom = np.sort(before[:, -width - 1 :], axis=1)[:, 1]
    rise = top - bottom
    usual, high = np.quantile(before, [0.5, 0.85], axis=1)
    # The end of a dip sets no new high, so a step that does may be less abrupt.
    needed = np.where(top - high > scatter, MIN_ABRUPT_TO_NEW_HIGH, MIN_ABRUPT)
    abrupt = (jump + scatter > needed * rise) & (values[at] - values[at - 1] > jump / 3)
    lasting = (after[:, 1] - bottom > MIN_LASTING * rise) & (rise > gain[at] / 2)
    new = (top - usual > MIN_NEW * rise) & (high - top < np.maximum(scatter, rise / 4))
    out_of_dip = np.median(earlier, axis=1) - top < rise / 4
    shaped = at[abrupt & lasting & new & out_of_dip]
    return shaped[np.argsort(-gain[shaped], kind="stable")]


def _undoes_a_fall(values: Floats, gain: Floats, at: int, width: int) -> bool:
    """Whether the step at row `at` only ends a fault that began as suddenly, and was as large."""
    earliest = max(at - LONGEST_FAULT_ROWS, 2 * width)
    for fall in earliest + np.flatnonzero(gain[earliest : at - width] < -0.75 * gain[at]):
        before, during = values[fall - 2 * width : fall], values[fall:at]
        depth = np.median(before) - np.median(during[:width])
        stayed_down = np.quantile(during, 0.9) < np.median(before) - depth / 2
        if stayed_down and 0.75 < depth / gain[at] < 1.33:
            return True
    return False


def _strengths(z_scores: Floats, steps: np.ndarray, rests: np.ndarray, width: int) -> Floats:
    """Each step's gain, against the record's scatter and that of the rows just before it.

    Earlier rows never change, so a step found in a calm spell outlasts a rough one that follows.
    """
    others = np.append(rests, steps[z_scores[steps] > OTHER_GAIN])[:, None]
    calm = np.append(z_scores, np.nan)
    calm[np.clip(others + np.arange(1 - width, 2 * width), 0, len(z_scores))] = np.nan
    before = calm[np.maximum(steps[:, None] - width - np.arange(LOCAL_ROWS), -1)] ** 2
    # A row that is missing counts as a usual one.
    local = np.where(np.isnan(before), 1.0, np.minimum(before, CLEAR_GAIN**2)).mean(axis=1)
    # So few rows may show twice the usual variance by chance.
    return z_scores[steps] / np.sqrt(np.maximum(np.minimum(1 + local, 2), local) / 2)


def _beyond_chance(strength: Floats, rows: int) -> np.ndarray:
    """Which steps to keep, by the Benjamini-Hochberg rule with a test for each row.

    So the more clear recoveries a record has, the fainter those that are accepted.
    """
    by_chance = np.sort(ndtr(-strength))
    passed = by_chance < FALSE_ALARM_SHARE * np.arange(1, len(strength) + 1) / rows
    return np.flatnonzero(ndtr(-strength) <= by_chance[passed].max(initial=-1))


def _missed_on_schedule(clear: np.ndarray, z_scores: Floats) -> list[int]:
    """The faint steps that fall where a regular schedule skipped a recovery."""
    gaps = np.diff(clear)
    if len(gaps) < 3:
        return []
    spacing = np.quantile(gaps, 0.35, method="nearest")
    slack = max(SCHEDULE_SLACK * spacing, 1)
    if np.mean(np.abs(gaps - spacing * np.round(gaps / spacing)) <= slack) < 0.7:
        return []
    faint = np.flatnonzero(z_scores > MIN_GAIN)
    faint = faint[np.argsort(-z_scores[faint], kind="stable")].tolist()
    due: dict[tuple[int, int], int] = {}
    for at, gap in zip(faint, np.searchsorted(clear, faint) - 1, strict=True):
        if 0 <= gap < len(gaps):
            count = max(round(gaps[gap] / spacing), 1)
            turn = (at - clear[gap]) * count / gaps[gap]
            if 0 < round(turn) < count and abs(turn - round(turn)) * spacing <= slack:
                due.setdefault((gap, round(turn)), at)
    return list(due.values())


def _sharpest(readings: Floats, at: int, block: int) -> int:
    """The reading, in or next to block `at`, that best parts a low level from a high one."""
    if block == 1:
        return at
    start = (at - 2) * block
    total = np.append(0, np.cumsum(readings[start : (at + 3) * block]))
    gain = total[2 * block :] - 2 * total[block:-block] + total[: -2 * block]
    return start + block + int(gain.argmax())


def without_trips(record: Record, recoveries_h: Floats) -> Floats:
    """The recoveries, less the trips: those with a small gain that were short or off schedule."""
    if len(recoveries_h) < 3:
        return recoveries_h
    stops = stops_of(record, recoveries_h)
    length_h, gain = stops.length_h[stops.recovery], stops.gain[stops.recovery]
    if len(gain) != len(recoveries_h):
        return recoveries_h
    lengths = np.unique(length_h[np.isfinite(length_h)])
    divides = lengths[1:][lengths[:-1] < TRIP_LENGTH * lengths[1:]]
    choices = [length_h >= long_h for long_h in divides[::-1]]
    large = gain > TRIP_GAIN * np.quantile(gain, 0.9)
    uneven = _unevenness(recoveries_h) > REGULAR
    if uneven and large.sum() >= 3 and _unevenness(recoveries_h[large]) < REGULAR / 2:
        choices.append(large)
    for full in choices:
        # One long outage gives back more than the usual rest, and does not make that a trip.
        is_split = 1 < full.sum() < len(full)
        if is_split and np.median(gain[~full]) < TRIP_GAIN * np.median(gain[full]):
            return recoveries_h[full]
    return recoveries_h


def _unevenness(times_h: Floats) -> float:
    """The mean relative deviation of the gaps between the times from the median gap."""
    gaps = np.diff(times_h)
    return float(np.mean(np.abs(gaps / np.median(gaps) - 1)))
