"""Dates and times of day, written as text."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcjax.data.logs.settings import DATE_ORDERS
from fcjax.data.record import Floats
from fcjax.errors import UserError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??(\d{1,4}|[a-z]{3,9})[-/. 年]{1,2}(\d{1,2}|[a-z]{3,9})[-/., 月]{1,2}"
    r"(\d{1,4})[.日]?",
    re.IGNORECASE | re.ASCII,
)
_DURATION_DAYS = re.compile(r"(\d{1,5}) days?", re.ASCII)
_STAMP = (
    r"^\s*(?P<day>.*?)[T\s,_]*(?:(?P<hour>[0-9]{1,6}):(?P<minute>[0-9]{1,2})"
    r"(?::(?P<second>[0-9]{1,2}(?:[.,:][0-9]+)?))?\s*(?P<half>[AaPp][Mm])?"
    r"\s*(?:(?P<zone>[-+][0-9]{2}):?(?P<zone_minute>[0-9]{2})?|[A-Z]{1,4})?)?\s*$"
)
_EPOCH = date(1970, 1, 1).toordinal()
# This many dates settle their order for good, if they settle it at all.
_ENOUGH_DAYS = 4


def stamp_form(cell: str) -> str:
    """One of "datetime", "date" and "clock" (a time of day or a duration), or else ""."""
    if not 4 <= len(cell) <= 50 or not re.search(r":|[-/. 年].+[-/. 月]", cell):
        return ""
    fields = re.match(_STAMP, cell)
    if fields and _DATE.fullmatch(fields["day"]):
        return "datetime" if fields["hour"] else "date"
    if fields and fields["hour"] and (not fields["day"] or _DURATION_DAYS.fullmatch(fields["day"])):
        return "clock"
    return ""


def day_number(text: str, order: str) -> float:
    """Days since 1970, or NaN. `order` decides only what the text leaves open."""
    if duration := _DURATION_DAYS.fullmatch(text):
        return int(duration[1])
    if not (found := _DATE.fullmatch(text)):
        return np.nan
    first, second, third = (field.lower() for field in found.groups())
    if first.isalpha():
        order = "mdy"
    elif len(first) == 4:
        order = "ymd"
    elif second.isalpha():
        order = "dmy"
    fields = dict(zip(order, (first, second, third), strict=True))
    try:
        month = _MONTHS.index(fields["m"][:3]) + 1 if fields["m"].isalpha() else int(fields["m"])
        year = int(fields["y"]) + (2000 if len(fields["y"]) <= 2 else 0)
        return date(year, month, int(fields["d"])).toordinal() - _EPOCH
    except ValueError:
        return np.nan


def days_in(stamps: pa.Array) -> set[str]:
    """The distinct dates whose text does not show the order of day, month and year."""
    if not pa.types.is_string(stamps.type):
        return set()
    days = pc.struct_field(pc.extract_regex(stamps, _STAMP), "day").unique().drop_null()
    return {
        day
        for day in days.to_pylist()
        if (found := _DATE.fullmatch(day)) and len(found[1]) <= 2 and found[2].isdigit()
    }


def _best_orders(days: Collection[str]) -> list[str]:
    """The orders under which most dates exist and, of those, most follow one another."""

    def fit(order: str) -> tuple[int, int]:
        numbers = sorted(n for day in days if np.isfinite(n := day_number(day, order)))
        return len(numbers), sum(later - earlier == 1 for earlier, later in pairwise(numbers))

    fits = {order: fit(order) for order in DATE_ORDERS}
    return [order for order in DATE_ORDERS if fits[order] == max(fits.values())]


def find_date_order(batches: Iterable[set[str]]) -> str:
    """Reads batches of dates until they leave one order."""
    days: set[str] = set()
    for batch in batches:
        days |= batch
        if len(days) >= _ENOUGH_DAYS and len(_best_orders(days)) == 1:
            break
    orders = _best_orders(days)
    # Within one day the order makes no difference, and 01.02.2024 is day-first everywhere.
    if len(orders) == 1 or len(days) <= 1 or (orders[0] == "dmy" and "." in min(days)):
        return orders[0]
    raise UserError(
        f"The dates {min(days)!r} and {max(days)!r} can be read with the day or the month first. "
        f"Set data.date_order to {' or '.join(orders)}."
    )


def stamp_hours(stamps: pa.Array, order: str) -> Floats:
    """Hours since 1970, or since midnight where there is no date. NaN where unreadable."""
    if pa.types.is_string(stamps.type):
        try:
            stamps = stamps.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:
            return _written_hours(stamps, order)
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.type.unit]
    return stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / (3600 * per_second)


def _written_hours(stamps: pa.Array, order: str) -> Floats:
    fields = pc.extract_regex(stamps.fill_null(""), _STAMP)

    def text(name: str) -> pa.Array:
        return pc.struct_field(fields, name).fill_null("")

    def number(cells: pa.Array) -> Floats:
        return pc.if_else(pc.equal(cells, ""), "0", cells).cast(pa.float64()).to_numpy()

    days = text("day").dictionary_encode()
    numbers = [day_number(day, order) if day else 0.0 for day in days.dictionary.to_pylist()]
    hour = number(text("hour"))
    half = pc.ascii_lower(text("half"))
    hour = np.where(pc.equal(half, ""), hour, hour % 12 + 12 * np.asarray(pc.equal(half, "pm")))
    second = number(pc.replace_substring(pc.replace_substring(text("second"), ",", "."), ":", "."))
    zone = number(text("zone"))
    zone = zone + np.copysign(number(text("zone_minute")) / 60, zone)
    hours = 24 * np.array(numbers, float)[days.indices.to_numpy()] + hour - zone
    hours += number(text("minute")) / 60 + second / 3600
    blank = pc.and_(pc.equal(text("day"), ""), pc.equal(text("hour"), ""))
    return np.where(blank, np.nan, hours)
