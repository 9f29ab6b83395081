"""A spread that outliers do not move. SciPy's statistics take half a second to import."""

import numpy as np
from numpy.typing import ArrayLike

MAD_TO_SD = 1.482602218505602
Z_90, WIDTH_90 = 1.645, 3.29  # in standard deviations: half a 90 % interval, and all of it


def robust_sd(values: ArrayLike) -> float:
    """The median absolute deviation, scaled to equal a normal distribution's standard deviation."""
    values = np.asarray(values)
    return MAD_TO_SD * float(np.median(np.abs(values - np.median(values))))
