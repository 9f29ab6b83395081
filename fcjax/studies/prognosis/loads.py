"""The beginning of a test against its end, at each load."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.ageing.status import Status
from fcjax.data.health.levels import Reference
from fcjax.data.logs.log import Log

HELD_SHARE = 0.02  # of the hours under load; a polarisation curve's points take less
END_STEPS = 5  # whose median stands for each end
MOST_LOADS = 5  # beside the reference


class LoadRow(NamedTuple):
    load: float | None  # in the log's unit of current
    from_age_h: float
    to_age_h: float
    beginning: float
    end: float
    reference: bool = False


def _held_loads(log: Log, status: Status) -> dict[float, pd.Series]:
    """For each load that was held, its most settled reading by the row of the record."""
    past, holds = status.past, log.reduced.holds
    holds = holds.assign(row=past.row_at(holds["step"].to_numpy() * log.step_h))
    is_past = holds["step"].isin(np.round(past.time_h[np.isfinite(past.values)] / log.step_h))
    holds, found = holds[is_past & (holds["readings"] > 0)].sort_values("held"), {}
    for level in log.levels:
        own = holds[Reference(level.current).holds(holds["current"])]
        if own["hours"].sum() >= HELD_SHARE * holds["hours"].sum() and own["row"].nunique() > 1:
            found[level.current] = own.groupby("row")["value"].last()
    return found


def _free_rows(status: Status, own: LoadRow) -> Iterator[LoadRow]:
    """The reference's row, moved by a line through each other load's distance from it."""
    past = status.past
    for load, higher in past.other_loads.items():
        read = np.isfinite(higher + past.values)
        if read.sum() > 1 and not np.isclose(load, own.load or 0):
            line = np.polyfit(past.age_offset_h + past.read_h[read], higher[read], 1)
            first, last = np.polyval(line, [0, own.to_age_h])
            yield LoadRow(load, 0.0, own.to_age_h, own.beginning + first, own.end + last)


def loads_table(status: Status, log: Log | None) -> pd.DataFrame:
    """A `LoadRow` for each load. The reference's has the levels from which loss is counted."""
    past, levels, rows = status.past, (status.initial.value, status.rates.operating_now), []
    own = LoadRow(past.reference_current, 0.0, status.age_h, *levels, reference=True)
    if past.other_loads and past.target == "voltage":
        rows = list(_free_rows(status, own))
    elif log and log.channels.reads_at_one_current and past.control == "current":
        held = {} if past.other_loads else _held_loads(log, status)
        if held and not own.load:  # a record does not keep a current density
            apart = {at: (read - past.values[read.index]).abs().mean() for at, read in held.items()}
            own = own._replace(load=min(apart, key=apart.__getitem__))
        for load, read in held.items():
            if not Reference(own.load or load).holds(np.array(load)):
                count = min(END_STEPS, len(read) // 2)
                ages_h = past.age_offset_h + past.read_h[read.index[[0, -1]]]
                ends = read.head(count).median(), read.tail(count).median()
                rows.append(LoadRow(load, ages_h[0], ages_h[1], *ends))
    shown = np.linspace(0, len(rows) - 1, min(len(rows), MOST_LOADS)).round().astype(int)
    return pd.DataFrame([own, *(rows[at] for at in shown)]).sort_values("load", ignore_index=True)
