"""The curves' voltages at common currents, and which currents those are."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.interpolate import PchipInterpolator

from fcjax.blocks.arrays import Floats
from fcjax.data.curve import Curve, Curves
from fcjax.errors import UserError

GRID_POINTS = 16
MOST_AGES = 24
_REACH = 0.015  # of the highest current: a step is seldom met exactly
_LOWEST_SHARE = 0.02  # below this, crossover bends the curve


def values_at(curve: Curve, values: Floats, currents: Floats) -> Floats:
    """One of a curve's columns at other currents; NaN beyond its ends."""
    known = np.isfinite(values)
    if known.sum() < 2:
        return np.full(len(currents), np.nan)
    own = curve.current[known]
    reach = np.minimum(_REACH * own[-1], 0.1 * currents)
    inside = (currents >= own[0] - reach) & (currents <= own[-1] + reach)
    # In the root of the current a curve bends about as much at one end as at the other.
    between = PchipInterpolator(np.sqrt(own), values[known])(np.sqrt(currents))
    return np.where(inside, between, np.nan)


def voltages_at(curves: Curves, currents: Sequence[float] | Floats) -> Floats:
    """[curves, currents]."""
    at = np.asarray(currents, float)
    return np.array([values_at(curve, curve.voltage, at) for curve in curves.curves])


def usual_range(curves: Curves) -> tuple[float, float]:
    """The currents that most curves cover, so that one which stopped early narrows nothing."""
    low = np.quantile([curve.current[0] for curve in curves.curves], 0.6, method="higher")
    high = np.quantile([curve.current[-1] for curve in curves.curves], 0.4, method="lower")
    if high > low:
        return float(low), float(high)
    widest = max(curves.curves, key=lambda curve: np.ptp(curve.current))
    return float(widest.current[0]), float(widest.current[-1])


def _rounded(current: float, how: Callable[[float], float] = round) -> float:
    step = 10.0 ** (math.floor(math.log10(current)) - 1)
    return float(f"{how(current / step) * step:.3g}")


def default_currents(curves: Curves) -> list[float]:
    """A low, a middle and a high current, as round numbers."""
    low, high = usual_range(curves)
    high = _rounded(high * 1.005, math.floor)
    low = _rounded(max(low * 0.98, 0.1 * high), lambda steps: math.ceil(steps - 1e-9))
    middle = _rounded(0.5 * high if low < 0.3 * high else (low + high) / 2)
    return sorted({low, middle, high})


def in_own_unit(curves: Curves, setting: str, amperes: Sequence[float]) -> list[float]:
    """The currents that a user asked for, each of which some curve must reach."""
    currents = [current / (curves.amperes_per_unit or 1.0) for current in amperes]
    reached = np.isfinite(voltages_at(curves, np.abs(currents))).any(axis=0)
    if reached.all() and min(currents, default=1) > 0:
        return currents
    low = min(curve.current[0] for curve in curves.curves)
    high = max(curve.current[-1] for curve in curves.curves)
    remedy = "Choose within that range."
    if not curves.amperes_per_unit:
        remedy = "Set data.area_cm2 to give currents in A, or give them in A/cm²."
    raise UserError(
        f"polarisation.{setting} has {amperes[int(reached.argmin())]:g}, but the curves run from "
        f"{low:.3g} to {high:.4g} {curves.current_unit}. {remedy}"
    )


def common_grid(curves: Curves, also: float) -> Floats:
    """A stepped curve's own currents, or a few along a sweep; they reach `also`."""
    low, high = usual_range(curves)
    low, high = max(low, _LOWEST_SHARE * high), max(high, also)
    fullest = max(curves.curves, key=lambda curve: len(curve.current)).current
    own = fullest[(fullest >= 0.9 * low) & (fullest <= 1.02 * high)]
    if len(fullest) > GRID_POINTS or len(own) < 3 or own[-1] < 0.98 * high:
        return np.linspace(low**0.75, high**0.75, min(GRID_POINTS, len(fullest))) ** (4 / 3)
    return own


def pooled(ages_h: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Means over equal ages, and over neighbouring ones where there are more than MOST_AGES."""
    distinct, group = np.unique(ages_h, return_inverse=True)
    group = group * min(MOST_AGES, len(distinct)) // len(distinct)
    member = np.eye(group.max() + 1)[group].T
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        means = member @ np.where(known, values, 0) / (member @ known)
    return member @ ages_h / member.sum(axis=1), means
