"""Sets the fitted model beside its residuals, and beside a plain second estimate of the rate."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fcjax.ageing.posterior import Fit
from fcjax.ageing.series import MIN_POINTS
from fcjax.ageing.terms import Design
from fcjax.record import Floats
from fcjax.robust import robust_sd

BLOCKS = 12
CLEARLY = 2.5  # standard errors
SECOND_SHARE = 0.22  # of the draws, that each second estimate may take over
FEW_SHIFTS = 3
# A misfit is of no account under these shares of the rate, and of the level itself.
OF_THE_RATE, OF_THE_LEVEL = 0.15, 0.002


class Misfit(NamedTuple):
    """Where the level moves most in a way that no term accounts for, in hours under load."""

    from_h: float
    to_h: float
    move: float  # in the units of the series; a loss is positive


def checked(
    fit: Fit, rate: Floats, constant: bool, rng: np.random.Generator
) -> tuple[Floats, Misfit | None]:
    """The draws of the rate, widened as far as the checks contradict them; and where they do."""
    series, used = fit.series, fit.used
    if used.sum() < 2 * MIN_POINTS:
        return rate, None
    hours = series.points.hours[used]
    block = np.minimum((BLOCKS * (hours - hours[0]) / np.ptp(hours)).astype(int), BLOCKS - 1)

    def levels(values: Floats) -> Floats:
        return np.array([np.median(values[block == at]) for at in np.unique(block)])

    middles_h, middle = levels(hours), float(np.median(rate))
    level = levels((series.loss - fit.part("reversible", "break_in", "changes", "season"))[used])
    pick, normal = rng.uniform(size=len(rate)) / SECOND_SHARE, rng.standard_normal(len(rate))
    # A rate that held for most of the test may be the true one, and the rest a disturbance.
    edges = Design(fit.shape, series.at(np.linspace(hours[0], hours[-1], BLOCKS))).of("ageing")
    own = np.diff(edges, axis=0) @ fit.draws / (np.ptp(hours) / (BLOCKS - 1))
    rate = np.where(pick < 1, rate + np.median(own, axis=0) - fit.slope("ageing"), rate)

    # The usual slope from one block to the next. Whatever fills only a few cannot move it.
    slopes = np.diff(level) / np.diff(middles_h)
    usual = float(np.median(slopes))
    error = max(robust_sd(slopes), 1e-9) / np.sqrt(len(slopes))
    apart = abs(usual - middle) / error
    rate = np.where(abs(pick - 1.5) < ndtr(2 * (apart - CLEARLY)) / 2, usual + error * normal, rate)

    # Shifts are rare by nature. Where they are many, they may be how this stack ages.
    if crowded := sum(shift.stays for shift in fit.choice.shifts) > FEW_SHIFTS:
        line, covariance = np.polyfit(middles_h, level, 1, cov=True)
        rate = np.where(abs(pick - 2.5) < 0.5, line[0] + 2 * covariance[0, 0] ** 0.5 * normal, rate)

    # What is left about the model's own trend is the second check.
    left = level - levels(fit.part("ageing", "starts", "shifts", "surplus")[used])
    least = max(
        OF_THE_RATE * abs(middle) * series.span_h, OF_THE_LEVEL * abs(series.centre) / series.scale
    )
    contradicted = constant and apart > CLEARLY and abs(usual - middle) * series.span_h > least
    drifts = np.ptp(left) > 2 * least and not fit.noise.cleared  # or it is reversible loss
    if not (contradicted or crowded or drifts):
        return rate, None
    moves = np.diff(level) - usual * np.diff(middles_h)
    worst = first = last = int(np.abs(moves).argmax())
    alike = np.append(moves / moves[worst] > 1 / 3, False)
    while alike[first - 1]:
        first -= 1
    while alike[last + 1]:
        last += 1
    return rate, Misfit(middles_h[first], middles_h[last + 1], moves[first : last + 1].sum())
