"""When the stack ran: its hours under load in each step, its starts and its long rests."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.health.outliers import output_limits
from fcjax.data.health.unlogged import HourMeter, read_meter
from fcjax.data.logs.load_levels import at_rest, holds_at_rest
from fcjax.data.logs.log import Log
from fcjax.data.logs.reduce.reduction import (
    MAX_OPEN_CIRCUIT_H,
    MIN_STOP_H,
    OPEN_CIRCUIT_SHARE,
    step_of,
)
from fcjax.data.record import TIME_TOLERANCE
from fcjax.errors import UserError

_MAX_SPIKE_SHARE = 0.2
MIN_REST_H = 1.5
# Rests that come at least daily belong to the cycle, and a long rest has to outlast them.
_ROUTINE_SPACING_H = 30.0
_ROUTINE_COUNT = 4


class Runs(NamedTuple):
    """The stretches under load, between stops."""

    start_h: Floats
    end_h: Floats

    @classmethod
    def joining(cls, spans: pd.DataFrame, idle: pd.DataFrame) -> "Runs":
        """`spans` are those under load, and `idle` all the others."""
        start_h, end_h = spans["start_h"].to_numpy(), spans["end_h"].to_numpy()
        pause_h = start_h[1:] - end_h[:-1]
        stopped = pause_h - _open_circuit_h(spans, idle) * (pause_h < MAX_OPEN_CIRCUIT_H)
        stopped = stopped > MIN_STOP_H
        return cls(start_h[np.append(True, stopped)], end_h[np.append(stopped, True)])

    def long_rest_ends(self, as_of_h: float) -> Floats:
        """When load came back after each rest that may have been a recovery."""
        rest_h, ends_h = self.start_h[1:] - self.end_h[:-1], self.start_h[1:]
        long = rest_h >= MIN_REST_H
        known = long & (ends_h < as_of_h)
        if known.sum() >= _ROUTINE_COUNT and np.median(np.diff(ends_h[known])) < _ROUTINE_SPACING_H:
            long &= rest_h > 1.5 * np.median(rest_h[known])
        return ends_h[long]


class Operation(NamedTuple):
    holds: pd.DataFrame
    spans: pd.DataFrame  # each goes on for as long as an hour meter shows that the stack ran
    runs: Runs
    meter: HourMeter | None


def under_load(log: Log, known_until: int, stopped: ArrayLike = ()) -> Operation:
    """The holds and spans that are not at rest, at open circuit or `stopped`; and their runs."""
    holds, spans, channels = log.reduced.holds, log.reduced.spans, log.channels
    known, loaded = known_rows(log, holds, known_until), np.ones(len(spans), bool)
    if channels.current_unit:
        holds = holds[~holds_at_rest(holds, known)]
        loaded = ~at_rest(spans["activity"], spans["last"], known).to_numpy()
    elif channels.has_voltage or channels.target_is_output:
        _check_constant_load(log, known_until)
        # With no current, the voltage stands in its place.
        limits = output_limits(known["current"].to_numpy(), sparse=log.reduced.spacing.sparse)
        loaded = spans["activity"].between(*limits).to_numpy()
    spans, idle = spans[loaded], pd.concat([spans[~loaded], log.reduced.pauses])
    spans = spans.assign(step=step_of(spans["start_h"].to_numpy(), log.step_h))
    spans = spans[~np.isin(spans["step"], stopped)]
    known_rows(log, spans, known_until)
    if meter := read_meter(log, spans, known_until):
        spans = spans.assign(end_h=spans["end_h"] + meter.unlogged_h)
    return Operation(holds, spans, Runs.joining(spans, idle), meter)


def known_rows(log: Log, rows: pd.DataFrame, known_until: int) -> pd.DataFrame:
    """The rows that statistics may come from. There has to be one."""
    known = rows[rows["step"] < known_until]
    if len(known):
        return known
    before_h = known_until * log.step_h
    if before_h < log.end_h:
        raise UserError(
            f"The log runs from {log.start_h:.6g} h to {log.last_h:.6g} h, and has no usable "
            f"reading under load before {before_h:g} h. Use a later forecast.origin_h."
        )
    for column in log.columns:
        if column.role in ("voltage", "current") and column.name in log.without_numbers:
            raise UserError(
                f"Column {column.name!r} holds no plain numbers. Name another in "
                f"data.{column.role}, or set data.current=none for a dead current sensor."
            )
    raise UserError(
        f"The log has no usable {log.channels.target} reading under load. Check data.voltage, "
        "data.current and data.exclude_h; data.current=none ignores a dead current sensor."
    )


def _check_constant_load(log: Log, known_until: int) -> None:
    steps = known_rows(log, log.reduced.steps, known_until)
    if (steps["spikes"] / steps["loaded"]).median() > _MAX_SPIKE_SHARE:
        raise UserError(
            "The voltage swings as under a varying load, but no column holds the current, so a "
            "change in duty would pass for ageing. Name the column in data.current."
        )


def _open_circuit_h(spans: pd.DataFrame, idle: pd.DataFrame) -> Floats:
    """For each pause between two spans, the hours in which the voltage stayed up."""
    start_h, end_h = idle["start_h"].to_numpy(), idle["end_h"].to_numpy()
    before = np.searchsorted(spans["start_h"], (start_h + end_h) / 2) - 1
    up = idle["lowest"].to_numpy() >= OPEN_CIRCUIT_SHARE * spans["last"].to_numpy()[before]
    up &= before >= 0
    return np.bincount(before[up], (end_h - start_h)[up], len(spans))[:-1].astype(float)


def load_by_step(spans: pd.DataFrame, step_h: float) -> tuple[NDArray[np.int64], Floats]:
    """Every step that a span reaches into, and its hours under load."""
    start_h, end_h = spans["start_h"].to_numpy(), spans["end_h"].to_numpy()
    first = step_of(start_h, step_h)
    counts = np.maximum(step_of(end_h - 2 * TIME_TOLERANCE * step_h, step_h) - first, 0) + 1
    span = np.repeat(np.arange(len(first)), counts)
    step = first[span] + np.arange(len(span)) - (np.cumsum(counts) - counts)[span]
    hours = np.minimum(end_h[span], (step + 1) * step_h) - np.maximum(start_h[span], step * step_h)
    steps, row = np.unique(step, return_inverse=True)
    shares = np.round(np.bincount(row, hours) / step_h, 9)
    return steps, step_h * shares.clip(0, 1)
