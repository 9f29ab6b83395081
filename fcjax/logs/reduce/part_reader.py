"""Reads each part's rows into channels, and reports progress."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from fcjax.errors import UserError
from fcjax.logs.columns.channels import CURRENT, TARGET, TIME, Channels, fill_channels
from fcjax.logs.columns.lookup import says_none
from fcjax.logs.columns.stacks import StackWatch, check_not_interleaved
from fcjax.logs.formats.table import Block, check_fits_memory
from fcjax.logs.settings import LogSettings
from fcjax.logs.tally import Tally
from fcjax.logs.time.alignment import Timed, aligned
from fcjax.logs.time.hours import HourReader, Zone
from fcjax.logs.time.parts import LogPart
from fcjax.record import Floats

ByteProgress = Callable[[int, int], None]

_MAX_TIME_H = 1e12  # anything larger is garbage, and would overflow a count of steps
_MAX_LOST_SHARE = 0.2
_PATTERN_ROWS = 2000


@dataclass
class PartReader:
    channels: Channels
    settings: LogSettings
    tally: Tally
    progress: ByteProgress | None
    total_bytes: int
    done_bytes: int = 0
    cells_in_use: set[int] = field(default_factory=set)
    watch: StackWatch = field(default_factory=StackWatch)

    def __post_init__(self) -> None:
        self._zone = Zone(self.settings.timezone) if self.settings.timezone else None

    def report(self, done_bytes: int) -> None:
        if self.progress:
            self.progress(min(done_bytes, self.total_bytes), self.total_bytes)

    def readings(self, part: LogPart) -> Iterator[Floats]:
        if part.needs_aligning:  # its rows share stamps because they hold different channels
            part = replace(part, time=replace(part.time, tick_h=0.0))
            yield from self._filled(part, aligned(self._timed(part), part.table, part.roles))
        elif part.is_oldest_first:
            yield from self._filled(part, self._timed(part))
        else:
            blocks: list[Floats] = []
            for block in self._filled(part, self._timed(part)):
                blocks.append(block)
                check_fits_memory(part.table.label, sum(block.size for block in blocks))
            self.tally.events.append(f"The rows of {part.table.label} were sorted by time.")
            if blocks:
                whole = np.concatenate(blocks, axis=1)
                yield whole[:, np.argsort(whole[TIME], kind="stable")]

    def _filled(self, part: LogPart, blocks: Iterator[Timed]) -> Iterator[Floats]:
        for time_h, columns in blocks:
            readings = fill_channels(
                time_h,
                columns,
                part.roles,
                self.channels,
                self.settings,
                self.tally,
                self.cells_in_use,
            )
            if not says_none(self.settings.stack):
                hours, values, currents = readings[[TIME, TARGET, CURRENT], -_PATTERN_ROWS:]
                check_not_interleaved(
                    part.table.label, hours, values, currents, bool(part.time.tick_h)
                )
            yield readings

    def _timed(self, part: LogPart) -> Iterator[Timed]:
        kept = broken = timeless = 0
        hours, table = HourReader(part.time, self._zone), part.table
        wanted = dict.fromkeys([*part.time.names, *part.roles.names, *part.labels])
        raw = set(part.labels) - set(part.roles.names)
        for block in _one_ahead(table.read(list(wanted), raw)):
            _check_header(part, block)
            time_h = hours(block.columns)
            timed = np.abs(time_h) < _MAX_TIME_H
            columns = block.columns
            if not timed.all():
                # Empty rows and repeated rows of units lose nothing, so they are not counted.
                filled = [np.asarray(columns[name].is_valid()) for name in part.roles.names]
                timeless += int((~timed & np.any(filled, axis=0)).sum())
                columns = {name: column.filter(timed) for name, column in columns.items()}
            kept, broken = kept + int(timed.sum()), broken + block.broken_lines
            self.report(self.done_bytes + int(block.share_done * table.size_bytes))
            if timed.any():
                self.watch.see(table, part.labels, columns, time_h[timed])
                yield time_h[timed], columns
        self.done_bytes += table.size_bytes
        self.tally.rows.update(broken=broken, timeless=timeless)
        if timeless > max(min(10, kept), _MAX_LOST_SHARE * (kept + timeless)):
            raise UserError(
                f"{timeless:,} of {kept + timeless:,} rows of {table.label} have no readable "
                f"time in {part.time.names[0]!r}. Check data.time and data.date_order."
            )
        if broken > max(50, _MAX_LOST_SHARE * (kept + broken)):
            raise UserError(
                f"{broken:,} of {kept + broken:,} lines of {table.label} do not have the "
                "header's number of fields. Export it again, or split it where its columns change."
            )


def _check_header(part: LogPart, block: Block) -> None:
    if lost := block.missing & {part.roles.lead, part.roles.current}:
        raise UserError(
            f"{part.table.label} repeats its header without {min(filter(None, lost))!r}, so the "
            "rows after that would be lost. Split the file there."
        )


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parses the next block while this one is reduced. Arrow and NumPy release the GIL."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block
