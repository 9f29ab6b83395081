"""Reads the rates and levels off the fitted model."""

from collections.abc import Sequence

import numpy as np

from fcjax.ageing.cells import compare_cells
from fcjax.ageing.events import break_in_of, clock_h, collapse_loss, recoveries_in
from fcjax.ageing.model import BREAK_IN, DRAWS, IRREVERSIBLE, REVERSIBLE, fit_model
from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.ageing.series import MIN_POINTS, Points, Series, series_of
from fcjax.ageing.units import cell_uv_factor
from fcjax.ageing.unseen import chance_of_unseen_loss, unseen_shares
from fcjax.record import Floats, Record

PRESENT_SHARE = 0.25  # the present rate is that of this newest share of the record
# A change of rate is worth a remark when it is this likely to exceed this share of the rate.
LIKELY, NOTABLE_CHANGE = 0.6, 0.5
FIRST_HOURS = 5.0  # a later first reading does not give the initial level
NOTABLE_CHANCE = 0.1


def degradation_rates(past: Record, recoveries_h: Sequence[float] | Floats) -> Rates:
    """The rates of loss that a record shows, from a model of its ageing and its recoveries.

    Args:
        past: The record. Cut it with `Record.before` to see what was known at an earlier hour.
        recoveries_h: The hour of the first reading after each recovery, as `detect_recoveries`
            gives them. Those outside the record are ignored.

    Returns:
        The `irreversible`, `reversible`, `overall` and `present` rates with 90 % intervals, the
        loss `per_start`, each cell's rate, and the levels now. A loss is positive.

    Raises:
        UserError: With fewer than four readings.

    >>> from fcjax import simulate_stack
    >>> record, truth = simulate_stack(2000, rate_uv_per_h=25)
    >>> rates = degradation_rates(record, truth.recoveries_h)
    >>> round(rates.irreversible.times(rates.cell_uv_factor).per_h)
    25
    """
    rng = np.random.default_rng(0)
    series = series_of(past, recoveries_h)
    fit = fit_model(series, rng)
    model, points, scale = fit.model, series.points, series.scale
    trend, passing = model.columns(points, IRREVERSIBLE), model.columns(points, REVERSIBLE)

    def slope(columns: Floats, since: float = 0.0, until: float = 1.0) -> Floats:
        return scale * _slope_weights(series, since, until) @ columns @ fit.draws

    chance = chance_of_unseen_loss(model)
    fall = slope(trend)
    unseen = unseen_shares(chance, DRAWS, rng) * (fall > 0)
    irreversible, present = (
        (1 - unseen) * each for each in (fall, slope(trend, 1 - PRESENT_SHARE))
    )
    early, late = ((1 - unseen) * slope(trend, *half) for half in ((0, 0.5), (0.5, 1)))
    constant = not _differ(early, late) and not _differ(early, present)

    end = Points(np.array([series.end_h]), np.array([len(series.stops.rows)]))
    shift = fit.lasting(end.hours, reversible=False)[0] + collapse_loss(past, fit)
    hidden = unseen * fall / scale
    recovered = (model.columns(end, IRREVERSIBLE) @ fit.draws)[0] + shift - hidden * series.end_h
    mean = fit.draws.mean(axis=1)
    operating = (model.columns(end, IRREVERSIBLE + REVERSIBLE + BREAK_IN) @ mean)[0] + shift
    operating += fit.lasting(end.hours, reversible=True)[0]
    # A recovery does no harm, whatever a poor fit says.
    recovered -= max(np.median(recovered) - operating, 0.0)
    level = trend @ mean + fit.lasting(points.hours, reversible=False)
    level -= np.median(hidden) * points.hours
    row_h = past.operating_h + past.load_h / 2
    beyond_h = row_h - row_h.clip(points.hours[0], points.hours[-1])
    rate_beyond = np.where(beyond_h < 0, np.median(early), np.median(present)) / scale
    level = series.value(np.interp(row_h, points.hours, level) + rate_beyond * beyond_h)

    recoveries, reversible, deepest = recoveries_in(past, fit)
    break_in_end_h, break_in_gain = break_in_of(past, fit)
    late_start = points.hours[0] > max(FIRST_HOURS, 2 * series.gap_h)
    factor, rate = cell_uv_factor(past), Rate.of(irreversible)
    cells = compare_cells(past, series.rows, factor and factor * rate.per_h)
    by_starts = model.columns(points, ("starts",))
    per_start = scale * by_starts[-1] @ fit.draws / max(series.starts[points.stretch[-1]], 1)
    missed = np.interp(points.hours, fit.wander_h, fit.wander)
    halves = len(series) >= MIN_POINTS // 2
    return Rates(
        irreversible=rate,
        reversible=reversible,
        overall=Rate.of(slope(trend + passing) + scale * _slope_weights(series, 0, 1) @ missed),
        present=Rate.of(present),
        per_start=Estimate.of(per_start) if model.with_starts else None,
        without_starts=Rate.of(irreversible - slope(by_starts)) if model.with_starts else None,
        cell_uv_factor=factor,
        cell_uv_per_h=cells.uv_per_h,
        weakest_cell=cells.weakest,
        fastest_cell=cells.fastest,
        recoveries=recoveries,
        constant=constant,
        early=Rate.of(early) if halves else None,
        late=Rate.of(late) if halves else None,
        changed_h=None if constant else clock_h(past, _sharpest_bend_h(series, trend @ mean)),
        break_in_end_h=break_in_end_h,
        break_in_gain=break_in_gain,
        initial=float(level[0]) if break_in_gain or late_start else None,
        recovered_now=float(series.value(np.median(recovered))),
        operating_now=float(series.value(operating)),
        deepest_reversible=scale * max(deepest or float(operating - np.median(recovered)), 0.0),
        maybe_reversible=chance > NOTABLE_CHANCE,
        operating_h=series.end_h,
        notes=_notes(past, series, rate),
        recovered_level=level,
        posterior=np.array([series.value(recovered), present]),
    )


