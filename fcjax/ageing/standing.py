"""Where the stack stands now: its levels, its rate, and the reversible loss that will build up.

What no record can show keeps its prior chance here: whether a past bend or a run of shifts was
ageing, how much of a fall that has met no recovery is reversible, and whether a shift will stay.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fcjax.ageing.choices import THOROUGH_REST_H
from fcjax.ageing.events import Events
from fcjax.ageing.paths import TRAITS, evenly
from fcjax.ageing.posterior import DRAWS, Fit
from fcjax.ageing.result import Posterior
from fcjax.ageing.series import MIN_POINTS
from fcjax.ageing.transients import LONGEST_DIP_H
from fcjax.blocks.arrays import Floats
from fcjax.data import loss_terms as terms
from fcjax.data.loss_terms import LASTING, Design, Points

BUILD_UP = np.r_[0, np.geomspace(0.01, 3, 22), 1e6]  # in spacings of the recoveries
MANY_SHIFTS = 3


def _chance_of_unseen_loss(fit: Fit) -> float:
    """The prior probability that some of the steady fall would come back at a long rest."""
    series, choice, priors = fit.series, fit.choice, fit.priors
    if not series.is_output or series.in_a_cycle or series.stops.recovery.sum() >= 2:
        return 0.0
    if thorough := np.sum(choice.full & ~(series.stops.length_h < THOROUGH_REST_H)):
        return priors.unseen_after_a_recovery if thorough == 1 else 0.0
    began_fast = choice.settles or choice.break_in_h or series.stops.recovery.any()
    chance, halved_h = priors.unseen_after_settling if began_fast else priors.unseen_on_a_line
    return chance / (1 + (series.span_h / halved_h) ** 2)


def _given_back(fit: Fit) -> tuple[float, float, float]:
    """A shift up may be a recovery: the chance of that, its share of the fall, and its hour."""
    series, priors, fall = fit.series, fit.priors, fit.slope("ageing").mean()
    sizes = zip(fit.mean[fit.design.terms == "shifts"], fit.choice.shifts, strict=True)
    lay_ups, found = list(map(terms.Shift.at, series.lay_ups_h)), [(0.0, 0.0, 0.0)]
    for size, shift in sizes if fall > 0 else ():
        share, is_lone = (
            -size / fall / shift.onset_h,
            not (fit.choice.recovers or series.in_a_cycle),
        )
        if shift in lay_ups:
            found.append((priors.lay_up_is_recovery, np.clip(share, 0, 1), shift.onset_h))
        # No recovery gives back more than has been lost.
        elif is_lone and shift.stays and not shift.ramp_h and 0 < share < 1.2:
            found.append((priors.gain_is_recovery, min(share, 1.0), shift.onset_h))
    return max(found)


class Losses(NamedTuple):
    """Draws of the rates, in the units of the series."""

    fall: Floats  # over the record, for good or not
    falling: Floats  # now
    unseen: Floats  # the share of both that is reversible
    unseen_since_h: Floats  # when that began to build up
    overall: Floats


def losses_of(fit: Fit) -> Losses:
    """The rates, with each draw's own reading of what the record leaves open."""
    series, priors = fit.series, fit.priors
    *_, for_bends, for_shifts, for_unseen = evenly(DRAWS, len(TRAITS) + 3)
    fall, falling = fit.slope("ageing", "starts", "surplus"), fit.present_rate
    overall = fall + fit.slope("reversible") + series.slope_weights() @ fit.wander
    if len(series) >= MIN_POINTS:
        fall = np.where(for_bends < priors.bend_is_disturbance, _usual_rate(fit), fall)
    sizes = fit.mean[fit.design.terms == "shifts"][[s.stays for s in fit.choice.shifts]]
    if max(np.sum(sizes > 0), np.sum(sizes < 0)) >= MANY_SHIFTS:
        by_shifts = (for_shifts < priors.shifts_are_ageing) * fit.slope("shifts", "drift")
        fall, falling, overall = fall + by_shifts, falling + by_shifts, overall + by_shifts
    chance, (chance_back, back, back_h) = _chance_of_unseen_loss(fit), _given_back(fit)
    unseen = np.where(for_unseen < chance, for_unseen / (chance or 1), 0.0)
    recovered = for_unseen > 1 - chance_back
    unseen[recovered], overall = back, overall + recovered * fit.slope("shifts")
    return Losses(fall, falling, unseen * (fall > 0), recovered * back_h, overall)


