"""What a user may say about a log. Each field is the setting `data.<field>`; None is unset."""

import math
from dataclasses import dataclass

from fcjax.data.logs.grammar.stamps import DATE_ORDERS
from fcjax.data.logs.grammar.units import HOURS_PER, plain_unit
from fcjax.errors import UserError

DECIMAL_MARKS = {"point": ".", "comma": ","}
CONTROLS = ("current", "power", "voltage")
DEVICES = ("fuel_cell", "electrolyser")
NO_COLUMN = "none"


@dataclass(frozen=True)
class LogSettings:
    time: str | None = None  # a column's name, as are the next two
    current: str | None = None  # "none" reads the log as if it had no current
    voltage: str | None = None
    time_unit: str | None = None  # ms, s, min, h, d or cycles
    date_order: str | None = None  # dmy, mdy or ymd
    decimal: str | None = None  # "point" or "comma"
    encoding: str | None = None
    sheet: str | None = None
    cells: int | None = None
    area_cm2: float | None = None
    end_h: float | None = None
    exclude_h: tuple[tuple[float, float], ...] = ()
    age_offset_h: float | None = None
    target: str = "voltage"
    step_h: float | None = None  # unset: an hour, or the pace of a sparser log
    reference_current: float | None = None  # A
    stack: str | None = None  # the column that says which stack a row belongs to
    timezone: str | None = None  # of stamps that name none, such as Europe/Berlin
    control: str | None = None  # what the bench held: current, power or voltage
    conditions: tuple[str, ...] | None = None  # the columns to correct for; () for none
    device: str | None = None  # fuel_cell or electrolyser
    hour_meter: str | None = None  # the column that counts the hours under load

    def __post_init__(self) -> None:
        for name in ("step_h", "cells", "area_cm2"):
            value = getattr(self, name)
            self._require(name, value is None or 0 < value < math.inf, "a number above zero")
        for name in ("end_h", "age_offset_h", "reference_current"):
            self._require(name, math.isfinite(getattr(self, name) or 0), "a finite number")
        self._require("reference_current", self.reference_current != 0, "a current under load")
        known_unit = not self.time_unit or plain_unit(self.time_unit) in (*HOURS_PER, "cycles")
        self._require("time_unit", known_unit, "ms, s, min, h, d or cycles")
        self._require("date_order", self.date_order in (None, *DATE_ORDERS), "dmy, mdy or ymd")
        self._require("decimal", self.decimal in (None, *DECIMAL_MARKS), "point or comma")
        self._require("control", self.control in (None, *CONTROLS), "current, power or voltage")
        self._require("device", self.device in (None, *DEVICES), "fuel_cell or electrolyser")
        ordered = all(len(span) == 2 and span[0] < span[1] for span in self.exclude_h)
        self._require("exclude_h", ordered, "spans that each end after they start")
        try:
            "".encode(self.encoding or "utf_8")
        except LookupError:
            self._require("encoding", False, "an encoding, such as utf_8, cp1252 or gb18030")

    def excludes(self, hour: float) -> bool:
        return any(start <= hour < end for start, end in self.exclude_h)

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise UserError(f"data.{name} is {getattr(self, name)!r}, but must be {expected}.")


def says_none(setting: str | None) -> bool:
    """Whether a setting that names a column says that there is no such column."""
    return (setting or "").lower() == NO_COLUMN
