"""Hours under load that the log does not show: an hour meter counts them, or they are a doubt."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.agreement import SPANNING
from fcjax.data.direction import health_sign
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import MIN_STOP_H
from fcjax.data.record import Record
from fcjax.errors import UserError

_PER_HOUR = np.array([1, 10, 60, 3600, 3.6e6, 1 / 24])  # what a meter may count in one
_PACE = 1.5  # a meter may also count warm-ups, and so run up to this many times as fast
_RECOVERED = 6.0  # times the median move from one step to the next
_WEEK_H, _DAY_OFF_H, _MOST_WEEKS = 168.0, 24.0, 0.7
_NOTABLE = 0.02  # of the hours under load


class HourMeter(NamedTuple):
    first_h: float  # its reading when the log began
    unlogged_h: Floats  # by span of load: what it counted in the pause after that
    note: str


def read_meter(log: Log, spans: pd.DataFrame, known_until: int) -> HourMeter | None:
    """None where no column keeps pace with the `spans` of load before that step."""
    if "meter" not in log.channels.roles:
        return None
    name = log.channels.names[log.channels.roles.index("meter")]
    start_h, end_h, counts = spans[["start_h", "end_h", "meter"]].to_numpy().T
    logged_h, pause_h = np.cumsum(end_h - start_h) - (end_h - start_h), start_h[1:] - end_h[:-1]
    is_known, counted = spans["step"].to_numpy() < known_until, np.diff(counts)
    unbroken = (pause_h <= MIN_STOP_H) & is_known[1:] & (counted >= 0)
    pace = counted[unbroken].sum() / max(np.diff(logged_h)[unbroken].sum(), 1e-9)
    per_hour = _PER_HOUR[np.abs(np.log(max(pace, 1e-9) / _PER_HOUR)).argmin()]
    # The timer of a trip goes back to zero at most stops.
    resets = np.sum((counted < 0) & is_known[1:]) > max(np.sum(is_known[1:] & ~unbroken) / 2, 1)
    if resets or not 1 / _PACE < pace / per_hour < _PACE:
        if log.settings.hour_meter:
            raise UserError(
                f"data.hour_meter is {name!r}, but that column does not keep counting the hours "
                "under load. Name another, or set it to none."
            )
        return None
    read = np.flatnonzero(np.isfinite(counts))
    beyond_h = np.diff(counts[read] / per_hour - logged_h[read])
    tick_h = np.abs(beyond_h[unbroken[read[:-1]] & (np.diff(read) == 1)]).max(initial=0)
    unlogged_h = np.zeros(len(spans))
    # Where readings are blank, what the meter counted goes to the longest pause among them.
    for at in np.flatnonzero(beyond_h > max(2 * tick_h, MIN_STOP_H)):
        longest = read[at] + pause_h[read[at] : read[at + 1]].argmax()
        # A gap that is still open at the origin has not shown its hours yet.
        if is_known[longest] == is_known[read[at + 1]]:
            unlogged_h[longest] = np.clip(beyond_h[at], 0, max(pause_h[longest], 0))
    first_h = max(float(counts[read[0]] / per_hour - logged_h[read[0]]), 0.0)
    first_h = round(first_h, 2) if first_h > max(2 * tick_h, 1.0) else 0.0
    note = (
        f"{name!r} is the hour meter. It shows {first_h:,.6g} h before the log, and "
        f"{unlogged_h[is_known].sum():,.0f} h under load in its gaps. data.hour_meter changes that."
    )
    return HourMeter(first_h, unlogged_h, note)


def recovered_after(record: Record, start_h: float, as_of_h: float) -> bool:
    """Whether the readings that follow `start_h` are plainly better than those before it."""
    known = np.isfinite(record.values) & (np.arange(len(record)) < record.row_at(as_of_h))
    health = health_sign(record) * record.values[known]
    at = int(np.searchsorted(record.time_h[known], start_h))
    if not 0 < at < len(health):
        return False
    gain = np.median(health[at : at + 3]) - np.median(health[:at][-3:])
    return bool(gain > _RECOVERED * np.median(np.abs(np.diff(health))))


def tilt_by_hours(record: Record, as_of_h: float, from_h: Floats, more_h: Floats) -> Floats:
    """A doubt that spans the trend which `more_h` under load at each of `from_h` would give."""
    read = np.isfinite(record.values) & (np.arange(len(record)) < record.row_at(as_of_h))
    hours = record.operating_h[read]
    if len(hours) < 2:
        return np.zeros(len(record))
    other = hours + np.append(0, np.cumsum(more_h))[np.searchsorted(from_h, record.time_h[read])]
    slope = np.polyfit(hours, record.values[read], 1)[0]
    change = slope * (np.polyfit(other, hours, 1)[0] - 1)
    return SPANNING * change * (record.operating_h - hours[-1])


def doubt_in_gaps(log: Log, record: Record, as_of_h: float) -> tuple[Floats, str] | None:
    """For a log with no meter: a doubt and a note, if the stack may have run unlogged for long.

    That is in a gap far longer than those that come in most weeks, and which gave nothing back.
    """
    start_h, end_h = np.reshape([gap for gap in log.gaps if gap.end_h < as_of_h], (-1, 2)).T
    known = record.time_h < as_of_h
    weeks = len(np.unique(record.time_h[known] // _WEEK_H))
    longest_first = np.append(np.sort(end_h - start_h)[::-1], np.zeros(weeks))
    least_h = _DAY_OFF_H if record.in_a_cycle else 0.0
    routine_h = max(longest_first[int(_MOST_WEEKS * weeks)], least_h)
    odd = [
        at
        for at in np.flatnonzero(end_h - start_h > 2 * max(routine_h, record.step_h))
        if record.in_a_cycle or not recovered_after(record, start_h[at], as_of_h)
    ]
    lengths_h, run_h = end_h - start_h, record.load_h[known].sum()
    span_h = record.time_h[known][-1] + record.step_h - record.time_h[0]
    # An outage that begins and ends at random is lengthened by the ordinary stops at its ends.
    overhang_h = np.sum(np.delete(lengths_h, odd) ** 2) / max(span_h - lengths_h[odd].sum(), run_h)
    unexplained_h = (lengths_h[odd] - overhang_h).clip(0)
    more_h = unexplained_h * run_h / max(span_h - unexplained_h.sum(), run_h)
    if more_h.sum() < _NOTABLE * run_h:
        return None
    gaps = ", ".join(f"{start_h[at]:,.0f}–{end_h[at]:,.0f} h" for at in odd[:6])
    gaps += f" and {len(odd) - 6} more such gaps" if len(odd) > 6 else ""
    note = (
        f"The log has no rows in {gaps}. Such a gap is taken for a stop, but may hide running: "
        f"about {more_h.sum():,.0f} h in all. The rate's interval allows for that, and the age "
        "does not. An hour meter in the log (data.hour_meter) would tell."
    )
    return tilt_by_hours(record, as_of_h, start_h[odd], more_h), note
