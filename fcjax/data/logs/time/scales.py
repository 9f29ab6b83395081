"""Refuses a log of which a part is on another scale. That part would be dropped as implausible."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import CURRENT, VOLTAGE
from fcjax.data.logs.columns.physics import MIN_STACK_VOLTS, level
from fcjax.data.logs.grammar.labels import remedy_for
from fcjax.data.logs.time.seams import Stretch
from fcjax.errors import UserError

_MIN_ROWS = 5
_MAX_LEVEL_RATIO = 1.4  # ageing, a failed cell or a cold start move a stack by less


class _OperatingPoint(NamedTuple):
    label: str
    amperes: float  # 0 with no current
    volts: Floats  # at about that current

    @property
    def level(self) -> float:
        known = self.volts[np.isfinite(self.volts)]
        return float(np.median(known)) if len(known) else 0.0


def check_parts_share_a_scale(stretches: list[Stretch], one_stack: bool) -> None:
    """Refuses parts whose voltages differ in unit, sign or, unless `one_stack`, count of cells."""
    if len({stretch.label for stretch in stretches}) < 2:
        return
    usuals = list(map(_operating_point, stretches))
    peak = max(usual.amperes for usual in usuals)
    running = [u for u in usuals if len(u.volts) >= _MIN_ROWS]
    for first, second in pairwise(running):
        if first.label != second.label and _differ_in_scale(first, second, peak, one_stack):
            at = [f" at {usual.amperes:.4g} A" if peak else "" for usual in (first, second)]
            raise UserError(
                f"{first.label} reads {first.level:.4g} V{at[0]}, but {second.label} reads "
                f"{second.level:.4g} V{at[1]}, so they are not one stack on one scale. Give each "
                f"header its units, or read them apart. {remedy_for(first.label, second.label)}"
            )


def _operating_point(stretch: Stretch) -> _OperatingPoint:
    volts, amperes = stretch.rows[[VOLTAGE, CURRENT]]
    usual = level(amperes)
    return _OperatingPoint(
        stretch.label, usual, volts[abs(amperes - usual) <= 0.2 * usual] if usual else volts
    )


def _differ_in_scale(
    first: _OperatingPoint, second: _OperatingPoint, peak: float, one_stack: bool
) -> bool:
    low, high = sorted((first.level, second.level))
    least, most = sorted((first.amperes, second.amperes))
    if not peak:  # with no current, a part may be all rest or open circuit
        steady = all(
            np.mean(abs(u.volts - u.level) < 0.1 * abs(u.level)) > 0.5 for u in (first, second)
        )
        ratio = 100 if one_stack else 1.25 * _MAX_LEVEL_RATIO
        return steady and abs(low) > MIN_STACK_VOLTS and high > ratio * low
    if most < 1.25 * least:
        ratio = 100 if one_stack else _MAX_LEVEL_RATIO
        return most > 0.1 * peak and high > max(ratio * low, 0)
    in_milliamps = 500 * least < most < 2000 * least and low > MIN_STACK_VOLTS
    return in_milliamps and (high < 1.05 * low or high > 500 * low)


def check_one_unit(label: str, sample: Floats) -> None:
    """Refuses a log whose voltage under load changes by a factor of about 1000, as from V to mV."""
    volts = sample[VOLTAGE, sample[CURRENT] > 0.3 * level(sample[CURRENT])]
    volts = volts[volts > MIN_STACK_VOLTS]
    low, high = np.quantile(volts, [0.1, 0.9]) if len(volts) > 4 * _MIN_ROWS else (1, 1)
    if 700 * low < high < 1400 * low:
        raise UserError(
            f"Under load, {label} reads about {low:.4g} V in some rows and {high:.4g} V in others, "
            "so its unit changes. Split it there, and give each header its unit."
        )
