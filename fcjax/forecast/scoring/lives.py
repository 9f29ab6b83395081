"""When a record really reached a loss, and two plain ways to foretell it."""

import numpy as np

from fcjax.blocks.arrays import Floats

POWERS = np.geomspace(0.3, 3, 41)


def true_life(hours: Floats, loss: Floats, limit: float) -> float:
    """When the best fit that never falls reaches `limit`, so that a dip ends no life; or inf."""
    from scipy.optimize import isotonic_regression  # slow to import

    level = isotonic_regression(loss).x
    if level[-1] < limit:
        return np.inf
    first = int(np.argmax(level >= limit))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(limit, level[around], hours[around]))


def line(hours: Floats, loss: Floats, limit: float) -> float:
    """When a straight line through the later half of the readings reaches `limit`."""
    later = slice(len(hours) // 2, None)
    slope, start = np.polyfit(hours[later], loss[later], 1)
    return (limit - start) / slope if slope > 0 else np.inf


def power_law(hours: Floats, loss: Floats, limit: float) -> float:
    """Likewise for a + b tᵖ, with each squared error weighted by its reading's age."""
    ages = hours / hours[-1]
    fits = [np.polyfit(ages**power, loss, 1, w=np.sqrt(ages), full=True)[:2] for power in POWERS]
    best = int(np.argmin([np.sum(squares) for _, squares in fits]))
    slope, start = fits[best][0]
    if slope <= 0:
        return np.inf
    return hours[-1] * max((limit - start) / slope, 0) ** (1 / POWERS[best])


LIFE_BASELINES = {"line": line, "power_law": power_law}
