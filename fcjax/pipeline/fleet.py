"""Runs a fleet: reads the stacks that changed, then compares them and learns across them."""

import collections
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import joblib
import numpy as np

from fcjax import runtime
from fcjax.ageing.paths import DRAWS
from fcjax.config import Settings, losses_percent, plans_a_duty
from fcjax.errors import UserError
from fcjax.pipeline.cache import Cache
from fcjax.pipeline.fleet_stacks import (
    Stack,
    end_with_parent,
    read_numbered,
    stacks_of,
    with_bookmarks,
)
from fcjax.pipeline.history import RunHistory
from fcjax.pipeline.identity import Identity, identity_of, short_hash
from fcjax.pipeline.resume import PlannedRun
from fcjax.pipeline.source import Inputs, Progress, place_of
from fcjax.prognosis.fleet.comparison import (
    CommonRates,
    Comparison,
    common_rates,
    compare_groups,
    compare_stacks,
)
from fcjax.prognosis.fleet.failures import Service
from fcjax.prognosis.fleet.member import Member
from fcjax.prognosis.fleet.peers import fleet_lives
from fcjax.prognosis.fleet.population import population_of
from fcjax.prognosis.life import Life, as_at_a_higher_load, life_from
from fcjax.prognosis.verdict import verdict_of
from fcjax.record import Floats
from fcjax.robust import WIDTH_90
from fcjax.schedule import WEEK_H
from fcjax.stages import package_digest
from fcjax.workdir import read_marker

if TYPE_CHECKING:
    from fcjax.pipeline.planned_duty import PlannedLives

# Fewer stacks than this are read sooner than workers would start.
LEAST_FOR_WORKERS = 48
# Each process of a cluster reads this many, and then hands them over to be stored.
STACKS_PER_ROUND = 500
FORECAST_POINTS = 8
URGENT = ("collapse", "cell_failing")
REPORTS = 4  # unasked, the most urgent stacks get a page of their own
_RATED = "data.reference_current"


@dataclass(frozen=True, eq=False)
class FleetResult:
    settings: Settings
    members: list[Member]  # the most urgent first
    lives: list[list[Life]]  # [threshold][member]
    overdue: np.ndarray  # which members run on past their first threshold
    ahead_h: Floats
    bands: dict[str, Floats]  # by name: each running stack's level there, as [QUANTILES, times]
    rates: CommonRates
    comparisons: list[Comparison]
    group_comparisons: list[Comparison]
    populations: list[dict[str, Any]]  # for each threshold
    errors: dict[str, str]  # by the name of each stack that could not be used
    reported: list[Stack]  # those whose own prognosis goes beside the fleet's page
    logs: dict[str, dict[str, Any]]  # by each member's name, what its history needs
    at_highest_load: tuple[float, dict[str, Any]] | None  # the usual one, and the population there
    current_was_given: bool
    planned: "PlannedLives | None" = None


def read_stacks(stacks: list[Stack], workdir: Path | None, progress: Progress) -> list[dict]:
    """Stacks whose load varies freely are read again at the fleet's one rated point."""
    cache = Cache(workdir, stacks, Stack.dependencies)
    _read({index: stacks[index] for index in cache.waiting}, cache, progress)
    read = {index: one for index, one in enumerate(cache.results) if one.get("current")}
    by_area = all(one["area_cm2"] for one in read.values())
    areas = {index: one["area_cm2"] if by_area else 1.0 for index, one in read.items()}
    own = {index: one["own_current"] or one["current"] for index, one in read.items()}
    free = [at for at in read if read[at]["free_load"] and not stacks[at].settings[_RATED]]
    if free:
        # The others cannot be moved, so if there are any, the point is theirs.
        loads = [own[at] / areas[at] for at in (read.keys() - free or free)]
        rated = np.quantile(loads, 0.5, method="lower")
        wanted = {at: float(f"{rated * areas[at]:.6g}") for at in free}
        again = {
            at: replace(stacks[at], settings=stacks[at].settings | {_RATED: current})
            for at, current in wanted.items()
            if current != read[at]["current"]
        }
        _read(again, cache, progress, {at: {"own_current": own[at]} for at in again})
    return cache.results


