"""Fits the model of a stack's past, and reads the rates and levels off it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fcjax.ageing.cells import compare_cells
from fcjax.ageing.events import LevelShift, find_events
from fcjax.ageing.paths import DRAWS
from fcjax.ageing.posterior import Fit, fit_past
from fcjax.ageing.priors import GivenPriors, priors_for
from fcjax.ageing.result import Estimate, Rate, Rates, Recovery
from fcjax.ageing.series import LONGEST_DIP_H, MIN_POINTS, LossSeries, series_of
from fcjax.ageing.standing import losses_of, posterior_of
from fcjax.blocks.arrays import Floats
from fcjax.blocks.threads import one_blas_thread
from fcjax.data.loss_terms import LASTING, Design, Points
from fcjax.data.quantities import cell_uv_factor
from fcjax.data.record import Record

# A change of rate is worth a remark when it is this likely to exceed this share of the rate.
LIKELY, NOTABLE_CHANGE = 0.7, 0.25
FIRST_HOURS = 5.0  # a later first reading does not give the initial level
NOTABLE_CHANCE = 0.1  # that some of the fall is reversible
RATE_POINTS = 100  # at which the course of the rate is read
# A quicker gain is a warm-up, and a smaller share of the level is of no account.
MIN_BREAK_IN_H, MIN_BREAK_IN_SHARE, MIN_SHIFT_SHARE = 4.0, 0.003, 0.002
SETTLED = 3  # time constants: a break-in or a healing is over once 95 % of it is done
SHIFT_SIGMAS = 4.0  # the standard deviations by which a reported shift differs from zero


@one_blas_thread()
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
    average, present, share, _, overall = losses = losses_of(fit)

    def rate(draws: Floats) -> Rate:
        return Rate.of(series.in_unit(draws))

    early, late = (slope("ageing", "starts", since=s, until=s + 0.5) for s in (0, 0.5))
    irreversible, present, early, late = (1 - share) * np.array([average, present, early, late])
    constant, changed_h, before = not _differ(irreversible, present), None, None
    if not constant and not _as_planned(fit, average):
        changed_h, earlier = _change_of_rate(fit, average)
        changed_h, before = clock_h(past, changed_h), rate((1 - share) * earlier)

    recoveries, reversible = _recoveries(past, fit)
    break_in_end_h, break_in_gain = _break_in(past, fit)
    level = _recovered_level(past, fit, float(np.median(share * average)), early, present)
    level[events.collapse_row :] = pd.Series(past.values).ffill()[events.collapse_row :]
    late_start = series.points.hours[0] > max(FIRST_HOURS, 2 * series.gap_h)
    factor, halves = cell_uv_factor(past), len(series) >= MIN_POINTS // 2
    cells = compare_cells(past, series.rows, factor and factor * rate(irreversible).per_h)
    per_start = scale * fit.coefficients("starts") / max(series.starts[-1], 1)
    return Rates(
        irreversible=rate(irreversible),
        reversible=reversible,
        overall=rate(overall),
        present=rate(present),
        per_start=Estimate.of(per_start) if per_start.size else None,
        without_starts=rate(irreversible - slope("starts")) if per_start.size else None,
        cell_uv_factor=factor,
        **vars(cells),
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
        maybe_reversible=bool(np.mean(share > 0) > NOTABLE_CHANCE),
        notes=_notes(past, series, rate(irreversible)),
        events=replace(events, stops=series.stops, shifts=_shifts(past, fit)),
        recovered_level=level,
        posterior=posterior_of(events, fit, losses, rng).first(DRAWS),
        paths=fit.paths.chosen(slice(DRAWS)),
        fit=fit,
    )


def _recovered_level(past: Record, fit: Fit, hidden: float, early: Floats, late: Floats) -> Floats:
    """The level at each row without reversible loss, some of which grows at the rate `hidden`.

    Before and after the readings, the level goes on at the `early` and the `late` rate.
    """
    series, hours = fit.series, fit.series.points.hours
    staying = fit.design.terms != "shifts"
    staying[~staying] = [shift.stays for shift in fit.choice.shifts]
    level = fit.design.of(*LASTING, "shifts") @ (staying * fit.mean)
    level += (0.0 if fit.noise.resets else fit.wander) - hidden * hours
    beyond_h = past.read_h - past.read_h.clip(hours[0], hours[-1])
    beyond = beyond_h * np.where(beyond_h < 0, np.median(early), np.median(late))
    return series.value(np.interp(past.read_h, hours, level) + beyond)


def _differ(whole: Floats, present: Floats) -> bool:
    """Whether two rates likely differ by a notable share, or have disjoint intervals."""
    first, now = Rate.of(whole), Rate.of(present)
    gap = np.sign(now.per_h - first.per_h) * (present - whole)
    notable = np.mean(gap > NOTABLE_CHANGE * abs(first.per_h)) > LIKELY
    return bool(notable or now.low > first.high or now.high < first.low)


def _as_planned(fit: Fit, average: Floats) -> bool:
    """Whether the changes that the user made account for the change of rate."""
    planned = fit.design.terms == "change_rates"
    in_average = fit.series.slope_weights() @ fit.design.columns[:, planned] @ fit.draws[planned]
    in_present = fit.draws[planned].sum(axis=0) / fit.shape.span_h
    return not _differ(average - in_average, fit.present_rate - in_present)


def _change_of_rate(fit: Fit, average: Floats) -> tuple[float, Floats]:
    """The hour at which the rate last crossed its `average`, and draws of the rate until then."""
    hours = np.linspace(fit.shape.first_h, fit.shape.first_h + fit.shape.span_h, RATE_POINTS)
    loss = Design(fit.shape, fit.series.at(hours)).of("ageing", "starts") @ fit.draws
    way = np.sign(np.median(average) - np.median(fit.present_rate))
    # The loss beyond the whole record's line grows for as long as the earlier rate holds.
    beyond = way * (np.median(loss - loss[0], axis=1) - np.median(average) * hours)
    end = 1 + int(np.argmax((beyond - np.minimum.accumulate(beyond))[1:]))
    start = int(np.argmin(beyond[:end]))
    return float(hours[end]), (loss[end] - loss[start]) / (hours[end] - hours[start])


def _notes(past: Record, series: LossSeries, irreversible: Rate) -> tuple[str, ...]:
    """Sentences on what the record cannot show, and on the sign of the rates."""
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


def clock_h(past: Record, operating_h: float) -> float:
    """The time on the log's clock at which the stack has run for `operating_h`."""
    ahead_h = max(operating_h - past.operating_h[-1], 0.0)
    return past.on_grid(float(np.interp(operating_h, past.operating_h, past.time_h)) + ahead_h)


