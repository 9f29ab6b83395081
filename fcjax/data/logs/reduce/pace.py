"""How long each reading stands for, and how long its load had been held. Both look only back."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.time.spacing import FIRST_READINGS

MIN_GAP_H = 5 / 60
_RECENT_INTERVALS = 21
_LINK_INTERVALS = 200  # over which a link's losses are counted
_MIN_LOSS_SHARE = 0.04  # of those intervals
_MIN_LOSS_CHANCE = 1e-6  # a silence that is less likely than this is a stop
# Readings are classed by the seconds since the last load step, with these edges.
HELD_EDGES_S = np.array([5.0, 10, 20, 40, 80, 160, 320, 640])
SETTLED = len(HELD_EDGES_S)
_HOLD_WIDTH = 0.1  # a load that stays within half of this share has not stepped


class LoggingRate:
    """Tells a gap from the ordinary wait between readings, whatever the logging rate."""

    def __init__(self, lone_reading_h: float, gaps_are_stops: bool = True) -> None:
        self._lone_reading_h, self._gaps_are_stops = lone_reading_h, gaps_are_stops
        self._recent: Floats | None = None
        self._link: Floats | None = None
        self.losses = 0  # the gaps that were taken for lost rows

    def dwell(self, time_h: Floats, next_h: float) -> tuple[Floats, NDArray[np.bool_]]:
        """The hours that each reading stands for, and whether a gap follows it."""
        intervals = np.diff(time_h, append=next_h)
        if self._recent is None:
            first = intervals[np.isfinite(intervals)][:5]
            short = np.sort(first)[(len(first) - 1) // 4] if len(first) else self._lone_reading_h
            self._recent = np.full(_RECENT_INTERVALS, short)
        history = np.concatenate([self._recent, intervals])
        self._recent = history[-_RECENT_INTERVALS:]
        long = np.flatnonzero(intervals > MIN_GAP_H * 1.001)
        before = sliding_window_view(history, _RECENT_INTERVALS)[long]
        usual = np.median(before, axis=1)
        scatter = np.median(np.abs(before - usual[:, None]), axis=1)
        # The third like interval in a row is a slower logging rate.
        slowed = (np.abs(before[:, -2:] / intervals[long, None] - 1) < 0.1).all(axis=1)
        is_gap = (intervals[long] > 1.75 * usual + 12 * scatter) & ~slowed
        is_gap &= self._gaps_are_stops | np.isinf(intervals[long])
        link = np.append(
            intervals[:FIRST_READINGS] if self._link is None else self._link, intervals
        )
        self._link = link[-_LINK_INTERVALS:]
        for gap in np.flatnonzero(is_gap & np.isfinite(intervals[long])):
            at = long[gap] + len(link) - len(intervals)
            if link[at] <= _longest_loss_h(link[max(at - _LINK_INTERVALS, 0) : at]):
                is_gap[gap], self.losses = False, self.losses + 1
        gap_follows = np.zeros(len(time_h), bool)
        gap_follows[long[is_gap]] = True
        intervals[long[is_gap]] = usual[is_gap]
        return intervals, gap_follows


def _longest_loss_h(intervals: Floats) -> float:
    """The longest silence that lost rows explain, or 0 where these intervals show no such losses.

    A link that loses rows leaves whole numbers of the logger's interval, at random, and the
    number lost in a row is geometric. A bench's stops are longer, or keep a schedule.
    """
    intervals = intervals[np.isfinite(intervals) & (intervals > 0)]
    if len(intervals) < _RECENT_INTERVALS:
        return 0.0
    shortest_h = np.sort(intervals)[len(intervals) // 30]
    tick_h = float(np.median(intervals[intervals < 1.5 * shortest_h]))
    ticks = intervals / tick_h
    lost = np.round(ticks) - 1
    at = np.flatnonzero(lost > 0)
    is_whole = np.mean(np.abs(ticks - 1 - lost)[ticks < 5] < 0.25) > 0.8
    is_common = np.count_nonzero(lost == 1) >= max(3, _MIN_LOSS_SHARE * len(lost))
    is_random = max(len(np.unique(np.diff(at))), len(np.unique(lost[at])) - 1) > 2
    if tick_h > 1.01 or not (is_whole and is_common and is_random):
        return 0.0
    runs = lost[at][lost[at] <= 8 * np.median(lost[at])]  # without the stops among them
    chance = (runs.sum() - len(runs) + 1) / (runs.sum() + 2)  # that the next row is lost too
    return tick_h * (1.5 + np.log(_MIN_LOSS_CHANCE) / np.log(chance))


class Holds:
    """Times how long the current has stayed at its present level."""

    def __init__(self) -> None:
        self._bands = np.full(2, np.nan)
        self._since_h = np.full(2, -np.inf)

    def classes(
        self, time_h: Floats, log_current: Floats, wait_h: Floats, resumed: NDArray[np.bool_]
    ) -> NDArray[np.intp]:
        """Each reading's class of time since the last load step, from 0 to SETTLED.

        `wait_h` is the interval before each reading, and `resumed` marks the first after a gap.
        """
        since_h = np.full(len(time_h), np.inf)
        # Noise can flicker across the edge of a band, but not in two staggered sets of bands.
        for grid, shift in enumerate((0.0, 0.5)):
            bands = np.floor(log_current / _HOLD_WIDTH + shift)
            stepped = (np.abs(np.diff(bands, prepend=self._bands[grid])) > 0) | resumed
            stepped_h = np.where(stepped, time_h - wait_h, self._since_h[grid])
            stepped_h = np.maximum.accumulate(stepped_h)
            self._bands[grid], self._since_h[grid] = bands[-1], stepped_h[-1]
            since_h = np.minimum(since_h, stepped_h)
        return np.searchsorted(HELD_EDGES_S, (time_h - since_h) * 3600 + 0.01)
