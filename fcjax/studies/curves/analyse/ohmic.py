"""Turns measured high-frequency resistances into the stack's, at one current."""

from dataclasses import dataclass

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.curve import Curves
from fcjax.data.logs.sweeps.resistance import ohms_per
from fcjax.studies.curves.analyse.levels import pooled, usual_range, voltages_at
from fcjax.studies.curves.read.impedance import Resistances

# The ohmic drop is part of a curve's slope, and seldom a small part.
_SLOPE_SHARES = (0.1, 1.25)
_USUAL_ERROR, _USUAL_WEIGHT = 0.01, 2  # of one measurement; and as how many it counts
_AGE_MARGIN = 0.1  # of the curves' span of ages


@dataclass(frozen=True, eq=False)
class StackResistance:
    age_h: Floats
    value: Floats  # V for the stack, for each unit of the curves' current
    error: float
    source: str


def column_resistances(curves: Curves) -> Resistances | None:
    rows = [
        (curve.age_h, current, value)
        for curve in curves.curves
        for current, value in zip(curve.current, curve.resistance, strict=False)
    ]
    if not rows:
        return None
    source = f"column {curves.resistance_name!r}"
    age_h, current, value = np.array(rows).T
    return Resistances(age_h, current, value, curves.resistance_unit, source)


def stack_resistance(
    curves: Curves, measured: Resistances, rated: float
) -> tuple[StackResistance | None, str]:
    """None where the measurements cannot serve. The sentence says which, and why."""
    first_h, last_h = curves.ages_h[[0, -1]]
    margin_h = _AGE_MARGIN * (last_h - first_h)
    usable = (measured.value > 0) & (
        np.abs(measured.age_h - np.clip(measured.age_h, first_h, last_h)) <= margin_h
    )
    ages_h, values = _near(rated, *(column[usable] for column in measured[:3]))
    unused = f"The resistance from {measured.source} is not used, since"
    if len(ages_h) < 2:
        return None, f"{unused} it is known at fewer than two ages within those of the curves."
    low, high = usual_range(curves)
    ends = voltages_at(curves, [max(low, 0.4 * high), high])
    slope = np.nanmedian(np.abs(np.diff(ends))) / (high - max(low, 0.4 * high))
    for factor, reading in _readings(curves, measured.unit):
        if _SLOPE_SHARES[0] < factor * np.median(values) / slope < _SLOPE_SHARES[1]:
            values = factor * values
            residuals = values - np.polyval(np.polyfit(ages_h, values, 1), ages_h)
            usual = _USUAL_WEIGHT * (_USUAL_ERROR * values.mean()) ** 2
            error = np.sqrt((residuals @ residuals + usual) / (len(values) - 2 + _USUAL_WEIGHT))
            found = StackResistance(ages_h, values, float(error), measured.source)
            return found, f"The ohmic term follows {measured.source}, read as {reading}."
    return None, (
        f"{unused} {np.median(values):.3g} {measured.unit} does not fit the slope of the curves. "
        "Check its unit, data.cells and data.area_cm2."
    )


def _near(rated: float, ages_h: Floats, currents: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each age's resistance at one current that most ages have: it varies with the current."""
    if not len(values):
        return ages_h, values
    currents = np.nan_to_num(currents, nan=rated)
    ages = np.unique(ages_h)
    top = np.quantile([currents[ages_h == age].max() for age in ages], 0.25, method="lower")
    distance = np.abs(currents - min(rated, top))
    near = np.zeros(len(values), bool)
    for age in ages:
        near |= (ages_h == age) & (distance <= distance[ages_h == age].min() + 0.05 * rated)
    near &= distance <= np.median(distance[near]) + 0.15 * rated
    ages, means = pooled(ages_h[near], values[near, None])
    return ages, means[:, 0]


def _readings(curves: Curves, unit: str) -> list[tuple[float, str]]:
    """What a number in `unit` may be, likeliest first, with its factor to the stack's slope."""
    stated = ohms_per(unit)
    units = [stated] if stated else [(1.0, False), (1e-3, False), (1.0, True), (1e-3, True)]
    cells, area = curves.cells or 1, curves.area_cm2
    readings = []
    for size, specific in units:
        if specific == (curves.current_unit != "A"):
            factor = size
        elif area:
            factor = size / area if specific else size * area
        else:
            continue
        name = f"{'' if size == 1 else 'm' if size == 1e-3 else 'µ'}Ω{' cm²' * specific}"
        whose = [(factor, f"the stack's, in {name}"), (factor * cells, f"one cell's, in {name}")]
        readings += whose[::-1] if specific else whose
    return readings
