"""What the fitted model says of a record's recoveries, its break-in and its collapse."""

import numpy as np

from fcjax.ageing.model import BREAK_IN, IRREVERSIBLE, REVERSIBLE, Fit
from fcjax.ageing.result import Rate, Recovery
from fcjax.ageing.series import Points, collapse_row
from fcjax.record import Record

# A quicker gain is a warm-up, and a smaller share of the level is of no account.
MIN_BREAK_IN_H, MIN_BREAK_IN_SHARE = 4.0, 0.003
BREAK_IN_CONSTANTS = 3  # it is over once 95 % is gained


def clock_h(past: Record, operating_h: float) -> float:
    ahead_h = max(operating_h - past.operating_h[-1], 0.0)
    return past.on_grid(float(np.interp(operating_h, past.operating_h, past.time_h)) + ahead_h)


def collapse_loss(past: Record, fit: Fit) -> float:
    """How much more the stack has lost now than before its collapse."""
    series, since = fit.model.series, past.values[collapse_row(past) :]
    since = since[np.isfinite(since)]
    if not len(since):
        return 0.0
    before = series.value(np.median(series.loss[-3:], keepdims=True))[0]
    return float(series.sign * (before - since[-1]) / series.scale)


def recoveries_in(past: Record, fit: Fit) -> tuple[tuple[Recovery, ...], Rate | None, float | None]:
    """Each recovery, the reversible rate, and the loss that a full one usually finds."""
    model, series = fit.model, fit.model.series
    stops, full, mean = series.stops, model.shape.returns.full, fit.draws.mean(axis=1)
    if not len(stops.rows):
        return (), None, None
    sides = [Points(stops.operating_h, np.arange(len(full)) + side) for side in (0, 1)]
    before, after = (model.columns(side, REVERSIBLE) for side in sides)
    rest = model.columns(sides[0], IRREVERSIBLE + BREAK_IN) @ mean
    rest += fit.lasting(stops.operating_h, reversible=False)
    low, high = (series.value(rest + side @ mean) for side in (before, after))
    shown = series.rows[np.searchsorted(series.rows, stops.rows)]
    listed = np.flatnonzero(stops.recovery)
    recoveries = tuple(
        Recovery(
            time_h=float(past.time_h[shown[at]]),
            operating_h=float(past.operating_h[shown[at]]),
            level_before=float(low[at]),
            level_after=float(high[at]),
            given_back=float(series.sign * (high[at] - low[at])),
            complete=bool(full[at] or not model.shape.returns.any),
        )
        for at in listed
    )
    deepest = float(np.median(before[full] @ mean)) if full.any() else None
    if len(listed) < 2 or not model.shape.returns.any:
        return recoveries, None, deepest
    given_back = (before - after)[: listed[-1] + 1].sum(axis=0) @ fit.draws
    hours = recoveries[-1].operating_h - past.operating_h[series.rows[0]]
    return recoveries, Rate.of(series.scale * given_back / hours), deepest


def break_in_of(past: Record, fit: Fit) -> tuple[float | None, float | None]:
    """When it ends on the log's clock, and what it gains."""
    model, series = fit.model, fit.model.series
    constant_h = model.shape.break_in_h
    if not constant_h or constant_h < MIN_BREAK_IN_H:
        return None, None
    first = Points(series.points.hours[:1], series.points.stretch[:1])
    gain = series.scale * float(np.median(model.columns(first, BREAK_IN) @ fit.draws))
    if gain < MIN_BREAK_IN_SHARE * abs(series.centre):
        return None, None
    return clock_h(past, first.hours[0] + BREAK_IN_CONSTANTS * constant_h), gain
