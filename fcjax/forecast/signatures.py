"""Tells whether a model was trained on a record, without keeping that record's readings."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fcjax.blocks.arrays import Floats
from fcjax.data.record import Record

# The mean and spread of this many readings in a row tell one stack's record from another's.
SIGNATURE_ROWS, SIGNATURES = 16, 64


def runs_of(record: Record) -> Floats:
    """The time, mean and spread of each run of readings."""
    known = np.isfinite(record.values)
    runs = sliding_window_view(record.values[known], min(SIGNATURE_ROWS, known.sum()))
    return np.column_stack([record.time_h[known][: len(runs)], runs.mean(axis=1), runs.std(axis=1)])


def signatures_of(record: Record, until_h: float) -> Floats:
    runs = runs_of(record)
    runs = runs[runs[:, 0] < until_h]
    return runs[:: 1 + len(runs) // SIGNATURES]


def same_hour(record: Record, signatures: Any, hour: float) -> float | None:
    """An hour of the signed record on this one's clock, if the two share any readings."""
    runs, signed = runs_of(record), np.reshape(signatures, (-1, 3))
    mean, spread = (
        abs(runs[:, at] - signed[:, [at]]) <= 1e-6 * abs(signed[:, [at]]) for at in (1, 2)
    )
    # A stretch that repeats, as a flat one does, could be any stack's.
    telling = ((mean & spread).sum(axis=1) == 1) & (signed[:, 2] > 1e-9 * abs(signed[:, 1]))
    shifts = runs[(mean & spread)[telling].argmax(axis=1), 0] - signed[telling, 0]
    # Coarse readings can give one match by chance, but hardly two at the same shift.
    shift, count = next(iter(Counter(shifts.round(6)).most_common(1)), (0, 0))
    return float(hour + shift) if count >= np.clip(len(signed), 1, 2) else None
