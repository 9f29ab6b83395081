"""Where a record's operation broke off, for how long, and what the stack gained by it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.direction import health_sign
from fcjax.data.record import TIME_TOLERANCE, Record

LEVEL_READINGS = 3  # on each side of a stop, whose medians give its gain


class Stops(NamedTuple):
    """The logged stops and the recoveries, in order, at most one in a row of the record."""

    rows: NDArray[np.intp]  # the first row after each
    operating_h: Floats  # the hours under load before it
    length_h: Floats  # NaN for a recovery whose stop the log does not show
    recovery: NDArray[np.bool_]  # whether it is one of the recoveries that were given
    gain: Floats  # in health, by the few readings either side


def stops_of(record: Record, recoveries_h: ArrayLike = ()) -> Stops:
    """The logged stops and the given recoveries that have a reading before and after them."""
    readings = np.flatnonzero(np.isfinite(record.values))
    step_h, load_h = record.step_h, record.load_h
    resumed_h = np.full(len(record) + 1, np.nan)
    after_gap = 1 + np.flatnonzero(np.diff(record.time_h) > step_h * (1 + TIME_TOLERANCE))
    resumed_h[after_gap] = record.time_h[after_gap]
    resumed_h[record.row_at(record.starts_h)] = record.starts_h
    logged = np.flatnonzero(np.isfinite(resumed_h[:-1]))
    idle_h = record.time_h + step_h - np.cumsum(load_h)
    stood = idle_h[logged] - idle_h[np.maximum(logged - 2, 0)] > TIME_TOLERANCE * step_h
    logged = logged[stood & (logged > readings[0]) & (logged <= readings[-1])]

    shown = np.unique(np.searchsorted(readings, record.row_at(np.asarray(recoveries_h, float))))
    shown = shown[(shown > 0) & (shown < len(readings))]
    # A recovery may show a reading before or after the stop that caused it.
    causes = np.append(np.searchsorted(readings, logged), 2 * len(readings))
    recovered = readings[shown]
    for offset in (-1, 1, 0):
        nearest = np.searchsorted(causes, shown - offset)
        matches = causes[nearest] == shown - offset
        recovered[matches] = logged[nearest[matches]]

    rows = np.union1d(logged, recovered).astype(np.intp)
    seen = np.isin(rows, logged)
    since = np.maximum(np.append(0, rows[:-1]), rows - 2)
    left_h = record.time_h[rows] + step_h - resumed_h[rows]
    # Where no stop shows, the first reading after a recovery is taken as the recovered one.
    into_h = np.where(seen, np.maximum(load_h[rows] - left_h, 0), load_h[rows] / 2)

    near = np.searchsorted(readings, rows)[:, None] + np.arange(-LEVEL_READINGS, LEVEL_READINGS)
    levels = record.values[readings.take(near, mode="clip")].reshape(-1, 2, LEVEL_READINGS)
    before, after = np.sort(levels, axis=2)[:, :, LEVEL_READINGS // 2].T
    return Stops(
        rows=rows,
        operating_h=record.operating_h[rows] + into_h,
        length_h=np.where(seen, np.maximum(idle_h[rows] - idle_h[since], 0), np.nan),
        recovery=np.isin(rows, recovered),
        gain=health_sign(record) * (after - before),
    )
