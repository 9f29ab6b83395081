"""Reads a log from end to end, and sums it up as a Log."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.bookmarks import Bookmarks
from fcjax.data.logs.columns.channels import CURRENT, TIME, VOLTAGE, Channels, join_channels
from fcjax.data.logs.formats.layout import UNNAMED
from fcjax.data.logs.formats.sources import LogSource
from fcjax.data.logs.formats.table import Block
from fcjax.data.logs.grammar.labels import shared_name
from fcjax.data.logs.load_levels import find_levels, holds_at_rest
from fcjax.data.logs.log import Column, Gap, LoadLevel, Log, Overview, Reduced
from fcjax.data.logs.reduce.part_reader import PartReader, blocks_of
from fcjax.data.logs.reduce.reduction import Reducer
from fcjax.data.logs.reduce.traces import Checksums
from fcjax.data.logs.settings import LogSettings, says_none
from fcjax.data.logs.sweeps.finder import CurveFinder
from fcjax.data.logs.tally import Tally
from fcjax.data.logs.time.order import in_order
from fcjax.data.logs.time.parts import LogPart, open_parts
from fcjax.data.logs.time.timeline import Timeline
from fcjax.errors import UserError, listing

ByteProgress = Callable[[int, int], None]

_MAX_LEVELS = 12
_MIN_LEVEL_SHARE = 0.005
_MAX_BREAKS = 500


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
    columns = _columns_of(parts, channels, reducer)
    sample = timeline.sample.rows.copy()
    sample[TIME] -= zero_h or 0.0
    return Log(
        name=_name_of(parts),
        settings=settings,
        files=tuple(dict.fromkeys(str(part.path) for part in parts if part.path)),
        rows=reducer.rows + sum(tally.rows[why] for why in ("wild", "repeated", "overlap")),
        start_h=reducer.start_h,
        end_h=reducer.end_h,
        last_h=reducer.last_h,
        columns=columns,
        notes=_notes_on(parts, notes, columns, tally),
        gaps=tuple(reducer.gaps),
        levels=_levels_of(reduced, channels),
        overview=_overview_of(sample[:, sample[TIME] < end_h], reducer.gaps),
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


def _name_of(parts: Sequence[LogPart]) -> str:
    """The log's name: what its files' names share, without a part's number."""
    paths = [part.path for part in parts if part.path]
    return shared_name([path.name for path in paths], paths, r"(?i)[\W_]+(part)?[\W\d_]*$")


def _columns_of(
    parts: Sequence[LogPart], channels: Channels, reducer: Reducer
) -> tuple[Column, ...]:
    ranges = dict(zip(channels.names, reducer.highest - reducer.lowest, strict=True))
    columns: dict[str, Column] = {}
    for part in parts:
        for name, form in part.table.forms.items():
            if name in columns or (name.startswith(UNNAMED) and form == "empty"):
                continue
            role = "time" if name in part.time.names else part.roles.role_of(name)
            if role in ("sensor", "cell") and np.isnan(ranges.get(name, 1.0)):
                role = "empty"
            elif role == "sensor" and ranges.get(name) == 0:
                role = "constant"
            role = role or ("text" if form == "text" else "unused")
            columns[name] = Column(name, part.table.unit_of(name), role)
    return tuple(columns.values())


def _notes_on(
    parts: Sequence[LogPart], found: Sequence[str], columns: Sequence[Column], tally: Tally
) -> tuple[str, ...]:
    notes = [note for part in parts for note in (part.time.description, *part.roles.notes)]
    if len(parts) > 1:
        labels = listing((part.table.label for part in parts), 6)
        notes.append(f"{len(parts)} parts are joined, in this order: {labels}.")
    dead = [column.name for column in columns if column.role in ("constant", "empty")]
    notes += [*found, *tally.sentences(ignoring=dead)]
    if dead:
        notes.append(f"Dropped as constant or empty: {listing(dead, 6)}.")
    return tuple(dict.fromkeys(notes))


def _levels_of(reduced: Reduced, channels: Channels) -> tuple[LoadLevel, ...]:
    """The most used currents under load, in rising order."""
    holds = reduced.holds
    if not channels.current_unit or holds.empty:
        return ()
    levels = find_levels(holds[~holds_at_rest(holds, holds)])
    least = _MIN_LEVEL_SHARE * sum(level.hours for level in levels)
    return tuple(sorted(level for level in levels[:_MAX_LEVELS] if level.hours >= least))


def _overview_of(sample: Floats, gaps: Sequence[Gap]) -> Overview:
    """The sample for a plot, with NaN inserted to break the line at the longest gaps."""
    # Gaps shorter than the sample's own spacing would break the line everywhere.
    spacing_h = np.median(np.diff(sample[TIME])) if sample.shape[1] > 2 else 0.0
    longest = sorted(gaps, key=lambda gap: gap.start_h - gap.end_h)[:_MAX_BREAKS]
    middles = sorted(sum(gap) / 2 for gap in longest if gap.end_h - gap.start_h > spacing_h)
    breaks = np.full((len(sample), len(middles)), np.nan)
    breaks[TIME] = middles
    sample = np.insert(sample, np.searchsorted(sample[TIME], middles), breaks, axis=1)
    return Overview(sample[TIME], sample[VOLTAGE], sample[CURRENT])