def _read(
    stacks: dict[int, Stack], cache: Cache, progress: Progress, notes: dict[int, dict] | None = None
) -> None:
    """With `notes` to add, these are second readings, and one that fails leaves the first."""
    waiting, stored = list(stacks), set()
    ours = waiting[jax.process_index() :: jax.process_count()]

    def store(index: int, reading: dict) -> None:
        if index not in stored and not (notes and "error" in reading):
            cache.add(index, reading | (notes or {}).get(index, {}), failed="error" in reading)
        stored.add(index)

    pool = joblib.Parallel(
        runtime.usable_cores() if len(ours) >= LEAST_FOR_WORKERS else 1,
        return_as="generator_unordered",
        initializer=end_with_parent,
        initargs=(os.getpid(),),
    )
    for start in range(0, len(waiting[:: jax.process_count()]), STACKS_PER_ROUND):
        batch = ours[start : start + STACKS_PER_ROUND]
        for index, reading in pool(joblib.delayed(read_numbered)(i, stacks[i]) for i in batch):
            store(index, reading)
            progress("Reading stacks", len(stored.intersection(ours)), len(ours))
        for theirs in runtime.from_everyone([(index, cache.results[index]) for index in batch]):
            for index, reading in theirs:
                store(index, reading)


def _identity(settings: Settings, data: Inputs) -> Identity:
    """A fleet's logs grow, so it is known by where they are and not by what they hold."""
    return identity_of(
        settings, data=short_hash({"place": place_of(settings["data.path"] or data)})
    )


def planned_over(
    settings: Settings, data: Inputs, stacks: list[Stack], execute: Callable[[Path | None], Any]
) -> PlannedRun:
    files = [str(file) for stack in stacks for file in stack.files]
    return PlannedRun(settings, _identity(settings, data), files, execute)


def plan_fleet(
    settings: Settings, data: Inputs, progress: Progress, workdirs: Sequence[Path] = ()
) -> PlannedRun:
    identity = _identity(settings, data)
    own = [at for at in workdirs if (marker := read_marker(at)) and marker.identity == identity]
    stacks = stacks_of(settings, data, RunHistory.read(min(own)) if own else None)
    return planned_over(
        settings, data, stacks, lambda to: run_fleet(settings, stacks, to, progress)
    )


def _overdue(members: list[Member], lives: list[Life]) -> np.ndarray:
    """Which have ended, though their logs go on into the last week of those that still run."""
    ends = np.array([one.calendar[0] if one.calendar else "NaT" for one in members], "M8[s]")
    ended = np.array([not life.median_h for life in lives])
    if not len(running := ends[~ended & ~np.isnat(ends)]):
        return np.zeros(len(members), bool)
    return (
        ended
        & [not life.failed for life in lives]
        & (ends > running.max() - np.timedelta64(1, "W"))
    )


def _concluded(one: Member, life: Life, service: Service, target_h: float | None) -> Life:
    """With its failure, if it had one, and how it stands to the target."""
    if service.cause and life.ended_h is None:
        life = life_from(replace(life.limit, ended_h=service.age_h), *np.zeros((2, DRAWS)))
        life = replace(life, status="failed", failed=service.cause)
    if not target_h:
        return life
    needed_h = target_h - (one.age_h if life.ended_h is None else life.ended_h)
    chance = float(np.mean(life.samples_h >= needed_h))
    return replace(life, verdict=verdict_of(life.steady_h, needed_h), p_reaches_target=chance)


def _at_highest_load(
    members: list[Member], services: dict[str, Service], ahead_h: Floats
) -> tuple[float, dict[str, Any]] | None:
    """None where life depends little on the load."""
    found = [one.highest_load for one in members if one.highest_load]
    if not found:
        return None
    current, times = np.median(found, axis=0).tolist()
    limits = [as_at_a_higher_load(one.ends[0], one.initial, times) for one in members]
    if not any(limits):
        return None
    moved = [
        replace(one, ends=[at or one.ends[0]]) for one, at in zip(members, limits, strict=True)
    ]
    return current, population_of(moved, fleet_lives(moved, 0, ahead_h, None)[0], services, 0, None)


