"""Times written as numbers: an elapsed time, a count of cycles, or a date from some epoch."""

import re
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.formats.table import ArrowColumn, RawTable, as_floats
from fcjax.data.logs.grammar.names import squash
from fcjax.data.logs.grammar.units import size_of
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.hours import Decoder, TimeColumns
from fcjax.errors import UserError, listing

CYCLES = "cycles"
_SECOND_H = 1 / 3600
# Dates from 2001 to 2065, in hours since 1970. No test lasts long enough to be taken for one.
_PLAUSIBLE_H = (1e9 / 3600, 3e9 / 3600)


class Epoch(NamedTuple):
    name: str
    hours_per: float
    zero_h: float = 0.0  # where 1970 lies
    is_local: bool = False


_EPOCHS = (
    *(Epoch("a Unix time", _SECOND_H / per_second) for per_second in (1, 1e3, 1e6, 1e9)),
    Epoch("in LabVIEW's seconds since 1904", _SECOND_H, 24.0 * 24_107),
    Epoch("in spreadsheet days", 24.0, 24.0 * 25_569, is_local=True),
    Epoch("in MATLAB's days", 24.0, 24.0 * 719_529, is_local=True),
)
_COMPACT = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 8: "%Y%m%d"}  # by their number of digits


def numeric_time(table: RawTable, name: str, settings: LogSettings) -> TimeColumns | None:
    """Reads a numeric column as cycles, a date or an elapsed time. None if its unit is unknown."""
    sample = _first_numbers(table, name)
    stated = _stated_hours(table, name)
    given = squash(settings.time_unit or "")
    is_count = table.meanings[name].quantity == CYCLES or squash(table.unit_of(name)) == CYCLES
    if given.startswith("cycle") or (is_count and not given):
        description = f"Time is the count of cycles in {name!r}; one cycle stands for an hour."
        return TimeColumns((name,), "elapsed", description, (_linear_decoder(1.0),), axis=CYCLES)
    hours_per = size_of("time", given) if given else stated
    since, usual = f"Time is hours since the first row, by {name!r}", float(np.median(sample))
    for epoch in _EPOCHS:
        if hours_per is None:  # bare, 45000 is as likely a count of seconds as of days
            fits = epoch.hours_per < 1 or "date" in squash(name)
        else:
            fits = bool(np.isclose(hours_per, epoch.hours_per, atol=0))
        if fits and _PLAUSIBLE_H[0] < usual * epoch.hours_per - epoch.zero_h < _PLAUSIBLE_H[1]:
            decoder = _linear_decoder(epoch.hours_per, epoch.zero_h)
            return TimeColumns(
                (name,), "dates", f"{since}, {epoch.name}.", (decoder,), epoch.is_local
            )
    form = _COMPACT.get(len(f"{usual:.0f}"))
    if form and hours_per is None and ("%H" in form or "date" in squash(name)):
        hours = _compact_hours(sample, form)
        if np.mean((_PLAUSIBLE_H[0] < hours) & (hours < _PLAUSIBLE_H[1])) > 0.9:
            decoders = (lambda column, _: _compact_hours(as_floats(column), form),)
            return TimeColumns((name,), "dates", f"{since}.", decoders, is_local=True)
    if hours_per is None:
        return None
    how = "" if hours_per == stated else f", in {settings.time_unit} as data.time_unit says"
    return TimeColumns(
        (name,), "elapsed", f"Time is column {name!r}{how}.", (_linear_decoder(hours_per),)
    )


def time_in_fields(table: RawTable) -> TimeColumns | None:
    """The clock of a table that has a column each for year, month, day and hour; else None."""
    by_key = {squash(name): name for name, form in table.forms.items() if form == "number"}
    keys = takewhile(by_key.__contains__, ("year", "month", "day", "hour", "minute", "second"))
    if len(names := tuple(by_key[key] for key in keys)) < 4:
        return None
    description = f"Time is hours since the first row, by {listing(names)}."
    return TimeColumns(names, "dates", description, (), is_local=True)


def no_unit(table: RawTable, name: str) -> UserError:
    return UserError(
        f"Column {name!r} of {table.label} does not say its unit of time; it starts "
        f"{', '.join(f'{value:.10g}' for value in _first_numbers(table, name)[:3])}. "
        "Set data.time_unit to ms, s, min, h, d or cycles."
    )


def _first_numbers(table: RawTable, name: str) -> Floats:
    sample = table.sample_numbers(name)
    if not np.isfinite(sample).any():
        raise UserError(f"Column {name!r} of {table.label} holds no times. Check data.time.")
    return sample[np.isfinite(sample)]


def _stated_hours(table: RawTable, name: str) -> float | None:
    """A column's unit in hours, from its header or from a name such as `Operating hours`."""
    spelt = re.search(r"hour|hrs|minute|(?:milli|micro|nano)?second|days", squash(name))
    return size_of("time", table.unit_of(name) or (spelt[0] if spelt else name))


def _linear_decoder(hours_per: float, zero_h: float = 0.0) -> Decoder:
    def decode(column: ArrowColumn, _: str) -> Floats:
        with np.errstate(over="ignore"):
            return as_floats(column) * hours_per - zero_h

    return decode


def _compact_hours(numbers: Floats, form: str) -> Floats:
    digits = np.where(np.abs(numbers) < 1e15, numbers, 0).astype(np.int64).astype(str)
    stamps = pd.to_datetime(digits, format=form, errors="coerce").as_unit("s")
    return np.asarray((stamps - pd.Timestamp(0, unit="s")).total_seconds()) / 3600
