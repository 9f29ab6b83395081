"""Which sensors are operating conditions, by their units and names.

An outlet temperature, a pressure drop, a flow or a resistance follows the stack's own state, so
correcting for one would hide the ageing. None of them is ever chosen as a condition.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fcjax.logs.grammar.units import plain_unit
from fcjax.record import Floats

_ATMOSPHERE_BAR = 1.013
_BARS = {"bar": 1, "mbar": 1e-3, "hpa": 1e-3, "pa": 1e-5, "kpa": 0.01, "mpa": 10, "psi": 0.06895}
_BARS |= {"atm": _ATMOSPHERE_BAR, "torr": 1.333e-3, "mmhg": 1.333e-3}
_PRESSURE_UNIT = re.compile(rf"({'|'.join(_BARS)})[_,-]?(a|abs|g|gauge|rel|ü|u)?")
_TEMPERATURE_UNIT = re.compile(r"(deg(rees?)?|grad|o|[^a-z/%]{0,3})_?[cf]|k|celsius|kelvin|deg|°")
_HUMIDITY_UNIT = re.compile(r"%?(rh|rf|hr)%?")
_WORDS = re.compile(r"[HON]2|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_PREFIXED = re.compile(
    r"\b(t|p|rh)(?=(in|out|an|ca|air|cell|st|fc|cool|amb|dew|h2|o2|set)[a-z]*\b)"
)

_TEMPERATURE = re.compile(r"temp|温度|\bt\b|dew|taupunkt|露点")
_PRESSURE = re.compile(r"press|druck|压力|背压|\bp (?=.*\b(in|out|an|ca|air|h2|o2))")
_HUMIDITY = re.compile(r"humidit|\bhum(id)?\b|feucht|hygro|湿度|\b(rh|hr|rf)\b")
_DEW_POINT = re.compile(
    r"dew|taupunkt|ros[ée]e|露点|humidifier|befeuchter|bubbler|saturat|\bdpt?\b"
)
_CATHODE = re.compile(r"[ck]ath|air|luft|oxy|oxid|sauerstoff|阴极|空气|\b(o2|ca|cat|ka|c)\b")
_ANODE = re.compile(r"anod|hydrogen|wasserstoff|\bfuel\b(?! cell)|阳极|氢|\b(h2|an|a)\b")
_COOLANT = re.compile(
    r"cool|k(ü|ue|u) ?hl|refroid|wat(er)?\b|wasser|lye|electrolyte|冷却|水|\b(cw|km|kw|eau|koh)\b"
)
_STACK = re.compile(r"stack|stapel|cell|zell|plate|pile|operat|电堆|\b(fc|st|stk)\b")
_INLET = re.compile(r"inlet|eintritt|eingang|einlass|vorlauf|entr[ée]e|feed|入口|进|\b(in|ein)\b")
_OUTLET = re.compile(
    r"outlet|exit|exhaust|return|austritt|ausgang|auslass|abgas|abluft|r(ü|ue) ?cklauf|sortie|出"
    r"|separator|\b[ac]?(out|aus)(put)?\b"
)
_PRODUCT = re.compile(r"\b(h2|o2|hydrogen|oxygen) side")  # an electrolyser's gases only leave it
_SET_POINT = re.compile(r"set ?point|soll|target|demand|设定|\b(set|sp|cmd|ref)\b")
_ELSEWHERE = re.compile(
    r"ambient|room|umgebung|raum|outdoor|outside|环境|baro|atmosph|tank|bottle|cylinder|heat|chiller"
    r"|radiator|compress|clamp|pump|motor|blower|inverter|converter|board|batter|nitrogen|diff"
    r"|delta|drop|loss|rise|差|error|limit|lock|alarm|warn|valve|signal|spread|δ|∆"
    r"|\b(amb|env|lab|hex|max|min|std|dev|n2|d ?t|d p|cpu|pcb|oil|load|line|fan)\b"
)


class Sensed(NamedTuple):
    kind: str  # a key of SENSITIVITIES
    rank: int  # of the columns of one kind, the lowest rank is nearest to the cause
    unit: str  # in its plain spelling
    outlet: bool = False


def choose_conditions(columns: Iterable[tuple[str, str]]) -> dict[str, Sensed]:
    """The best of these names and units for each kind of condition."""
    sensed = {name: s for name, unit in columns if (s := sensed_by(name, unit))}
    best: dict[str, str] = {}
    for name in sorted(sensed, key=lambda name: sensed[name].rank):
        best.setdefault(sensed[name].kind.replace("dew point", "humidity"), name)
    # Benches heat the gases with the stack, so one stands in for it where nothing else does.
    gas = best.get("cathode gas temperature") or best.get("anode gas temperature")
    if gas and "temperature" not in best:
        sensed[gas] = sensed[gas]._replace(kind="temperature")
    return {name: s for name, s in sensed.items() if name in best.values()}


def sensed_by(header: str, unit: str, any_place: bool = False) -> Sensed | None:
    """What a column measures. `any_place` lets in outlets, and sensors away from the stack."""
    header, unit = (unicodedata.normalize("NFKC", text) for text in (header, unit))
    name = header.replace(unit, " ", 1) if len(unit) > 1 else header
    name = re.sub(rf"[(\[]\s*{re.escape(unit)}\s*[)\]]", " ", name)
    unit = plain_unit(unit).lstrip("âã")
    *first, last = re.split(r"[\s_/]+", name.strip())
    if not unit and first and _quantity_of_unit(plain_unit(last)):
        name, unit = " ".join(first), plain_unit(last)
    words = _PREFIXED.sub(r"\1 ", " ".join(_WORDS.findall(name)).lower())
    quantity = _quantity_of_unit(unit) or _quantity_of_name(words, unit)
    outlet = bool(_OUTLET.search(words) or (quantity == "temperature" and _PRODUCT.search(words)))
    if not quantity or (not any_place and _is_no_cause(quantity, words, outlet)):
        return None
    anode, cathode = bool(_ANODE.search(words)), bool(_CATHODE.search(words))
    side = "anode" if anode and not cathode else "cathode"
    rank = 2 * outlet + (not _INLET.search(words)) + 10 * bool(_SET_POINT.search(words))
    if quantity != "temperature":
        return Sensed(f"{side} {quantity}", rank + 4 * (not anode and not cathode), unit)
    if _DEW_POINT.search(words):
        return Sensed(f"{side} dew point", rank + 5, unit)
    if outlet and not _ELSEWHERE.search(words):
        return Sensed("temperature", rank, unit, outlet=True)
    if _COOLANT.search(words):
        return Sensed("temperature", rank, unit)
    if (anode or cathode) and "plate" not in words:
        return Sensed(f"{side} gas temperature", rank, unit)
    return Sensed("temperature", rank + (2 if _STACK.search(words) else 4), unit)


def _quantity_of_unit(unit: str) -> str:
    if _PRESSURE_UNIT.fullmatch(unit):
        return "pressure"
    if _TEMPERATURE_UNIT.fullmatch(unit):
        return "temperature"
    return "humidity" if _HUMIDITY_UNIT.fullmatch(unit) else ""


def _quantity_of_name(words: str, unit: str) -> str:
    if unit in ("", "%", "-", "1", "pct", "percent") and _HUMIDITY.search(words):
        return "humidity"
    if unit:
        return ""
    return (
        "temperature" if _TEMPERATURE.search(words) else "pressure" * bool(_PRESSURE.search(words))
    )


def _is_no_cause(quantity: str, words: str, outlet: bool) -> bool:
    if _ELSEWHERE.search(words):
        return True
    if quantity == "pressure":  # a valve holds the outlet's pressure, so that one is a cause
        return bool(_COOLANT.search(words) or re.search(r"supply|storage|\bdp\b", words))
    return outlet


def on_natural_scale(sensed: Sensed, values: Floats, usual: float) -> Floats:
    """In kelvin, in percent, or as the logarithm of the absolute pressure. NaN if impossible."""
    if sensed.kind.endswith("pressure"):
        both = _absolute_bar(sensed.unit, np.append(values, usual), usual)
        both = np.log(np.where(both > 0, both, np.nan))
        reach = np.log(6.0)
    elif sensed.kind.endswith("humidity"):
        both, reach = np.append(values, usual) * (100 if usual <= 1.2 else 1), 100.0
    else:
        both, reach = np.append(values, usual) / (1.8 if sensed.unit.endswith("f") else 1), 50.0
    return np.where(np.abs(both[:-1] - both[-1]) <= reach, both[:-1], np.nan)


def _absolute_bar(unit: str, values: Floats, usual: float) -> Floats:
    written = _PRESSURE_UNIT.fullmatch(unit)
    size = _BARS[written[1]] if written else 1.0 if usual < 20 else 0.01 if usual < 600 else 1e-3
    mark = written[2] if written else None
    # No stack runs in a vacuum, so an unmarked pressure below the atmosphere's is a gauge's.
    gauge = mark not in ("a", "abs") if mark else usual * size < 0.95
    return values * size + _ATMOSPHERE_BAR * gauge
