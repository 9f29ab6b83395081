"""What a log shows of itself: its name, columns, load levels, notes and an overview."""

from collections.abc import Sequence

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import CURRENT, TIME, VOLTAGE, Channels
from fcjax.data.logs.formats.layout import UNNAMED
from fcjax.data.logs.grammar.labels import shared_name
from fcjax.data.logs.load_levels import find_levels, holds_at_rest
from fcjax.data.logs.log import Column, Gap, LoadLevel, Overview, Reduced
from fcjax.data.logs.reduce.reduction import Reducer
from fcjax.data.logs.tally import Tally
from fcjax.data.logs.time.parts import LogPart
from fcjax.errors import listing

_MAX_LEVELS = 12
_MIN_LEVEL_SHARE = 0.005
_MAX_BREAKS = 500


def name_of(parts: Sequence[LogPart]) -> str:
    """The log's name: what its files' names share, without a part's number."""
    paths = [part.path for part in parts if part.path]
    return shared_name([path.name for path in paths], paths, r"(?i)[\W_]+(part)?[\W\d_]*$")


def columns_of(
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


def notes_on(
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


def levels_of(reduced: Reduced, channels: Channels) -> tuple[LoadLevel, ...]:
    """The most used currents under load, in rising order."""
    holds = reduced.holds
    if not channels.current_unit or holds.empty:
        return ()
    levels = find_levels(holds[~holds_at_rest(holds, holds)])
    least = _MIN_LEVEL_SHARE * sum(level.hours for level in levels)
    return tuple(sorted(level for level in levels[:_MAX_LEVELS] if level.hours >= least))


def overview_of(sample: Floats, gaps: Sequence[Gap]) -> Overview:
    """The sample for a plot, with NaN inserted to break the line at the longest gaps."""
    # Gaps shorter than the sample's own spacing would break the line everywhere.
    spacing_h = np.median(np.diff(sample[TIME])) if sample.shape[1] > 2 else 0.0
    longest = sorted(gaps, key=lambda gap: gap.start_h - gap.end_h)[:_MAX_BREAKS]
    middles = sorted(sum(gap) / 2 for gap in longest if gap.end_h - gap.start_h > spacing_h)
    breaks = np.full((len(sample), len(middles)), np.nan)
    breaks[TIME] = middles
    sample = np.insert(sample, np.searchsorted(sample[TIME], middles), breaks, axis=1)
    return Overview(sample[TIME], sample[VOLTAGE], sample[CURRENT])
