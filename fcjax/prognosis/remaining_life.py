"""Runs a model's paths far ahead, in bounded memory, and notes their crossings."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from fcjax.data.direction import health_sign
from fcjax.data.prepare import Prepared, prepare
from fcjax.data.record import Floats, Record
from fcjax.data.schedule import Plan, Schedule
from fcjax.errors import UserError
from fcjax.forecast.fit import Fitted, compiled, fit_at, keys
from fcjax.models.protocol import QUANTILES
from fcjax.models.registry import LIFE_MODEL, build
from fcjax.prognosis.life import (
    Life,
    Threshold,
    end_of_life,
    first_crossings,
    initial_value,
    life_from,
)

RECORD_LENGTHS = 10
GRID_POINTS = 200  # once evenly, and once crowded near the origin
CHUNK_STEPS = 256
MAX_FAN_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Fan:
    """The underlying levels far ahead, without noise or passing dips."""

    time_h: Floats  # on the log's clock, if the stack keeps its duty
    ahead_h: Floats  # hours under load after the origin
    operating: Floats  # [len(QUANTILES), times]
    recovered: Floats


@dataclass(frozen=True, eq=False)
class Projection:
    reach_h: float  # hours under load
    life: tuple[Life, ...]
    life_recovered: tuple[Life, ...]
    fan: Fan | None


def life_model(record: Record, origin_h: float, plan: Plan = None, seed: int = 0) -> Fitted:
    """The model that stands in for one with no underlying level."""
    return fit_at(build(LIFE_MODEL, record.step_h), record, origin_h, plan, seed=seed)


def project(
    prepared: Prepared,
    thresholds: Sequence[Threshold],
    fitted: Fitted | None = None,
    *,
    schedule: Schedule | None = None,
    min_rows: int = 0,
    with_fan: bool = True,
) -> Projection:
    """Looks RECORD_LENGTHS times as far ahead as the past is long, and at least `min_rows`."""
    past, schedule = prepared.past, schedule or prepared.schedule
    fitted = fitted or life_model(past, schedule.as_of_h, ())
    if not (model := fitted.forecaster).levels:
        raise UserError(
            "Remaining life needs a model with `levels`, and this one has none. Leave `fitted` "
            f"out, or blend it with {LIFE_MODEL}."
        )
    begin, advance = (compiled(function, model.traceable) for function in model.levels)
    key = keys(fitted.seed)[1]
    futures = begin(key, fitted.state, prepared.history)

    reach = max(RECORD_LENGTHS * len(past), min_rows)
    signal = schedule.signal(reach + 1)
    rows, drawn = _grid(signal)
    ahead_h = rows * past.load_h.mean()
    steps = np.array([np.diff(rows, prepend=-1), signal[rows]], np.float32)
    steps = np.pad(steps, [(0, 0), (0, CHUNK_STEPS)])  # a step of no length changes nothing
    limits = [(limit.value - prepared.centre) / prepared.scaling.scale for limit in thresholds]
    sign = health_sign(past)
    fans = []
    for start in range(0, len(rows), CHUNK_STEPS):
        chunk = slice(start, start + CHUNK_STEPS)
        chunk_key = jax.random.fold_in(key, start)
        futures, found = advance(chunk_key, futures, *steps[:, chunk])
        levels = np.asarray(found)[: len(rows[chunk])]
        if not start:
            lives, last = np.full((2, len(limits), levels.shape[2]), np.inf), levels[:0]
        # The previous chunk's last point comes along, for a crossing that lies between the two.
        times_h, joined = ahead_h[start - len(last) : chunk.stop], np.concatenate([last, levels])
        for kind, index in np.ndindex(lives.shape[:2]):
            crossings = first_crossings(times_h, sign * (joined[:, kind] - limits[index]))
            lives[kind, index] = np.minimum(lives[kind, index], crossings)
        last = levels[-1:]
        if with_fan and drawn[chunk].any():
            fans.append(np.quantile(levels[drawn[chunk]], QUANTILES, axis=2))

    fan = None
    if with_fan:
        bands = prepared.to_unit(np.concatenate(fans, axis=1))
        time_h = schedule.as_of_h + rows[drawn] * past.step_h / schedule.duty
        fan = Fan(time_h, ahead_h[drawn], operating=bands[..., 1], recovered=bands[..., 0])
    recovered, operating = (tuple(map(life_from, thresholds, samples)) for samples in lives)
    return Projection(float(ahead_h[-1]), operating, recovered, fan)


def remaining_life(
    record: Record,
    origin_h: float,
    plan: Plan = None,
    *,
    loss_percent: Sequence[float] = (10,),
    thresholds: Sequence[float] = (),
    initial: float | None = None,
    fitted: Fitted | None = None,
) -> Projection:
    """The hours under load from an origin until the underlying level reaches each threshold.

    Args:
        record: What it holds from `origin_h` on is not seen.
        origin_h: The origin, on the record's clock.
        plan: The hours of recoveries, past and planned. None detects them.
        loss_percent: Thresholds, as loss from the initial value.
        thresholds: More of them, in the target's unit.
        initial: That value. Unset: from the record.
        fitted: A model that has `levels`. Unset: the state-space model.

    Returns:
        `life` and `life_recovered`, each with `q05_h`, `q50_h` and `q95_h` for each threshold.
    """
    prepared = prepare(record, origin_h, plan, scaling=fitted.scaling if fitted else None)
    start = initial_value(prepared.past, initial).value
    limits = end_of_life(prepared.past, start, loss_percent, thresholds)
    return project(prepared, limits, fitted, with_fan=False)


def _grid(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which levels are worked out, and which of those the fan keeps.

    The operating level is lowest just before a recovery, so that row is never skipped.
    """
    reach = len(signal) - 1
    recoveries = np.flatnonzero(signal)
    lowest = np.maximum(recoveries - 1, 0)
    smooth = [np.linspace(0, reach, GRID_POINTS), np.geomspace(1, reach, GRID_POINTS)]
    rows = np.unique(np.concatenate([*np.round(smooth), recoveries, lowest]).astype(int))
    if len(rows) <= MAX_FAN_POINTS:
        return rows, np.ones(len(rows), bool)
    # Too many teeth to draw: the fan follows their lower edge.
    return rows, np.isin(rows, lowest[:: 1 + len(lowest) // MAX_FAN_POINTS])
