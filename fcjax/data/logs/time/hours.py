"""Turns a part's time columns into hours, block after block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.formats.table import ArrowColumn, as_floats
from fcjax.errors import UserError

Decoder = Callable[[ArrowColumn, str], Floats]  # takes the order of dates too


@dataclass(frozen=True)
class TimeColumns:
    names: tuple[str, ...]  # one column; a date and its time of day; or a date's fields
    kind: str  # "elapsed", "dates", or "clock" for h:m:s with no date
    description: str
    decoders: tuple[Decoder, ...]  # one for each column; none for year, month, day and so on
    is_local: bool = False  # a wall clock's time, with no zone of its own
    axis: str = "h"  # or "cycles"
    date_order: str = "dmy"
    start_h: float = 0.0  # where an elapsed time begins, if the file says
    earliest_h: float = -np.inf  # a stamp before this came from a clock that was not yet set
    # Stamps too coarse for the logging rate: their resolution, and the rows that share one.
    tick_h: float = 0.0
    rows_per_tick: int = 1

    def hours(self, columns: Mapping[str, ArrowColumn]) -> Floats:
        """The hours of these rows as stamped, with no time zone applied and no rows spread."""
        return HourReader(self).stamped(columns)


class HourReader:
    """Decodes successive blocks to hours, and carries dates and shared stamps between them."""

    def __init__(self, time: TimeColumns, zone: "Zone | None" = None) -> None:
        self._time, self._zone = time, zone if time.is_local else None
        self._day_h = self._of_day_h = self._tick_h = np.nan
        self._in_tick = 0

    def __call__(self, columns: Mapping[str, ArrowColumn]) -> Floats:
        hours = self.stamped(columns)
        hours = self._zone.to_utc(hours) if self._zone else hours
        return self._spread(hours) if self._time.tick_h and len(hours) else hours

    def stamped(self, columns: Mapping[str, ArrowColumn]) -> Floats:
        hours = self._decoded(columns)
        unset = hours < self._time.earliest_h
        return np.where(unset, np.nan, hours) if unset.any() else hours

    def _decoded(self, columns: Mapping[str, ArrowColumn]) -> Floats:
        time = self._time
        if not time.decoders:
            return _from_fields([as_floats(columns[name]) for name in time.names])
        decoded = zip(time.decoders, time.names, strict=True)
        first, *rest = (decode(columns[name], time.date_order) for decode, name in decoded)
        if rest:
            return self._filled_dates(first, rest[0] % 24) + rest[0] % 24
        return first + time.start_h if time.start_h else first

    def _filled_dates(self, day_h: Floats, of_day_h: Floats) -> Floats:
        """Fills blank dates from the last one written, with a day added at each midnight."""
        if not len(day_h):
            return day_h
        if np.isnan(day_h).any():
            times = pd.Series(np.append(self._of_day_h, of_day_h)).ffill()
            midnights = 24 * (times.diff() < -12).cumsum().to_numpy()
            first_day = pd.Series(np.append(self._day_h, day_h) - midnights).ffill().to_numpy()
            day_h = np.where(np.isnan(day_h), (first_day + midnights)[1:], day_h)
        self._day_h, self._of_day_h = day_h[-1], of_day_h[-1]
        return day_h

    def _spread(self, hours: Floats) -> Floats:
        """Spaces the rows that share a coarse stamp evenly over its resolution."""
        rows = np.arange(len(hours))
        begins = hours != np.append(self._tick_h, hours[:-1])
        place = rows - np.maximum.accumulate(np.where(begins, rows, -self._in_tick))
        self._tick_h, self._in_tick = hours[-1], place[-1] + 1
        most = self._time.rows_per_tick
        return hours + self._time.tick_h * np.minimum(place, most - 1) / most


def _from_fields(fields: list[Floats]) -> Floats:
    """Hours since 1970, from year, month, day and hour, and perhaps minute and second."""
    year, month, day, *clock = fields
    known = (np.abs(year - 2000) < 200) & (np.abs(month - 6.5) < 6)
    months = np.where(known, 12 * (year - 1970) + month - 1, 0).astype(int).astype("datetime64[M]")
    days = np.where(known, months.astype("datetime64[D]").astype(float) + day - 1, np.nan)
    return 24 * days + sum(field / 60**place for place, field in enumerate(clock))


class Zone:
    """Converts local times to UTC. Autumn's repeated hour is known by the step back in time."""

    def __init__(self, name: str) -> None:
        try:
            self._name = ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise UserError(
                f"data.timezone is {name!r}, but must be a zone such as Europe/Berlin or UTC."
            ) from None
        self._last_h, self._interval_h, self._repeated_day = np.nan, 0.0, np.nan

    def to_utc(self, local_h: Floats) -> Floats:
        known = np.abs(local_h) < 1e6
        if not known.any():
            return local_h
        hours = local_h[known]
        zone = ZoneInfo(self._name)
        stamps = pd.to_datetime(np.round(hours * 3600).astype(np.int64), unit="s")
        summer, winter = (
            (stamps.tz_localize(zone, np.full(len(hours), dst), "NaT").tz_convert(None) - stamps)
            .total_seconds()
            .to_numpy()
            / 3600
            for dst in (True, False)
        )
        steps = np.diff(hours, prepend=self._last_h)
        if (np.abs(steps) > 0).any():
            self._interval_h = float(np.median(np.abs(steps[np.abs(steps) > 0])))
        twice, days = np.abs(winter - summer) > 0, hours // 24
        is_second = twice & (days == self._repeated_day) & np.logical_and.accumulate(twice)
        for row in np.flatnonzero(twice & (steps <= self._interval_h - 0.9 * (winter - summer))):
            is_second[row:] |= twice[row:] & (days[row:] == days[row])
            self._repeated_day = days[row]
        self._last_h = hours[-1]
        utc_h = np.full(len(local_h), np.nan)
        utc_h[known] = hours + np.where(is_second, winter, summer)
        return utc_h
