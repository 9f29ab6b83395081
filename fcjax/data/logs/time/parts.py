"""Opens the parts of a log, and learns each one's time and columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.long_tables import by_channel
from fcjax.data.logs.columns.roles import Roles, choose_roles
from fcjax.data.logs.columns.stacks import stack_columns
from fcjax.data.logs.formats.sources import LogSource, Tables, passed_over
from fcjax.data.logs.formats.table import NoColumnError, NotALogError, RawTable, as_floats
from fcjax.data.logs.grammar.labels import remedy_for, without_numbers
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.time.clock import usual_interval
from fcjax.data.logs.time.hours import TimeColumns, numeric_time
from fcjax.data.logs.time.time_columns import choose_time, hour_meter_in, other_times
from fcjax.errors import UserError

_CHECK_UPS_H = 12.0  # between rows


@dataclass(frozen=True, eq=False)
class LogPart:
    table: RawTable
    path: Path | None
    time: TimeColumns
    roles: Roles
    labels: dict[str, bool]  # as stack_columns gives them
    needs_aligning: bool

    @property
    def first_times(self) -> Floats:
        hours = self.time.hours(self.table.sample)
        return hours[np.isfinite(hours)]

    @property
    def is_oldest_first(self) -> bool:
        steps = np.diff(self.first_times)
        return bool((steps < 0).sum() <= 0.75 * (steps > 0).sum())

    @property
    def streams(self) -> bool:
        """Whether each block is passed on as it comes."""
        return not self.needs_aligning and self.is_oldest_first

    def time_range(self) -> tuple[float, float]:
        """The earliest and the latest time, which takes a pass over the whole table."""
        hours = [self.time.hours(b.columns) for b in self.table.read(self.time.names, (), None)]
        ends = np.array([f.reduce(h, initial=np.nan) for h in hours for f in (np.fmin, np.fmax)])
        return np.fmin.reduce(ends, initial=np.inf), np.fmax.reduce(ends, initial=-np.inf)


class _Timed(NamedTuple):
    table: RawTable
    path: Path | None
    time: TimeColumns
    labels: dict[str, bool]
    with_blanks: set[str]  # the columns with blanks among their first rows


class _Refusal(NamedTuple):
    path: Path | None
    label: str
    size_bytes: int
    has_header: bool
    error: UserError


def _refusal(path: Path | None, label: str, table: RawTable | None, error: UserError) -> _Refusal:
    """Records why a table was not read. `table` is None if it could not even be opened."""
    error = error.with_traceback(None)
    if table:
        error.args = (" ".join([str(error), *table.notes]),)
        return _Refusal(path, table.label, table.size_bytes, True, error)
    size_bytes = path.stat().st_size if path and not isinstance(error, NotALogError) else 0
    return _Refusal(path, label, size_bytes, False, error)


def open_parts(
    source: LogSource, settings: LogSettings
) -> tuple[list[LogPart], list[str], list[str]]:
    """The parts in the order of their names; notes; and the like files that hold no part."""
    opened: list[_Timed] = []
    refusals: list[_Refusal] = []
    tables = Tables(source, settings)
    for path, label, opener in tables.openers():
        table = None
        try:
            table = opener()
            opened.append(_with_time(table, path, settings))
        except UserError as error:
            refusals.append(_refusal(path, label, table, error))
    parts = _with_roles(opened, refusals, settings)
    _check_none_is_a_part(refusals, parts)
    notes = tables.notes + [note for part in parts for note in part.table.notes]
    notes += passed_over([refusal.error for refusal in refusals])
    summaries = [part for part in parts if _is_summary(part, parts)]
    notes += [f"Not read: {part.table.label} only sums up another sheet." for part in summaries]
    read = {part.path for part in parts if part.path}
    suffixes = {path.suffix for path in read}
    unread = [
        r.label for r in refusals if r.path and r.path not in read and r.path.suffix in suffixes
    ]
    return [part for part in parts if part not in summaries], notes, unread


def _with_time(table: RawTable, path: Path | None, settings: LogSettings) -> _Timed:
    """Chooses the table's time and its columns of labels, and drops the rest of its sample."""
    table = by_channel(table, settings)
    try:
        time = choose_time(table, settings)
    except NoColumnError:
        raise
    except UserError:
        choose_roles(table, settings, [])  # with no voltage either, it is no log at all
        raise
    time = _meter_for_check_ups(table, time, settings) or time
    labels = {n: sure for n, sure in stack_columns(table, settings).items() if n not in time.names}
    with_blanks = {name for name, cells in table.sample.items() if cells.null_count}
    for name in set(table.sample) - set(time.names):
        del table.sample[name]  # thousands of parts would otherwise fill the memory
    return _Timed(table, path, time, labels, with_blanks)


