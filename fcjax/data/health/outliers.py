"""Tells readings that no working stack gives from its real dips and jumps."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.reduce.reduction import REST_VOLTAGE_SHARE

_FIRST_STEPS, _FIRST_CHECK_UPS = 24, 2


def output_limits(
    known: Floats, loaded: bool = False, sparse: bool = False, *, most_ratio: float = 1.2
) -> tuple[float, float]:
    """The range of a voltage or power under load, from its known values in time order.

    `loaded` says that a current shows them all to be under load, so that none is at open circuit.
    `sparse` says that they are check-ups, between which a stack may age far. Open circuit lies
    over `most_ratio` times a working voltage, and a recovery gives only a few percent.
    """
    known = known[known > 0.05 * np.quantile(known, 0.75)]
    usual, early = np.median(known), np.median(known[: 1 + len(known) // 4])
    # A stack that aged far started well above its median, but not as far as open circuit.
    top = early if usual < early < 1.35 * usual else usual
    if loaded or sparse:  # the median may be that of a stack that has collapsed, or aged far
        first = (1 if loaded else _FIRST_CHECK_UPS) if sparse else _FIRST_STEPS
        top = max(top, np.median(known[:first]))
    return REST_VOLTAGE_SHARE * float(usual), most_ratio * float(top)


def lone_jumps(
    values: Floats,
    is_known: NDArray[np.bool_],
    sparse: bool,
    *,
    recent_steps: int = 11,
    least_share: float = 0.1,
    times_usual: float = 8.0,
) -> NDArray[np.bool_]:
    """Marks values far from the median of the `recent_steps`. A level that lasts is soon accepted.

    Far is over `least_share` of that median, and over `times_usual` the usual change in a step.
    """
    rows = np.flatnonzero(np.isfinite(values))
    jumps = np.zeros(len(values), bool)
    known = values[rows][is_known[rows]]
    if len(known) < 3:
        return jumps
    lead_in = np.full(recent_steps, np.median(known[:recent_steps]))
    recent = pd.Series(np.append(lead_in, values[rows])).rolling(recent_steps).median()
    limit = max(least_share, times_usual * float(np.median(np.abs(np.diff(known)) / known[1:])))
    jumps[rows] = np.abs(values[rows] / recent.to_numpy()[recent_steps - 1 : -1] - 1) > limit
    if sparse:  # a stack may age far between check-ups, so only one that the next undoes is lone
        steps = np.diff(np.log(np.abs(known)))
        undone = np.maximum(np.minimum(steps[:-1], -steps[1:]), np.minimum(-steps[:-1], steps[1:]))
        jumps[rows[is_known[rows]]] &= np.pad(undone > limit / 2, 1)
    return jumps


def glitches(
    values: Floats, is_known: NDArray[np.bool_], *, spreads: float = 20.0, share: float = 0.9
) -> NDArray[np.bool_]:
    """Marks any quantity's values that miss its median by a `share` of it and by many `spreads`."""
    known = values[is_known & np.isfinite(values)]
    if len(known) < 3:
        return np.zeros(len(values), bool)
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
    return np.abs(values - middle) > (max(spreads * (high - low), share * abs(middle)) or np.inf)


def is_live(known: Floats) -> bool:
    """Whether a sensor gave readings for a fair part of the time, and they were not all one."""
    finite = known[np.isfinite(known)]
    if len(finite) <= 0.25 * len(known):
        return False
    return len(finite) == 1 or bool(np.ptp(finite) > 1e-9 * np.abs(finite).max())
