"""Intervals, and spreads that outliers do not move. SciPy's statistics are slow to import."""

import numpy as np
from numpy.typing import ArrayLike

MAD_TO_SD = 1.482602218505602
Z_90, WIDTH_90 = 1.645, 3.29  # in standard deviations: half a 90 % interval, and all of it
LEVELS = (0.05, 0.5, 0.95)  # a median and its 90 % interval


def mad(values: ArrayLike) -> float:
    """The median absolute deviation from the median."""
    values = np.asarray(values)
    return float(np.median(np.abs(values - np.median(values))))


def robust_sd(values: ArrayLike) -> float:
    """The median absolute deviation, scaled to equal a normal distribution's standard deviation."""
    return MAD_TO_SD * mad(values)


# Coarse readings repeat so often that their median deviation is zero. The next two stay above it.
def quantile_sd(values: ArrayLike) -> float:
    """The standard deviation of normal values, from the 90 % quantile of the deviations."""
    values = np.asarray(values)
    return float(np.quantile(np.abs(values - np.median(values)), 0.9)) / Z_90


def winsorised_size(errors: ArrayLike) -> float:
    """The mean absolute error, with the largest tenth clipped. It is 0.76 of a normal sd."""
    sizes = np.abs(errors)
    return float(np.minimum(sizes, np.quantile(sizes, 0.9)).mean())
