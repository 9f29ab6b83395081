"""The distribution of a fleet's lives."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from fcjax.prognosis.fleet.member import Member
from fcjax.prognosis.fleet.peers import NEVER
from fcjax.prognosis.fleet.regression import SHARED_DOUBT
from fcjax.prognosis.life import Life
from fcjax.record import Floats
from fcjax.robust import LEVELS

DRAWS, POINTS = 1000, 200
# With fewer stacks than this, the population's lives are taken to be lognormal.
MANY, FEWEST_FOR_B10 = 20, 5
# A life that is this many standard deviations above the median, and this many times it, is of
# another kind. It says nothing of how early the others may end.
FAR_ABOVE, TIMES_ABOVE = 4.0, 1.6
LONE_SPREAD = 0.3  # of the log life, where too few stacks show it


def _lognormal(logs: Floats, rng: np.random.Generator) -> Floats:
    """[DRAWS, POINTS] log lives: for each row of `logs`, a population that it may come from."""
    usual = np.median(logs, axis=0)
    middle = np.quantile(usual, 0.5, method="lower")
    below = np.sqrt(np.mean((usual[usual <= middle] - middle) ** 2))
    apart = usual > middle + max(FAR_ABOVE * below, np.log(TIMES_ABOVE))
    alike, count = logs[:, ~apart], int((~apart).sum())
    squares = count * alike.var(axis=1) + LONE_SPREAD**2 * (count < 3)
    spread = np.sqrt(squares / rng.chisquare(max(count - 1, 2), DRAWS))
    centre = alike.mean(axis=1) + spread * rng.normal(size=DRAWS) / np.sqrt(count)
    each = POINTS // logs.shape[1]
    normal = ndtri((np.arange(each * count) + 0.5) / (each * count))
    return np.hstack([centre[:, None] + spread[:, None] * normal, logs[:, apart].repeat(each, 1)])


def population_of(
    members: Sequence[Member], lives: Sequence[Life], which: int, target_h: float | None
) -> dict[str, object]:
    """B10, the median and the share that lasts to the target, each with its 90 % interval.

    Each draw completes every running stack's life, and then draws a population that they fit.
    """
    rng, count = np.random.default_rng(0), len(members)
    shared, own = rng.normal(size=(DRAWS, 1)), rng.normal(size=(DRAWS, count))
    noise = np.sqrt(SHARED_DOUBT) * shared + np.sqrt(1 - SHARED_DOUBT) * own
    ended = [one.ends[which].ended_h for one in members]
    ages_h = np.array(
        [one.age_h if h is None else h for one, h in zip(members, ended, strict=True)]
    )
    left_h = np.sort([each.samples_h for each in lives]).T
    left_h = np.take_along_axis(left_h, (ndtr(noise) * (len(left_h) - 1)).round().astype(int), 0)
    logs = np.log(ages_h + np.minimum(left_h, NEVER * ages_h) + 1e-9)
    if count >= MANY:
        logs = np.take_along_axis(logs, rng.integers(count, size=logs.shape), axis=1)
    else:
        logs = _lognormal(logs, rng)
    grid = np.arange(1, 100) / 100
    bands = np.exp(np.quantile(np.quantile(logs, grid, axis=1), LEVELS, axis=1).clip(max=50))
    low, middle, high = np.where(bands < NEVER * ages_h.min() / 2, bands, np.inf)
    found = {
        "stacks": count,
        "ended": count - ended.count(None),
        "shares": grid,
        "lives_h": [low, middle, high],
    }
    for name, at in (("b10", 9), ("median", 49)):
        found |= {f"{name}_h": middle[at], f"{name}_interval": [low[at], high[at]]}
    if count < FEWEST_FOR_B10:
        found |= {"b10_h": None, "b10_interval": None}
    if target_h:
        share, *interval = np.quantile((logs > np.log(target_h)).mean(axis=1), [0.5, 0.05, 0.95])
        found |= {"share_reaching_target": share, "share_reaching_target_interval": interval}
    return found
