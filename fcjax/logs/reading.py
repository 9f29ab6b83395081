"""Reads a log from end to end: parts, one timeline, and the reduction."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from fcjax.errors import UserError
from fcjax.logs import summary
from fcjax.logs.columns.channels import TIME, join_channels
from fcjax.logs.columns.lookup import says_none
from fcjax.logs.log import Log
from fcjax.logs.reduce.part_reader import ByteProgress, PartReader
from fcjax.logs.reduce.reduction import Reducer
from fcjax.logs.settings import LogSettings
from fcjax.logs.sweeps.finder import CurveFinder
from fcjax.logs.tally import Tally
from fcjax.logs.time.order import in_order
from fcjax.logs.time.parts import LogPart, LogSource, open_parts
from fcjax.logs.time.timeline import Timeline
from fcjax.record import Floats


def read_log(
    source: LogSource, settings: LogSettings | None = None, progress: ByteProgress | None = None
) -> Log:
    """Reads a file, folder, glob or pandas table, calling `progress(done_bytes, total_bytes)`."""
    settings = settings or LogSettings()
    parts, notes = open_parts(source, settings)
    parts, on_time = in_order(parts, settings)
    notes += on_time
    dated = parts[0].time.kind == "dates"
    channels, tally = join_channels([part.roles for part in parts], settings), Tally()
    reader = PartReader(channels, settings, tally, progress, sum(p.table.size_bytes for p in parts))
    timeline = Timeline(parts[0].time.kind, tally, one_stack=says_none(settings.stack))
    reducer, finder = Reducer(channels, settings, tally, dated), CurveFinder(channels)
    end_h = np.inf if settings.end_h is None else settings.end_h - 1e-9
    zero_h = None if dated else 0.0
    for readings in _joined(parts, reader, timeline):
        zero_h = float(readings[TIME, 0]) if zero_h is None else zero_h
        readings[TIME] -= zero_h
        if rows := int(np.searchsorted(readings[TIME], end_h)):
            finder.add(readings[:, :rows])
            reducer.add(readings[:, :rows])
        if rows < readings.shape[1]:
            notes.append(f"Reading stops at {settings.end_h:g} h, as data.end_h says.")
            break
    if np.isnan(reducer.start_h):
        raise UserError(
            f"{parts[0].table.label} has no row with a readable time"
            + ("." if settings.end_h is None else f" before data.end_h, {settings.end_h:g} h.")
        )
    timeline.check(until_h=end_h + (zero_h or 0.0))
    reduced = reducer.finish()
    if settings.end_h is None:  # or the counts would take in rows after the end
        _check_most_are_kept(parts[0], tally, reducer.rows)
    reader.report(reader.total_bytes)
    columns = summary.columns_of(parts, channels, reducer)
    sample = timeline.sample - np.eye(len(timeline.sample), 1) * (zero_h or 0.0)
    return Log(
        name=summary.name_of(parts),
        settings=settings,
        files=tuple(dict.fromkeys(str(part.path) for part in parts if part.path)),
        rows=reducer.rows + sum(tally.rows[why] for why in ("wild", "repeated", "overlap")),
        start_h=reducer.start_h,
        end_h=reducer.end_h,
        last_h=reducer.last_h,
        columns=columns,
        notes=summary.notes_on(parts, notes, columns, tally),
        gaps=tuple(reducer.gaps),
        levels=summary.levels_of(reduced, channels),
        overview=summary.overview_of(sample[:, sample[TIME] < end_h], reducer.gaps),
        without_numbers=frozenset(compress(channels.names, np.isnan(reducer.lowest))),
        channels=channels,
        reduced=reduced,
        late_h=reducer.late_h(),
        axis=parts[0].time.axis,
        sweeps=finder.finish(),
        began=np.datetime64(round(3600 * (zero_h or 0)), "s") if dated else None,
    )


def _check_most_are_kept(part: LogPart, tally: Tally, rows: int) -> None:
    lead = part.roles.lead
    if (lost := tally.rows["zero"] + tally.sentinels[lead]) > max(10, rows / 2):
        raise UserError(
            f"{lost:,} of {rows:,} readings of {lead!r} in {part.table.label} are sentinels, or "
            "zero or less under load. Name another column in data.voltage, or stop before them "
            "with data.end_h."
        )


def _joined(parts: Sequence[LogPart], reader: PartReader, timeline: Timeline) -> Iterator[Floats]:
    for part in parts:
        yield from timeline.add_part(part.table.label, reader.readings(part))
    yield from timeline.flush()
