"""Intervals, and a spread that outliers do not move. SciPy's statistics are slow to import."""

import numpy as np
from numpy.typing import ArrayLike

MAD_TO_SD = 1.482602218505602
Z_90, WIDTH_90 = 1.645, 3.29  # in standard deviations: half a 90 % interval, and all of it
LEVELS = (0.05, 0.5, 0.95)  # a median and its 90 % interval


def robust_sd(values: ArrayLike) -> float:
    """The median absolute deviation, scaled to equal a normal distribution's standard deviation."""
    values = np.asarray(values)
    return MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))
