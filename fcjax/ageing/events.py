"""What happened to a stack, found once: stops, recoveries, shifts, a collapse, a new stack."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fcjax.data.direction import health_sign
from fcjax.data.quantities import is_output
from fcjax.data.record import Record
from fcjax.data.stops import Stops, stops_of

MIN_READINGS = 4
LEVEL_ROWS = 12  # either side of a stop, for a level or a pattern among the cells
CYCLE_ROWS = 100  # in a cycle the level moves from day to day, and a new one must last this long
# A pattern is new where the usual cell moves by this many times its noise, and by this share of
# its distance from the others.
NEW_PATTERN_NOISE, NEW_PATTERN_SHARE = 3.0, 0.4
# Without cells, a stack must have lost this share for good, and then be back within this of it.
WORN_SHARE, BACK_SHARE = 0.01, 0.3
LONGER, LAY_UP_H = 3.0, 100.0  # a lay-up: so many times any earlier rest; with none, so long


class LevelShift(NamedTuple):
    """A shift of level as it is reported, in the target's unit."""

    time_h: float  # on the log's clock
    size: float  # a loss is positive
    left: float  # the part that stays
    ramp_h: float
    lasts_h: float  # under load; infinite for one that stays


@dataclass(frozen=True, eq=False)
class Events:
    record: Record  # of the stack that runs now
    earlier: Record | None  # the rows before it went in
    collapse_row: int  # the record's length if it has none
    stops: Stops
    changes: tuple[tuple[float, float], ...]  # made on purpose: hours under load, and on the clock
    lay_ups_h: tuple[float, ...]  # under load: stops after which it may or may not be a new stack
    shifts: tuple[LevelShift, ...] = ()  # the model finds these


def find_events(past: Record, recoveries_h: ArrayLike, changes_h: ArrayLike, given: bool) -> Events:
    """The newest stack's part of a record, with its stops. `given`: the recoveries are certain."""
    earlier, (first, lay_ups) = None, _newest_stack(past, stops_of(past, recoveries_h), given)
    if first:
        earlier, past = past.rows(0, first), replace(past.rows(first, len(past)), age_offset_h=0.0)
    times = [finding.time_h for finding in past.findings if finding.kind == "collapse"]
    row = int(past.row_at(min(times, default=np.inf)))
    row = row if np.isfinite(past.values[:row]).sum() >= MIN_READINGS else len(past)
    # A collapse is no ageing.
    ageing = replace(past, values=np.where(np.arange(len(past)) < row, past.values, np.nan))
    read_h = past.time_h[np.isfinite(ageing.values)]
    changes = tuple(
        (float(past.operating_h[past.row_at(time_h)]), time_h)
        for time_h in np.unique(np.asarray(changes_h, float)).tolist()
        if len(read_h) and read_h[0] < time_h <= read_h[-1]
    )
    stops = stops_of(ageing, recoveries_h)
    is_lay_up = np.isin(first + stops.rows, lay_ups)
    lay_ups_h = stops.operating_h[is_lay_up]
    if not stops.recovery[~is_lay_up].any():  # then its gain is read as a shift alone
        stops = Stops._make(each[~is_lay_up] for each in stops)
    if past.in_a_cycle:  # stops are part of the cycle, but for recoveries that the user gave
        stops = Stops._make(each[stops.recovery] for each in stops)
    return Events(past, earlier, row, stops, changes, tuple(lay_ups_h.tolist()))


def _newest_stack(past: Record, stops: Stops, given: bool) -> tuple[int, list[int]]:
    """The first row of the newest stack, and of each run that may or may not be another new one."""
    read = np.flatnonzero(np.isfinite(past.values))
    if not (len(stops.rows) and is_output(past)):
        return 0, []
    health, first, recovered_at, lay_ups = health_sign(past) * past.values[read], 0, [0], []

    def level(start: int, rows: int = LEVEL_ROWS) -> float:
        return float(np.median(health[start : start + rows]))

    def is_back(at: int, rows: int, length_h: float) -> bool:
        """Whether the stack was worn before reading `at`, and is nearly as new from there on."""
        first_lay_up = recovered_at[-1] == first and length_h > LAY_UP_H
        # Wear is read just after the last recovery. In a cycle, each stop is one.
        last = max(at - rows, first) if past.in_a_cycle or first_lay_up else recovered_at[-1]
        new, worn = level(first, rows), level(first, rows) - level(last, rows)
        return worn > WORN_SHARE * abs(new) and new - level(at, rows) < BACK_SHARE * worn

    for at, stop in zip(np.searchsorted(read, stops.rows), zip(*stops, strict=True), strict=True):
        row, _, length_h, recovery, gain = stop
        if gain > 0 and min(at - first, len(read) - at) >= MIN_READINGS:
            new, before, after = level(first), level(max(at - LEVEL_ROWS, first)), level(at)
            if after - before > (new - before) / 2:
                replaced = _new_pattern(past, read, [at - LEVEL_ROWS, first, recovered_at[-1]], at)
                if replaced is None and not (given and recovery):  # the user may know of a rest
                    rows = CYCLE_ROWS if past.in_a_cycle else LEVEL_ROWS
                    back = is_back(at, LEVEL_ROWS, length_h) and is_back(at, rows, length_h)
                    # Only where rests as long gave back less is a rest ruled out.
                    rested_h = np.fmax.reduce(stops.length_h[stops.rows < row], initial=0)
                    replaced = back and bool(length_h <= LONGER * rested_h)
                    lay_ups += [row] if back and length_h > LONGER * rested_h else []
                first = at if replaced else first
        if recovery or first == at:
            recovered_at.append(at)
    return int(read[first]) if first else 0, lay_ups


def _new_pattern(past: Record, read: np.ndarray, earlier: list[int], at: int) -> bool | None:
    """Whether the cells' offsets from their mean at `at` differ from those at all of `earlier`.

    Both count among the rows `read`. None where the cells are too few or too alike to tell.
    """
    if len(past.cell_voltages) < 3:
        return None

    def offsets(start: int, end: int) -> pd.DataFrame:
        rows = read[max(start, 0) : min(start + LEVEL_ROWS, end)]
        cells = pd.DataFrame({name: volts[rows] for name, volts in past.cell_voltages.items()})
        return cells.sub(cells.mean(axis=1), axis=0)

    now = offsets(at, len(read))
    for then in (offsets(start, at) for start in earlier):
        noise = np.hypot(now.sem().median(), then.sem().median())
        noise = max(NEW_PATTERN_NOISE * noise, 1e-4)
        apart = then.median().abs().median()
        # Without the cell that moved most: one that floods and clears makes no new pattern.
        moved = (now.median() - then.median()).abs().sort_values().dropna()[:-1].mean()
        if not moved > max(noise, NEW_PATTERN_SHARE * apart):
            return False if apart > noise else None
    return True
