"""Savitzky-Golay smoothing that does not blur a recovery.

It agrees with `scipy.signal.savgol_filter`, whose import would add a second to every run.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike

from fcjax.blocks.arrays import Floats


@functools.cache
def smoothing_weights(window: int, order: int) -> Floats:
    """A row for each position: the least-squares polynomial's value there."""
    powers = np.vander(np.linspace(-1, 1, window), order + 1)
    return powers @ np.linalg.pinv(powers)


def smooth(values: Floats, window: int, order: int) -> Floats:
    """A centred Savitzky-Golay filter, which uses later readings.

    Args:
        values: Fewer than the window get one polynomial.
        window: An odd number of readings.
        order: Of the polynomial.

    Returns:
        The smoothed values.

    >>> smooth(np.array([0.0, 3.0, 0.0]), 3, 1).round(6)
    array([1., 1., 1.])
    """
    window = min(window, len(values))
    if window <= order + 1:
        return np.array(values, float)
    fit, half = smoothing_weights(window, order), window // 2
    middle = np.correlate(values, fit[half], "valid")
    return np.concatenate(
        [fit[:half] @ values[:window], middle, fit[half + 1 :] @ values[-window:]]
    )


def smooth_between(values: Floats, breaks: ArrayLike, window: int = 21, order: int = 3) -> Floats:
    """Smooths each stretch on its own, so that no recovery is blurred.

    Args:
        values: The readings.
        breaks: The rows at which new stretches begin.
        window: As in `smooth`.
        order: Likewise.

    Returns:
        The smoothed values.
    """
    stretches = np.split(values, np.unique(np.asarray(breaks, int)))
    return np.concatenate([smooth(stretch, window, order) for stretch in stretches])
