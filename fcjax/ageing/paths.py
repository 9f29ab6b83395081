"""The prior over the paths that ageing takes, and the pace at which each goes on.

A path is the lasting loss against age, where the present age is 1. It has no unit.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri, softmax

from fcjax.record import Floats

PATHS, DRAWS = 16_384, 512
LINE = 0  # the index of the path that is straight
# Crowded at both ends: a slowing path bends most at first, and a log may cover only the last part.
PAST = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2
AHEAD = np.append(0, np.geomspace(0.01, 1000, 56))
# What the past cannot show. The log of the rate wanders by this much as the age grows e-fold.
WANDER = 0.3
# It may also level off, and a new mechanism may join in at a knee. Each has a chance, and a range
# of factors on the present rate.
KNEE, LEVELLING = (0.95, 3.0, 15.0), (0.2, 0.3, 0.7)
ONSET_SPREAD, GRADUAL = 1.1, 0.7  # of the log of the time to a knee, in ages; and its growth
# A stack that has kept to one rate has a smaller chance of a knee, and this power on that and on
# the wander. It may level off as far as any: a gentle slowing is hard to tell from a line.
KNEE_AFTER_A_LINE, AFTER_A_LINE = 0.3, 0.6
PACES = (0.35, 30.0)  # times the present rate. Some steady mechanism always remains


class Pace(NamedTuple):
    """How the rate of ageing goes on.

    Attributes:
        ahead_h: [times] hours under load from now, rising from 0.
        worth_h: [times, draws] the hours at the present rate that would cost as much.
    """

    ahead_h: Any
    worth_h: Any


class PathDraws(NamedTuple):
    """The paths that a record's shape allows, one for each draw of its posterior."""

    index: Any  # among the PATHS
    share: Any  # of the present rate that is the path's own. The rest fades
    age_h: float
    since: float  # the present rate is the mean from this age on, as a share of `age_h`


@functools.cache
def _evenly(count: int, dimensions: int) -> Floats:
    """[dimensions, count] points that fill the unit cube evenly, and follow no seed."""
    primes = [n for n in range(2, 200) if all(n % k for k in range(2, n))][:dimensions]
    return np.outer(np.sqrt(primes), np.arange(count) + 0.5) % 1


def _log_uniform(uniform: Floats, low: float, high: float) -> Floats:
    return low * (high / low) ** uniform


def losses(ages: Floats, index: np.ndarray) -> Floats:
    """[ages, paths]: one main mechanism, and others that may have joined it."""
    draws, x = iter(_evenly(PATHS, 16)[:, index]), ages[:, None]

    def scale(low: float, high: float) -> Floats:
        return _log_uniform(next(draws), low, high)

    # Films and coarsening are limited by diffusion, and slow. Cracks and thinning feed themselves.
    kind, late = next(draws), next(draws) < 0.5
    slowing, speeding = kind < 0.5, kind > 0.75
    exponent = next(draws)
    power = np.where(slowing, 0.95 - exponent * np.where(late, 1.4, 0.75), 1.0)
    power = np.where(speeding, _log_uniform(exponent, 1.05, 3), power)
    began = late * scale(0.02, 1.5)  # the mechanism may be older than the stack
    total = ((x + began) ** power - began**power) / ((1 + began) ** power - began**power)
    rate = power * (1 + began) ** (power - 1) / ((1 + began) ** power - began**power)
    steady = slowing * (next(draws) < 0.3) * scale(0.1, 2)
    total, rate = total + steady * x, rate + steady
    total -= (next(draws) < 0.3) * scale(0.05, 2) * np.expm1(-x / scale(0.01, 0.3))
    growth = scale(1, 4)
    total += (next(draws) < 0.45) * scale(0.05, 10) * rate * x ** (1 + growth) / (1 + growth)
    # The rate may also have changed for good, as it does when the duty does.
    changed, middle = next(draws), (x[1:] + x[:-1]) / 2
    factor = np.where(changed < 0.15, _log_uniform(changed / 0.15, 0.3, 6), 1.0)
    faster = 1 + (factor - 1) * expit((middle - 0.3 - 0.7 * next(draws)) / scale(0.02, 0.15))
    total = np.vstack([0 * total[0], np.cumsum(np.diff(total, axis=0) * faster, axis=0)])
    return np.where(index == LINE, x, total)


