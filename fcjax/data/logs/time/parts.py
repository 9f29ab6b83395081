"""Opens the parts of a log and puts them in order."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fcjax.data.logs.columns.roles import Roles, choose_roles, listing, unit_of
from fcjax.data.logs.formats.sources import find_files, table_openers
from fcjax.data.logs.formats.table import NoColumnError, NotALogError, Table
from fcjax.data.logs.formats.typed_files import open_frame
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.clock import is_near_zero, usual_interval
from fcjax.data.logs.time.stamps import days_in, find_date_order
from fcjax.data.logs.time.time_columns import TimeColumns, choose_time, other_times
from fcjax.data.record import Floats
from fcjax.errors import UserError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_STACK_IN_NAME = re.compile(r"(?<![a-z])(?:fc|stack|cell|mea)[ _-]?(\d{1,3}|[a-d])(?![a-z\d])")


@dataclass(frozen=True, eq=False)
class Part:
    table: Table
    path: Path | None
    time: TimeColumns
    roles: Roles
    date_order: str = "dmy"

    @property
    def first_times(self) -> Floats:
        hours = self.time.hours(self.table.sample, self.date_order)
        return hours[np.isfinite(hours)]

    @property
    def is_oldest_first(self) -> bool:
        steps = np.diff(self.first_times)
        return bool((steps < 0).sum() <= 0.75 * (steps > 0).sum())

    def unit_of(self, name: str) -> str:
        return unit_of(self.table, name)


def open_parts(source: Source, settings: LogSettings) -> tuple[list[Part], list[str]]:
    """The parts in the order in which they were logged, and notes on how they were found."""
    if isinstance(source, pd.DataFrame):
        parts, notes = [_part(open_frame(source, settings), None, settings)], list[str]()
    else:
        parts, notes = _open_files(source, settings)
    dated = [part for part in parts if part.time.kind == "dates"]
    if dated and len(dated) < len(parts):
        undated = next(part for part in parts if part not in dated)
        raise UserError(
            f"{dated[0].table.label} has dates but {undated.table.label} has not, so they cannot "
            "be joined. Name a column that both have in data.time, or narrow data.path."
        )
    if any(_unordered_days(part) for part in dated):
        order = settings.date_order or find_date_order(_all_days(dated))
        parts = [replace(part, date_order=order) for part in parts]
        spelt = ", ".join({"d": "day", "m": "month", "y": "year"}[field] for field in order)
        notes.append(f"Dates are read as {spelt}; data.date_order changes that.")
    return _in_order(parts), notes


def _part(table: Table, path: Path | None, settings: LogSettings) -> Part:
    time = choose_time(table, settings)
    roles = choose_roles(table, settings, [*time.names, *other_times(table)])
    for name in set(table.sample) - set(time.names):
        del table.sample[name]  # thousands of parts would otherwise fill the memory
    return Part(table, path, time, roles)


def _open_files(source: str | os.PathLike[str], settings: LogSettings) -> tuple[list[Part], list]:
    files, notes = find_files(source)
    common = Path(os.path.commonpath([path.absolute().parent for path in files]))
    parts: list[Part] = []
    refusals: list[tuple[Path, NotALogError]] = []
    for path in files:
        label = str(path.absolute().relative_to(common))
        for opener in table_openers(path, label, settings):
            try:
                parts.append(_part(opener(), path, settings))
            except NotALogError as refusal:
                refusals.append((path, refusal.with_traceback(None)))
    _check_none_is_a_part(refusals, parts)
    if not parts:
        raise UserError(f"{files[0].name} is empty.")
    notes += [f"Not read: {str(why).split('. ')[0].rstrip('.')}." for _, why in refusals[:10]]
    if len(refusals) > 10:
        notes.append(f"Not read: {len(refusals) - 10} more files that are not logs.")
    return parts, notes


def _check_none_is_a_part(refusals: list[tuple[Path, NotALogError]], parts: list[Part]) -> None:
    """Passing over a table that is named like the parts, or outweighs them, would lose readings."""
    paths = {part.path for part in parts if part.path}
    series = {_without_numbers(path.name) for path in paths}
    read_bytes = sum(part.table.size_bytes for part in parts)
    for path, refusal in sorted(refusals, key=lambda found: -found[0].stat().st_size):
        alike = _without_numbers(path.name) in series or path.stat().st_size > read_bytes
        if not parts or (isinstance(refusal, NoColumnError) and alike and path not in paths):
            raise UserError(f"{refusal}{' Or narrow data.path.' if parts else ''}")


def _without_numbers(name: str) -> str:
    return re.sub(r"[\d\W_]", "", name.lower())


def _unordered_days(part: Part) -> set[str]:
    return days_in(part.table.sample[part.time.names[0]])


def _all_days(parts: Sequence[Part]) -> Iterator[set[str]]:
    yield set().union(*map(_unordered_days, parts))
    for part in filter(_unordered_days, parts):
        for block in part.table.read(part.time.names[:1]):
            yield days_in(block.columns[part.time.names[0]])


def _start_h(part: Part) -> float:
    times = part.first_times
    if part.is_oldest_first:
        # The first stamp may be a wild one.
        early = np.median(times[:5]) if len(times) else np.inf
        return float(times[0] if len(times) and abs(times[0] - early) < 100 else early)
    blocks = part.table.read(part.time.names)
    hours = (part.time.hours(block.columns, part.date_order) for block in blocks)
    return min(float(np.fmin.reduce(column, initial=np.inf)) for column in hours)


def _in_order(parts: list[Part]) -> list[Part]:
    if len(parts) == 1:
        return parts
    starts = {part: _start_h(part) for part in parts}
    from_zero = [p for p in parts if is_near_zero(starts[p], usual_interval(p.first_times))]
    # stack_1.csv and stack_2.csv are one test if the second takes up where the first ends.
    if len(from_zero) > 1 or len({re.sub(r"\d+", "", p.table.label, count=1) for p in parts}) > 1:
        _check_one_stack(parts)
    if parts[0].time.kind == "clock" or len(from_zero) > 1:
        _check_one_series(from_zero)
        return parts
    return sorted(parts, key=starts.__getitem__)


def _check_one_stack(parts: Sequence[Part]) -> None:
    stacks = {tuple(_STACK_IN_NAME.findall(p.table.label.lower())): p.table.label for p in parts}
    stacks.pop((), None)
    if len(stacks) > 1:
        raise UserError(
            f"By their names, {listing(stacks.values(), 3)} come from different stacks. Narrow "
            "data.path to one stack's files with a glob, or set data.sheet; if they are parts of "
            "one test, rename them."
        )


def _check_one_series(from_zero: Sequence[Part]) -> None:
    """A summary or a polarisation curve beside the log starts at zero too, but is no sequel."""
    for part in from_zero[1:]:
        first = from_zero[0]
        names = {_without_numbers(p.table.label) for p in (first, part)}
        shorter, longer = sorted(usual_interval(p.first_times) for p in (first, part))
        if len(names) > 1 and longer > 3 * shorter > 0:
            raise UserError(
                f"{first.table.label} and {part.table.label} both start at zero, but differ in "
                "name and in logging rate, so one may not follow the other. Narrow data.path with "
                "a glob, or number the parts alike, as in part1 and part2."
            )
