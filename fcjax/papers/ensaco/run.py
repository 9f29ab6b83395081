"""The ENSACO paper's experiments: each method at each share of training data, over seeds."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.blocks.smoothing import smooth
from fcjax.config.conflicts import model_settings
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.fit import keys
from fcjax.forecast.preparation import MIN_TRAINING_ROWS, History, hold_gaps, prepare
from fcjax.forecast.protocol import Forecaster
from fcjax.forecast.tuning.search import Search, answer
from fcjax.forecast.tuning.sensors import rank_sensors
from fcjax.forecast.tuning.validation import VALIDATION_SHARE
from fcjax.papers.ensaco.model import next_readings, paper_lstm
from fcjax.papers.records import LAST_VALUE, PAPER, PROTOCOLS, Records, read_records
from fcjax.papers.settings import PaperSettings
from fcjax.runtime.population_map import PopulationMap, stack
from fcjax.runtime.progress import Progress
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.source import Inputs

SHARES = (0.2, 0.4, 0.6, 0.8)
UNTUNED, SWARMS = "Untuned", ("PSO", "ACO", "ENSACO")
FILTER_WINDOW, FILTER_ORDER = 11, 2


class Candidate(NamedTuple):
    seed: int
    learning_rate: float
    dropout: float


def filtered(values: Floats) -> Floats:
    """The paper's centred Savitzky-Golay filter. A gap stays a gap."""
    smoothed = smooth(hold_gaps(values), FILTER_WINDOW, FILTER_ORDER)
    return np.where(np.isfinite(values), smoothed, np.nan)


def _under(protocol: str, record: Record, origin: int) -> Record:
    """The whole record as a protocol has it, where the test begins at the row `origin`."""
    if protocol == PAPER:
        sensors = {name: filtered(column) for name, column in record.sensors.items()}
        return replace(record, values=filtered(record.values), sensors=sensors)
    # The copy is not derived again, so the search sees the corrections that the test sees.
    return replace(record.as_of(record.time_h[origin]))


