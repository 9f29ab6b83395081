"""What loggers write for "no reading": runs of nines, the ends of integer ranges, and overflow."""

import numpy as np
import pandas as pd

from fcjax.record import Floats

_NINES = [9999, 99999, 999999, 9999999, 999.9, 999.99, 999.999, 9999.9, 9999.99, 9999.999, 99999.9]
_SENTINELS = [*_NINES, *(-n for n in _NINES), -999, -999.25, 32767, -32767, -32768, 65535]
_OVERFLOW = 2**31 - 1
_NEAR = 0.02


def blank_sentinels(values: Floats, is_milliamps: bool = False) -> int:
    """Sets them to NaN, and counts them. A reading that passes through such a number stays."""
    low, high = values.min(initial=0), values.max(initial=0)
    if np.isnan(low):
        low, high = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    possible = [sentinel for sentinel in _SENTINELS if low <= sentinel <= high]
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
