"""What a step's mean would hide: readings that repeat, and how much of a sensor is noise."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.logs.columns.channels import TARGET
from fcjax.logs.reduce.bands import Integers, run_starts
from fcjax.record import TIME_TOLERANCE, Floats

_BLOCKS = 12  # to a step


class Repeats:
    """Counts the readings that only repeat the one before, in the target and in every column."""

    def __init__(self) -> None:
        self._last: Floats | None = None  # the last reading, and the first of its step

    def by_step(self, readings: Floats, step: Integers) -> pd.DataFrame:
        """`target` and `row` count the repeats; `*_again` says if a step began as the last did."""
        readings, starts = readings[TARGET:], run_starts(step)
        last = np.full((len(readings), 2), np.inf) if self._last is None else self._last
        self._last = readings[:, [-1, starts[-1]]]
        target, row = _same_as_before(readings, last[:, 0])
        target_again, row_again = _same_as_before(readings[:, starts], last[:, 1])
        return pd.DataFrame(
            {
                "step": step[starts],
                "rows": np.diff(starts, append=len(step)),
                "target": np.add.reduceat(target, starts, dtype=np.int32),
                "row": np.add.reduceat(row, starts, dtype=np.int32),
                "target_again": target_again,
                "row_again": row_again,
            }
        )


def _same_as_before(readings: Floats, last: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    target = readings[0] == np.append(last[0], readings[0, :-1])
    at = np.flatnonzero(target)
    for channel, carried in zip(readings[1:], last[1:], strict=True):
        now, before = channel[at], np.where(at > 0, channel[at - 1], carried)
        at = at[(now == before) | (np.isnan(now) & np.isnan(before))]
    row = np.zeros(len(target), bool)
    row[at] = True
    return target, row


def noise_of_means(
    readings: Floats, channels: list[int], step: Integers, steps_h: Floats
) -> NDArray[np.float32]:
    """[steps, channels]: the variance of each step's mean, were all its quick changes noise.

    `steps_h` is each reading's time in steps. NaN where a step has too few readings to tell.
    """
    starts = run_starts(np.floor((steps_h + TIME_TOLERANCE) * _BLOCKS).astype(np.int64))
    lengths, firsts = np.diff(starts, append=len(step)), run_starts(step[starts])
    noise = np.empty((len(firsts), len(channels)), np.float32)
    for column, channel in enumerate(channels):
        change = np.diff(np.add.reduceat(readings[channel], starts) / lengths, prepend=np.nan)
        change[firsts] = np.nan
        pairs = np.add.reduceat(np.isfinite(change), firsts, dtype=float)
        squares = np.add.reduceat(np.nan_to_num(change) ** 2, firsts)
        noise[:, column] = squares / (2 * np.where(pairs, pairs, np.nan) * (pairs + 1))
    return noise
