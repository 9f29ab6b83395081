"""Reads a log from end to end: parts, one timeline, and the reduction."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.blocks.arrays import Floats
from fcjax.data.logs import summary
from fcjax.data.logs.bookmarks import Bookmarks
from fcjax.data.logs.columns.channels import TIME, join_channels
from fcjax.data.logs.formats.sources import LogSource
from fcjax.data.logs.formats.table import Block
from fcjax.data.logs.load_levels import holds_at_rest
from fcjax.data.logs.log import Log, Reduced
from fcjax.data.logs.reduce.checksums import Checksums
from fcjax.data.logs.reduce.part_reader import PartReader, blocks_of
from fcjax.data.logs.reduce.reduction import Reducer
from fcjax.data.logs.settings import LogSettings, says_none
from fcjax.data.logs.sweeps.finder import CurveFinder
from fcjax.data.logs.tally import Tally
from fcjax.data.logs.time.order import in_order
from fcjax.data.logs.time.parts import LogPart, open_parts
from fcjax.data.logs.time.timeline import Timeline
from fcjax.errors import UserError

ByteProgress = Callable[[int, int], None]


@dataclass
class _State:
    """All that a reading carries from one block to the next."""

    reader: PartReader
    timeline: Timeline
    reducer: Reducer
    finder: CurveFinder
    checksums: Checksums | None
    zero_h: float | None
    part: int = 0  # the one being read
    place: Any = None  # of the bookmarked block in that part


def read_log(
    source: LogSource,
    settings: LogSettings | None = None,
    progress: ByteProgress | None = None,
    bookmarks: Bookmarks | None = None,
) -> Log:
    """Reads a file, folder, glob or pandas table, calling `progress(done_bytes, total_bytes)`."""
    settings, progress = settings or LogSettings(), progress or (lambda done, total: None)
    parts, notes, unread = open_parts(source, settings)
    parts, on_time = in_order(parts, settings)
    notes += on_time
    dated = parts[0].time.kind == "dates"
    channels = join_channels([part.roles for part in parts], settings)

    def fresh(late: list[Floats]) -> _State:
        tally = Tally()
        return _State(
            PartReader(channels, settings, tally),
            Timeline(parts[0].time.kind, tally, says_none(settings.stack), late),
            Reducer(channels, settings, tally, dated),
            CurveFinder(channels),
            Checksums() if bookmarks else None,
            None if dated else 0.0,
        )

    state = (bookmarks and bookmarks.find(parts, [channels, settings])) or fresh([])
    end_h = np.inf if settings.end_h is None else settings.end_h - 1e-9
    stopped = _reduce(parts, state, end_h, progress, bookmarks)
    if state.timeline.late:
        state = fresh([*state.timeline.known_late, *state.timeline.late])
        stopped = _reduce(parts, state, end_h, progress, bookmarks)
    if stopped:
        notes.append(f"Reading stops at {settings.end_h:g} h, as data.end_h says.")
    tally, timeline, reducer = state.reader.tally, state.timeline, state.reducer
    zero_h = state.zero_h
    pa.default_memory_pool().release_unused()
    if np.isnan(reducer.start_h):
        raise UserError(
            f"{parts[0].table.label} has no row with a readable time"
            + ("." if settings.end_h is None else f" before data.end_h, {settings.end_h:g} h.")
        )
    timeline.check(until_h=end_h + (zero_h or 0.0))
    reduced = reducer.finish()
    if settings.end_h is None:  # or the counts would take in rows after the end
        parked = _zeros_at_rest(reduced) if channels.current_unit else 0
        _check_most_are_kept(parts[0], tally, reducer.rows, parked)
    progress(*[sum(part.table.size_bytes for part in parts)] * 2)
    columns = summary.columns_of(parts, channels, reducer)
    sample = timeline.sample.rows.copy()
    sample[TIME] -= zero_h or 0.0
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
        closing_swings=reducer.exposure.closing_swings,
        unread=tuple(unread),
        axis=parts[0].time.axis,
        sweeps=state.finder.finish(),
        began=np.datetime64(round(3600 * (zero_h or 0)), "s") if dated else None,
        checksums=state.checksums and state.checksums.by_hour(),
    )


def _reduce(
    parts: Sequence[LogPart],
    state: _State,
    end_h: float,
    progress: ByteProgress,
    bookmarks: Bookmarks | None,
) -> bool:
    """Feeds the readings to every stage. Returns whether it stopped at `end_h`."""
    stages: list[Any] = [*filter(None, [state.checksums]), state.finder, state.reducer]
    for readings in _ordered_readings(parts, state, progress, bookmarks):
        state.zero_h = float(readings[TIME, 0]) if state.zero_h is None else state.zero_h
        readings[TIME] -= state.zero_h
        if rows := int(np.searchsorted(readings[TIME], end_h)):
            for stage in stages:
                stage.add(readings[:, :rows])
        if rows < readings.shape[1]:
            return True
    return False


def _zeros_at_rest(reduced: Reduced) -> int:
    """How many readings lie in steps with no voltage and only a sensor's offset for a current."""
    holds, steps = reduced.holds, reduced.steps
    if not len(holds):
        return 0
    running = holds["step"][~holds_at_rest(holds, holds) | (holds["readings"] > 0)]
    return int(steps["loaded"][~steps["step"].isin(running)].sum())


def _check_most_are_kept(part: LogPart, tally: Tally, rows: int, parked: int) -> None:
    """Refuses a log if over half its readings, the `parked` aside, are sentinels or zero."""
    lead = part.roles.lead
    if (lost := tally.rows["zero"] + tally.sentinels[lead] - parked) > max(10, rows / 2):
        raise UserError(
            f"{lost:,} of {rows:,} readings of {lead!r} in {part.table.label} are sentinels, or "
            "zero or less under load. Name another column in data.voltage, or stop before them "
            "with data.end_h."
        )


def _ordered_readings(
    parts: Sequence[LogPart], state: _State, progress: ByteProgress, bookmarks: Bookmarks | None
) -> Iterator[Floats]:
    """The readings of all parts on one timeline. Leaves a bookmark before the last block."""
    reader, timeline, first, start = state.reader, state.timeline, state.part, state.place
    ends = list(accumulate(part.table.size_bytes for part in parts))

    def blocks(index: int, place: Any) -> Iterator[Block]:
        """A part's blocks. By the time one is asked for, every stage is done with the last."""
        part, size = parts[index], parts[index].table.size_bytes
        for number, block in enumerate(blocks_of(part, place)):
            place = block.place if part.streams else None
            is_last = block.share_done >= 1 if place else number == 0
            if bookmarks and is_last and part is parts[-1] and (index, number) != (first, 0):
                state.part, state.place = index, place
                state.reducer.join_batches()
                bookmarks.leave(state, parts, bool(place), [reader.channels, reader.settings])
            progress(ends[index] - size + int(min(block.share_done, 1) * size), ends[-1])
            yield block

    for index, part in enumerate(parts[first:], first):
        if start is None:
            reader.begin_part(part)
            timeline.begin_part()
        yield from timeline.add(part.table.label, reader.readings(part, blocks(index, start)))
        start = None
    yield from timeline.flush()
