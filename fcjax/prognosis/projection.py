"""Runs a model's underlying level far ahead, in bounded memory, and notes its crossings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from fcjax.ageing.schedule import Schedule
from fcjax.errors import UserError
from fcjax.forecast.fit import Fitted, compiled, keys
from fcjax.models.protocol import QUANTILES
from fcjax.models.registry import LIFE_MODEL
from fcjax.prepare import padded_length, prepare
from fcjax.prognosis.life import (
    Life,
    Threshold,
    at_present_rate,
    first_crossings,
    life_from,
    never_recovers,
)
from fcjax.prognosis.status import Status
from fcjax.record import Floats

RECORD_LENGTHS = 10
# Where a stack surely ages, the search goes on to this many lives at the present rate.
PRESENT_LIVES, SURELY, MOST_H, MOST_ROWS = 8, 0.99, 1e6, 2_000_000
GRID_POINTS = 200  # once evenly, and once crowded near the origin
MOST_TEETH = 300  # recoveries followed one by one; as many more are picked from the rest
CHUNK_STEPS, DRAWS = 256, 1000


@dataclass(frozen=True, eq=False)
class Fan:
    """The underlying levels far ahead, without noise or transient dips."""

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


def project(
    status: Status,
    thresholds: Sequence[Threshold],
    fitted: Fitted,
    *,
    schedule: Schedule | None = None,
    least_h: float = 0.0,
    with_fan: bool = False,
    length: int | None = None,
) -> Projection:
    """Looks at least `least_h` ahead, and RECORD_LENGTHS times as far as the past is long."""
    past, schedule, row_h = status.past, schedule or status.schedule, status.past.load_h.mean()
    present_h = [
        [at_present_rate(status, limit.value, operating) for limit in thresholds]
        for operating in (False, True)
    ]
    if np.mean(status.rates.draws(DRAWS)[1] > 0) >= SURELY:
        least_h = max(least_h, min(PRESENT_LIVES * np.max(present_h, initial=0.0), MOST_H))
    reach = max(RECORD_LENGTHS * len(past), min(int(np.ceil(least_h / row_h)), MOST_ROWS))
    signal = schedule.signal(reach + 1)
    rows, drawn = _grid(signal)
    ahead_h, fans = rows * row_h, []
    for chunk, levels in _levels(status, fitted, rows, signal, length):
        if not chunk.start:
            lives, last = np.full((2, len(thresholds), levels.shape[2]), np.inf), levels[:0]
        # The previous chunk's last point comes along, for a crossing that lies between the two.
        times_h = ahead_h[chunk.start - len(last) : chunk.stop]
        joined, last = np.concatenate([last, levels]), levels[-1:]
        for kind, index in np.ndindex(lives.shape[:2]):
            margins = status.sign * (joined[:, kind] - thresholds[index].value)
            lives[kind, index] = np.minimum(lives[kind, index], first_crossings(times_h, margins))
        if with_fan:
            fans.append(np.quantile(levels[drawn[chunk]], QUANTILES, axis=2))
        elif np.isfinite(lives).all():
            break

    fan = None
    if with_fan:
        bands = np.concatenate([each for each in fans if each.size], axis=1)
        if past.target in ("voltage", "power"):
            bands = bands.clip(min=0)
        time_h = schedule.as_of_h + rows[drawn] * past.step_h / schedule.duty
        fan = Fan(time_h, ahead_h[drawn], operating=bands[..., 1], recovered=bands[..., 0])
    recovered, operating = (
        tuple(map(life_from, thresholds, *pair)) for pair in zip(lives, present_h, strict=True)
    )
    return Projection(float(ahead_h[-1]), operating, recovered, fan)


def _lasting_rates(status: Status) -> tuple[Floats, Floats]:
    """Draws of the recovered level now, and of the rate that is to go on from it.

    Ageing that a whole record makes sure of does not stop for good because its last weeks leave
    a pause open. The model already allows for slowing.
    """
    recovered, per_h = status.rates.draws(DRAWS)
    sure_h = min(status.rates.irreversible.low, status.rates.present.per_h)
    return recovered, np.maximum(per_h, sure_h / 2) if sure_h > 0 else per_h


def _levels(
    status: Status, fitted: Fitted, rows: np.ndarray, signal: np.ndarray, length: int | None
) -> Iterator[tuple[slice, Floats]]:
    """The recovered and operating levels [rows, 2, paths], a chunk at a time.

    The model gives the shape of what is to come. The recovered level and its lasting slope are
    drawn from the rates' posterior, so that a life never contradicts the rate beside it.
    """
    model, past, rates = fitted.forecaster, status.past, status.rates
    if not model.levels:
        raise UserError(
            "Remaining life needs a model with `levels`, and this one has none. Leave `fitted` "
            f"out, or blend it with {LIFE_MODEL}."
        )
    begin, advance = (compiled(function, model.traceable) for function in model.levels)
    complete = [each.time_h for each in rates.recoveries if each.complete]
    options = {"scaling": fitted.scaling, "length": length or padded_length(len(past)), "least": 1}
    known = prepare(past, status.schedule.as_of_h, complete, **options)  # type: ignore[arg-type]
    key, rng = keys(fitted.seed)[1], np.random.default_rng(fitted.seed)
    recovered, per_h = _lasting_rates(status)
    # With no recovery to come, what is reversible stays lost, and the overall rate goes on.
    rates_h = [per_h]
    if never_recovers(status) and not signal.any():
        rates_h.append(per_h + np.maximum(rates.overall.per_h - per_h, 0) * rng.uniform(size=DRAWS))
    per_row = -status.sign * past.load_h.mean() / fitted.scaling.scale
    runs = tuple(begin(key, fitted.state, known.history, np.float32(per_row * r)) for r in rates_h)

    steps = np.array([np.diff(rows, prepend=-1), signal[rows]], np.float32)
    steps = np.pad(steps, [(0, 0), (0, CHUNK_STEPS)])  # a step of no length changes nothing
    for start in range(0, len(rows), CHUNK_STEPS):
        chunk, chunk_key = slice(start, start + CHUNK_STEPS), jax.random.fold_in(key, start)
        runs, found = zip(*(advance(chunk_key, run, *steps[:, chunk]) for run in runs), strict=True)
        both = np.stack([np.asarray(found[0])[:, 0], np.asarray(found[-1])[:, 1]], axis=1)
        levels = known.to_unit(both[: len(rows[chunk])])
        if not start:
            shift = np.zeros(levels.shape[1:])
            shift[0] = np.resize(recovered, len(shift[0])) - levels[0, 0]
            # A model takes a collapse for a dip that will pass. It is loss until it has.
            if any(finding.kind == "collapse" for finding in past.findings):
                shift[1] = rates.operating_now - np.median(levels[0, 1])
        yield chunk, levels + shift


def _grid(signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which levels are worked out, and which of those the fan keeps.

    The operating level is lowest just before a recovery, so every tooth that is kept has that row.
    """
    reach, recoveries = len(signal) - 1, np.flatnonzero(signal)
    smooth = np.round([np.linspace(0, reach, GRID_POINTS), np.geomspace(1, reach, GRID_POINTS)])
    if len(recoveries) <= 2 * MOST_TEETH:
        rows = np.unique(np.r_[smooth.ravel(), recoveries, (recoveries - 1).clip(0)].astype(int))
        return rows, np.ones(len(rows), bool)
    far = np.geomspace(MOST_TEETH, len(recoveries) - 2, MOST_TEETH).astype(int)
    teeth = np.r_[np.arange(MOST_TEETH), far]
    lowest = np.append(recoveries[teeth + 1], recoveries[0]).clip(1) - 1
    rows = np.unique(np.r_[0, recoveries[teeth], lowest])
    return rows, np.isin(rows, lowest)  # too many teeth to draw: the fan follows their lower edge