def _usual_rate(fit: Fit) -> Floats:
    """The median rate of the lasting level over equal parts of the record."""
    hours, residuals = fit.blocks
    level = Design(fit.shape, fit.series.at(hours)).of("ageing", "drift") @ fit.draws
    rates = np.diff(level + residuals[:, None], axis=0) / np.maximum(np.diff(hours), 1e-9)[:, None]
    return np.median(rates, axis=0) + fit.slope("starts")


def posterior_of(events: Events, fit: Fit, losses: Losses, rng: np.random.Generator) -> Posterior:
    series, choice, unseen = fit.series, fit.choice, losses.unseen
    ends = Design(fit.shape, series.at(np.array([0, series.end_h])))
    level = ends.of(*LASTING)[-1] @ fit.draws + _collapse_loss(events, fit)
    level += fit.priors.strayed * fit.straying * rng.standard_normal(DRAWS)
    reversible = ends.of("reversible", "break_in")[-1] @ fit.draws
    if fit.noise.cleared:  # wander that recoveries clear is reversible loss
        reversible += fit.wander[-1]
    else:
        level += fit.wander[-1]
    for shift, size in zip(choice.shifts, fit.draws[ends.terms == "shifts"], strict=True):
        loss = size * shift.column(np.array(series.end_h))
        stays = _chance_of_staying(fit, shift) if shift.stays else 0.0
        stays += np.sqrt(stays * (1 - stays) / 3) * rng.uniform(-1, 1, DRAWS)
        level += stays * loss
        reversible += (1 - stays) * loss * (shift.stays or np.isinf(shift.healing_h))
    hidden = unseen * (np.diff(ends.of("ageing"), axis=0)[0] @ fit.draws)
    hidden *= 1 - losses.unseen_since_h / series.end_h
    # A recovery does no harm, whatever a poor fit says.
    hidden -= min(np.median(reversible + hidden), 0.0)

    since_h = series.end_h - np.max(series.stops.operating_h[choice.full], initial=0.0)
    uneven = max(fit.sizes.get("severity", 0.0), fit.priors.next_severity)
    return Posterior(
        sign=series.sign,
        level=series.value(level - hidden),
        rate=series.in_unit((1 - unseen) * losses.falling),
        reversible=series.scale * (reversible + hidden),
        reversible_rate=series.in_unit(unseen * losses.falling),
        severity=rng.lognormal(0, uneven, DRAWS),
        since_h=float(since_h),
        build_up_h=fit.shape.spacing_h * BUILD_UP,
        build_up=series.scale * _build_up(fit),
    )


def _chance_of_staying(fit: Fit, shift: terms.Shift) -> float:
    """One that has outlasted the usual dip, and a recovery, has come to stay."""
    series, full = fit.series, fit.choice.full
    lasted = -np.expm1(-2 * (series.end_h - shift.onset_h) / LONGEST_DIP_H)
    tested = not full.any() or series.stops.operating_h[full][-1] >= shift.onset_h
    return float(lasted if tested else lasted / 2)


def _build_up(fit: Fit) -> Floats:
    """The reversible loss at each of BUILD_UP after a full recovery, as of late."""
    shape, late = fit.shape, slice(len(fit.series) // 2, None)
    found = fit.part("reversible")[late]
    if fit.choice.recovers and not fit.choice.full.any():  # the stops hold it where it is
        return np.full(len(BUILD_UP), max(np.quantile(found, 0.9), 0.0))
    sizes = fit.mean[fit.design.terms == "reversible"]
    usual = fit.design.columns[late][:, fit.design.terms == "reversible"] @ sizes
    fresh = replace(shape, began_h=np.zeros(1), kept=np.empty(0))
    built = terms.reversible(fresh, Points(shape.spacing_h * BUILD_UP, 0 * BUILD_UP.astype(int)))
    factor = np.clip(found.sum() / usual.sum(), 0.5, 2) if usual.sum() > 0 else 1.0
    return np.maximum.accumulate(factor * built @ sizes)


def _collapse_loss(events: Events, fit: Fit) -> float:
    """How much more the stack has lost now than before its collapse."""
    series, since = fit.series, events.record.values[events.collapse_row :]
    since = since[np.isfinite(since)]
    if not len(since):
        return 0.0
    before = series.value(np.median(series.loss[-3:], keepdims=True))[0]
    return float(series.sign * (before - since[-1]) / series.scale)
