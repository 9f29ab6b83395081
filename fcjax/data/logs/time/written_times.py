"""Times written as stamps: a date and time in one column or two, a time of day, or a duration."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.table import ArrowColumn, RawTable, whole
from fcjax.data.logs.grammar.names import squash
from fcjax.data.logs.grammar.stamps import DAYS_FIRST, DOTTED_CLOCK, names_a_zone, stamp_hours
from fcjax.data.logs.grammar.units import size_of
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.clock import usual_interval
from fcjax.data.logs.time.hours import TimeColumns
from fcjax.errors import UserError

COUNTS_FROM_START = re.compile("elapsed|total|test|run|duration|cumul|lauf|rel")


def written_time(table: RawTable, name: str, settings: LogSettings) -> TimeColumns:
    if table.forms[name] == "clock":
        days_first = _has_days_first(table, name, settings)
        more = [DOTTED_CLOCK, DAYS_FIRST] if days_first else [DOTTED_CLOCK]
        decoders = (lambda column, order: stamp_hours(whole(column), order, *more),)
        return TimeColumns((name,), "clock", f"Time is column {name!r}, in h:m:s.", decoders)
    return TimeColumns(
        (name,),
        "dates",
        f"Time is hours since the first row, by {name!r}.",
        (lambda column, order: stamp_hours(whole(column), order),),
        is_local=not names_a_zone(table.sample[name]) and "utc" not in squash(name),
    )


def paired(
    date: TimeColumns, clock: TimeColumns, rows: Mapping[str, ArrowColumn]
) -> TimeColumns | None:
    """A date with its time of day. None for a clock that runs on through midnight."""
    days, hours = date.hours(rows), clock.hours(rows)
    steps, new_day = np.diff(hours), np.diff(days) > 0
    usual = usual_interval(hours)
    runs_on = new_day.any() and usual < 12 and np.allclose(steps[new_day], usual, rtol=0.5)
    if runs_on or (hours > 24).mean() > 0.01 or (days % 24 > 0).mean() > 0.5:
        return None
    names = (*date.names, *clock.names)
    description = f"Time is hours since the first row, by {names[0]!r} and {names[1]!r}."
    is_local = date.is_local and not names_a_zone(whole(rows[names[1]]))
    decoders = (*date.decoders, *clock.decoders)
    return TimeColumns(names, "dates", description, decoders, is_local, date_order=date.date_order)


def _has_days_first(table: RawTable, name: str, settings: LogSettings) -> bool:
    """Whether 01:02:03:04 is d:h:m:s. It could be h:m:s and hundredths."""
    stamps = table.sample[name]
    cells = stamps.drop_null().to_pylist() if pa.types.is_string(stamps.type) else []
    found = [m for cell in cells if (m := re.fullmatch(r"(\d+):(\d+):\d+:(\d+)([.,]\d+)?", cell))]
    if 2 * len(found) <= len(cells):
        return False
    if settings.time_unit:
        return size_of("time", settings.time_unit) == 24
    if any(int(m[2]) > 23 or int(m[3]) > 59 or len(m[3]) > 2 for m in found):
        return False
    if any(len(m[1]) != 2 or m[4] for m in found) or len({m[1] for m in found}) > 1:
        return True
    raise UserError(
        f"In column {name!r} of {table.label}, {found[-1][0]!r} may start with days or with hours. "
        "Set data.time_unit to d or h."
    )