def _recoveries(past: Record, fit: Fit) -> tuple[tuple[Recovery, ...], Rate | None]:
    """The fitted levels around each recovery, and what recoveries gave back per hour run."""
    series, stops, choice = fit.series, fit.series.stops, fit.choice
    if not len(stops.rows):
        return (), None
    sides = [Points(stops.operating_h, np.arange(len(stops.rows)) + side) for side in (0, 1)]
    before, after = (Design(fit.shape, side).of("reversible") for side in sides)
    rest = fit.part(*LASTING, "shifts", "break_in", at=sides[0])
    if not fit.noise.resets:
        rest += np.interp(stops.operating_h, series.points.hours, fit.wander)
    low, high = (series.value(rest + side @ fit.mean) for side in (before, after))
    shown = series.rows[np.searchsorted(series.rows, stops.rows)]
    listed = np.flatnonzero(stops.recovery)
    recoveries = tuple(
        Recovery(
            time_h=float(past.time_h[shown[at]]),
            operating_h=float(past.operating_h[shown[at]]),
            level_before=float(low[at]),
            level_after=float(high[at]),
            given_back=float(series.sign * (high[at] - low[at])),
            complete=bool(choice.full[at] or not choice.recovers),
        )
        for at in listed
    )
    if len(listed) < 2 or not choice.recovers:
        return recoveries, None
    given_back = (before - after)[: listed[-1] + 1].sum(axis=0) @ fit.draws
    hours = recoveries[-1].operating_h - past.operating_h[series.rows[0]]
    return recoveries, Rate.of(series.scale * given_back / hours)


def _shifts(past: Record, fit: Fit) -> tuple[LevelShift, ...]:
    """The fitted shifts that are large and outlast a dip. One that undoes another ends it."""
    series, shifts, sizes = fit.series, fit.choice.shifts, fit.coefficients("shifts")
    found: dict[float, LevelShift] = {}
    onsets_h = np.unique([shift.onset_h for shift in shifts])
    # A step that falls inside a reading shows on both sides of it.
    firsts_h = onsets_h[np.diff(onsets_h, prepend=-np.inf) > 2 * series.gap_h].tolist()
    for onset_h, next_h in itertools.pairwise([*firsts_h, np.inf]):
        own = {at: shift for at, shift in enumerate(shifts) if onset_h <= shift.onset_h < next_h}
        draws = series.scale * sizes[list(own)].sum(axis=0)
        left = series.scale * sum(sizes[at].mean() for at, shift in own.items() if shift.stays)
        least = max(MIN_SHIFT_SHARE * abs(series.centre), SHIFT_SIGMAS * draws.std())
        if max(abs(draws.mean()), abs(left)) < least:
            continue
        if undone := [h for h, other in found.items() if abs(other.left + left) < abs(left) / 3]:
            found[undone[-1]] = found[undone[-1]]._replace(left=0.0, lasts_h=onset_h - undone[-1])
            continue
        lasts_h = max(min(SETTLED * s.healing_h, s.cleared_h - onset_h) for s in own.values())
        time_h = clock_h(past, onset_h + past.step_h / 2)
        ramp_h = max(s.ramp_h for s in own.values())
        found[onset_h] = LevelShift(time_h, float(draws.mean()), float(left), ramp_h, lasts_h)
    return tuple(shift for shift in found.values() if shift.lasts_h > LONGEST_DIP_H)


def _break_in(past: Record, fit: Fit) -> tuple[float | None, float | None]:
    """When the break-in ends on the log's clock, and its gain. None where it is negligible."""
    series, constant_h = fit.series, fit.choice.break_in_h
    if not constant_h or constant_h < MIN_BREAK_IN_H:
        return None, None
    gain = series.scale * float(np.median(fit.design.of("break_in")[0] @ fit.draws))
    if gain < MIN_BREAK_IN_SHARE * abs(series.centre):
        return None, None
    return clock_h(past, series.points.hours[0] + SETTLED * constant_h), gain