class Split:
    """Trains on a record's rows before `origin`, and forecasts its later ones one step ahead.

    It forecasts a `second` record too, from its row `second_origin` on.
    """

    def __init__(self, inputs: list[str], *tested: tuple[Record, int]) -> None:
        record, origin = tested[0]
        self.training = prepare(record, record.time_h[origin], (), inputs=inputs, length=origin)
        self.wholes = [
            prepare(one, one.end_h, (), scaling=self.training.scaling, length=len(one))
            for one, _ in tested
        ]
        self.origins = [first for _, first in tested]
        self.times_h = [one.time_h[first:] for one, first in tested]
        self.measured = [one.values[first:] for one, first in tested]
        self.last_values = [hold_gaps(one.values)[first - 1 : -1] for one, first in tested]

    def forecasts(self, population: PopulationMap, candidates: Sequence[Candidate]) -> list[Floats]:
        """[candidates, tested rows] for each record."""
        members = stack(
            [(np.uint32(seed), np.array(rates, np.float32)) for seed, *rates in candidates]
        )
        ahead = population(members, (self.training.history, [one.history for one in self.wholes]))
        return [
            whole.to_unit(rows[:, origin - 1 : -1])
            for whole, rows, origin in zip(self.wholes, ahead, self.origins, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Case:
    """One protocol at one share. Only the largest share's test has the second record."""

    protocol: str
    share: float
    shapley: pd.DataFrame
    validation: Split
    test: Split


def make_case(settings: Settings, records: Records, protocol: str, share: float) -> Case:
    origin = round(share * len(records.first))
    held_out = round(VALIDATION_SHARE * origin)
    readings = np.isfinite(records.first.values[:origin])
    if readings[: origin - held_out].sum() < MIN_TRAINING_ROWS or not readings[-held_out:].any():
        raise UserError(
            f"Too short a record: its first {share:.0%} must hold {MIN_TRAINING_ROWS} readings to "
            "train on, and then some to tune on. Use a longer log or a smaller data.step_h."
        )
    record = _under(protocol, records.first, origin)
    tested, known = [(record, origin)], record if protocol == PAPER else record.rows(0, origin)
    if records.second is not None and share == max(SHARES):
        # Its first rows only serve to correct it for its conditions.
        start = max(1, round(min(SHARES) * len(records.second)))
        second = _under(protocol, records.second, start)
        tested.append((second, start))
        shared = {name: rows for name, rows in known.sensors.items() if name in second.sensors}
        known = replace(known, sensors=shared)
    shapley = rank_sensors(known, settings.features.share, settings.features.most)
    inputs = list(shapley.index[shapley["kept"]])
    validation = Split(inputs, (record.rows(0, origin), origin - held_out))
    return Case(protocol, share, shapley, validation, Split(inputs, *tested))


def population_of(model: Forecaster, capacity: int) -> PopulationMap:
    """Trains candidates on a Split. It compiles for each length, so that no share is padded."""

    def forecasts(candidate: Any, histories: tuple[History, list[History]]) -> list:
        (seed, (learning_rate, dropout)), (training, wholes) = candidate, histories
        chosen = {"learning_rate": learning_rate, "dropout": dropout}
        state = model.fit(keys(seed)[0], chosen, training)
        return [next_readings(state, whole) for whole in wholes]

    return PopulationMap(forecasts, capacity, model.working_bytes)


def _rmse(measured: Floats, forecasts: Floats) -> Any:
    """Along the last axis, over the rows with a reading. A network that diverged gets NaN."""
    return np.sqrt(np.mean((forecasts - measured) ** 2, axis=-1, where=np.isfinite(measured)))


class Contest:
    """Every swarm's search with every seed, on one case. Equal candidates are trained once."""

    def __init__(self, case: Case, searches: dict[tuple[str, int], Search]) -> None:
        self.case, self.searches = case, searches
        self.losses: dict[Candidate, float] = {}

    def advance(self, population: PopulationMap, stored: list[float] | None) -> list[float]:
        """Runs one generation, and gives its new candidates' losses. `stored` replays them."""
        asked = {}
        for search in self.searches.values():
            values = next(generation := search.generation()).values
            pairs = zip(values["learning_rate"], values["dropout"], strict=True)
            asked[generation] = [Candidate(search.seed, *pair) for pair in pairs]
        distinct = dict.fromkeys(itertools.chain(*asked.values()))
        new, losses = [one for one in distinct if one not in self.losses], stored or []
        if new and stored is None:
            split = self.case.validation
            losses = _rmse(split.measured[0], split.forecasts(population, new)[0]).tolist()
        self.losses.update(zip(new, losses, strict=True))
        for generation, candidates in asked.items():
            answer(generation, np.array([self.losses[one] for one in candidates]))
        return losses


@dataclass(frozen=True, eq=False)
class EnsacoResult:
    settings: Settings
    records: Records
    cases: list[Case]
    candidates: pd.DataFrame  # every one that a search tried, with its validation `loss`
    trained: int  # how many of them were distinct
    scores: pd.DataFrame  # a row for each protocol, share, method and seed
    forecasts: list[tuple[Floats, ...]]  # for each of those rows, of each tested record


def _scores(split: Split, forecasts: Sequence[Floats]) -> dict[str, float]:
    scores = {"rmse": _rmse(split.measured[0], forecasts[0])}
    for measured, ahead in zip(split.measured[1:], forecasts[1:], strict=True):
        scores["second_rmse"] = _rmse(measured, ahead)
        shares = np.abs(ahead / measured - 1)
        scores["second_mape_percent"] = 100 * shares.mean(where=np.isfinite(measured))
    return scores


def _execute(
    settings: Settings,
    records: Records,
    cases: list[Case],
    progress: Progress,
    workdir: Path | None,
) -> EnsacoResult:
    model, seeds = paper_lstm(**model_settings(settings)), PaperSettings(settings).all_seeds
    ants, generations = settings["search.ants"], settings["search.generations"]
    population = population_of(model, len(seeds) * (len(SWARMS) * ants + 1))

    def searches() -> dict[tuple[str, int], Search]:
        return {
            (name, seed): Search(model.space, name.lower(), ants, generations, seed, double=False)
            for name, seed in itertools.product(SWARMS, seeds)
        }

    contests = [Contest(case, searches()) for case in cases]
    # The test of what the searches chose comes after their last generation.
    work = list(itertools.product([*range(generations), "test"], range(len(cases))))
    cache, first_test = Cache(workdir, work, lambda piece: piece), len(work) - len(cases)
    for index, (_, which) in enumerate(work[:first_test]):
        progress("Searching", index, len(work))
        losses = contests[which].advance(population, cache.results[index])
        if cache.results[index] is None:
            cache.add(index, losses, failed=False)

    tried, scores, forecasts = [], [], []
    for index, contest in enumerate(contests, first_test):
        case, chosen = contest.case, {(UNTUNED, seed): model.defaults for seed in seeds}
        where = {"protocol": case.protocol, "share": case.share}
        for (method, seed), search in contest.searches.items():
            chosen[method, seed] = search.best or dict.fromkeys(model.space, np.nan)
            table = search.table().drop(columns=["pruned", "reused"])
            tried.append(table.assign(**where, method=method, seed=seed))
        if cache.results[index] is None:
            winners = [Candidate(seed, **values) for (_, seed), values in chosen.items()]
            tested = case.test.forecasts(population, winners)
            cache.add(index, [rows.tolist() for rows in tested], failed=False)
        ahead = dict(
            zip(chosen, zip(*map(np.array, cache.results[index]), strict=True), strict=True)
        )
        ahead |= {(LAST_VALUE, seed): tuple(case.test.last_values) for seed in seeds}
        for (method, seed), rows in ahead.items():
            named = {**where, "method": method, "seed": seed, **chosen.get((method, seed), {})}
            scores.append(named | _scores(case.test, rows))
            forecasts.append(rows)
        progress("Searching", index + 1, len(work))
    trained = sum(len(contest.losses) for contest in contests)
    candidates = pd.concat(tried, ignore_index=True)
    return EnsacoResult(
        settings, records, cases, candidates, trained, pd.DataFrame(scores), forecasts
    )


def plan_ensaco_paper(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    if not (settings.search.ants and settings.search.generations):
        raise UserError("The study compares searches. Set search.ants and search.generations.")
    records = read_records(settings, data, progress)
    cases = [make_case(settings, records, *each) for each in itertools.product(PROTOCOLS, SHARES)]
    execute = functools.partial(_execute, settings, records, cases, progress)
    return PlannedRun(settings, records.identity, records.files, execute)