def _meter_for_check_ups(
    table: RawTable, time: TimeColumns, settings: LogSettings
) -> TimeColumns | None:
    """The hour meter as the clock, where dated rows lie too far apart to show the hours run."""
    meter = hour_meter_in(table, settings, time.names[0]) if time.kind == "dates" else None
    if not meter or settings.time or usual_interval(time.hours(table.sample)) < _CHECK_UPS_H:
        return None
    return numeric_time(table, meter, settings)


def _with_roles(
    opened: Sequence[_Timed], refusals: list[_Refusal], settings: LogSettings
) -> list[LogPart]:
    """Chooses roles once for each header, on its largest part, since a small one may be idle."""
    readings: dict[tuple, tuple[Roles, bool]] = {}
    parts: dict[RawTable, LogPart] = {}
    for table, path, time, labels, with_blanks in sorted(
        opened, key=lambda found: -found.table.size_bytes
    ):
        header = (*table.units.items(), *table.forms.values(), time.names, table.is_scattered)
        try:
            if header not in readings:
                times = [*time.names, *other_times(table), *filter(labels.get, labels)]
                roles = choose_roles(table, settings, times)
                meter = hour_meter_in(table, settings, time.names[0]) if time.axis == "h" else None
                if meter and meter != roles.target:
                    sensors = tuple(name for name in roles.sensors if name != meter)
                    roles = replace(roles, meter=meter, sensors=sensors)
                readings[header] = roles, _needs_aligning(table, roles, with_blanks)
            roles, scattered = readings[header]
            others = {name: sure for name, sure in labels.items() if name not in roles.scales}
            others.pop(roles.target or "", None)
            if scattered:  # its rows share stamps because they hold different channels
                time = replace(time, tick_h=0.0)
            parts[table] = LogPart(table, path, time, roles, others, scattered)
        except UserError as error:
            refusals.append(_refusal(path, table.label, table, error))
    return [parts[found.table] for found in opened if found.table in parts]


def _needs_aligning(table: RawTable, roles: Roles, with_blanks: Collection[str]) -> bool:
    """Whether most of the rows that have the target lack the load or the other cells."""
    partner = roles.load or next(iter(roles.cells), roles.lead)
    if table.is_scattered or partner == roles.lead or partner not in with_blanks:
        return table.is_scattered
    rows = table.survey([roles.lead, partner])
    has_lead, has_partner = (np.isfinite(as_floats(rows[name])) for name in (roles.lead, partner))
    return bool(has_partner.any() and 2 * (has_lead & has_partner).sum() < has_lead.sum())


def _check_none_is_a_part(refusals: Sequence[_Refusal], parts: Sequence[LogPart]) -> None:
    """Raises if a refused table is named like the parts or is larger, as it may hold readings."""
    largest_first = sorted(refusals, key=lambda refusal: -refusal.size_bytes)
    if not parts:
        raise largest_first[0].error
    series = {without_numbers(Path(part.table.label).name) for part in parts}
    read_bytes = sum(part.table.size_bytes for part in parts)
    for refusal in largest_first:
        beside = next((part for part in parts if part.path == refusal.path), None)
        is_alike = without_numbers(Path(refusal.label).name) in series
        if beside and refusal.has_header:  # a workbook also holds settings, statistics and curves
            stops = refusal.size_bytes > read_bytes * (0.2 if is_alike else 1)
        elif isinstance(refusal.error, NoColumnError):
            stops = is_alike or refusal.size_bytes > read_bytes
        else:
            stops = not isinstance(refusal.error, NotALogError)
        if stops:
            label = f"{refusal.label}, sheet " if beside else refusal.label
            remedy = remedy_for(label, (beside or parts[0]).table.label)
            raise UserError(f"{refusal.error} Or leave it out. {remedy}")


def _is_summary(part: LogPart, parts: Sequence[LogPart]) -> bool:
    """Whether the part is a sheet with far fewer rows, for hours that another sheet covers."""
    interval_h = usual_interval(part.first_times)
    for other in parts if ", sheet " in part.table.label else ():
        alike = without_numbers(other.table.label) == without_numbers(part.table.label)
        if other.path != part.path or alike or other.table.size_bytes < part.table.size_bytes:
            continue
        if not interval_h or interval_h > 3 * usual_interval(other.first_times):
            (first, last), (start, end) = part.time_range(), other.time_range()
            within = start - interval_h <= first and last <= end + interval_h
            if within or part.time.kind != other.time.kind:
                return True
    return False
