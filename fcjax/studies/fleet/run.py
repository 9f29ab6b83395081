"""Runs a fleet: reads the stacks that changed, then compares them and learns across them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fcjax.ageing.life.result import (
    Life,
    as_at_a_higher_load,
    life_from,
    verdict_of,
    verdict_on_rate,
)
from fcjax.ageing.paths import DRAWS
from fcjax.ageing.result import Rate
from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import WIDTH_90
from fcjax.config.settings import Settings
from fcjax.data.schedule import WEEK_H
from fcjax.errors import UserError
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import read_marker
from fcjax.studies.common.history import RunHistory
from fcjax.studies.common.identity import package_digest
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.source import Inputs
from fcjax.studies.duty.planned import PlannedLives, planned_lives
from fcjax.studies.fleet.peers import fleet_lives
from fcjax.studies.fleet.population import population_of
from fcjax.studies.stacks.comparison import (
    CommonRates,
    Comparison,
    common_rates,
    compare_groups,
    compare_stacks,
)
from fcjax.studies.stacks.member import Member
from fcjax.studies.stacks.reading import Service
from fcjax.studies.stacks.settings import FleetSettings, plans_a_duty
from fcjax.studies.stacks.stack import Stack, stacks_of, with_bookmarks
from fcjax.studies.stacks.stack_table import by_stack, cause_of_failure, read_stack_table
from fcjax.studies.stacks.workers import (
    RATED,
    errors_in,
    identity_by_place,
    of_the_usual_kind,
    planned_over,
    read_stacks,
)

FORECAST_POINTS = 8
URGENT = ("collapse", "cell_failing")
REPORTS = 4  # unasked, the most urgent stacks get a page of their own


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
    failed_unread_h: list[float]  # the ages at which those that are no members failed
    reported: list[Stack]  # those whose own prognosis goes beside the fleet's page
    logs: dict[str, dict[str, Any]]  # by each member's name, what its history needs
    at_highest_load: tuple[float, dict[str, Any]] | None  # the usual one, and the population there
    current_was_given: bool
    planned: PlannedLives | None

    @property
    def rate_verdicts(self) -> list[str | None]:
        """Each member's verdict on life.rate_limit, at its own load, as on its own page."""
        limit = self.settings.life.rate_limit
        return [
            verdict_on_rate(
                Rate(*one.irreversible), one.lasting_per_h, one.present_low, limit / factor
            )
            if limit and (factor := one.cell_uv_factor)
            else None
            for one in self.members
        ]


def plan_fleet(
    settings: Settings, data: Inputs, progress: Progress, workdirs: Sequence[Path] = ()
) -> PlannedRun:
    identity = identity_by_place(settings, data)
    own = [at for at in workdirs if (marker := read_marker(at)) and marker.identity == identity]
    history = RunHistory.read(min(own)) if own else RunHistory()
    stacks = stacks_of(settings, data, history)
    departed = _departed(settings, stacks, history)
    return planned_over(
        settings, data, stacks, lambda to: run_fleet(settings, stacks, departed, to, progress)
    )


def _departed(settings: Settings, stacks: list[Stack], history: RunHistory) -> dict[str, Service]:
    """The failed stacks whose logs have gone. Without them a fleet would seem to last longer."""
    table, names = FleetSettings(settings).stacks, dict.fromkeys(stack.name for stack in stacks)
    rows = by_stack(read_stack_table(Path(table).expanduser()), names) if table else {}
    return {
        name: Service(0.0, last.age_h, cause, running=False)
        for name, row in rows.items()
        if name not in names
        and (cause := cause_of_failure(row.get("failed", "")))
        and (last := history.answer(name))
    }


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


def _kind(one: Member) -> str:
    way = "falls" if one.sign > 0 else "rises"
    return f"a {one.target} in {one.unit} that {way} over {one.axis}, to {len(one.ends)} limits"


def _reported(settings: Settings, stacks: list[Stack], members: list[Member]) -> list[Stack]:
    """The stacks that get a page of their own, each at the current that the fleet read it at."""
    if (wanted := FleetSettings(settings).reports) is None:
        members = members[:REPORTS]
    elif "all" not in wanted:
        members = [one for one in members if one.name in wanted]
    by_name = {stack.name: stack for stack in stacks}
    return [
        replace(stack, settings=stack.settings | {RATED: one.current}) if one.free_load else stack
        for one in members
        for stack in [by_name[one.name]]
    ]


def run_fleet(
    settings: Settings,
    stacks: list[Stack],
    departed: dict[str, Service],
    workdir: Path | None,
    progress: Progress,
) -> FleetResult:
    stacks = with_bookmarks(stacks, workdir, package_digest())
    readings = read_stacks(stacks, workdir, progress)
    errors = errors_in(readings, "stack")
    members = [one.member for one in readings.values() if one.member]
    complaint = "It has {kind}, where most of the fleet has {usual}."
    members = of_the_usual_kind(members, errors, _kind, complaint)
    services = departed | {
        name: one.service
        for name, one in readings.items()
        if one.service and (name not in errors or one.service.cause)
    }

    rates, target_h = common_rates(members), settings.life.target_h
    if settings.life.rate_limit and not rates.per_cell:
        raise UserError(
            "life.rate_limit is in µV/h per cell, so it takes each stack's voltage and number of "
            "cells. Set data.cells, or give them in fleet.stacks."
        )
    ahead_h = np.linspace(0, settings.forecast.horizon_h or WEEK_H, FORECAST_POINTS + 1)[1:]
    found = [fleet_lives(members, at, ahead_h, target_h) for at in range(len(members[0].ends))]
    lives, bands = [each for each, _ in found], found[0][1]
    comparisons = compare_stacks([one.name for one in members], rates)
    groups = compare_groups(
        [one.group for one in members], rates.per_h, (rates.high - rates.low) / WIDTH_90
    )
    populations = [
        population_of(members, each, services, at, target_h) for at, each in enumerate(lives)
    ]
    is_given = any(stack.settings[RATED] for stack in stacks)
    as_a_loss = not is_given and settings.life.losses_percent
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
        kinds = {finding.kind for finding in members[index].findings}
        soonest_h, median_h, _ = lives[0][index].quantiles_h
        return not is_overdue[index], not median_h, not kinds & set(URGENT), soonest_h

    order = sorted(range(len(members)), key=urgency)
    members, lives = [members[at] for at in order], [[each[at] for at in order] for each in lives]
    planned = None
    if plans_a_duty(settings):
        # The lives that the peers have shaped are kept, and the factor speeds up their clock.
        tests = [trial for one in members if (trial := readings[one.name].trial)]
        planned = planned_lives(settings, tests, lambda at, pace: lives[0][at].samples_h / pace)
    return FleetResult(
        settings,
        members,
        lives,
        is_overdue[order],
        ahead_h,
        bands,
        replace(rates, per_h=rates.per_h[order], low=rates.low[order], high=rates.high[order]),
        comparisons,
        groups,
        populations,
        errors,
        [one.age_h for name, one in services.items() if name in errors or name in departed],
        _reported(settings, stacks, members) if workdir else [],
        {name: one.log for name, one in readings.items()},
        highest,
        is_given,
        planned,
    )
