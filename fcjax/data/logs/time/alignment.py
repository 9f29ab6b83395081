"""Brings channels that were logged at different times onto the times of one of them."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import NamedColumns
from fcjax.data.logs.columns.roles import Roles
from fcjax.data.logs.formats.table import RawTable, as_floats, check_fits_memory
from fcjax.data.logs.formats.typed_files import block_rows
from fcjax.data.logs.time.clock import usual_interval
from fcjax.errors import UserError

_MAX_SKEW_H = 1 / 60
_STALE_INTERVALS = 3

Timed = tuple[Floats, NamedColumns]  # hours, and the columns for those rows


def needs_aligning(table: RawTable, roles: Roles, with_blanks: Collection[str]) -> bool:
    """Whether most of the rows that have the target lack the load or the other cells."""
    partner = roles.load or next(iter(roles.cells), roles.lead)
    if table.is_scattered or partner == roles.lead or partner not in with_blanks:
        return table.is_scattered
    rows = table.survey([roles.lead, partner])
    has_lead, has_partner = (np.isfinite(as_floats(rows[name])) for name in (roles.lead, partner))
    return bool(has_partner.any() and 2 * (has_lead & has_partner).sum() < has_lead.sum())


def aligned(blocks: Iterable[Timed], table: RawTable, roles: Roles) -> Iterator[Timed]:
    """Each reading of the target, with every other channel's latest one."""
    pieces: dict[str, list[Floats]] = {name: [np.empty((2, 0))] for name in roles.names}
    held = 0
    for time_h, columns in blocks:
        for name in roles.names:
            values = as_floats(columns[name])
            filled = ~np.isnan(values)
            pieces[name].append(np.stack([time_h[filled], values[filled]]))
            check_fits_memory(table.label, held := held + int(filled.sum()))
    series = {name: np.concatenate(pieces.pop(name), axis=1) for name in roles.names}
    _check_no_restart(table, series[roles.lead][0])
    series = {name: pair[:, np.argsort(pair[0], kind="stable")] for name, pair in series.items()}
    time_h, lead = series.pop(roles.lead)
    intervals = {name: usual_interval(pair[0]) for name, pair in series.items()}
    others = {
        name: pd.DataFrame(series.pop(name).T, columns=["own_h", "value"]) for name in intervals
    }
    rows, pace_h = block_rows(len(roles.names)), usual_interval(time_h)
    for start in range(0, len(time_h), rows):
        at_h = time_h[start : start + rows]
        columns = {roles.lead: lead[start : start + rows]}
        for name, own in others.items():
            # One scan may read this channel just after the target.
            skew_h = min(0.4 * pace_h, 0.4 * intervals[name], _MAX_SKEW_H)
            asked = pd.DataFrame({"h": at_h + skew_h})
            latest = pd.merge_asof(asked, own, left_on="h", right_on="own_h")
            # A load may be logged only when it changes.
            stale = at_h - latest["own_h"] > _STALE_INTERVALS * intervals[name]
            columns[name] = latest["value"].mask(stale & (name != roles.load)).to_numpy()
        yield at_h, columns


def _check_no_restart(table: RawTable, time_h: Floats) -> None:
    """Refuses a clock that restarts, since sorting would interleave its stretches."""
    steps = np.diff(time_h)
    leaps = np.flatnonzero(steps < -max(2.0, 10 * usual_interval(time_h)))
    in_stretches = 0 < len(leaps) < 0.05 * len(steps)
    for row in leaps if in_stretches else ():
        earlier, later = time_h[: row + 1], time_h[row + 1 :][:10]
        if len(later) == 10 and ((earlier.min() <= later) & (later < time_h[row])).all():
            raise UserError(
                f"The time in {table.label} goes back, and its channels have rows of their own, so "
                "they cannot be matched. Split the file there, or name another data.time."
            )
