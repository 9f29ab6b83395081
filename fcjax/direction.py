"""Which way is worse: whether a health column falls or rises as the stack ages."""

import re
from collections.abc import Iterable

import numpy as np

from fcjax.record import Floats, Record

FALLS = re.compile(r"volt|power|efficien|ecsa|soh|health|capacit|^[mµuk]?[vw]$", re.IGNORECASE)
RISES = re.compile(
    r"resist|imped|hfr|asr|ohm|Ω|crossover|leak|loss|drop|overpot|increase|growth|wear|crack|fade",
    re.IGNORECASE,
)
_ELECTRIC = re.compile(r"[mk]?[vw]", re.IGNORECASE)
_ELECTROLYSIS = re.compile(r"ele[ck]troly[sz]|\blye|\bkoh\b|lauge|(h2|hydrogen).?produc", re.I)
WATER_SPLITS_V = 1.23  # no fuel cell gives this under load, and no electrolyser runs on less
_MOST_CELL_V = 2.6
_SUSTAINED_H = 200.0  # longer than a break-in
_SUSTAINED_RISE = 0.003


def health_sign(record: Record) -> float:
    """1 where a higher value is healthier, as for voltage; -1 for the likes of a resistance.

    The column's name or unit decides. Where neither is known, ageing is the way it has moved.
    An electrolyser's voltage and power rise. At a held voltage, any stack's current falls.
    """
    if record.control == "voltage" and record.unit.startswith(("A", "W")):
        return 1.0
    if _ELECTRIC.fullmatch(record.unit) and not RISES.search(record.target):
        return -1.0 if _is_electrolyser(record) else 1.0
    for label in (record.target, record.unit):
        if RISES.search(label):
            return -1.0
        if FALLS.search(label):
            return 1.0
    readings = record.values[np.isfinite(record.values)]
    third = len(readings) // 3
    return -1.0 if third and np.median(readings[-third:]) > np.median(readings[:third]) else 1.0


def _is_electrolyser(record: Record) -> bool:
    if record.electrolyser is not None:
        return record.electrolyser
    readings = record.values[np.isfinite(record.values)]
    if record.unit != "V" or not record.cells or not len(readings):
        return False
    return bool(WATER_SPLITS_V < np.median(readings) / record.cells < _MOST_CELL_V)


def is_electrolyser(
    cell_volts: float | None,
    load_slopes: Floats,
    names: Iterable[str],
    volts: Floats,
    span_h: float,
) -> tuple[bool, str]:
    """The verdict and its reason, from the surest evidence that a log has.

    `load_slopes` are the changes of voltage with current at its load steps, and `volts` the
    stack's voltages at one load over `span_h`.
    """
    if cell_volts is not None:
        return cell_volts > WATER_SPLITS_V, f"a cell runs at {cell_volts:.3g} V"
    if not len(volts) or np.median(volts) < WATER_SPLITS_V:
        return False, "the voltage is too low to split water"
    rising = int((load_slopes > 0).sum())
    if 2 * rising < len(load_slopes):
        return False, "the voltage falls with the current"
    if rising >= max(2, 0.75 * len(load_slopes)):
        return True, "the voltage rises with the current"
    if name := next(filter(_ELECTROLYSIS.search, names), None):
        return True, f"of the name {name!r}"
    # A fuel cell's gain in break-in levels off.
    if span_h >= _SUSTAINED_H and len(volts) >= 4:
        gains = np.diff(np.log([np.median(part) for part in np.array_split(volts, 4)]))
        if gains.sum() > _SUSTAINED_RISE and gains.min() > gains.max() / 3:
            return True, "the voltage keeps rising; if it is a fuel cell, set data.cells"
    return False, "nothing says otherwise"
