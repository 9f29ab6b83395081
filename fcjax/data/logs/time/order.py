"""Puts the parts of a log on one clock, and in the order in which they were logged."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fcjax.data.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.data.logs.grammar.labels import (
    DEVICE,
    SERIAL,
    date_hours,
    dates_in,
    remedy_for,
    tags_in,
    without_numbers,
)
from fcjax.data.logs.grammar.stamps import names_a_zone, stamp_hours
from fcjax.data.logs.settings import LogSettings, says_none
from fcjax.data.logs.time.clock import is_near_zero, usual_interval
from fcjax.data.logs.time.date_order import Days, best_orders, days_in, one_order, order_of_each
from fcjax.data.logs.time.hours import Zone
from fcjax.data.logs.time.parts import LogPart
from fcjax.data.record import YEAR_H
from fcjax.errors import UserError, listing

_UNSET_FOR_H = 24.0


def in_order(parts: list[LogPart], settings: LogSettings) -> tuple[list[LogPart], list[str]]:
    """The parts in the order in which they were logged, and notes on how their times are read."""
    _check_one_clock(parts, settings)
    parts, notes = _with_date_orders(parts, settings)
    parts = _without_unset_clock(parts)
    if settings.timezone and not any(part.time.is_local for part in parts):
        notes.append("data.timezone changes no stamp, as none is a wall clock's with no zone.")
    if len(parts) == 1:
        return parts, notes
    from_zero = [p for p in parts if is_near_zero(_start_h(p), usual_interval(p.first_times))]
    labels = [part.table.label for part in parts]
    if not says_none(settings.stack):
        _check_one_stack(labels, run_on=len(from_zero) < 2)
    if len(from_zero) > 1 and (dated := _with_start_dates(parts, settings)):
        return sorted(dated, key=_start_h), notes
    if parts[0].time.kind != "clock" and len(from_zero) < 2:
        return sorted(parts, key=_start_h), notes
    if not says_none(settings.stack):
        _check_one_series(from_zero)
    places = _order_by_dates(labels, settings.date_order)
    return [parts[place] for place in places] if places else parts, notes


def _check_one_clock(parts: Sequence[LogPart], settings: LogSettings) -> None:
    def kind(part: LogPart) -> str:
        if part.time.kind != "dates":
            return "a count of cycles" if part.time.axis == "cycles" else "an elapsed time"
        return "local times" if part.time.is_local and not settings.timezone else "dates"

    kinds = {kind(part): part.table.label for part in parts}
    if len(kinds) > 1:
        (first, one), (second, other) = list(kinds.items())[:2]
        second = "dates with a zone" if second == "dates" else second
        clash = f"{one} has {first} but {other} has {second}, so they cannot be joined."
        if set(kinds) == {"local times", "dates"}:
            raise UserError(f"{clash} Set data.timezone to the zone of the local times.")
        raise UserError(
            f"{clash} Name a column that both have in data.time, or leave one out. "
            + remedy_for(one, other)
        )


def _with_date_orders(
    parts: list[LogPart], settings: LogSettings
) -> tuple[list[LogPart], list[str]]:
    first_days = [days_in(part.table.sample[part.time.names[0]]) for part in parts]
    if not any(first_days):
        return parts, []

    def more_days(index: int) -> Iterator[Days]:
        name = parts[index].time.names[0]
        return (days_in(block.columns[name]) for block in parts[index].table.read([name], (), None))

    given = _given_order(parts, settings)
    orders = [given] * len(parts) if given else order_of_each(first_days, more_days)
    parts = [
        replace(part, time=replace(part.time, date_order=order))
        for part, order in zip(parts, orders, strict=True)
    ]
    firsts = {
        order: p.table.label for p, order, d in zip(parts, orders, first_days, strict=True) if d
    }
    return parts, [
        _order_note(f"Dates like those of {label}" if len(firsts) > 1 else "Dates", order)
        for order, label in firsts.items()
    ]


def _without_unset_clock(parts: list[LogPart]) -> list[LogPart]:
    """Sets each part's `earliest_h`, to drop stamps from before the logger's clock was set."""
    if parts[0].time.kind != "dates" or not all(part.streams for part in parts):
        return parts
    hours = np.unique(np.concatenate([part.first_times for part in parts]))
    steps = np.diff(hours)
    for at in np.flatnonzero(steps > max(YEAR_H, 100 * usual_interval(hours[::-1])))[::-1]:
        if steps[:at][steps[:at] < YEAR_H].sum() < min(_UNSET_FOR_H, hours[-1] - hours[at + 1]):
            hours = hours[at + 1 :]
            break
    earliest_h = np.min(hours, initial=np.inf) - YEAR_H
    return [replace(part, time=replace(part.time, earliest_h=earliest_h)) for part in parts]


def _given_order(parts: Sequence[LogPart], settings: LogSettings) -> str:
    """The date order from `data.date_order`, or from a format that all parts have; else ""."""
    declared = {part.table.date_order for part in parts}
    return settings.date_order or (declared.pop() if len(declared) == 1 else "")


def _order_note(dates: str, order: str) -> str:
    spelt = ", ".join({"d": "day", "m": "month", "y": "year"}[field] for field in order)
    return f"{dates} are read as {spelt}; data.date_order changes that."


def _with_start_dates(parts: Sequence[LogPart], settings: LogSettings) -> list[LogPart] | None:
    """Dates parts that each count from zero by the starts in their headers. None without those."""
    written = [part.table.started for part in parts]
    if not all(written) or len(set(written)) == 1:
        return None
    stamps = pa.array(written)
    order = _given_order(parts, settings) or one_order(days_in(stamps))
    starts = stamp_hours(stamps, order)
    if settings.timezone and not names_a_zone(stamps):
        starts = np.hstack([Zone(settings.timezone).to_utc(start) for start in starts[:, None]])
    if not np.isfinite(starts).all():
        return None
    description = "Time is hours since the first row, by the start that each file's header gives."
    if days_in(stamps):
        description += " " + _order_note("Those dates", order)
    return [
        replace(part, time=replace(part.time, kind="dates", description=description, start_h=start))
        for part, start in zip(parts, starts, strict=True)
    ]


def _start_h(part: LogPart) -> float:
    if part.table.is_scattered or not part.is_oldest_first:
        return part.time_range()[0]
    # The first stamp may be a wild one.
    times = part.first_times
    early = np.median(times[:5]) if len(times) else np.inf
    return float(times[0] if len(times) and abs(times[0] - early) < 100 else early)


def _check_one_series(from_zero: Sequence[LogPart]) -> None:
    """Refuses parts that start at zero but differ in name and rate, as a summary and its log do."""
    for part in from_zero[1:]:
        labels = from_zero[0].table.label, part.table.label
        shorter, longer = sorted(usual_interval(p.first_times) for p in (from_zero[0], part))
        if len(set(map(without_numbers, labels))) > 1 and longer > 3 * shorter > 0:
            raise UserError(
                f"{labels[0]} and {labels[1]} both start at zero, but differ in name and in "
                "logging rate, so one may not follow the other. "
                f"{remedy_for(*labels)} {ONE_STACK}"
            )


def _check_one_stack(labels: Sequence[str], run_on: bool) -> None:
    """Refuses labels that name several stacks. stack_1 and stack_2 pass if their times `run_on`."""
    numbered = len({re.sub(r"\d+", "", label, count=1) for label in labels}) == 1
    for pattern in [SERIAL] if run_on and numbered else [SERIAL, DEVICE]:
        stacks = [*{tags: label for label in labels if (tags := tags_in(label, pattern))}.values()]
        if len(stacks) > 1:
            raise SeveralStacksError(
                f"By their names, {listing(stacks, 3)} come from different stacks. "
                f"{remedy_for(*stacks[:2])} {ONE_STACK}"
            )


def _order_by_dates(labels: Sequence[str], order: str | None) -> list[int] | None:
    """The indices that sort the labels by the dates in them. None unless each has a date."""
    days = set(dates_in(labels))

    def places(order: str) -> list[int] | None:
        return np.argsort(date_hours(labels, order), kind="stable").tolist() or None

    options = [places(option) for option in ([order] if order else best_orders(days))]
    return options[0] if options.count(options[0]) == len(options) else places(one_order(days))
