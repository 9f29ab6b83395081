"""Each stack's life in the light of the others. They change its pace, and not the formula."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy.special import ndtri

from fcjax.ageing.life.crossing import Recoveries
from fcjax.ageing.life.prospects import Prospects
from fcjax.ageing.life.result import Life, Threshold, life_from
from fcjax.ageing.paths import DRAWS, Pace, steady_pace
from fcjax.blocks.arrays import QUANTILES, Floats
from fcjax.blocks.kernels import at_once
from fcjax.blocks.robust import LEVELS, WIDTH_90
from fcjax.runtime.population_map import PopulationMap, member, stack
from fcjax.studies.fleet.regression import KERNELS, LEAST_SLOPE, LifeFromPeers, LossCurve, learn
from fcjax.studies.stacks.member import Member

MOST_PEERS, BATCH = 64, 256
NEVER = 1 / LEAST_SLOPE  # times its age: the life of a stack that is not ageing
MOST_SPREAD = 1.5


def _prospects(one: Member, least_h: float, own_pace: bool) -> Prospects:
    pace = one.posterior.pace_along(one.paths, one.age_h) if own_pace else steady_pace(one.age_h)
    return Prospects(one.posterior, pace, Recoveries(*one.recoveries), one.logged_h, least_h)


def _life(ahead: Prospects, limit: Threshold, ahead_h: Floats) -> tuple[Life, Floats]:
    """At the operating level; and that level's [QUANTILES, times]."""
    return ahead.lives(limit)[1], np.quantile(ahead.levels(ahead_h)[1], QUANTILES, axis=1)


def _lognormal(one: Member, life: Life) -> tuple[float, float]:
    """The median of the life left, and the standard deviation of its logarithm."""
    low, middle, high = np.quantile(life.samples_h.clip(1e-6, NEVER * one.age_h), LEVELS)
    return middle, min(np.log(high / low) / WIDTH_90, MOST_SPREAD)


def _curve(index: int, one: Member, which: int, alone: Life) -> LossCurve:
    end, (left_h, spread) = one.ends[which], _lognormal(one, alone)
    known_h, left_h = (one.age_h, left_h) if end.ended_h is None else (end.ended_h, 0.0)
    integral = one.integral / one.allowance(which)
    fields: tuple[Any, ...] = one.age_h, integral, known_h, left_h, spread, index
    return LossCurve(*map(np.float32, fields))


@functools.cache
def _population(capacity: int) -> PopulationMap:
    return PopulationMap(learn, capacity, 64 * MOST_PEERS**2 * at_once(2 * len(KERNELS)))


def _learnt(own: Sequence[LossCurve]) -> LifeFromPeers:
    # Those that have seen most: the finished, and the older of the rest. Evenly, so as to favour
    # neither long lives nor short ones.
    usual_h = np.median([peer.known_until for peer in own]) * (len(own) > MOST_PEERS)
    known = [peer for peer in own if not peer.left or peer.known_until >= usual_h]
    known.sort(key=lambda peer: float(peer.known_until))
    picks = np.linspace(0, len(known) - 1, min(len(known), MOST_PEERS)).round().astype(int)
    shared = stack([known[pick] for pick in picks])
    population = _population(min(BATCH, 1 << (len(own) - 1).bit_length()))
    parts = [population(stack(own[at : at + BATCH]), shared) for at in range(0, len(own), BATCH)]
    return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def _paced(steady: Prospects, limit: Threshold, median_h: float, spread: float) -> Prospects:
    """With a pace that starts at the present rate, and bends so that the lives are lognormal."""
    now, ahead_h = steady.posterior, steady.pace.ahead_h
    least = np.abs(now.level - limit.value) / ahead_h[-1] * 2
    steady = replace(steady, posterior=now._replace(rate=np.maximum(now.rate, least)))
    ranks = steady.hours(limit.value)[1].argsort().argsort()
    wanted_h = median_h * np.exp(spread * ndtri((ranks + 0.5) / DRAWS))
    # What lasting loss has to take, in hours at the present rate, beside the reversible by then.
    deepest = np.maximum.accumulate(now.sign * np.subtract(*steady.levels(ahead_h)))
    reversible = [np.interp(h, ahead_h, each) for h, each in zip(wanted_h, deepest.T, strict=True)]
    margin = now.sign * (now.level - limit.value) - reversible
    needed_h = np.maximum(margin / steady.posterior.rate, 1e-6)
    spent, ratio = ahead_h[:, None] / wanted_h, wanted_h / needed_h
    slowing = ratio * spent / (1 + np.maximum(ratio - 1, 0) * spent)
    worth_h = needed_h * (slowing + np.maximum(1 - ratio, 0) * spent**2)
    return replace(steady, pace=Pace(ahead_h, worth_h))


def fleet_lives(
    members: Sequence[Member], which: int, ahead_h: Floats, target_h: float | None
) -> tuple[list[Life], dict[str, Floats]]:
    """To threshold number `which`; and by name, each running stack's levels at `ahead_h`."""
    needed_h, lives, bands = [(target_h or 0.0) - one.age_h for one in members], [], {}
    for one, least_h in zip(members, needed_h, strict=True):
        life = life_from(limit := one.ends[which], *np.zeros((2, DRAWS)))
        if limit.ended_h is None:
            life, bands[one.name] = _life(_prospects(one, least_h, own_pace=True), limit, ahead_h)
        lives.append(life)
    learnt = _learnt([_curve(at, one, which, lives[at]) for at, one in enumerate(members)])
    for at, one in enumerate(members):
        alone, (mean, variance, weight, count, unlike, odd) = lives[at], member(learnt, at)
        if alone.median_h and count and weight and not unlike:
            # What the peers leave open is filled from the stack's own record.
            left_h, spread = _lognormal(one, alone)
            weight = max(weight, spread**2 / (spread**2 + variance))
            median_h = (one.age_h * np.exp(mean)) ** weight * left_h ** (1 - weight)
            spread = np.sqrt(weight * variance + (1 - weight) * min(spread**2, 2 * variance))
            paced = _paced(
                _prospects(one, needed_h[at], own_pace=False), alone.limit, median_h, spread
            )
            found, bands[one.name] = _life(paced, alone.limit, ahead_h)
            life = life_from(alone.limit, found.samples_h, alone.steady_h)
            lives[at] = replace(life, peers=int(count))
        elif alone.median_h:
            lives[at] = replace(alone, unlike_fleet=bool(odd))
    return lives, bands
