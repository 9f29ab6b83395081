"""Mends the faults of a bench's clock: wild stamps, restarts and summer time."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fcjax.data.logs.columns.channels import TIME
from fcjax.data.logs.tally import Tally
from fcjax.data.record import Floats

_WILD_RUN = 3  # at most this many wild stamps in a row
_FINGERPRINT_ROWS = 200
_REMEMBERED_RESTARTS = 20
_SUMMER_TIME_MONTHS = (3, 4, 9, 10, 11)


def usual_interval(time_h: Floats) -> float:
    steps = np.abs(np.diff(time_h[:1000]))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def is_near_zero(time_h: Floats | float, interval_h: float) -> NDArray[np.bool_]:
    return np.abs(time_h) <= max(1.5 * interval_h, 0.1)


def _far(interval_h: float) -> float:
    """A step back by more than this is no jitter, and no change from summer time."""
    return max(2.0, 10 * interval_h)


def wild_stamps(time_h: Floats) -> NDArray[np.bool_]:
    """Marks lone stamps far from their neighbours. A stop is not one: time stays moved."""
    wild = np.zeros(len(time_h), bool)
    if len(time_h) <= 2 * _WILD_RUN + 1:
        return wild
    interval = usual_interval(time_h)
    if (np.diff(time_h) < -_far(interval)).any():
        around = sliding_window_view(np.pad(time_h, _WILD_RUN, "edge"), 2 * _WILD_RUN + 1)
        wild = np.abs(time_h - np.median(around, axis=1)) > _far(interval)
    # At either end there are neighbours on one side only.
    rows = np.flatnonzero(~wild)
    steps = np.diff(time_h[rows])
    leaps = np.flatnonzero((steps > max(100, 100 * interval)) | (steps < -_far(interval)))
    wild[rows[: leaps[leaps < _WILD_RUN].max(initial=-1) + 1]] = True
    wild[rows[leaps[leaps >= len(steps) - _WILD_RUN].min(initial=len(steps)) + 1 :]] = True
    return wild


class Clock:
    """Shifts each stretch of a log so that its time runs on from the stretch before."""

    def __init__(self, kind: str, tally: Tally) -> None:
        self._kind, self._tally = kind, tally
        self._offset_h = 0.0
        self._last: Floats | None = None  # the reading before, as it was stamped
        self._interval_h = 0.0
        self._latest_h = -np.inf
        self._origins: list[tuple[Floats, float]] = []  # the rows after each zero, and their offset
        self._changed_day = -1

    def stretches(
        self, readings: Floats, label: str, new_part: bool
    ) -> Iterator[tuple[Floats, bool]]:
        """The readings on one clock, in pieces; and whether each starts a part or leaps back."""
        stamped = readings[TIME].copy()
        if self._last is None:
            self._origins.append((_fingerprint(readings), 0.0))
            self._last = readings[:, 0].copy()
            self._last[TIME] -= 1e-9
        own_interval = usual_interval(stamped)
        interval = self._interval_h = self._interval_h or own_interval
        steps = np.diff(stamped, prepend=self._last[TIME])
        leaps = steps < -_far(interval)
        if self._kind == "dates":
            suspects = self._is_sunday_night(stamped, (steps <= 0) | (steps > 0.9))
        else:
            suspects = leaps | ((steps < -10 * interval) & is_near_zero(stamped, interval))
        suspects[0] |= new_part and steps[0] <= 0
        last, self._last = self._last, readings[:, -1].copy()
        start, leapt = 0, new_part
        for row in np.flatnonzero(suspects | leaps):
            if row > start:
                yield self._shifted(readings[:, start:row]), leapt
                last = readings[:, row - 1].copy()
                last[TIME] = stamped[row - 1]
                interval = usual_interval(stamped[max(row - 20, 0) : row]) or interval
            if self._kind == "dates":
                self._follow_summer_time(last, readings[:, row], interval)
            else:
                self._follow_restart(last[TIME], readings[:, row:], interval, label)
            start, leapt = int(row), bool(leaps[row]) or (new_part and row == 0)
        yield self._shifted(readings[:, start:]), leapt
        self._interval_h = usual_interval(stamped[-50:]) or interval

    def _shifted(self, readings: Floats) -> Floats:
        readings[TIME] += self._offset_h
        self._latest_h = max(self._latest_h, readings[TIME, -1])
        return readings

    def _follow_restart(self, last_h: float, readings: Floats, interval: float, label: str) -> None:
        first_h = readings[TIME, 0]
        from_zero = first_h <= max(1.5 * interval, 0.01 * last_h, min(0.1, 0.1 * last_h))
        for origin, offset_h in self._origins:
            if _same_rows(
                origin, _fingerprint(readings)
            ):  # a second export of what was read already
                self._offset_h = offset_h
                return
        if from_zero:
            self._offset_h = self._latest_h + interval - first_h
            self._origins.append((_fingerprint(readings), self._offset_h))
            del self._origins[1:-_REMEMBERED_RESTARTS]
            self._tally.events.append(
                f"The clock restarts in {label}; its time is carried on from "
                f"{self._latest_h + interval:.6g} h, with no stop between."
            )
        elif self._kind == "clock" and 2 < last_h - first_h < last_h < 24:
            self._offset_h += 24  # a time of day, on the next day

    @staticmethod
    def _is_sunday_night(stamped: Floats, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        hour_of_week = (stamped[among] - 3 * 24) % 168  # 1970 began on a Thursday
        among[among] = (hour_of_week > 0.99) & (hour_of_week < 5)
        return among

    def _follow_summer_time(self, last: Floats, reading: Floats, interval: float) -> None:
        """Clocks change by one hour, on the hour, on a Sunday night in spring or autumn."""
        excess = reading[TIME] - last[TIME] - interval
        slack = min(interval / 2, 0.1) + 2 / 3600
        day = int(reading[TIME] // 24)
        if abs(abs(excess) - 1) > slack or (reading[TIME] + 1e-6) % 1 > interval + slack:
            return
        if not 0 < day < 50_000 or day == self._changed_day:
            return
        when = datetime(1970, 1, 1) + timedelta(days=day)
        repeated_row = np.array_equal(last, reading, equal_nan=True)
        if when.month in _SUMMER_TIME_MONTHS and not repeated_row:
            self._offset_h -= round(excess)
            self._changed_day = day
            self._tally.events.append(
                f"The clock goes {'forward' if excess > 0 else 'back'} an hour on {when:%Y-%m-%d}, "
                "which is taken as a change for summer time."
            )


def _fingerprint(readings: Floats) -> Floats:
    """The first rows, for as long as their time rises."""
    rising = np.diff(readings[TIME, :_FINGERPRINT_ROWS]) >= 0
    return readings[:, : 1 + int(np.append(rising, False).argmin())].copy()


def _same_rows(earlier: Floats, later: Floats) -> bool:
    rows = min(earlier.shape[1], later.shape[1])
    earlier, later = earlier[:, :rows], later[:, :rows]
    return bool((np.isclose(earlier, later, 1e-7, 1e-9) | np.isnan(earlier - later)).all())
