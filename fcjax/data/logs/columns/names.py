"""What a column's name says that it holds."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from fcjax.data.logs.columns import units

_STACK = "(?:stack|stapel|stk|st|fc|fuelcell|pemfc|pile|电堆|总|total|tot|gesamt|sum|output|out"
_STACK += "|measured|meas|actual|act|ist|dc|value)*"
_NEARBY = "(?:cell|cells|zell|load|eload|mean|avg|average|total|stack|fc|gross)*"
_VOLTAGE = "(?:voltage|volts?|potential|spannung|tension|电压|ewe|u|v|e)"
_CURRENT = "(?:current|curr|amps?|strom|courant|电流|i)"
_POWER = "(?:power|pwr|leistung|puissance|功率|pel|p)"
_ELAPSED = "(?:elapsed|test|run|running|operating|operation|op|total|age?ing|rel|relative|log"
_ELAPSED += "|cumulative|unix|epoch|lauf|betriebs|versuchs|运行)*"
_TIME = "(?:timestamp|datetime|date|time|elapsed|epoch|duration|age|zeit|temps|时间"
_TIME += "|hours?|hrs?|minutes|seconds|secs?|days|stunden)"
_CELL = "(?:cell|zelle|cvm?|ch|voltage|volt|单体|电压|[uvc])"
_AUXILIARY = re.compile(
    "set|soll|cmd|demand|target|ref|max|min|lim|alarm|warn|range|std|dev|diff|delta|ratio|open|ocv"
    "|pump|fan|blower|compr|batt|heat|aux|supply|bus|motor|sensor|valve|eis|ripple|dens|net|step"
)


class Meaning(NamedTuple):
    quantity: str  # time, voltage, cell, current, density, power, or "" for anything else
    rank: int = 0  # of the columns for one quantity, the lowest rank fits best


_SIZES = {
    "voltage": units.VOLTS_PER,
    "cell": units.VOLTS_PER,
    "current": units.AMPERES_PER,
    "density": units.DENSITY_PER,
    "power": units.WATTS_PER,
    "time": units.HOURS_PER,
}
_PATTERNS = [
    (Meaning("time", 0), f"{_ELAPSED}{_TIME}{_ELAPSED}"),
    (Meaning("time", 1), "t"),
    (Meaning("cell", 0), rf"{_CELL}{{1,3}}\d+(?:voltage|volts?|[uv])?"),
    (Meaning("voltage", 0), f"{_STACK}{_VOLTAGE}{_STACK}"),
    (Meaning("voltage", 1), f"{_NEARBY}{_VOLTAGE}{_NEARBY}"),
    (Meaning("current", 0), f"{_STACK}{_CURRENT}{_STACK}"),
    (Meaning("current", 1), f"{_NEARBY}{_CURRENT}{_NEARBY}"),
    (Meaning("density", 0), f"{_STACK}(?:currentdensity|stromdichte|电流密度|j){_STACK}"),
    (Meaning("power", 0), f"{_STACK}{_POWER}{_STACK}"),
    (Meaning("power", 1), f"{_NEARBY}{_POWER}{_NEARBY}"),
    (Meaning("current", 3), f"(?:set)?{_NEARBY}{_CURRENT}{_NEARBY}(?:set|setpoint|soll)?"),
]
_WORDS = {"voltage": "voltage|spannung", "current": "current|strom", "power": "power", "time": "$^"}


def squash(name: str) -> str:
    """Letters and digits only, so that `Stack Voltage` and `stack_voltage` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def size_of(quantity: str, unit: str) -> float | None:
    """The unit in hours, V, A, A/cm² or W; None if it does not measure that quantity."""
    return _SIZES[quantity].get(units.plain_unit(unit))


@lru_cache(maxsize=20_000)
def meaning_of(header: str, unit: str = "") -> Meaning:
    """`unit` comes from a row of units, where the file has one."""
    name, own_unit = units.split_unit(header)
    unit, key = unit or own_unit, squash(name)
    if size_of("time", own_unit) and re.fullmatch(_ELAPSED + _TIME, squash(header)):
        return Meaning("time")  # in `Operating hours`, the unit is part of the name
    for meaning, pattern in _PATTERNS:
        if re.fullmatch(pattern, key) and _suits(meaning.quantity, key, unit):
            return meaning
    if _AUXILIARY.search(key):
        return Meaning("")
    if size_of("density", unit):
        return Meaning("density", 2)
    for quantity, word in _WORDS.items():
        if size_of(quantity, unit) if unit else re.search(word, key):
            return Meaning(quantity, 2)
    return Meaning("")


def _suits(quantity: str, key: str, unit: str) -> bool:
    if size_of(quantity, unit):
        return True
    if not unit:
        # Bare, these are as likely a pressure, a concentration or any channel.
        return not re.fullmatch(r"p|e|p(stack|st|out|tot|total|cell)|(c|ch)\d+", key)
    # `Time (UTC)` is a time, but `T (°C)` is not, and `U (%)` is no voltage.
    return quantity == "time" and key != "t"
