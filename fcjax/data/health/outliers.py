"""Tells readings that no working stack gives from its real dips and jumps."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.reduce.reduction import REST_VOLTAGE_SHARE

# Open circuit lies further above a working voltage than this; recoveries give a few percent.
_OPEN_CIRCUIT_RATIO = 1.2
_JUMP_SHARE = 0.1
_RECENT_STEPS = 11
_FIRST_STEPS, _FIRST_CHECK_UPS = 24, 2


def output_limits(known: Floats, loaded: bool = False, sparse: bool = False) -> tuple[float, float]:
    """The range of a voltage or power under load, from its known values in time order.

    `loaded` says that a current shows them all to be under load, so that none is at open circuit.
    `sparse` says that they are check-ups, between which a stack may age far.
    """
    known = known[known > 0.05 * np.quantile(known, 0.75)]
    usual, early = np.median(known), np.median(known[: 1 + len(known) // 4])
    # A stack that aged far started well above its median, but not as far as open circuit.
    top = early if usual < early < 1.35 * usual else usual
    if loaded or sparse:  # the median may be that of a stack that has collapsed, or aged far
        first = (1 if loaded else _FIRST_CHECK_UPS) if sparse else _FIRST_STEPS
        top = max(top, np.median(known[:first]))
    return REST_VOLTAGE_SHARE * float(usual), _OPEN_CIRCUIT_RATIO * float(top)


def lone_jumps(values: Floats, is_known: NDArray[np.bool_], sparse: bool) -> NDArray[np.bool_]:
    """Marks values far from the median of the last few. A level that lasts is soon accepted."""
    rows = np.flatnonzero(np.isfinite(values))
    jumps = np.zeros(len(values), bool)
    known = values[rows][is_known[rows]]
    if len(known) < 3:
        return jumps
    lead_in = np.full(_RECENT_STEPS, np.median(known[:_RECENT_STEPS]))
    recent = pd.Series(np.append(lead_in, values[rows])).rolling(_RECENT_STEPS).median()
    limit = max(_JUMP_SHARE, 8 * float(np.median(np.abs(np.diff(known)) / known[1:])))
    jumps[rows] = np.abs(values[rows] / recent.to_numpy()[_RECENT_STEPS - 1 : -1] - 1) > limit
    if sparse:  # a stack may age far between check-ups, so only one that the next undoes is lone
        steps = np.diff(np.log(np.abs(known)))
        undone = np.maximum(np.minimum(steps[:-1], -steps[1:]), np.minimum(-steps[:-1], steps[1:]))
        jumps[rows[is_known[rows]]] &= np.pad(undone > limit / 2, 1)
    return jumps


def without_glitches(values: Floats, is_known: NDArray[np.bool_]) -> Floats:
    """For any quantity: blanks what is off by more than its own size and many times its spread."""
    known = values[is_known & np.isfinite(values)]
    if len(known) < 3:
        return values
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
    reach = max(20 * (high - low), 0.9 * abs(middle)) or np.inf
    return np.where(np.abs(values - middle) > reach, np.nan, values)


def is_live(known: Floats) -> bool:
    """Whether a sensor gave readings for a fair part of the time, and they were not all one."""
    finite = known[np.isfinite(known)]
    if len(finite) <= 0.25 * len(known):
        return False
    return len(finite) == 1 or bool(np.ptp(finite) > 1e-9 * np.abs(finite).max())