@functools.cache
def past_losses() -> Floats:
    return losses(PAST, np.arange(PATHS))


@functools.cache
def _unforeseen(straight: bool) -> tuple[Floats, Floats]:
    """[steps of AHEAD, DRAWS]: a factor on the path's rate, and the rate that a knee adds."""
    knee, onset, size, levels_off, when, floor, *shocks = _evenly(DRAWS, 10)
    ahead = (AHEAD[1:, None] + AHEAD[:-1, None]) / 2
    knots = np.log1p([0, 0.3, 1.5, 10, AHEAD[-1]])
    shares = np.clip((np.log1p(ahead) - knots[:-1]) / np.diff(knots), 0, 1)
    wander = WANDER * (shares * np.sqrt(np.diff(knots))) @ ndtri(shocks)
    when = _log_uniform(when, 0.05, 5)
    levelled = (levels_off < LEVELLING[0]) * -np.expm1(-(ahead - when).clip(0) / (0.3 + 0.3 * when))
    begun = -np.expm1(-(np.log(ahead) - ONSET_SPREAD * ndtri(onset)).clip(0) / GRADUAL)
    begun *= knee < (KNEE_AFTER_A_LINE if straight else KNEE[0])
    power = AFTER_A_LINE if straight else 1.0
    factor = np.exp(power * wander) * _log_uniform(floor, *LEVELLING[1:]) ** levelled
    return factor, _log_uniform(size, *KNEE[1:]) ** (begun * power) - 1


def on_past(ages: Floats | float) -> Floats:
    """[ages, PAST]: reads a path at shares of the present age."""
    return np.transpose([np.interp(ages, PAST, row) for row in np.eye(len(PAST))])


def drawn_evenly(paths: Floats, evidence: Floats, rng: np.random.Generator) -> tuple[Any, Any]:
    """The model and the path of each draw, from the log `evidence` [models, paths].

    They are taken evenly along the paths' final slopes, so that a small change moves few.
    """
    order = np.argsort(paths[-1] - paths[-8], kind="stable")
    weights = np.cumsum(softmax(evidence[:, order]).ravel())
    picks = np.searchsorted(weights, (rng.permutation(DRAWS) + 0.5) / DRAWS)
    return picks // len(order), order[picks % len(order)]


def pace_of(paths: PathDraws, calm: bool = False) -> Pace:
    """`calm` gives a path that bends no more of the unforeseen than a line has."""
    loss = losses(np.append(PAST, 1 + AHEAD[1:]), np.asarray(paths.index))
    then = on_past(paths.since)
    past, coming = loss[: len(PAST)], loss[len(PAST) - 1 :]
    present = (coming[0] - then @ past) / (1 - paths.since)
    share, faded = np.asarray(paths.share), -np.diff(np.exp(-AHEAD))[:, None]
    steps = np.diff(AHEAD)[:, None]
    pace = (share * np.diff(coming, axis=0) / present + (1 - share) * faded) / steps
    factor, knee = np.where(
        (np.asarray(paths.index) == LINE) | calm, _unforeseen(True), _unforeseen(False)
    )
    worth = np.cumsum(steps * ((pace * factor).clip(PACES[0]) + knee).clip(max=PACES[1]), axis=0)
    return Pace(paths.age_h * AHEAD, paths.age_h * np.vstack([0 * share, worth]))


def steady_pace(unit_h: float) -> Pace:
    """The present rate, for a thousand times `unit_h`."""
    return Pace(unit_h * AHEAD, np.repeat(unit_h * AHEAD[:, None], DRAWS, axis=1))
