"""Which of two sensors of one quantity is at fault, in a log's steps or in a set of curves."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import quantile_sd

# The standard deviation, as a share of a difference, at which a 90 % interval spans both ends.
SPANNING = 0.75
_CABLE_SHARES = (0.005, 0.05)  # of the voltage: what leads may always take, and can at most
_CLEAR = 2.0  # the factor by which one explanation has to be better than another
_JUMP = 6.0  # standard deviations of the move from one row to the next


def cells_in_stack(ratio: float, watched: int) -> int:
    """From the stack's voltage over the sum of the `watched` cells, which may be a few of many."""
    is_whole = abs(ratio - 1) <= np.clip(0.5 / watched, *_CABLE_SHARES)
    return watched if is_whole else round(watched * ratio)


def at_fault(suspect: Floats, other: Floats) -> bool:
    """Whether the `suspect` departs clearly further from the stack's usual course."""
    return bool(np.linalg.norm(suspect) > _CLEAR * np.linalg.norm(other))


def departures(changes: Floats) -> Floats:
    """How much further each cell has moved than the middle one. Both are [cells, rows]."""
    return changes - np.median(changes, axis=0)


def faulty_cell(gap: Floats, changes: Floats) -> int | None:
    """The cell, if any, that leaves the others by just as much as their sum leaves the stack.

    `gap` is the change of the stack's voltage less that of the sum, and `changes` each cell's own.
    """
    left = gap + departures(changes)
    best = int(np.linalg.norm(left, axis=1).argmin())
    return best if len(changes) > 2 and at_fault(gap, _CLEAR * left[best]) else None


def jumps_by_sensor(one: Floats, other: Floats, resumed: NDArray[np.bool_]) -> Floats:
    """[2, rows]: the sum of the lasting jumps that each sensor made alone.

    In a row where the stack `resumed`, both move anyway, by about as much as in other such rows.
    """
    level = pd.Series(one - other).rolling(5, center=True, min_periods=1).median().to_numpy()
    gaps, moves = np.diff(level, prepend=level[0]), np.diff([one, other], prepend=np.nan)
    jumped = np.abs(gaps) > _JUMP * quantile_sd(np.diff(one - other)) + 1e-6
    errors = np.zeros((2, len(one)))
    for is_like in (resumed, ~resumed):
        usual = moves[0, is_like & ~jumped & np.isfinite(moves[0])]
        if len(usual) < 2:
            continue
        centre, scatter = np.median(usual), quantile_sd(usual) * (1 + 3 / len(usual))
        for row in np.flatnonzero(is_like & jumped):
            surprises = np.hypot(moves[:, row] - centre, scatter)
            errors[0, row] = gaps[row] * at_fault(*surprises)
            errors[1, row] = -gaps[row] * at_fault(*surprises[::-1])
    return errors.cumsum(axis=1)
