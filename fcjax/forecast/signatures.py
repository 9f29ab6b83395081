"""Tells whether a model was trained on a record, without keeping that record's readings."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fcjax.blocks.arrays import Floats
from fcjax.data.record import Record
from fcjax.errors import UserError

# The mean and spread of this many readings in a row tell one stack's record from another's.
SIGNATURE_ROWS, SIGNATURES = 16, 64
# A log is corrected anew as it grows, so records are compared as they were known at this row.
COMPARED_AT_ROW = 48
# Two records are of one stack if the signs of their noise correlate so well over so many rows.
SAME_NOISE, NOISE_ROWS = 0.8, 48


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


def _as_first_known(record: Record) -> Record:
    with contextlib.suppress(UserError):  # the log gave no record yet
        return record.as_of(record.time_h[0] + COMPARED_AT_ROW * record.step_h)
    return record


def note_of(record: Record, until_h: float) -> dict[str, Any]:
    """What lets a model recognise a record that it was trained on up to some hour."""
    return {"until_h": until_h, "signatures": signatures_of(_as_first_known(record), until_h)}


def seen_until_h(notes: Sequence[dict[str, Any]], record: Record) -> float:
    """The hour up to which some `note_of` covers the record, or minus infinity."""
    record = _as_first_known(record) if notes else record
    hours = (same_hour(record, note["signatures"], note["until_h"]) for note in notes)
    return max((hour for hour in hours if hour is not None), default=-np.inf)


def _noise_signs(record: Record) -> Floats:
    """The sign of each second difference, less their mean; and 0 where there is none."""
    signs = np.nan_to_num(np.sign(np.diff(record.values, 2)))
    return np.where(signs == 0, 0, signs - signs.mean()) if len(signs) else np.zeros(1)


def share_readings(first: Record, second: Record) -> bool:
    """Whether one holds a part of the other, on any clock, in any unit, and however corrected."""
    if same_hour(second, signatures_of(first, np.inf), 0.0) is not None:
        return True
    ours, theirs = _noise_signs(first), _noise_signs(second)
    size = len(ours) + len(theirs)

    def by_lag(a: Any, b: Any) -> Floats:
        return np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b[::-1], size), size)

    # Over the rows that both have, so that gaps hide no copy.
    rows = np.abs(by_lag(ours**2, theirs != 0) * by_lag(ours != 0, theirs**2))
    return bool(np.any((by_lag(ours, theirs) > SAME_NOISE * rows**0.5) & (rows > NOISE_ROWS**2)))
