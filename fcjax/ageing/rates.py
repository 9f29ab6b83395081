"""Fits the model of a stack's past, and reads the rates and levels off it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fcjax.ageing.cells import compare_cells
from fcjax.ageing.episodes import break_in_of, clock_h, misfit_in, recoveries_in, shifts_in
from fcjax.ageing.events import find_events
from fcjax.ageing.paths import DRAWS
from fcjax.ageing.posterior import Fit, fit_past
from fcjax.ageing.priors import GivenPriors, priors_for
from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.ageing.series import MIN_POINTS, LossSeries, series_of
from fcjax.ageing.standing import losses_of, posterior_of
from fcjax.blocks.arrays import Floats
from fcjax.data.loss_terms import LASTING, Design
from fcjax.data.quantities import cell_uv_factor
from fcjax.data.record import Record

# A change of rate is worth a remark when it is this likely to exceed this share of the rate.
LIKELY, NOTABLE_CHANGE = 0.7, 0.25
FIRST_HOURS = 5.0  # a later first reading does not give the initial level
NOTABLE_CHANCE = 0.1
RATE_POINTS = 100  # at which the course of the rate is read


def degradation_rates(
    past: Record,
    recoveries_h: Sequence[float] | Floats,
    priors: GivenPriors = None,
    given: bool = False,
    changes_h: Sequence[float] = (),
) -> Rates:
    """The rates of loss that a record shows, from the model of its past.

    Args:
        past: The record. Cut it with `Record.before` to see what was known at an earlier hour.
            Where the stack was replaced, the answer is about the newest one.
        recoveries_h: The hour of the first reading after each recovery, as `detect_recoveries`
            gives them. Those outside the record are ignored.
        priors: What is believed before the record is read: `AgeingPriors`, or only a prior over
            paths, which may be a shipped one's name or a file.
        given: Whether the recoveries are known for sure. Otherwise one may turn out to be a shift,
            or a change of stack that no cells show.
        changes_h: When something was changed on purpose. The level and the rate may change there.

    Returns:
        The `irreversible`, `reversible`, `overall` and `present` rates with 90 % intervals, the
        loss `per_start`, each cell's rate, the `events`, and the `posterior` of the levels now.
        A loss is positive.

    Raises:
        UserError: With fewer than four readings.

    >>> from fcjax import simulate_stack
    >>> record, truth = simulate_stack(2000, rate_uv_per_h=25)
    >>> rates = degradation_rates(record, truth.recoveries_h)
    >>> round(rates.irreversible.times(rates.cell_uv_factor).per_h)
    25
    """
    rng, events = np.random.default_rng(0), find_events(past, recoveries_h, changes_h, given)
    past, fit = events.record, fit_past(series_of(events), priors_for(past, priors), given, rng)
    series, scale, slope = fit.series, fit.series.scale, fit.slope
    fall, falling, unseen, _, overall = losses = losses_of(fit)

    def rate(draws: Floats) -> Rate:
        return Rate.of(series.in_unit(draws))

    early, late = (slope("ageing", "starts", since=s, until=s + 0.5) for s in (0, 0.5))
    irreversible, present, early, late = (1 - unseen) * np.array([fall, falling, early, late])
    constant, changed_h, before = not _differ(irreversible, present), None, None
    if not constant and not _as_planned(fit, fall):
        changed_h, earlier = _change_of_rate(fit, fall)
        changed_h, before = clock_h(past, changed_h), rate((1 - unseen) * earlier)

    recoveries, reversible = recoveries_in(past, fit)
    break_in_end_h, break_in_gain = break_in_of(past, fit)
    level = _recovered_level(past, fit, float(np.median(unseen * fall)), early, present)
    level[events.collapse_row :] = pd.Series(past.values).ffill()[events.collapse_row :]
    late_start = series.points.hours[0] > max(FIRST_HOURS, 2 * series.gap_h)
    factor, halves = cell_uv_factor(past), len(series) >= MIN_POINTS // 2
    cells = compare_cells(past, series.rows, factor and factor * rate(irreversible).per_h)
    per_start = scale * fit.draws[fit.design.terms == "starts"] / max(series.starts[-1], 1)
    return Rates(
        irreversible=rate(irreversible),
        reversible=reversible,
        overall=rate(overall),
        present=rate(present),
        per_start=Estimate.of(per_start) if per_start.size else None,
        without_starts=rate(irreversible - slope("starts")) if per_start.size else None,
        cell_uv_factor=factor,
        cell_uv_per_h=cells.uv_per_h,
        cell_errors=cells.errors,
        faster_cells=cells.faster,
        weakest_cell=cells.weakest,
        fastest_cell=cells.fastest,
        recoveries=recoveries,
        full_recoveries_h=past.time_h[series.stops.rows[fit.choice.full]],
        constant=constant,
        early=rate(early) if halves else None,
        late=rate(late) if halves else None,
        changed_h=changed_h,
        before=before,
        break_in_end_h=break_in_end_h,
        break_in_gain=break_in_gain,
        initial=float(level[0]) if break_in_gain or late_start or past.other_loads else None,
        maybe_reversible=bool(np.mean(unseen > 0) > NOTABLE_CHANCE),
        misfit=misfit_in(past, fit),
        notes=_notes(past, series, rate(irreversible)),
        events=replace(events, stops=series.stops, shifts=shifts_in(past, fit)),
        recovered_level=level,
        posterior=posterior_of(events, fit, losses, rng).first(DRAWS),
        paths=fit.paths.chosen(slice(DRAWS)),
        fit=fit,
    )


def _recovered_level(past: Record, fit: Fit, hidden: float, early: Floats, late: Floats) -> Floats:
    """By row. Beyond the readings it goes on at the `early` and the `late` rate."""
    series, hours = fit.series, fit.series.points.hours
    staying = fit.design.terms != "shifts"
    staying[~staying] = [shift.stays for shift in fit.choice.shifts]
    level = fit.design.of(*LASTING, "shifts") @ (staying * fit.mean)
    level += fit.wander * (not fit.noise.cleared) - hidden * hours
    beyond_h = past.read_h - past.read_h.clip(hours[0], hours[-1])
    beyond = beyond_h * np.where(beyond_h < 0, np.median(early), np.median(late))
    return series.value(np.interp(past.read_h, hours, level) + beyond)


def _differ(whole: Floats, present: Floats) -> bool:
    """Whether the present rate is notably unlike the whole record's, or the intervals part."""
    first, now = Rate.of(whole), Rate.of(present)
    gap = np.sign(now.per_h - first.per_h) * (present - whole)
    notable = np.mean(gap > NOTABLE_CHANGE * abs(first.per_h)) > LIKELY
    return bool(notable or now.low > first.high or now.high < first.low)


