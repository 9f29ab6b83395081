"""What the names of files, sheets and columns say of a curve: its age, or a condition."""

import re
from collections.abc import Sequence

import numpy as np

from fcjax.data.health.condition_names import sensed_by
from fcjax.data.logs.grammar.names import size_of
from fcjax.data.logs.grammar.units import condition_of, is_unit, quantity_of
from fcjax.data.logs.time.part_names import without_dates

_HOURS_IN_NAME = re.compile(r"(?i)(?<![\d.])(\d+(?:[.,]\d+)?) ?(?:h|hrs?|hours?)(?![a-z]|2(?!\d))")
_CYCLES_IN_NAME = re.compile(
    r"(?i)(?<![\d.,])(\d+(?:[.,]\d+)?) ?(k?)[ _-]?(?:cycles|cyc|zyklen)(?![a-z])"
)
# No age is named to a thousandth of an hour, so a mark before three digits groups thousands. After
# a space they may be a number of their own, as in `Cell 1 500 h`, unless they begin with 0.
_THOUSANDS = re.compile(
    r"(?i)((?<![\d.,])[1-9]\d?(?=\D0)|(?<![^\W_])[1-9]\d?(?=[.,'\u2019\xa0\u202f])"
    r"|(?:^|@ ?|\b(?:at|after|nach|après) )[1-9]\d?)[.,'\u2019\s](?=\d{3} ?h)"
)
# A number; the word and the unit in brackets before it; and a unit right after it.
_NUMBER = re.compile(
    r"([^\W\d_]{0,30})[ _=-]?(?:[(\[]([^()\[\]]*)[)\]] ?)?(\d+(?:\.\d+)?)"
    r"(?= ?([^\W\d_]*|°\w|%)(?![^\W_]))?"
)
_UNKNOWN = "unknown"  # a number with a unit that is neither hours nor a condition's
_OTHER_CONDITION = re.compile(r"(?i)sto[ie]ch|lambda|flow")


def cycles_in_name(name: str) -> tuple[float, str] | None:
    """The count in a name such as `after 30k cycles`, and the name without it."""
    found = None if _HOURS_IN_NAME.search(name) else _CYCLES_IN_NAME.search(name)
    if not found:
        return None
    count = (
        1000 * float(found[1].replace(",", ".")) if found[2] else float(re.sub(r"\D", "", found[1]))
    )
    return count, f"{name[: found.start()]} {name[found.end() :]}"


def hours_in_name(name: str) -> tuple[float, str] | None:
    """The age in a name such as `U at 500 h (V)`, and the name without it."""
    name = _THOUSANDS.sub(r"\1", name)
    found = _HOURS_IN_NAME.search(name) or re.search(r"(?i)(?<![a-z])()bo[lt](?![a-z])", name)
    if not found:
        return None
    return float(found[1].replace(",", ".") or 0), f"{name[: found.start()]} {name[found.end() :]}"


def condition_named(name: str, unit: str = "") -> str:
    """The operating condition that a name or its unit stands for, or ""."""
    # T500 is as often a time.
    if sensed := sensed_by(name if len(name) > 1 else "", unit, any_place=True):
        return sensed.kind.split()[-1].replace("point", "humidity")
    return "flow" if _OTHER_CONDITION.search(name) else ""


def numbers_in_names(labels: Sequence[str]) -> list[float] | None:
    """What may be each one's age: its hours, or else a bare number that tells them apart."""
    stated = [hours_in_name(label) for label in labels]
    if all(stated):
        return [found[0] for found in stated if found]
    bare = [numbers for numbers, what in _varying(labels) if not what]
    # A counter, as in curve1 to curve8, is no age.
    ages = [numbers for numbers in bare if np.ptp(numbers) >= len(numbers)]
    return max(ages, key=np.ptp) if ages else None


def condition_in_names(labels: Sequence[str]) -> str:
    """What they differ in, if that is a condition."""
    return next((what for _, what in _varying(labels) if what not in ("", _UNKNOWN)), "")


def _varying(labels: Sequence[str]) -> list[tuple[list[float], str]]:
    """The numbers that tell the names apart, from the last; and what each is, unless a time."""
    found = [_NUMBER.findall(without_dates(label))[::-1] for label in labels]
    varying = []
    for place in zip(*found, strict=False):
        word, unit, _, suffix = place[-1]
        if len(set(numbers := [float(number) for _, _, number, _ in place])) > 1:
            is_other = word.startswith("cyc") or (unit and quantity_of(unit) != "voltage")
            what = _measured_by(suffix) or condition_named(word, unit)
            varying.append((numbers, what or (_UNKNOWN if is_other and unit != "h" else "")))
    return varying


def _measured_by(suffix: str) -> str:
    if size_of("time", suffix) == 1:
        return ""
    if suffix == "k" or suffix.startswith("cyc") or size_of("time", suffix):  # 30k counts cycles
        return _UNKNOWN
    return condition_of(suffix) or quantity_of(suffix) or (_UNKNOWN if is_unit(suffix) else "")
