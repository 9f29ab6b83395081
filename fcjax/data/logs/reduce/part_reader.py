"""Reads each part's rows into channels, and reports progress."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from fcjax.data.logs.columns.channels import TIME, Channels, fill_channels
from fcjax.data.logs.formats.table import Block
from fcjax.data.logs.limits import MAX_UNSORTED_VALUES
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.tally import Tally
from fcjax.data.logs.time.parts import Part
from fcjax.data.record import Floats
from fcjax.errors import UserError

Progress = Callable[[int, int], None]

_MAX_TIME_H = 1e12  # anything larger is garbage, and would overflow a count of steps
_MAX_LOST_SHARE = 0.2


@dataclass
class PartReader:
    channels: Channels
    settings: LogSettings
    tally: Tally
    progress: Progress | None
    total_bytes: int
    done_bytes: int = 0
    cells_in_use: set[int] = field(default_factory=set)

    def report(self, done_bytes: int) -> None:
        if self.progress:
            self.progress(min(done_bytes, self.total_bytes), self.total_bytes)

    def readings(self, part: Part) -> Iterator[Floats]:
        if part.is_oldest_first:
            yield from self._as_written(part)
            return
        blocks: list[Floats] = []
        for block in self._as_written(part):
            blocks.append(block)
            if sum(block.size for block in blocks) > MAX_UNSORTED_VALUES:
                raise UserError(
                    f"{part.table.label} is not in time order, and is past the limit of "
                    f"{MAX_UNSORTED_VALUES:,} values that can be sorted. Export it oldest first."
                )
        self.tally.events.append(f"The rows of {part.table.label} were sorted by time.")
        if blocks:
            whole = np.concatenate(blocks, axis=1)
            yield whole[:, np.argsort(whole[TIME], kind="stable")]

    def _as_written(self, part: Part) -> Iterator[Floats]:
        kept = broken = timeless = 0
        for block in _one_ahead(part.table.read([*part.time.names, *part.roles.names])):
            time_h = part.time.hours(block.columns, part.date_order)
            timed = np.abs(time_h) < _MAX_TIME_H
            columns = block.columns
            if not timed.all():
                # Empty rows and repeated rows of units lose nothing, so they are not counted.
                filled = [np.asarray(columns[name].is_valid()) for name in part.roles.names]
                timeless += int((~timed & np.any(filled, axis=0)).sum())
                columns = {name: column.filter(timed) for name, column in columns.items()}
            kept, broken = kept + int(timed.sum()), broken + block.broken_lines
            self.report(self.done_bytes + int(block.share_done * part.table.size_bytes))
            if timed.any():
                yield fill_channels(
                    time_h[timed],
                    columns,
                    part.roles,
                    self.channels,
                    self.settings,
                    self.tally,
                    self.cells_in_use,
                )
        self.done_bytes += part.table.size_bytes
        self.tally.rows.update(broken=broken, timeless=timeless)
        if timeless > max(10, _MAX_LOST_SHARE * (kept + timeless)):
            raise UserError(
                f"{timeless:,} of {kept + timeless:,} rows of {part.table.label} have no readable "
                f"time in {part.time.names[0]!r}. Check data.time and data.date_order."
            )
        if broken > max(50, _MAX_LOST_SHARE * (kept + broken)):
            raise UserError(
                f"{broken:,} of {kept + broken:,} lines of {part.table.label} do not have the "
                "header's number of fields. Export it again, or split it where its columns change."
            )


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parses the next block while this one is reduced. Arrow and NumPy release the GIL."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block
