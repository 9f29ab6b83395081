"""The posterior from which life follows: the levels now, and the loss that will build up."""

from dataclasses import replace

import numpy as np

from fcjax.ageing import terms
from fcjax.ageing.events import Events
from fcjax.ageing.posterior import Fit
from fcjax.ageing.present import Present
from fcjax.ageing.result import Posterior
from fcjax.ageing.terms import Design, Points
from fcjax.ageing.transients import LONGEST_DIP_H
from fcjax.record import Floats

BUILD_UP = np.r_[0, np.geomspace(0.01, 3, 22), 1e6]  # in spacings of the recoveries
LEAST_UNEVEN = 0.1  # the share by which the next stretch's reversible loss may differ


def posterior_of(
    events: Events, fit: Fit, now: Present, rate: Floats, unseen: Floats, rng: np.random.Generator
) -> Posterior:
    """`rate` is the steady fall, and `unseen` the share of it that is reversible after all."""
    series, choice = fit.series, fit.choice
    end = Design(now.shape, series.at(np.array([series.end_h])))
    level, reversible, break_in = (
        end.of(*parts)[0] @ now.coefficients
        for parts in (
            ("ageing", "starts", "changes", "drift", "surplus"),
            ("reversible",),
            ("break_in",),
        )
    )
    level += now.path_now + _collapse_loss(events, fit)
    # Wander that recoveries clear is reversible loss. Otherwise it is the level's own.
    reversible += break_in + now.wander * fit.noise.cleared
    level += now.wander * (not fit.noise.cleared)
    for shift, size in zip(choice.shifts, now.coefficients[end.terms == "shifts"], strict=True):
        loss = size * shift.column(np.array(series.end_h))
        stays = _chance_of_staying(fit, shift) if shift.stays else 0.0
        stays += np.sqrt(stays * (1 - stays) / 3) * rng.uniform(-1, 1, len(size))
        level += stays * loss
        reversible += (1 - stays) * loss * (shift.stays or np.isinf(shift.healing_h))
    hidden = unseen * rate * series.end_h
    # A recovery does no harm, whatever a poor fit says.
    hidden -= min(np.median(reversible + hidden), 0.0)
    level, reversible = level - hidden, reversible + hidden

    since_h = series.end_h - np.max(series.stops.operating_h[choice.full], initial=0.0)
    uneven = max(fit.sizes.get("severity", 0.0), LEAST_UNEVEN)
    return Posterior(
        sign=series.sign,
        level=series.value(level),
        rate=series.scale * (1 - unseen) * rate,
        reversible=series.scale * reversible,
        reversible_rate=series.scale * unseen * rate,
        severity=rng.lognormal(0, uneven, len(rate)),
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
