"""Which way is worse: whether a health column falls or rises as the stack ages."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.record import Record

FALLS = re.compile(r"volt|power|efficien|ecsa|soh|health|capacit|^[mµuk]?[vw]$", re.IGNORECASE)
RISES = re.compile(
    r"resist|imped|hfr|asr|ohm|Ω|crossover|leak|loss|drop|overpot|increase|growth|wear|crack|fade"
    r"|degrad|decay",
    re.IGNORECASE,
)
# As in `HFR-free voltage`, which names what was taken out.
_WITHOUT = re.compile(r"[^\W_]+[\W_]*(?:free|corrected|compensated)", re.IGNORECASE)
_ELECTRIC = re.compile(r"[mk]?[vw]", re.IGNORECASE)
_ELECTROLYSIS = re.compile(r"ele[ck]troly[sz]|\blye|\bkoh\b|lauge|(h2|hydrogen).?produc|soec", re.I)
WATER_SPLITS_V = 1.23  # no fuel cell gives this under load, and liquid water takes no less
_STEAM_SPLITS_V = 0.8  # nor does steam take less than this, even in a solid-oxide cell
# A fuel cell gives more than the first only at a very low load, and than the second at none.
_LOW_LOAD_V, _MOST_FUEL_CELL_V = 1.0, 1.1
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
    name = _WITHOUT.sub("", record.target)
    if _ELECTRIC.fullmatch(record.unit) and not RISES.search(name):
        return -1.0 if is_electrolyser(record) else 1.0
    for label in (name, record.unit):
        if RISES.search(label):
            return -1.0
        if FALLS.search(label):
            return 1.0
    readings = record.values[np.isfinite(record.values)]
    third = len(readings) // 3
    return -1.0 if third and np.median(readings[-third:]) > np.median(readings[:third]) else 1.0


def is_electrolyser(record: Record) -> bool:
    """What the record says. One that was made by hand may not, and then its cells' voltage does."""
    if record.electrolyser is not None:
        return record.electrolyser
    volts = np.array(list(record.cell_voltages.values()))
    if record.unit == "V" and record.cells:
        volts = record.values / record.cells
    volts = volts[np.isfinite(volts)]
    cell_volts = float(np.median(volts)) if len(volts) else np.nan
    return cell_volts < _MOST_CELL_V and judge_device(DeviceSigns(cell_volts))[0]


class DeviceSigns(NamedTuple):
    """What tells an electrolyser from a fuel cell. NaN or empty where a log does not show it."""

    cell_volts: float = np.nan
    volts: Floats = np.empty(0)  # the stack's, at one load
    span_h: float = 0.0  # of `volts`
    rest_volts: float = np.nan  # the stack's, with no current
    load_slopes: Floats = np.empty(0)  # the change of voltage with current, at each load step
    current_sign: int = 0  # as the file has it; 0 with no current
    hot: bool = False  # whether it runs as hot as solid-oxide cells do
    names: Sequence[str] = ()  # of the columns


def judge_device(signs: DeviceSigns) -> tuple[bool, str]:
    """Whether it is an electrolyser, and why, from the surest signs to the least sure."""
    cell_volts, slopes = signs.cell_volts, signs.load_slopes
    usual = float(np.median(signs.volts)) if len(signs.volts) else np.nan
    if np.isnan(cell_volts) and usual < WATER_SPLITS_V:
        cell_volts = usual  # too low for two cells of an electrolyser
    if cell_volts > WATER_SPLITS_V or cell_volts < _STEAM_SPLITS_V:
        return cell_volts > WATER_SPLITS_V, f"a cell runs at {cell_volts:.3g} V"
    rising = int((slopes > 0).sum())
    if 2 * rising < len(slopes):
        return False, "the voltage falls with the current"
    # A solid-oxide stack keeps its fuel at rest, so its voltage is then that of open circuit.
    lower_at_rest = signs.hot and 0.5 < signs.rest_volts / usual < 0.97
    if rising >= max(2, 0.75 * len(slopes)) or lower_at_rest:
        return True, "the voltage rises with the current"
    if signs.hot and signs.rest_volts > 1.03 * usual:
        return False, "the voltage is higher at rest"
    if cell_volts > _MOST_FUEL_CELL_V and signs.current_sign:
        return True, f"a cell runs at {cell_volts:.3g} V under load"
    if cell_volts < _LOW_LOAD_V and not signs.hot:
        return False, "a cold cell at this voltage splits no water"
    if name := next(filter(_ELECTROLYSIS.search, signs.names), None):
        return True, f"of the name {name!r}"
    # None of these is enough alone: a fuel cell may gain for long, and be logged with either sign.
    trend = _trend(signs)
    hints = {
        "the voltage keeps rising": trend > 0,
        "a solid-oxide stack's current is negative": signs.hot and signs.current_sign < 0,
        f"a cell runs at {cell_volts:.3g} V": cell_volts > _LOW_LOAD_V,
    }
    found = [hint for hint, holds in hints.items() if holds]
    needed = (1 if np.isnan(cell_volts) else 2) + (trend < 0)
    return len(found) >= needed, f"{' and '.join(found)}; if it is a fuel cell, set data.device"


def _trend(signs: DeviceSigns) -> int:
    """1 for a voltage that keeps rising, where a break-in would level off; -1 for one that fell."""
    if len(signs.volts) < 4:
        return 0
    gains = np.diff(np.log([np.median(part) for part in np.array_split(signs.volts, 4)]))
    steady = signs.span_h >= _SUSTAINED_H and gains.min() > gains.max() / 3
    return -1 if gains.sum() < 0 else int(steady and gains.sum() > _SUSTAINED_RISE)
