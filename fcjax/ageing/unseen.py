"""The reversible loss that a record with too few recoveries cannot show."""

import numpy as np

from fcjax.ageing.choices import THOROUGH_REST_H
from fcjax.ageing.posterior import Fit
from fcjax.record import Floats

# Reversible loss levels off, so a fall that keeps up is less and less likely to be that. The
# chance halves by these hours: for a fall that began fast, as reversible loss does, and not.
SETTLED_HALF_H, STRAIGHT_HALF_H = 600.0, 250.0
STRAIGHT_CHANCE = 0.35
LONE_RECOVERY_CHANCE = 0.015
GAIN_CHANCE = 0.15  # that a gain which looks like a shift gave back a steady fall


def _chance_of_unseen_loss(fit: Fit) -> float:
    """The prior probability that some of the steady fall would come back at a long rest."""
    series, choice = fit.series, fit.choice
    if not series.is_output or series.in_a_cycle or series.stops.recovery.sum() >= 2:
        return 0.0
    thorough = np.sum(choice.full & ~(series.stops.length_h < THOROUGH_REST_H))
    if thorough:
        return LONE_RECOVERY_CHANCE if thorough == 1 else 0.0
    if choice.settles or choice.break_in_h or series.stops.recovery.any():
        return 1 / (1 + (series.span_h / SETTLED_HALF_H) ** 2)
    return STRAIGHT_CHANCE / (1 + (series.span_h / STRAIGHT_HALF_H) ** 2)


def share_given_back(fit: Fit) -> float:
    """Of the steady fall before it, by a gain that is read as a shift but may be a recovery."""
    if fit.choice.recovers or fit.series.in_a_cycle or (fall := fit.slope("ageing").mean()) <= 0:
        return 0.0
    sizes = zip(fit.mean[fit.design.terms == "shifts"], fit.choice.shifts, strict=True)
    back = [-size / fall / s.onset_h for size, s in sizes if s.stays and not s.ramp_h]
    # No recovery gives back more than has been lost.
    return min(max((share for share in back if 0 < share < 1.2), default=0.0), 1.0)


def unseen_shares(fit: Fit, count: int, rng: np.random.Generator) -> Floats:
    """Draws of the share of the steady fall that is reversible: mostly none."""
    affected, shares = round(_chance_of_unseen_loss(fit) * count), np.zeros(count)
    shares[:affected] = (np.arange(affected) + 0.5) / max(affected, 1)
    if share := share_given_back(fit):
        shares[-round(GAIN_CHANCE * count) :] = share
    return rng.permutation(shares)
