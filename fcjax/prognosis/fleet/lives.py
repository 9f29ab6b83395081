"""Each stack's life in the light of the others, and the distribution of the fleet's lives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from scipy.special import ndtr, ndtri

from fcjax.models.protocol import QUANTILES
from fcjax.parallel import PopulationMap, member, stack
from fcjax.prognosis.fleet.member import Member
from fcjax.prognosis.fleet.regression import LEAST_SLOPE, SHARED_DOUBT, Curves, learn
from fcjax.record import Floats

MOST_PEERS, BATCH = 64, 256
DRAWS = 1000
# With fewer stacks than this, the population's lives are taken to be lognormal.
MANY = 20
NEVER = 1 / LEAST_SLOPE  # times its age: the life of a stack that is not ageing


@dataclass(frozen=True)
class FleetLife:
    """Hours under load that one stack has left: lognormal, unless it has ended."""

    median_h: float  # 0 once it has ended; inf where nothing says that it will
    spread: float
    peers: int  # the stacks that it learnt from
    unlike: bool

    def quantiles(self, levels: Floats = QUANTILES) -> Floats:
        return self.median_h * np.exp(self.spread * ndtri(levels))


def _curves(index: int, one: Member, which: int) -> Curves:
    end = one.ends[which]
    left_h = min(end.present_h or np.inf, NEVER * one.age_h) * (end.ended_h is None)
    known_h = one.age_h if end.ended_h is None else end.ended_h
    integral = np.array(one.integral) / end.allowance
    return Curves(*map(np.float32, (one.age_h, integral, known_h, left_h, end.spread, index)))


@functools.cache
def _population(capacity: int) -> PopulationMap:
    return PopulationMap(learn, capacity, 64 * MOST_PEERS**2)


def fleet_lives(members: Sequence[Member], which: int) -> list[FleetLife]:
    """To threshold number `which`."""
    own = known = [_curves(index, one, which) for index, one in enumerate(members)]
    # Those that have seen most: the finished, and the older of the rest. Evenly, so as to favour
    # neither long lives nor short ones.
    usual_h = np.median([peer.known_until for peer in known]) * (len(known) > MOST_PEERS)
    known = [peer for peer in known if not peer.left or peer.known_until >= usual_h]
    known.sort(key=lambda peer: float(peer.known_until))
    picks = np.linspace(0, len(known) - 1, min(len(known), MOST_PEERS)).round().astype(int)
    shared = stack([known[pick] for pick in picks])

    population = _population(min(BATCH, 1 << (len(own) - 1).bit_length()))
    parts = [population(stack(own[at : at + BATCH]), shared) for at in range(0, len(own), BATCH)]
    learnt, lives = jax.tree.map(lambda *each: np.concatenate(each), *parts), []
    for index, one in enumerate(members):
        end, (line, mean, variance, weight, count, unlike) = one.ends[which], member(learnt, index)
        weight = 0.0 if unlike or not count else float(weight)
        if end.ended_h is not None:
            lives.append(FleetLife(0.0, 0.0, 0, False))
        elif not weight:
            lives.append(FleetLife(end.present_h or np.inf, end.spread, 0, bool(unlike)))
        else:
            # What the peers leave open is filled from the stack's own rate, not from the line.
            alone = np.log(own[index].left / one.age_h)
            log_life = weight * mean + (1 - weight) * (alone + mean - line)
            spread = np.sqrt(weight * variance + (1 - weight) * min(end.spread**2, 2 * variance))
            lives.append(
                FleetLife(float(one.age_h * np.exp(log_life)), float(spread), int(count), False)
            )
    return lives


def population_of(
    members: Sequence[Member], lives: Sequence[FleetLife], which: int, target_h: float | None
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
    medians_h, spreads = np.array([(life.median_h, life.spread) for life in lives]).T
    logs = np.log(ages_h + np.minimum(medians_h, NEVER * ages_h) * np.exp(spreads * noise) + 1e-9)
    if count >= MANY:
        logs = np.take_along_axis(logs, rng.integers(count, size=logs.shape), axis=1)
    else:
        spread = logs.std(axis=1) * np.sqrt(count / rng.chisquare(max(count - 1, 1), DRAWS))
        centre = logs.mean(axis=1) + spread * rng.normal(size=DRAWS) / np.sqrt(count)
        logs = centre[:, None] + spread[:, None] * ndtri((np.arange(200) + 0.5) / 200)
    grid = np.arange(1, 100) / 100
    bands = np.exp(
        np.quantile(np.quantile(logs, grid, axis=1), [0.05, 0.5, 0.95], axis=1).clip(max=50)
    )
    low, middle, high = np.where(bands < NEVER * ages_h.min() / 2, bands, np.inf)
    found = {
        "stacks": count,
        "ended": count - ended.count(None),
        "shares": grid,
        "lives_h": [low, middle, high],
    }
    for name, at in (("b10", 9), ("median", 49)):
        found |= {f"{name}_h": middle[at], f"{name}_interval": [low[at], high[at]]}
    if target_h:
        share, *interval = np.quantile((logs > np.log(target_h)).mean(axis=1), [0.5, 0.05, 0.95])
        found |= {"share_reaching_target": share, "share_reaching_target_interval": interval}
    return found


def chance_of_lasting(one: Member, life: FleetLife, which: int, target_h: float) -> float:
    if (ended_h := one.ends[which].ended_h) is not None:
        return float(ended_h >= target_h)
    if target_h <= one.age_h:
        return 1.0
    return float(ndtr(np.log(life.median_h / (target_h - one.age_h)) / life.spread))


def trend_ahead(
    one: Member, life: FleetLife, finished: Sequence[Member], ahead_h: Floats
) -> Floats:
    """[QUANTILES, times] of its level: the finished stacks' mean shape, stretched to each life."""
    end, shares = one.ends[0], np.linspace(0, 1, 21)
    now = float(np.mean(one.curve[1][-3:]))
    shapes = []
    for peer in finished if life.peers else ():
        ages, loss = peer.curve
        used = np.maximum.accumulate(loss / peer.ends[0].allowance)
        start_h = np.interp(now / end.allowance, used, ages)
        path = np.interp(start_h + shares * ((peer.ends[0].ended_h or 0) - start_h), ages, used)
        shapes += [(path - path[0]) / np.ptp(path)] if np.ptp(path) else []
    shape = np.mean(shapes or [shares], axis=0)
    spent = ahead_h / life.quantiles()[:: int(one.sign), None]
    gone = np.interp(spent, shares, shape) + np.maximum(spent - 1, 0) * 20 * (1 - shape[-2])
    return one.initial - one.sign * (now + gone * (end.allowance - now))
