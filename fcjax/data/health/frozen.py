"""Finds rows that are no readings: a logger repeated its last, or a historian drew a line."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.findings import Finding
from fcjax.data.health.unlogged import recovered_after, tilt_by_hours
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import REST_VOLTAGE_SHARE
from fcjax.data.logs.reduce.traces import Lines
from fcjax.data.record import Record, stops_often

_BEFORE_STEPS = 48
_MIN_BEFORE = 12
# A steady, coarse reading flickers between two values, and so repeats at least half the time.
_MAX_REPEAT_SHARE = 0.3
_MOST_PER_SAMPLE = 2.0  # log odds: a calm hour after rough ones may be straight by chance
_FROM_REST = 0.2  # of a line's highest current
_NOISY_SHARE = 1 / 8  # of the samples that are off a line

Mask = NDArray[np.bool_]
Steps = NDArray[np.int64]


class FrozenRun(NamedTuple):
    steps: Steps
    fault: str
    ongoing: bool
    subject: str | None = None  # a column, where the others went on
    outcome: str = "count as hours under load, and have no value"
    stop_shown_by: str = ""
    blind: bool = False  # whether the current is no reading either, and so would show no stop

    def finding(self, step_h: float) -> Finding:
        start_h, stop = float(self.steps[0] * step_h), self.stop_shown_by
        until = "to the end" if self.ongoing else f"to {(self.steps[-1] + 1) * step_h:,.6g} h"
        text = (
            f"{self.fault} from {start_h:,.6g} h {until}. Those {len(self.steps) * step_h:,.5g} h "
            f"{f'are taken for a stop, going by {stop}' if stop else self.outcome}."
        )
        return Finding("logger_frozen", start_h, self.subject, text)


class Frozen(NamedTuple):
    steps: Steps  # that have no value
    cell_steps: Steps  # in which the cells have none
    stretches: list[FrozenRun]  # those that are known, in order

    @property
    def stopped(self) -> Steps:
        stops = (stretch.steps for stretch in self.stretches if stretch.stop_shown_by)
        return np.concatenate([self.steps[:0], *stops])

    def judged_by(self, record: Record, as_of_h: float) -> "Frozen":
        """A stretch after which the stack has recovered was a stop. So are a vehicle's daily ones.

        Its logger sleeps when it does, and an export may fill the gap.
        """
        read_h = record.load_h[np.isfinite(record.values) & (record.time_h < as_of_h)].sum()
        daily = record.other_loads and stops_often(sum(s.blind for s in self.stretches), read_h)

        def judged(stretch: FrozenRun) -> FrozenRun:
            if stretch.blind and daily:
                return stretch._replace(stop_shown_by="how often it happens")
            if stretch.blind and recovered_after(record, stretch.steps[0] * record.step_h, as_of_h):
                return stretch._replace(stop_shown_by="the recovery that follows")
            return stretch

        return self._replace(stretches=list(map(judged, self.stretches)))

    def doubts(self, record: Record, as_of_h: float) -> dict[str, Floats]:
        """How the trend would tilt if the stack ran in those stops, or stood in those hours."""
        doubts = {}
        for stretch in filter(lambda stretch: stretch.blind, self.stretches):
            start_h, length_h = record.step_h * np.array([stretch.steps[:1], [len(stretch.steps)]])
            more_h = length_h if stretch.stop_shown_by else -length_h
            tilt = tilt_by_hours(record, as_of_h, start_h, more_h)
            doubts[f"the hours under load from {start_h[0]:.6g} h"] = tilt
        return doubts


def find_frozen(log: Log, steps: Steps, known_until: int) -> Frozen:
    """Those of the `steps` under load in which readings that had been lively stood still."""
    table, samples = log.reduced.repeats, log.reduced.samples
    table, samples = (rows[np.isin(rows["step"], steps)] for rows in (table, samples))
    step, rows = table["step"].to_numpy(), table["rows"].to_numpy()
    is_known, lines = step < known_until, Lines(samples, step, known_until)
    whole, held = (
        too_many_repeats(rows, table[what].to_numpy(), table[f"{what}_again"].to_numpy(), is_known)
        for what in ("row", "target")
    )
    held |= whole

    def straight(*names: str, could_be: Mask | bool = True, at_steady_load: bool = False) -> Mask:
        hits, noisy, bent = lines.counts(names, at_steady_load)
        # A log with no noise, or with less than its last digit, may well be straight for a while.
        lively = pd.Series(noisy - _NOISY_SHARE * bent).rolling(_BEFORE_STEPS, 1).sum() > 0
        hits = np.where(could_be, hits, np.minimum(hits, lines.sampled - 1))
        most = _MOST_PER_SAMPLE * lively.to_numpy()
        found = too_many_repeats(lines.sampled, hits, hits == lines.sampled, is_known, most)
        ends = np.append((found & ~held & is_known)[1:], False) | np.append(False, found[:-1])
        return found | (ends & (2 * hits > lines.sampled))

    column = log.channels.names[0] if log.channels.target == "voltage" else log.channels.target
    subject = column if any(column == c.name for c in log.columns) else None
    one_way, nowhere = ~table["turns"].to_numpy(), np.zeros(len(step), bool)
    frozen = (
        held
        | straight("lead", could_be=one_way)
        | straight("lead", "current", *lines.cells, could_be=one_way)
    )
    monitor = straight(*lines.cells, at_steady_load=True) if lines.cells else nowhere
    if column == "voltage" and not subject:  # it is the cells' sum, and rounding makes that no line
        frozen |= monitor
    # A current that was filled in may go on through a stop which the voltage shows.
    current, size = lines.means("current"), np.abs(lines.means("lead"))
    hidden = straight("current", at_steady_load=True) & log.channels.target_is_output
    hidden &= size < REST_VOLTAGE_SHARE * pd.Series(size[is_known]).dropna().median()

    stretches, last = [], is_known.sum()
    steady = lines.counts(["current"])[2] == 0
    for start, end in _runs(frozen & is_known):
        if hidden[start:end].all():
            continue
        hidden[start:end], loads = False, current[start:end]
        unbroken = step[end - 1] - step[start] < end - start
        blind = bool(unbroken and steady[start + 1 : end - 1].all() and log.axis == "h")
        alone = not (whole[start:end].any() or (blind and log.current_unit))
        fault = "repeats one reading" if held[start:end].mean() > 0.9 else "gives a straight line"
        stretch = FrozenRun(step[start:end], f"The logger {fault}", end == last, blind=blind)
        if alone:
            stretch = stretch._replace(fault=f"{column} {fault}", subject=subject)
        if blind and loads.min() < _FROM_REST * loads.max():
            stretch = stretch._replace(stop_shown_by="the current at one end")
        stretches.append(stretch)
    for start, end in _runs(monitor & is_known):
        if frozen[start:end].mean() < 0.5:
            stretch = FrozenRun(step[start:end], "The cells give no new readings", end == last)
            stretches.append(stretch._replace(outcome="have no cell voltages"))
    for start, end in _runs(hidden & is_known):
        stretch = FrozenRun(step[start:end], "The current gives no new readings", end == last)
        stretches.append(stretch._replace(stop_shown_by="the voltage"))
    # The step in which it thaws still holds stale readings.
    thaws = np.append(False, held[:-1]) & (table["target"].to_numpy() > 0.1 * rows)
    return Frozen(step[frozen | thaws], step[monitor], sorted(stretches, key=lambda s: s.steps[0]))


def _runs(mask: Mask) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def too_many_repeats(
    rows: np.ndarray,
    repeats: np.ndarray,
    again: Mask,
    is_known: Mask,
    most: Floats | None = None,
    *,
    least_log_odds: float = 25.0,
) -> Mask:
    """Marks runs of steps whose `rows` are all `repeats`, by `least_log_odds` against chance.

    `again` marks the steps that repeat the step before, and `most` caps one row's log odds.
    """
    frozen = np.zeros(len(rows), bool)
    for start, end in _runs(repeats == rows):
        limit = np.inf if most is None else most[start] * rows[start:end]
        if np.sum(limit) <= least_log_odds:
            continue
        before = slice(max(start - _BEFORE_STEPS, 0), start)
        live = ~frozen[before]
        # A logger may write each reading many times, so steps are compared as well as rows.
        log_odds = np.maximum(
            _surprise(repeats[before][live][:-1], rows[before][live][:-1]) * rows[start:end],
            _surprise(again[before][live], np.ones(live.sum())),
        )
        certain = np.cumsum(np.minimum(log_odds, limit)) > least_log_odds
        known = is_known[start:end]
        frozen[start:end] = certain | (known & certain[known].any())
    return frozen


def _surprise(repeats: np.ndarray, counts: np.ndarray) -> float:
    """How unlikely one more repeat is, as a logarithm; zero where repeats are ordinary."""
    share = (repeats.sum() + 1) / (counts.sum() + 2)
    return float(-np.log(share)) if share < _MAX_REPEAT_SHARE and counts.sum() >= _MIN_BEFORE else 0
