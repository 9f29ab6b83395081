"""Chooses the column or columns that hold time, and turns them into hours."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fcjax.data.logs.columns.names import meaning_of, size_of, squash
from fcjax.data.logs.columns.roles import best_fits, listing, named_column, unit_of
from fcjax.data.logs.formats.layout import UNNAMED
from fcjax.data.logs.formats.table import STAMP_FORMS, NoColumnError, Table, as_floats
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.stamps import stamp_hours
from fcjax.data.record import Floats
from fcjax.errors import UserError

# Numbers in these ranges are dates from about 2001 to 2065, which no test lasts long enough for.
_UNIX_SECONDS = (1e9, 3e9)
_SPREADSHEET_DAYS = (36_900, 60_300)
_SPREADSHEET_1970 = 25_569


@dataclass(frozen=True)
class TimeColumns:
    names: tuple[str, ...]  # one column, or a date and its time of day
    kind: str  # "elapsed", "dates", or "clock" for h:m:s with no date
    description: str
    hours_per: float | None = None  # None for stamps
    zero_h: float = 0.0  # where 1970 lies, for dates written as numbers

    def hours(self, columns: Mapping[str, pa.Array | pa.ChunkedArray], order: str) -> Floats:
        if self.hours_per:
            return as_floats(columns[self.names[0]]) * self.hours_per - self.zero_h
        first, *rest = (stamp_hours(_whole(columns[name]), order) for name in self.names)
        return first + rest[0] % 24 if rest else first


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def other_times(table: Table) -> list[str]:
    """Every column that counts time. None of them is a sensor."""
    meanings = {name: meaning_of(name, unit) for name, unit in table.units.items()}
    return [name for name, meaning in meanings.items() if meaning == ("time", 0)]


def choose_time(table: Table, settings: LogSettings) -> TimeColumns:
    stamps = {form: [n for n, f in table.forms.items() if f == form] for form in STAMP_FORMS}
    pair = (*stamps["date"], *stamps["clock"])
    paired = len(stamps["date"]) == len(stamps["clock"]) == 1
    if settings.time:
        name = named_column(table, "time", settings.time)
        if table.forms[name] not in STAMP_FORMS:
            return _numeric(table, name, settings)
        return _stamped(table, pair if paired and name in pair else (name,))
    # Dates come first: an elapsed time may pause at a stop, or start again in each file.
    if moving := [name for name in stamps["datetime"] if len(table.sample[name].unique()) > 2]:
        return _agreed(table, [_stamped(table, (name,)) for name in moving])
    if paired:
        return _stamped(table, pair)
    numbers = best_fits(table, "time", [n for n, form in table.forms.items() if form == "number"])
    if numbers and not meaning_of(numbers[0], table.units[numbers[0]]).rank:
        numbers = [name for name in numbers if _hours_per(table, name)] or numbers
        if _hours_per(table, numbers[0]) or settings.time_unit or not stamps["clock"]:
            return _agreed(table, [_numeric(table, name, settings) for name in numbers])
    if stamped := stamps["datetime"] or stamps["clock"]:
        return _agreed(table, [_stamped(table, (name,)) for name in stamped])
    if len(numbers) == 1 and squash(numbers[0]).startswith("t"):
        return _numeric(table, numbers[0], settings)
    if len(stamps["date"]) == 1:
        return _stamped(table, (stamps["date"][0],))
    if unread := other_times(table):
        raise UserError(
            f"Column {unread[0]!r} of {table.label} holds neither plain numbers nor dates such as "
            "2024-03-31 14:05:00. Export it in one of those forms, or name another in data.time."
        )
    raise NoColumnError(
        f"{table.label} has no column that is named like a time. Its columns are "
        f"{listing((n for n in table.units if not n.startswith(UNNAMED)), 30)}. Name one in "
        "data.time, or set data.encoding if these names are garbled."
    )


def _stamped(table: Table, names: tuple[str, ...]) -> TimeColumns:
    if len(names) == 1 and table.forms[names[0]] == "clock":
        return TimeColumns(names, "clock", f"Time is column {names[0]!r}, in h:m:s.")
    source = " and ".join(map(repr, names))
    return TimeColumns(names, "dates", f"Time is hours since the first row, by {source}.")


def _hours_per(table: Table, name: str) -> float | None:
    """From the unit, or from a name such as `Operating hours`."""
    spelt = (word for word in ("hour", "hrs", "minute", "second", "days") if word in squash(name))
    return size_of("time", unit_of(table, name) or next(spelt, name))


def _numeric(table: Table, name: str, settings: LogSettings) -> TimeColumns:
    sample = table.sample_numbers(name)
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        raise UserError(f"Column {name!r} of {table.label} holds no times. Check data.time.")
    usual = float(np.median(sample))
    stated = _hours_per(table, name)
    hours_per = size_of("time", settings.time_unit) if settings.time_unit else stated
    since = f"Time is hours since the first row, by {name!r}"
    for per_second in (1, 1e3, 1e6, 1e9):
        unix_hours_per = 1 / 3600 / per_second
        fits = hours_per is None or np.isclose(hours_per, unix_hours_per, atol=0)
        if fits and _UNIX_SECONDS[0] < usual / per_second < _UNIX_SECONDS[1]:
            return TimeColumns((name,), "dates", f"{since}, a Unix time.", unix_hours_per)
    in_days = hours_per == 24 or (hours_per is None and "date" in squash(name))
    if in_days and _SPREADSHEET_DAYS[0] < usual < _SPREADSHEET_DAYS[1]:
        description = f"{since}, in spreadsheet days."
        return TimeColumns((name,), "dates", description, 24.0, 24.0 * _SPREADSHEET_1970)
    if hours_per is None:
        raise UserError(
            f"Column {name!r} of {table.label} does not say its unit of time; it starts "
            f"{', '.join(f'{value:.10g}' for value in sample[:3])}. "
            "Set data.time_unit to ms, s, min, h or d."
        )
    how = "" if hours_per == stated else f", in {settings.time_unit} as data.time_unit says"
    return TimeColumns((name,), "elapsed", f"Time is column {name!r}{how}.", hours_per)


def _agreed(table: Table, options: list[TimeColumns]) -> TimeColumns:
    """The finest of several columns, if they all tell the same time."""
    if len(options) == 1:
        return options[0]
    hours = [option.hours(table.sample, "dmy") for option in options]
    if options[0].kind == "dates":  # local time and UTC differ by a constant
        hours = [column - column[0] for column in hours]
    if not all(np.allclose(column, hours[0], 0, 0.02, equal_nan=True) for column in hours):
        raise UserError(
            f"Several columns of {table.label} may hold the time: "
            f"{listing(option.names[0] for option in options)}. Name one in data.time."
        )
    return options[int(np.argmax([len(np.unique(column)) for column in hours]))]
