"""When the stack ran: its hours under load in each step, its starts and its long rests."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.data.logs.reduce.reduction import MIN_STOP_H, step_of
from fcjax.data.record import TIME_TOLERANCE, Floats

MIN_REST_H = 1.5
# Rests that come at least daily belong to the cycle, and a long rest has to outlast them.
_ROUTINE_SPACING_H = 30.0
_ROUTINE_COUNT = 4


class Runs(NamedTuple):
    """The stretches under load, between stops."""

    start_h: Floats
    end_h: Floats

    @classmethod
    def joining(cls, spans: pd.DataFrame) -> "Runs":
        start_h, end_h = spans["start_h"].to_numpy(), spans["end_h"].to_numpy()
        stopped = start_h[1:] - end_h[:-1] > MIN_STOP_H
        return cls(start_h[np.append(True, stopped)], end_h[np.append(stopped, True)])

    def long_rest_ends(self, as_of_h: float) -> Floats:
        """When load came back after each rest that may have been a recovery."""
        rest_h, ends_h = self.start_h[1:] - self.end_h[:-1], self.start_h[1:]
        long = rest_h >= MIN_REST_H
        known = long & (ends_h < as_of_h)
        if known.sum() >= _ROUTINE_COUNT and np.median(np.diff(ends_h[known])) < _ROUTINE_SPACING_H:
            long &= rest_h > 1.5 * np.median(rest_h[known])
        return ends_h[long]


def load_by_step(spans: pd.DataFrame, step_h: float) -> tuple[NDArray[np.int64], Floats]:
    """Every step that a span reaches into, and its hours under load."""
    start_h, end_h = spans["start_h"].to_numpy(), spans["end_h"].to_numpy()
    first = step_of(start_h, step_h)
    counts = np.maximum(step_of(end_h - 2 * TIME_TOLERANCE * step_h, step_h) - first, 0) + 1
    span = np.repeat(np.arange(len(first)), counts)
    step = first[span] + np.arange(len(span)) - (np.cumsum(counts) - counts)[span]
    hours = np.minimum(end_h[span], (step + 1) * step_h) - np.maximum(start_h[span], step * step_h)
    steps, row = np.unique(step, return_inverse=True)
    shares = np.round(np.bincount(row, hours) / step_h, 9)
    return steps, step_h * shares.clip(0, 1)