def run_fleet(
    settings: Settings, stacks: list[Stack], workdir: Path | None, progress: Progress
) -> FleetResult:
    stacks = with_bookmarks(stacks, workdir, package_digest())
    readings = dict(
        zip((s.name for s in stacks), read_stacks(stacks, workdir, progress), strict=True)
    )
    errors = {name: reading["error"] for name, reading in readings.items() if "error" in reading}
    logs = {name: reading.pop("log") for name, reading in readings.items() if name not in errors}
    services = {n: Service(*one.pop("service")) for n, one in readings.items() if "service" in one}
    trials = {name: one.pop("trial") for name, one in readings.items() if "trial" in one}
    members = [Member.from_plain(one) for one in readings.values() if "error" not in one]
    if not members:
        raise UserError("No stack could be read. {}: {}".format(*next(iter(errors.items()))))

    def kind(one: Member) -> str:
        way = "falls" if one.sign > 0 else "rises"
        return f"a {one.target} in {one.unit} that {way} over {one.axis}, to {len(one.ends)} limits"

    usual = collections.Counter(map(kind, members)).most_common(1)[0][0]
    for one in members:
        if kind(one) != usual:
            errors[one.name] = f"It has {kind(one)}, where most of the fleet has {usual}."
    members = [one for one in members if one.name not in errors]
    services = {name: one for name, one in services.items() if name not in errors or one.cause}

    rates, target_h = common_rates(members), settings["life.target_h"]
    ahead_h = np.linspace(0, settings["forecast.horizon_h"] or WEEK_H, FORECAST_POINTS + 1)[1:]
    found = [fleet_lives(members, at, ahead_h, target_h) for at in range(len(members[0].ends))]
    lives, bands = [each for each, _ in found], found[0][1]
    comparisons = compare_stacks([one.name for one in members], rates)
    groups = compare_groups(
        [one.group for one in members], rates.per_h, (rates.high - rates.low) / WIDTH_90
    )
    populations = [
        population_of(members, each, services, at, target_h) for at, each in enumerate(lives)
    ]
    is_given = any(stack.settings[_RATED] for stack in stacks)
    as_a_loss = not is_given and losses_percent(settings)
    highest = _at_highest_load(members, services, ahead_h) if as_a_loss else None
    lives = [
        [
            _concluded(one, life, services[one.name], target_h)
            for one, life in zip(members, each, strict=True)
        ]
        for each in lives
    ]
    bands = {name: band for name, band in bands.items() if not services[name].cause}

    is_overdue = _overdue(members, lives[0])

    def urgency(index: int) -> tuple:
        kinds = {finding["kind"] for finding in members[index].findings}
        soonest_h, median_h, _ = lives[0][index].quantiles_h
        return not is_overdue[index], not median_h, not kinds & set(URGENT), soonest_h

    order = sorted(range(len(members)), key=urgency)
    members, lives = [members[at] for at in order], [[each[at] for at in order] for each in lives]
    wanted = settings["fleet.reports"]
    names = [one.name for one in members if wanted is None or {one.name, "all"} & set(wanted)]
    by_name = {stack.name: stack for stack in stacks}
    reported = [by_name[name] for name in names[: REPORTS if wanted is None else None] if workdir]
    currents = {one.name: {_RATED: one.current} for one in members if one.free_load}
    reported = [replace(s, settings=s.settings | currents.get(s.name, {})) for s in reported]
    rates = replace(rates, per_h=rates.per_h[order], low=rates.low[order], high=rates.high[order])
    result = FleetResult(
        settings,
        members,
        lives,
        is_overdue[order],
        ahead_h,
        bands,
        rates,
        comparisons,
        groups,
        populations,
        errors,
        reported,
        logs,
        highest,
        is_given,
    )
    if plans_a_duty(settings):
        from fcjax.pipeline.planned_duty import beside_a_fleet  # which imports this module

        return beside_a_fleet(result, trials)
    return result
