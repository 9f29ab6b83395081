"""Fits the model of a stack's past, and reads the rates and levels off it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fcjax.ageing.cells import compare_cells
from fcjax.ageing.check import checked
from fcjax.ageing.episodes import break_in_of, clock_h, recoveries_in, shifts_in
from fcjax.ageing.events import find_events
from fcjax.ageing.posterior import DRAWS, Fit, fit_past
from fcjax.ageing.present import PRESENT_SHARE, present_of
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.ageing.series import MIN_POINTS, LossSeries, series_of
from fcjax.ageing.standing import posterior_of
from fcjax.ageing.units import cell_uv_factor
from fcjax.ageing.unseen import GAIN_CHANCE, share_given_back, unseen_shares
from fcjax.record import Floats, Record

# A change of rate is worth a remark when it is this likely to exceed this share of the rate.
LIKELY, NOTABLE_CHANGE = 0.6, 0.5
FIRST_HOURS = 5.0  # a later first reading does not give the initial level
NOTABLE_CHANCE = 0.1
DUST = 1e-9  # of the level. A smaller change over the whole record is rounding


def degradation_rates(
    past: Record,
    recoveries_h: Sequence[float] | Floats,
    priors: AgeingPriors | None = None,
    given: bool = False,
    changes_h: Sequence[float] = (),
) -> Rates:
    """The rates of loss that a record shows, from the model of its past.

    Args:
        past: The record. Cut it with `Record.before` to see what was known at an earlier hour.
            Where the stack was replaced, the answer is about the newest one.
        recoveries_h: The hour of the first reading after each recovery, as `detect_recoveries`
            gives them. Those outside the record are ignored.
        priors: What is believed before the record is read.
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
    rng, priors = np.random.default_rng(0), priors or AgeingPriors()
    events = find_events(past, recoveries_h, changes_h, given)
    past, fit = events.record, fit_past(series_of(events), priors, given, rng)
    series, scale, slope = fit.series, fit.series.scale, fit.slope
    dust = DUST * abs(series.centre) / series.span_h

    def rate(draws: Floats) -> Rate:
        return Rate.of(np.where(np.abs(scale * draws) > dust, scale * draws, 0.0))

    shares = unseen_shares(fit, DRAWS, rng)
    early, late, newest = (
        slope("ageing", "starts", "drift", since=since, until=until)
        for since, until in ((0, 0.5), (0.5, 1), (1 - PRESENT_SHARE, 1))
    )
    constant = not _differ(early, late) and not _differ(early, newest)
    steady = constant and not events.changes
    fall, misfit = checked(fit, slope("ageing", "starts", "surplus"), steady, rng)
    unseen = shares * (fall > 0)
    irreversible, early, late = ((1 - unseen) * each for each in (fall, early, late))

    now = present_of(fit, priors, past.age_offset_h, rng)
    falling = now.rate + slope("starts", since=1 - PRESENT_SHARE)[: len(now.rate)]
    falling[np.abs(scale * falling) <= dust] = 0.0
    hidden = unseen_shares(fit, len(falling), rng) * (falling > 0)
    posterior = posterior_of(events, fit, now, falling, hidden, rng)

    recoveries, reversible = recoveries_in(past, fit)
    break_in_end_h, break_in_gain = break_in_of(past, fit)
    level = _recovered_level(past, fit, float(np.median(unseen * fall)), early, now.rate)
    late_start = series.points.hours[0] > max(FIRST_HOURS, 2 * series.gap_h)
    factor, halves = cell_uv_factor(past), len(series) >= MIN_POINTS // 2
    cells = compare_cells(past, series.rows, factor and factor * rate(irreversible).per_h)
    per_start = scale * fit.draws[fit.design.terms == "starts"] / max(series.starts[-1], 1)
    overall = (
        slope("ageing", "starts", "surplus", "reversible") + series.slope_weights() @ fit.wander
    )
    if share_given_back(fit):
        overall += slope("shifts") * (rng.uniform(size=DRAWS) < GAIN_CHANCE)
    return Rates(
        irreversible=rate(irreversible),
        reversible=reversible,
        overall=rate(overall),
        present=rate(posterior.rate / scale),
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
        changed_h=None if constant or _as_planned(fit) else clock_h(past, _sharpest_bend_h(fit)),
        break_in_end_h=break_in_end_h,
        break_in_gain=break_in_gain,
        initial=float(level[0]) if break_in_gain or late_start or past.other_loads else None,
        maybe_reversible=bool(np.mean(shares > 0) > NOTABLE_CHANCE),
        misfit=misfit
        and (clock_h(past, misfit.from_h), clock_h(past, misfit.to_h), scale * misfit.move),
        notes=_notes(past, series, rate(irreversible)),
        events=replace(events, stops=series.stops, shifts=shifts_in(past, fit)),
        recovered_level=level,
        posterior=posterior,
        paths=now.paths,
        fit=fit,
    )


def _recovered_level(past: Record, fit: Fit, hidden: float, early: Floats, late: Floats) -> Floats:
    """By row. Beyond the readings it goes on at the `early` and the `late` rate."""
    series, hours = fit.series, fit.series.points.hours
    staying = fit.design.terms != "shifts"
    staying[~staying] = [shift.stays for shift in fit.choice.shifts]
    level = fit.design.of("ageing", "starts", "shifts", "changes", "drift", "surplus") @ (
        staying * fit.mean
    )
    level += fit.wander * (not fit.noise.cleared) - hidden * hours
    beyond_h = past.read_h - past.read_h.clip(hours[0], hours[-1])
    beyond = beyond_h * np.where(beyond_h < 0, np.median(early), np.median(late))
    return series.value(np.interp(past.read_h, hours, level) + beyond)


def _differ(early: Floats, late: Floats) -> bool:
    notable = NOTABLE_CHANGE * abs(np.median(early + late)) / 2 + 1e-6 * np.std(early)
    return bool(max(np.mean(late - early > notable), np.mean(early - late > notable)) > LIKELY)


def _sharpest_bend_h(fit: Fit) -> float:
    """Where the loss lies furthest from the chord between its ends."""
    hours, loss = fit.series.points.hours, fit.part("ageing", "starts", "drift")
    chord = np.interp(hours, hours[[0, -1]], loss[[0, -1]])
    return float(hours[np.abs(loss - chord).argmax()])


def _as_planned(fit: Fit) -> bool:
    """Whether the changes that the user made account for the change of rate."""
    own = fit.design.of("ageing", "starts", "drift") * (fit.design.terms != "change_rates")
    halves = (fit.series.slope_weights(*half) @ own @ fit.draws for half in ((0, 0.5), (0.5, 1)))
    return bool(len(fit.series.changes_h)) and not _differ(*halves)


def _notes(past: Record, series: LossSeries, irreversible: Rate) -> tuple[str, ...]:
    notes = []
    if (recoveries := series.stops.recovery.sum()) < 2 and not past.in_a_cycle:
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