def _as_planned(fit: Fit, fall: Floats) -> bool:
    """Whether the changes that the user made account for the change of rate."""
    planned = fit.design.terms == "change_rates"
    in_fall = fit.series.slope_weights() @ fit.design.columns[:, planned] @ fit.draws[planned]
    in_present = fit.draws[planned].sum(axis=0) / fit.shape.span_h
    return not _differ(fall - in_fall, fit.present_rate - in_present)


def _change_of_rate(fit: Fit, fall: Floats) -> tuple[float, Floats]:
    """When the rate last passed the whole record's, and draws of it over the spell before."""
    hours = np.linspace(fit.shape.first_h, fit.shape.first_h + fit.shape.span_h, RATE_POINTS)
    loss = Design(fit.shape, fit.series.at(hours)).of("ageing", "starts") @ fit.draws
    way = np.sign(np.median(fall) - np.median(fit.present_rate))
    # The loss beyond the whole record's line grows for as long as the earlier rate holds.
    beyond = way * (np.median(loss - loss[0], axis=1) - np.median(fall) * hours)
    end = 1 + int(np.argmax((beyond - np.minimum.accumulate(beyond))[1:]))
    start = int(np.argmin(beyond[:end]))
    return float(hours[end]), (loss[end] - loss[start]) / (hours[end] - hours[start])


def _notes(past: Record, series: LossSeries, irreversible: Rate) -> tuple[str, ...]:
    notes = []
    if (recoveries := series.stops.recovery.sum()) < 2 and not past.in_a_cycle:
        notes.append(
            f"The record has {'one recovery' if recoveries else 'no recoveries'}, and it takes "
            "two to measure the reversible rate."
        )
    notes += [
        f"After the long stop that ended at {clock_h(past, hours + past.step_h / 2):,.6g} h, the "
        "level is back to that of a new stack. With no cell voltages, a new stack cannot be told "
        "from a rest, so the rate and the life span both. If it was a rest, list it in "
        "data.recoveries; if a new stack, leave the old one out with data.exclude_h."
        for hours in series.lay_ups_h
    ]
    if irreversible.high < 0:
        notes.append("The stack is improving, so its rate of loss is negative.")
    elif irreversible.low <= 0:
        notes.append("The irreversible rate cannot be told from zero.")
    if series.sign < 0:
        notes.append(f"{past.target} rises as the stack ages, so a rise counts as a loss.")
    return tuple(notes)
