"""How fast the voltage falls at fixed currents. This needs no model of the curve."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import stdtrit

from fcjax.blocks.arrays import Floats
from fcjax.data.curve import Curves
from fcjax.studies.curves.analyse.levels import usual_range, values_at, voltages_at

CONFIDENCE = 0.9


@dataclass(frozen=True, eq=False)
class Trend:
    """A value at each curve, and the straight line through them. A loss is positive."""

    values: Floats  # NaN where a curve has none
    per_h: float  # NaN with one age
    low: float  # the 90 % interval; NaN with under three ages
    high: float

    def times(self, factor: float) -> "Trend":
        return Trend(*(factor * part for part in astuple(self)))


@dataclass(frozen=True, eq=False)
class CurrentRate:
    current: float  # in the curves' unit
    stack: Trend
    cells: dict[str, Trend]


def trend(ages_h: Floats, values: Floats, sign: float = 1.0) -> Trend:
    """Least squares. Curves of one age share that day's state, so they count once for the error."""
    known = np.isfinite(values)
    ages, group, counts = np.unique(ages_h[known], return_inverse=True, return_counts=True)
    if len(ages) < 2:
        return Trend(values, np.nan, np.nan, np.nan)
    means = np.bincount(group, values[known]) / counts
    centred = ages - np.average(ages, weights=counts)
    shares = counts * centred / (counts @ centred**2)
    slope, margin = shares @ (means - means[0]), np.nan
    if freedom := len(ages) - 2:
        residuals = means - np.average(means, weights=counts) - slope * centred
        error = np.sqrt(residuals @ residuals / freedom * (shares @ shares))
        margin = stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
    per_h = float(-sign * slope)
    return Trend(values, per_h, float(per_h - margin), float(per_h + margin))


def rates_at(curves: Curves, currents: Sequence[float]) -> list[CurrentRate]:
    ages_h, sign, at = curves.ages_h, curves.sign, np.asarray(currents, float)
    stack = voltages_at(curves, at)
    cells = {
        name: np.array([values_at(c, c.cell_voltages[cell], at) for c in curves.curves])
        for cell, name in enumerate(curves.cell_names)
    }
    return [
        CurrentRate(
            current,
            trend(ages_h, stack[:, index], sign),
            {name: trend(ages_h, volts[:, index], sign) for name, volts in cells.items()},
        )
        for index, current in enumerate(currents)
    ]


def peak_power(curves: Curves) -> tuple[Trend, bool]:
    """The most power up to the usual highest current; and whether it peaks short of that end.

    A curve that stopped before both has none.
    """
    if curves.sign < 0:  # an electrolyser gives none
        return trend(curves.ages_h, curves.ages_h * np.nan), False
    low, high = usual_range(curves)
    currents = np.linspace(low, high, 200)
    power = np.nan_to_num(voltages_at(curves, currents) * currents, nan=-np.inf)
    last = len(currents) - 1 - np.isfinite(power)[:, ::-1].argmax(axis=1)
    turned = power.argmax(axis=1) < last
    whole = np.isfinite(power).any(axis=1) & (turned | (last == len(currents) - 1))
    return trend(curves.ages_h, np.where(whole, power.max(axis=1), np.nan)), bool(turned.any())
