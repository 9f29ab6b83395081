"""What the fitted model says of each recovery, each shift, the break-in, and its own misfit."""

import itertools

import numpy as np

from fcjax.ageing.events import LevelShift
from fcjax.ageing.posterior import Fit
from fcjax.ageing.result import Rate, Recovery
from fcjax.ageing.series import MIN_POINTS
from fcjax.ageing.transients import LONGEST_DIP_H
from fcjax.data.loss_terms import LASTING, Design, Points
from fcjax.data.record import Record

# A quicker gain is a warm-up, and a smaller share of the level is of no account.
MIN_BREAK_IN_H, MIN_BREAK_IN_SHARE, MIN_SHIFT_SHARE = 4.0, 0.003, 0.002
SETTLED = 3  # time constants: a break-in or a healing is over once 95 % of it is done
CLEARLY = 4.0  # standard deviations
FEW_SHIFTS = 3  # where more stay, they may be how this stack ages
NOTABLE_MISFIT = 0.3  # of the loss over the record


def clock_h(past: Record, operating_h: float) -> float:
    ahead_h = max(operating_h - past.operating_h[-1], 0.0)
    return past.on_grid(float(np.interp(operating_h, past.operating_h, past.time_h)) + ahead_h)


def recoveries_in(past: Record, fit: Fit) -> tuple[tuple[Recovery, ...], Rate | None]:
    """Each recovery, and the reversible rate."""
    series, stops, choice = fit.series, fit.series.stops, fit.choice
    if not len(stops.rows):
        return (), None
    sides = [Points(stops.operating_h, np.arange(len(stops.rows)) + side) for side in (0, 1)]
    before, after = (Design(fit.shape, side).of("reversible") for side in sides)
    rest = fit.part(*LASTING, "shifts", "break_in", at=sides[0])
    rest += np.interp(stops.operating_h, series.points.hours, fit.wander) * (not fit.noise.cleared)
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


def shifts_in(past: Record, fit: Fit) -> tuple[LevelShift, ...]:
    """Those that are large enough to tell of, and no mere dip. A way back is part of its shift."""
    series, shifts, sizes = fit.series, fit.choice.shifts, fit.draws[fit.design.terms == "shifts"]
    found: dict[float, LevelShift] = {}
    onsets_h = np.unique([shift.onset_h for shift in shifts])
    # A step that falls inside a reading shows on both sides of it.
    firsts_h = onsets_h[np.diff(onsets_h, prepend=-np.inf) > 2 * series.gap_h].tolist()
    for onset_h, next_h in itertools.pairwise([*firsts_h, np.inf]):
        own = {at: shift for at, shift in enumerate(shifts) if onset_h <= shift.onset_h < next_h}
        draws = series.scale * sizes[list(own)].sum(axis=0)
        left = series.scale * sum(sizes[at].mean() for at, shift in own.items() if shift.stays)
        least = max(MIN_SHIFT_SHARE * abs(series.centre), CLEARLY * draws.std())
        if max(abs(draws.mean()), abs(left)) < least:
            continue
        if undone := [h for h, other in found.items() if abs(other.left + left) < abs(left) / 3]:
            found[undone[-1]] = found[undone[-1]]._replace(left=0.0, lasts_h=onset_h - undone[-1])
            continue
        lasts_h = max(min(SETTLED * s.healing_h, s.cleared_h - onset_h) for s in own.values())
        time_h, ramp_h = (
            clock_h(past, onset_h + past.step_h / 2),
            max(s.ramp_h for s in own.values()),
        )
        found[onset_h] = LevelShift(time_h, float(draws.mean()), float(left), ramp_h, lasts_h)
    return tuple(shift for shift in found.values() if shift.lasts_h > LONGEST_DIP_H)


def break_in_of(past: Record, fit: Fit) -> tuple[float | None, float | None]:
    """When it ends on the log's clock, and what it gains."""
    series, constant_h = fit.series, fit.choice.break_in_h
    if not constant_h or constant_h < MIN_BREAK_IN_H:
        return None, None
    gain = series.scale * float(np.median(fit.design.of("break_in")[0] @ fit.draws))
    if gain < MIN_BREAK_IN_SHARE * abs(series.centre):
        return None, None
    return clock_h(past, series.points.hours[0] + SETTLED * constant_h), gain


def misfit_in(past: Record, fit: Fit) -> tuple[float, float, float] | None:
    """From when, until when and how far the level moved most with no cause, if that is notable."""
    series, (hours, residuals) = fit.series, fit.blocks
    # Wander that recoveries clear is reversible loss.
    strayed = fit.part("drift", at=series.at(hours)) + residuals * (not fit.noise.cleared)
    if crowded := sum(shift.stays for shift in fit.choice.shifts) > FEW_SHIFTS:
        strayed += fit.part("shifts", at=series.at(hours))
    lost = abs(np.median(fit.slope("ageing", "starts"))) * series.span_h
    least = max(NOTABLE_MISFIT * lost, 2 * MIN_SHIFT_SHARE * abs(series.centre) / series.scale)
    if len(series) < 2 * MIN_POINTS or not (crowded or np.ptp(strayed) > least):
        return None
    first, last = sorted([strayed.argmin(), strayed.argmax()])
    move = series.scale * float(strayed[last] - strayed[first])
    return clock_h(past, hours[first]), clock_h(past, hours[last]), move
