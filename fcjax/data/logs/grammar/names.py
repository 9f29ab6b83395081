"""What a column's name says that it holds, and how plainly."""

import re
import unicodedata
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from fcjax.data.logs.grammar.units import is_unit, quantity_of, split_unit
from fcjax.data.logs.grammar.words import ELECTRICAL, Word

_ELAPSED = "(?:elapsed|test|run|running|operating|operation|op|total|age?ing|rel|relative|log"
_ELAPSED += "|cumulative|unix|epoch|lauf|betriebs|versuchs|运行)*"
_TIME = "(?:timestamp|datetime|datenum|date|time|elapsed|epoch|duration|age|zeit|temps|时间"
_TIME += "|hours?|hrs?|minutes|seconds|secs?|millis|days|stunden)"
_CYCLES = "(?:n|no|nr|num|number|of|total|ast)*(?:cycles?|cyc|zykl(?:us|en))"
_CYCLES += "(?:number|num|no|nr|n|index|idx|count|id)?"
_METER = re.compile(
    "(?:fc|fcs|fuelcell|stack|total|cumulative|cum|accumulated)*"
    "(?:(?:operating|operation|operational|op|run|running|service|load|life|betriebs|运行)"
    "(?:hours?|hrs?|time|stunden|zeit|时间)|(?<=[a-z])(?:hours|hrs|lifetime)|hours?(?=meter|counter))"
    "(?:meter|counter|zähler|zaehler|fc|stack|total|h|hrs?|hours|s|sec|min)*"
)
_QUANTITIES = ("voltage", "current", "power", "density")


class Rank(IntEnum):
    """How plainly a name says that the column is the stack's. The lowest fits best."""

    STACK = 0  # Stack voltage; or the column that a vendor's format fixes
    PLAIN = 1  # Voltage
    OF_STACK = 2  # Stack 1 voltage, FC filtered voltage
    OUTPUT = 3  # Output voltage, which may be a converter's
    NEARBY = 4  # Mean cell voltage, Load current
    QUALIFIED = 5  # XY voltage
    UNIT = 6  # XY (V)
    SETPOINT = 7


class Meaning(NamedTuple):
    quantity: str  # time, cycles, voltage, cell, current, density, power, or "" for anything else
    rank: Rank = Rank.STACK


def squash(name: str) -> str:
    """Letters and digits only, so that `Stack Voltage` and `stack_voltage` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def names_an_hour_meter(header: str, beside_a_clock: bool) -> bool:
    """Whether the name is an hour meter's. `Run time` is one only beside another clock."""
    key = squash(header)
    return bool(
        _METER.fullmatch(key) and (beside_a_clock or re.search("operat|betrieb|meter", key))
    )


@lru_cache(maxsize=20_000)
def meaning_of(header: str, unit: str = "") -> Meaning:
    """The quantity that a column's name stands for. `unit` is from a row of units, if any."""
    name, own_unit = split_unit(header)
    if timed := _time_meaning(header, name, unit or own_unit):
        return timed
    if "|" in name:  # an amplitude
        return Meaning("")
    if own_unit and not unit:
        words = ELECTRICAL.words_in(name)
        spelt_out = any(w.kind in ("voltage", "power") and not w.is_symbol for w in words)
        # `Voltage (stack)` and `Voltage A` have no unit.
        if (own_unit == "A" and spelt_out) or not (is_unit(own_unit) or "/" in own_unit):
            return _electrical_meaning(ELECTRICAL.words_in(f"{name} {own_unit}"), "")
    return _electrical_meaning(ELECTRICAL.words_in(name), unit or own_unit)


def _time_meaning(header: str, name: str, unit: str) -> Meaning | None:
    key, in_time = squash(name), quantity_of(unit) == "time"
    if re.fullmatch(_CYCLES, key) and not in_time:
        return Meaning("cycles")
    # In `Operating hours`, the unit is part of the name.
    if re.fullmatch(f"{_ELAPSED}{_TIME}{_ELAPSED}", key) or (
        in_time and re.fullmatch(_ELAPSED + _TIME, squash(header))
    ):
        return Meaning("time")
    if key == "t" and (in_time or not unit):  # `T (°C)` is no time
        return Meaning("time", Rank.PLAIN)
    if in_time or (not unit and re.search("time|zeit", key)):
        of_a_step = {word.kind for word in ELECTRICAL.words_in(name)} & {"other", "setpoint"}
        return Meaning("") if of_a_step else Meaning("time", Rank.QUALIFIED)
    return None


def _electrical_meaning(words: list[Word], unit: str) -> Meaning:
    kinds = {word.kind for word in words}
    quantity = _quantity(words, unit)
    if "other" in kinds or not quantity:
        return Meaning("")
    if "setpoint" in kinds:
        return Meaning(quantity, Rank.SETPOINT) if quantity == "current" else Meaning("")
    if "applied" in kinds:
        return Meaning(quantity, Rank.SETPOINT)
    named = quantity in kinds or (quantity == "density" and "current" in kinds)
    is_one_cell = "cell" in kinds or ("stack" not in kinds and (named or "channel" in kinds))
    numbered = any(word.text.isdigit() for word in words)
    if quantity == "voltage" and numbered and is_one_cell and not kinds & {"unknown", "mean"}:
        return Meaning("cell", Rank.STACK if "cell" in kinds else Rank.QUALIFIED)
    return Meaning(quantity, _rank(kinds - {*_QUANTITIES, "neutral"}, named))


def _quantity(words: list[Word], unit: str) -> str:
    """The electrical quantity of the unit, if the words allow it; with no unit, of the words."""
    said = [word.kind for word in words if word.kind in _QUANTITIES and not word.is_symbol]
    if unit:
        quantity = quantity_of(unit)
        allowed = {"current", "density"} if quantity == "density" else {quantity}
        return quantity if quantity in _QUANTITIES and set(said) <= allowed else ""
    kinds = {word.kind for word in words}
    if said:
        if "density" in said:
            return "density" if "current" in kinds else ""
        return said[0]
    if "unknown" in kinds:
        return ""
    # Bare, P is as likely a pressure, and E an energy.
    symbols = [word for word in words if word.kind in _QUANTITIES and word.text != "p"]
    if symbols and [word.text for word in words] != ["e"]:
        return symbols[0].kind
    return "voltage" if kinds == {"cell", "index"} else ""


def _rank(qualifiers: set[str], named: bool) -> Rank:
    """The rank that a name's other words give it. `named` says that a word is the quantity."""
    if qualifiers & {"unknown", "channel"} and not named:
        return Rank.UNIT
    if "stack" in qualifiers and "cell" not in qualifiers:
        return Rank.STACK if qualifiers <= {"stack", "output"} else Rank.OF_STACK
    if not qualifiers:
        return Rank.PLAIN if named else Rank.UNIT
    if qualifiers == {"output"}:
        return Rank.OUTPUT
    return Rank.NEARBY if qualifiers <= {"cell", "mean", "load", "stack"} else Rank.QUALIFIED
