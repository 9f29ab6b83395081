"""The reversible loss that a record with too few recoveries cannot show."""

import numpy as np

from fcjax.ageing.model import Model
from fcjax.ageing.returns import THOROUGH_REST_H
from fcjax.record import Floats

# Reversible loss levels off, so a fall that keeps up is less and less likely to be that. The
# chance halves by these hours: for a fall that began fast, as reversible loss does, and not.
SETTLED_HALF_H, STRAIGHT_HALF_H = 600.0, 250.0
STRAIGHT_CHANCE = 0.35
LONE_RECOVERY_CHANCE = 0.015


def chance_of_unseen_loss(model: Model) -> float:
    """The prior probability that some of the steady fall would come back at a long rest."""
    series, full = model.series, model.shape.returns.full
    if not series.is_output or series.stops.recovery.sum() >= 2:
        return 0.0
    thorough = np.sum(full & ~(series.stops.length_h < THOROUGH_REST_H))
    if thorough:
        return LONE_RECOVERY_CHANCE if thorough == 1 else 0.0
    if model.shape.settles or model.shape.break_in_h or series.stops.recovery.any():
        return 1 / (1 + (series.span_h / SETTLED_HALF_H) ** 2)
    return STRAIGHT_CHANCE / (1 + (series.span_h / STRAIGHT_HALF_H) ** 2)


def unseen_shares(chance: float, count: int, rng: np.random.Generator) -> Floats:
    """Draws of the share of the steady fall that is reversible: none, or else any."""
    affected = round(chance * count)
    shares = np.append((np.arange(affected) + 0.5) / max(affected, 1), np.zeros(count - affected))
    return rng.permutation(shares)
