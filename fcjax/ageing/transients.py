"""The points that show a passing state, and not the stack's ageing."""

import numpy as np
from scipy import ndimage

from fcjax.ageing.events import MIN_READINGS
from fcjax.ageing.series import LossSeries
from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import robust_sd

WARM_UP_H, RISE_POINTS = 1.0, 3
# In robust standard deviations. A dip reaches DIP, and lasts while it is beyond DIP_EDGE.
DIP, DIP_EDGE, SPIKE, RISE = 3.8, 1.0, 5.0, 3.5
LONGEST_DIP_H = 100.0


def sound_points(series: LossSeries) -> np.ndarray:
    """The points that can be trusted before any model is fitted."""
    sound = _warm(series) & ~_spikes(series) & ~_on_the_rise(series)
    return sound if sound.sum() >= max(MIN_READINGS, len(series) / 2) else np.ones_like(sound)


def dips(series: LossSeries, residuals: Floats) -> np.ndarray:
    """The spells of deep loss that passed, or may yet."""
    excess = residuals - np.median(residuals)
    excess /= max(robust_sd(excess), 1e-3)
    runs, _ = ndimage.label(ndimage.uniform_filter1d(excess, 3) > DIP_EDGE)
    deep = np.bincount(runs, excess > DIP) > 0
    deep &= np.bincount(runs) * series.gap_h <= max(LONGEST_DIP_H, 2 * series.gap_h)
    deep[0] = False
    return deep[runs]


def _warm(series: LossSeries) -> np.ndarray:
    """The points after the warm-up, where the record can spare it."""
    warm, steps = series.points.hours > WARM_UP_H, _steps(series)
    # Where a step is long, the warm-up is a first point from which the level leaps and then stays.
    warm[0] &= not (steps[0] < -SPIKE and steps[1] > steps[0] / 10)
    return warm if warm.mean() > 0.9 else np.ones(len(series), bool)


def _steps(series: LossSeries) -> Floats:
    """The change from each point to the next, in robust standard deviations."""
    steps = np.diff(series.loss)
    steps -= np.median(steps)
    return steps / max(robust_sd(steps), np.abs(steps).mean(), 1e-4)


def _on_the_rise(series: LossSeries) -> np.ndarray:
    """The points next to a stop that are halfway to recovered, or on the wrong side of it.

    The record's end counts as a stop: a sudden gain there is too new to be known for a recovery.
    """
    stretch, rising = series.points.stretch, np.zeros(len(series), bool)
    for first in np.flatnonzero((_steps(series) < -RISE) & (np.diff(stretch) == 0)):
        start, end = np.searchsorted(stretch, stretch[first] + np.arange(2))
        if stretch[first] and first - start < RISE_POINTS:
            rising[start : first + 1] = True
        elif end - first <= RISE_POINTS:
            rising[first + 1 : end] = True
    return rising


def _spikes(series: LossSeries) -> np.ndarray:
    """The points that stand far from their neighbours on both sides, with no stop between."""
    steps = _steps(series)
    up, down = steps[:-1], steps[1:]
    lone = (up * down < 0) & (np.minimum(np.abs(up), np.abs(down)) > SPIKE)
    lone &= series.points.stretch[2:] == series.points.stretch[:-2]
    return np.pad(lone, 1)
