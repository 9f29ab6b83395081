"""The step that suits a log's pace: an hour, unless its readings lie further apart."""

from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats

FIRST_READINGS = 50  # the choice is made from these, so that it stays as the log grows
_SPARSE_H = 1.25
_FINEST_DIVISION = 12
_FEW, _MOST_STEPS = 16, 5000
_MAX_MISFIT = 0.005  # of the span of the first readings
# A reading this share of a step early is on time. No round schedule falls on 0.37.
_EARLY = 0.37


class Spacing(NamedTuple):
    step_h: float
    sparse: bool = False  # whether each reading is a check-up
    gaps_are_stops: bool = True  # between check-ups, silence shows no stop
    snaps: bool = False  # whether each reading is moved to the start of its own step

    def placed(self, time_h: Floats, previous_h: float) -> Floats:
        """Moves each lone check-up to the start of its step, so that no two share a step."""
        if not self.snaps:
            return time_h
        alone = np.diff(time_h, prepend=previous_h) > self.step_h / 2
        moved = np.where(alone, _snapped(time_h, self.step_h), time_h)
        return np.maximum.accumulate(np.maximum(moved, previous_h))


def choose_spacing(time_h: Floats, asked_h: float | None, dated: bool) -> Spacing:
    """The step for a log with these first times. A `dated` clock runs on through stops."""
    time_h = time_h[:FIRST_READINGS]
    intervals = np.diff(time_h)
    pace_h = float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else 0.0
    if pace_h < _SPARSE_H:
        return Spacing(asked_h or 1.0)
    regular = np.mean(np.abs(intervals / pace_h - 1) < 0.1) > 0.7
    step_h = asked_h or _fitting_step(time_h, pace_h, bool(regular))
    found = Spacing(step_h, True, dated and bool(regular), 1 < step_h < 1.01 * pace_h)
    shared = not np.diff(found.placed(time_h, -np.inf) // step_h).all()
    if shared and len(time_h) < _FEW and not asked_h:  # each counts, even two close together
        closest_h = max(np.floor(intervals.min()), np.ceil(np.ptp(time_h) / _MOST_STEPS))
        return Spacing(float(np.clip(closest_h, 1, step_h)), True, gaps_are_stops=False)
    return found


def _snapped(time_h: Floats, step_h: float) -> Floats:
    return np.floor(time_h / step_h + _EARLY) * step_h


def _fitting_step(time_h: Floats, pace_h: float, regular: bool) -> float:
    """The longest whole fraction of the pace that gives each reading a step near its own time."""
    for division in range(1, _FINEST_DIVISION + 1):
        step_h = pace_h / division
        step_h = max(float(f"{step_h:.4g}") if regular else float(round(step_h)), 1.0)
        placed = _snapped(time_h, step_h)
        close = regular or np.std(placed - time_h) <= _MAX_MISFIT * np.ptp(time_h)
        if close and np.diff(placed).all():
            break
    return step_h