def _slope_weights(series: Series, since: float, until: float) -> Floats:
    """What gives the least-squares slope over a share of the record, of two points at least."""
    hours = series.points.hours
    first, last = np.searchsorted(hours, hours[0] + series.span_h * np.array([since, until]))
    counts = np.zeros(len(hours))
    within = slice(min(first, np.searchsorted(hours, hours[-1]) - 1), last + 1)
    counts[within] = series.counts[within]
    centred = hours - np.average(hours, weights=counts)
    return counts * centred / (counts @ centred**2)


def _differ(early: Floats, late: Floats) -> bool:
    notable = NOTABLE_CHANGE * abs(np.median(early + late)) / 2 + 1e-6 * np.std(early)
    return bool(max(np.mean(late - early > notable), np.mean(early - late > notable)) > LIKELY)


def _sharpest_bend_h(series: Series, loss: Floats) -> float:
    """Where the loss lies furthest from the chord between its ends."""
    hours = series.points.hours
    chord = np.interp(hours, hours[[0, -1]], loss[[0, -1]])
    return float(hours[np.abs(loss - chord).argmax()])


def _notes(past: Record, series: Series, irreversible: Rate) -> tuple[str, ...]:
    notes = []
    if (recoveries := series.stops.recovery.sum()) < 2:
        notes.append(
            f"The record has {'one recovery' if recoveries else 'no recoveries'}, and it takes "
            "two to measure the reversible rate."
        )
    if irreversible.high < 0:
        notes.append("The stack is improving, so its rate of loss is negative.")
    elif irreversible.low <= 0:
        notes.append("The irreversible rate cannot be told from zero.")
    if series.sign < 0:
        notes.append(f"{past.target} rises as the stack ages, so a rise counts as a loss.")
    return tuple(notes)
