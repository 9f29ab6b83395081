"""What loggers write for "no reading": runs of nines, the ends of integer ranges, and overflow."""

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats

_NINES = [9999, 99999, 999999, 9999999, 999.9, 999.99, 999.999, 9999.9, 9999.99, 9999.999, 99999.9]
_SENTINELS = [*_NINES, *(-n for n in _NINES), -999, -999.25, 32767, -32767, -32768, 65535]
_OVERFLOW = 2**31 - 1
_ALL_ONES = np.array([2**15 - 1, 2**16 - 1, 2**24 - 1])  # a data bus's "not available"
_NEAR = 0.02


def blank_sentinels(values: Floats, is_milliamps: bool = False) -> int:
    """Sets sentinels to NaN in place, and counts them. One within 2 % of a neighbour stays."""
    low, high = values.min(initial=0), values.max(initial=0)
    if np.isnan(low):
        low, high = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    possible = [sentinel for sentinel in _SENTINELS if low <= sentinel <= high]
    if high < _OVERFLOW and _is_scaled_code(values, high):
        possible.append(high)
    if not possible and max(-low, high) < _OVERFLOW:
        return 0
    overflown = np.abs(values) >= _OVERFLOW
    marked = np.isin(values, possible)
    if marked.any():
        others = pd.Series(np.where(marked | overflown, np.nan, values))
        for beside in (others.ffill().to_numpy(), others.bfill().to_numpy()):
            marked[marked] = ~(np.abs(beside[marked] / values[marked] - 1) < _NEAR)
        # A load that is set to 1 A may read 999.9 mA for as long as it is on.
        held = np.isin(np.abs(values), _NINES)
        if is_milliamps and held.sum() > 0.05 * len(values):
            marked &= ~held
    values[marked | overflown] = np.nan
    return int((marked | overflown).sum())


def _is_scaled_code(values: Floats, highest: float) -> bool:
    """Whether the highest value is all ones times a signal's resolution, perhaps with an offset."""
    if highest > 0 and any(_is_round(each, 3) for each in highest / _ALL_ONES):
        return True
    # An offset hides the factor. Such a code still comes again and again, far above the readings.
    if _is_round(highest, 4) or not 2 < np.count_nonzero(values == highest) < len(values) / 2:
        return False
    others = np.unique(values[values < highest])
    return len(others) > 10 and bool(0 < others[-1] < highest / 2)


def _is_round(value: float, digits: int) -> bool:
    return abs(float(f"{value:.{digits}g}") - value) <= 1e-7 * abs(value)
