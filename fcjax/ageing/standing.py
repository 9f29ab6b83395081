"""Where the stack stands now: its levels, its rate, and the reversible loss that will build up.

What no record can show keeps its prior chance here: whether a past bend or a run of shifts was
ageing, how much of a fall that has met no recovery is reversible, and whether a shift will stay.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fcjax.ageing.events import Events
from fcjax.ageing.paths import TRAITS, evenly
from fcjax.ageing.posterior import DRAWS, Fit
from fcjax.ageing.recoveries import chance_of_unseen_loss, shift_as_recovery
from fcjax.ageing.result import Posterior
from fcjax.ageing.series import LONGEST_DIP_H, MIN_POINTS
from fcjax.blocks.arrays import Floats
from fcjax.data import loss_terms as terms
from fcjax.data.loss_terms import LASTING, Design, Points

BUILD_UP = np.r_[0, np.geomspace(0.01, 3, 22), 1e6]  # in spacings of the recoveries
MANY_SHIFTS = 3  # so many lasting shifts in one direction may be how the stack ages


class Losses(NamedTuple):
    """Draws of the rates, in the units of the series."""

    average: Floats  # of the steady loss over the record, whether or not it would come back
    present: Floats  # of that loss now
    reversible_share: Floats  # of both, which a long rest would give back
    reversible_since_h: Floats  # when that share began to build up
    overall: Floats  # over the record, with the reversible loss that recoveries have shown


def losses_of(fit: Fit) -> Losses:
    """The rates. Where the record allows several explanations, each draw takes one by its prior."""
    series, choice, priors = fit.series, fit.choice, fit.priors
    *_, for_bends, for_shifts, for_unseen = evenly(DRAWS, len(TRAITS) + 3)
    average, present = fit.slope("ageing", "starts", "surplus"), fit.present_rate
    overall = average + fit.slope("reversible") + series.slope_weights() @ fit.wander
    if len(series) >= MIN_POINTS:
        average = np.where(for_bends < priors.bend_is_disturbance, _usual_rate(fit), average)
    sizes = fit.mean[fit.design.terms == "shifts"]
    lasting = sizes[[shift.stays for shift in choice.shifts]]
    if max(np.sum(lasting > 0), np.sum(lasting < 0)) >= MANY_SHIFTS:
        by_shifts = (for_shifts < priors.shifts_are_ageing) * fit.slope("shifts", "drift")
        average, present, overall = average + by_shifts, present + by_shifts, overall + by_shifts
    chance = chance_of_unseen_loss(series, choice, priors)
    share = np.where(for_unseen < chance, for_unseen / (chance or 1), 0.0)
    ageing = fit.slope("ageing").mean()
    chance, back, at_h = shift_as_recovery(series, choice, priors, sizes, ageing)
    recovered = for_unseen > 1 - chance
    share[recovered], overall = back, overall + recovered * fit.slope("shifts")
    return Losses(average, present, share * (average > 0), recovered * at_h, overall)


def _usual_rate(fit: Fit) -> Floats:
    """The median rate of the lasting level over equal parts of the record."""
    hours, residuals = fit.block_residuals
    level = Design(fit.shape, fit.series.at(hours)).of("ageing", "drift") @ fit.draws
    rates = np.diff(level + residuals[:, None], axis=0) / np.maximum(np.diff(hours), 1e-9)[:, None]
    return np.median(rates, axis=0) + fit.slope("starts")


def posterior_of(events: Events, fit: Fit, losses: Losses, rng: np.random.Generator) -> Posterior:
    """Draws of the recovered level, the reversible loss and their rates, at the record's end."""
    series, choice, share = fit.series, fit.choice, losses.reversible_share
    ends = Design(fit.shape, series.at(np.array([0, series.end_h])))
    level = ends.of(*LASTING)[-1] @ fit.draws + _collapse_loss(events, fit)
    level += fit.priors.strayed * fit.straying * rng.standard_normal(DRAWS)
    reversible = ends.of("reversible", "break_in")[-1] @ fit.draws
    if fit.noise.resets:  # wander that recoveries clear is reversible loss
        reversible += fit.wander[-1]
    else:
        level += fit.wander[-1]
    for shift, size in zip(choice.shifts, fit.coefficients("shifts"), strict=True):
        loss = size * shift.column(np.array(series.end_h))
        stays = _chance_of_staying(fit, shift) if shift.stays else 0.0
        stays += np.sqrt(stays * (1 - stays) / 3) * rng.uniform(-1, 1, DRAWS)
        level += stays * loss
        if np.isinf(shift.healing_h):
            reversible += (1 - stays) * loss
    hidden = share * (np.diff(ends.of("ageing"), axis=0)[0] @ fit.draws)
    hidden *= 1 - losses.reversible_since_h / series.end_h
    # A recovery does no harm, whatever a poor fit says.
    hidden -= min(np.median(reversible + hidden), 0.0)

    since_h = series.end_h - np.max(series.stops.operating_h[choice.full], initial=0.0)
    uneven = max(fit.sizes.get("severity", 0.0), fit.priors.next_severity)
    return Posterior(
        sign=series.sign,
        level=series.value(level - hidden),
        rate=series.in_unit((1 - share) * losses.present),
        reversible=series.scale * (reversible + hidden),
        reversible_rate=series.in_unit(share * losses.present),
        severity=rng.lognormal(0, uneven, DRAWS),
        since_h=float(since_h),
        build_up_h=fit.shape.spacing_h * BUILD_UP,
        build_up=series.scale * _build_up(fit),
    )


def _chance_of_staying(fit: Fit, shift: terms.Shift) -> float:
    """The chance that a shift is permanent. It grows with age, and halves until a recovery."""
    series, full = fit.series, fit.choice.full
    lasted = -np.expm1(-2 * (series.end_h - shift.onset_h) / LONGEST_DIP_H)
    tested = not full.any() or series.stops.operating_h[full][-1] >= shift.onset_h
    return float(lasted if tested else lasted / 2)


def _build_up(fit: Fit) -> Floats:
    """The reversible loss at each of BUILD_UP after a full recovery, in the record's last half."""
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
