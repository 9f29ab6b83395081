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
    """A row for each sliding window of readings: its first hour, mean and standard deviation."""
    known = np.isfinite(record.values)
    runs = sliding_window_view(record.values[known], min(SIGNATURE_ROWS, known.sum()))
    return np.column_stack([record.time_h[known][: len(runs)], runs.mean(axis=1), runs.std(axis=1)])


def signatures_of(record: Record, until_h: float) -> Floats:
    """Evenly spaced rows of `runs_of`, from the windows that begin before `until_h`."""
    runs = runs_of(record)
    runs = runs[runs[:, 0] < until_h]
    return runs[:: 1 + len(runs) // SIGNATURES]


def same_hour(record: Record, signatures: Any, hour: float) -> float | None:
    """Converts `hour` from the clock of the record that gave `signatures` to that of `record`.

    None if the two records share no readings.
    """
    runs, signed = runs_of(record), np.reshape(signatures, (-1, 3))
    # Signatures by windows: whether both the mean and the spread agree.
    matches = np.asarray(np.isclose(runs[:, 1:], signed[:, None, 1:], rtol=1e-6, atol=0).all(2))
    # A stretch that repeats, as a flat one does, could be any stack's.
    unique = (matches.sum(axis=1) == 1) & (signed[:, 2] > 1e-9 * abs(signed[:, 1]))
    shifts = runs[matches[unique].argmax(axis=1), 0] - signed[unique, 0]
    # Coarse readings can give one match by chance, but hardly two at the same shift.
    shift, count = next(iter(Counter(shifts.round(6)).most_common(1)), (0, 0))
    return float(hour + shift) if count >= np.clip(len(signed), 1, 2) else None
