"""Finds a sudden, deep loss under load that lasts to the newest reading."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats

DEPTH = 0.05  # of the voltage; a passing dip or a reversible loss takes a few percent at most
MIN_HOURS = 2 / 60  # a shutdown's voltage may fall a moment before its current does


class Collapse(NamedTuple):
    onset: int  # a row
    before: float  # the level


def find_collapse(
    health: Floats,
    known: NDArray[np.bool_],
    depth: Floats,
    step_h: float,
    *,
    before_h: float = 24.0,
    times_usual: float = 8.0,
) -> Collapse | None:
    """The collapse in the `known` rows, if any. A higher `health` is better.

    The fall from the median of the `before_h` hours must pass each row's `depth`, as a share, and
    `times_usual` the usual departure from that median.
    """
    rows = np.flatnonzero(known & np.isfinite(health))
    if len(rows) < 4:
        return None
    window = max(round(before_h / step_h), 3)
    values = health[rows]
    before = pd.Series(values).rolling(window, min_periods=3).median().shift().to_numpy()
    size = np.maximum(np.abs(before), 1e-300)
    usual = float(np.nanmedian(np.abs(values - before) / size))
    limit = np.maximum(depth[rows], times_usual * usual) * size
    best_since = np.maximum.accumulate(values[::-1])[::-1]
    fallen = np.flatnonzero((before - best_since > limit) & (before - values[-1] > limit[-1]))
    if not len(fallen):
        return None
    onset = first = int(fallen[0])
    begun = min(limit[first] / 3, times_usual * usual * size[first])
    while onset > max(first - window, 1) and before[first] - values[onset - 1] > begun:
        onset -= 1
    return Collapse(int(rows[onset]), abs(float(before[first])))


def reversed_cells(cells: Mapping[str, Floats], known: NDArray[np.bool_]) -> dict[str, int]:
    """Each cell whose newest voltage is negative, and the row from which it has been."""
    rows, onsets = np.flatnonzero(known), {}
    for name, column in cells.items():
        volts = column[rows]
        if len(rows) and volts[-1] < 0 and (volts > 0).any():
            onsets[name] = int(rows[np.flatnonzero(volts > 0)[-1] + 1])
    return onsets
