"""Numbers and users' text, made fit to show; and rates in the units that engineers quote."""

import math
import re
from dataclasses import dataclass

from fcjax.data.direction import health_sign
from fcjax.data.record import Record, day_after, one_of

TO_MICRO = {"µ": 1.0, "u": 1.0, "m": 1e3, "": 1e6, "k": 1e9}
PREFIXES = {"n": 1e-9, "µ": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3, "M": 1e6}
NO_BREAK = "\N{NO-BREAK SPACE}"
_AFTER_A_NUMBER = re.compile(r"(?<=\d) (?!(?:to|and|or|of|at|in)\b|[(\d])")


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, become visible escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def unbroken(text: str) -> str:
    """The text with each number tied to the word after it, so that no line parts it from a unit."""
    return _AFTER_A_NUMBER.sub(NO_BREAK, text)


def figure(value: float | None, digits: int = 3) -> str:
    """A number to `digits` significant figures, written out unless it is tiny."""
    if value is None or not math.isfinite(value):
        return "∞" if value == math.inf else "–"
    if value == 0 or abs(value) < 1e-5:
        return f"{value + 0:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def quantity(value: float | None, unit: str, digits: int = 3) -> str:
    """A figure with its unit, if it has one."""
    return f"{figure(value, digits)} {unit}".rstrip()


def chance(share: float) -> str:
    """A probability in percent. It is never shown as 0 or 100, since no forecast is certain."""
    return "over 99 %" if share > 0.99 else "under 1 %" if share < 0.01 else f"{100 * share:.0f} %"


def hours(value: float, axis: str = "h") -> str:
    """A time with the unit `axis`. From 100 on it is whole, and it has at most three decimals."""
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 3
    return f"{round(value, decimals):,.10g} {axis}"


def rounded(life_h: float | None, axis: str) -> str:
    """A life to three significant figures. None or infinity is "not reached"."""
    if life_h is None or not math.isfinite(life_h):
        return "not reached"
    return hours(float(f"{life_h:.3g}"), axis)


def moment(record: Record, time_h: float) -> str:
    """An hour of the log's clock, and its day where the log has dates."""
    day = "" if record.began is None else f" ({day_after(record.began, time_h)})"
    return hours(round(time_h, 1), record.axis) + day


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def in_a_list(words: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def heading(kind: str) -> str:
    """A kind of finding as a heading: "rate_changed" gives "Rate changed:"."""
    return f"{kind.replace('_', ' ').capitalize()}:".replace("Break in", "Break-in")


def cell_uv_factor(record: Record) -> float | None:
    """The factor from the target's unit to µV per cell. None where the record cannot give it."""
    cells = record.cells or len(record.cell_voltages)
    micro = TO_MICRO.get(record.unit[:-1])
    if not cells or micro is None:
        return None
    if record.target == "voltage" and record.unit.endswith("V"):
        return micro / cells
    if record.target == "power" and record.unit.endswith("W") and record.reference_current:
        return micro / cells / abs(record.reference_current)
    return None


@dataclass(frozen=True)
class Units:
    """Puts one target's levels, changes and rates into words, in the unit that its log has.

    >>> crossover = Units("A/cm²", sign=-1, prefix="m")
    >>> crossover.level(0.006644), crossover.share(20)
    ('6.644 mA/cm²', '20 % rise')
    """

    unit: str  # of the numbers that it is given
    axis: str = "h"
    sign: float = 1.0  # 1 where the target falls with age, and -1 where it rises
    cell_uv: float | None = None  # the factor to µV per cell, where there is one
    prefix: str = ""  # that the log's column has before `unit`

    @property
    def worsening(self) -> str:
        return "loss" if self.sign > 0 else "rise"

    @property
    def of_level(self) -> tuple[float, str]:
        """The factor by which to quote a level, and the unit that it then has."""
        return 1 / PREFIXES[self.prefix], self.prefix + self.unit

    @property
    def of_size(self) -> tuple[float, str]:
        """Likewise for a change of level: mV per cell where possible."""
        if self.cell_uv:
            return self.cell_uv / 1e3, "mV per cell"
        return (1e3, "mV") if self.unit == "V" else self.of_level

    @property
    def of_rate(self) -> tuple[float, str]:
        """Likewise for a rate: µV/h per cell where possible."""
        if self.cell_uv:
            return self.cell_uv, f"µV/{one_of(self.axis)} per cell"
        factor, unit = self.of_level
        return 1000 * factor, f"{unit} per 1,000 {self.axis}".strip()

    def level(self, value: float) -> str:
        factor, unit = self.of_level
        return quantity(factor * value, unit, 4)

    def size(self, change: float) -> str:
        factor, unit = self.of_size
        return quantity(factor * abs(change), unit)

    def rate(self, per_h: float) -> str:
        factor, unit = self.of_rate
        return quantity(factor * per_h, unit)

    def share(self, percent: float) -> str:
        """A worsening in percent of the initial value, as in "10 % loss"."""
        return f"{float(f'{percent:.3g}'):,g} % {self.worsening}"


def units_of(record: Record) -> Units:
    sign, cell_uv = health_sign(record), cell_uv_factor(record)
    return Units(record.unit, record.axis, sign, cell_uv, record.logged_prefix)


def quoted_unit(record: Record) -> tuple[float, str]:
    """The factor by which to quote a rate, and the unit that it then has."""
    return units_of(record).of_rate


def is_electric(unit: str) -> bool:
    return unit.lstrip("mkµu") in ("V", "W", "A", "A/cm2", "A/cm²")


def is_output(record: Record) -> bool:
    """Whether the target is a cell's electrical output, which is known to have reversible loss."""
    return record.axis == "h" and is_electric(record.unit)


def quoted_size(record: Record, change: float) -> str:
    """The size of a change of the target, in mV per cell where possible, with its unit."""
    return units_of(record).size(change)
