"""Any models on a list of records, all treated alike. A run resumes with what is left."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fcjax.config.conflicts import asked
from fcjax.config.resolve import read_setting
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.protocol import Forecaster
from fcjax.forecast.registry import BASELINES, MODELS, build, code_version, is_peer, settings_of
from fcjax.forecast.scoring.cases import Scored, run_cases, scored
from fcjax.forecast.scoring.lives import LIFE_BASELINES
from fcjax.forecast.scoring.skill import ratios
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import plain
from fcjax.studies.benchmark.lives import PROGNOSIS, answers, life_standings, lives_table, questions
from fcjax.studies.benchmark.settings import BenchmarkSettings
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.comparison import Comparison
from fcjax.studies.common.identity import digest, identity_of, short_hash
from fcjax.studies.common.job import make_job
from fcjax.studies.common.record_list import Entry, read_entries
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData


@dataclass(frozen=True, eq=False)
class BenchmarkResult:
    settings: Settings
    comparison: Comparison
    lives: pd.DataFrame  # one row for each remaining life that has a truth, and each method

    @functools.cached_property
    def scores(self) -> pd.DataFrame:
        return self.comparison.scores()

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        return self.comparison.standings()

    @functools.cached_property
    def life_table(self) -> pd.DataFrame:
        return life_standings(self.lives, self.settings.seed)

    def over_best_peer(self) -> pd.Series | None:
        """The CRPS of the leading model that is no peer, over each record's best peer's."""
        peers = self.table["model"].map(is_peer)
        if not peers.any():
            return None
        errors, leader = self.comparison.mean("crps"), self.table["model"][~peers].iloc[0]
        return ratios(errors.assign(_=errors[self.table["model"][peers]].min(axis=1)), "_")[leader]


class Piece(NamedTuple):
    """One entrant's forecasts or lives on one device."""

    entry: Entry
    label: str
    version: str | None  # of the entrant's code
    are_lives: bool
    rows: Callable[[], Iterator[dict[str, Any]]]


def _entrants(settings: Settings) -> dict[str, Settings]:
    """Each one's settings. One that takes weights also enters with the user's."""
    wanted = (
        *BASELINES,
        BenchmarkSettings(settings).reference,
        *BenchmarkSettings(settings).models,
    )
    # Built now, so that a mistyped name or a missing package is reported before any log is read.
    built = {name: build(name) for name in wanted}
    entrants = {name: settings | {"model.name": name, "model.weights": None} for name in built}
    if settings.model.weights:
        takers = [name for name in built if name in MODELS and "weights" in settings_of(name)]
        if not takers:
            raise UserError("None of benchmark.models takes model.weights. Add hybrid.")
        entrants |= {f"{name}, tuned": settings | {"model.name": name} for name in takers}
    taken = {key for one in built.values() for key in (*one.defaults, *one.space, *one.sizes)}
    for key in settings.search.space.keys() - taken:
        raise UserError(f"None of benchmark.models has the {key} of search.space. Check both.")
    searched = settings.search.space or any(one.space for one in built.values())
    reading = any(one.uses_sensors for one in built.values())
    for key in asked(settings, "search.", "features."):
        if not (searched if key.startswith("search.") else reading):
            raise UserError(f"None of benchmark.models has a use for {key}. Unset it, or add lstm.")
    return dict(_varied(entrants, BenchmarkSettings(settings).vary, built))


def _varied(
    entrants: dict[str, Settings], vary: dict[str, list], built: dict[str, Forecaster]
) -> Iterator[tuple[str, Settings]]:
    """Each entrant with each combination of the values that its model has a use for."""

    def takes(name: str, key: str) -> bool:
        section, _, leaf = key.partition(".")
        own = {"search": built[name].space, "features": built[name].uses_sensors}
        return bool(
            own.get(section, section == "model" and name in MODELS and leaf in settings_of(name))
        )

    for key in (key for key in vary if not any(takes(name, key) for name in built)):
        raise UserError(f"None of benchmark.models takes the {key} of benchmark.vary.")
    for label, own in entrants.items():
        axes = [
            [(key, read_setting(key, v)) for v in vary[key]]
            for key in vary
            if takes(own.model.name, key)
        ]
        for values in itertools.product(*axes):
            chosen = [f"{key.partition('.')[2]}={value}" for key, value in values]
            yield ", ".join([label, *chosen]), own | dict(values)


def _forecasts(
    entry: Entry, label: str, settings: Settings, as_of: Callable[[float], Record]
) -> Iterator[Scored]:
    """Each origin has its own search and choice of sensors, from its own past."""
    whole, jobs = entry.record, []
    settings = settings | {"forecast.horizon_h": entry.horizon_h, "data.recoveries": entry.plan}
    lead_h = whole.step_h * np.arange(whole.steps_in(entry.horizon_h))
    for origin_h in dict.fromkeys(map(whole.on_grid, entry.origins_h)):
        if np.isfinite(as_of(origin_h).values_at(origin_h + lead_h)).any():
            for seed in dict.fromkeys(BenchmarkSettings(settings).seeds or [settings.seed]):
                case = settings | {"forecast.origin_h": origin_h, "seed": seed}
                jobs.append(job := make_job(case, LoadedData(as_of(origin_h))))
                if not (job.forecaster.trains or job.search):
                    break
    jobs = [replace(job, recalibrate=BenchmarkSettings(settings).recalibrate) for job in jobs]
    about = {"record": entry.name, "device": entry.device, "target": whole.target, "model": label}
    for job, outcome in zip(jobs, run_cases(jobs), strict=True):
        if isinstance(outcome, UserError):  # a mistake in the request, not a failed forecast
            raise outcome
        when = {"origin_h": job.origin_h, "horizon_h": entry.horizon_h, "seed": job.fit.seed}
        result = scored(job, outcome)
        yield {**result, "keys": about | when, "error": result["row"]["error"]}


def _pieces(
    settings: Settings, entries: list[Entry], entrants: dict[str, Settings]
) -> Iterator[Piece]:
    names = [own["model.name"] for own in entrants.values()]
    versions = {name: code_version(name) for name in names}
    methods = dict.fromkeys([PROGNOSIS, *LIFE_BASELINES], "")
    methods |= {name: versions[name] for name in names if build(name).levels}
    for entry in entries:
        # Shared by the entrants, since deriving a record for an earlier hour is slow.
        as_of = functools.cache(entry.record.as_of)
        lives = functools.cache(lambda entry=entry: list(questions(entry, settings)))
        for name, (label, own) in zip(names, entrants.items(), strict=True):
            rows = functools.partial(_forecasts, entry, label, own, as_of)
            yield Piece(entry, label, versions[name], False, rows)
        for name, version in methods.items():
            rows = functools.partial(answers, lives, entry, name, settings.seed)
            yield Piece(entry, name, version, True, rows)


def plan_benchmark(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    entrants, entries = _entrants(settings), read_entries(settings, data, progress)
    code = [identity_of(own).get("model code") for name, own in entrants.items() if name in MODELS]
    tasks = [
        [one.name, one.device, fingerprint(one.record), one.origins_h, one.horizon_h, one.plan]
        for one in entries
    ]
    identity = identity_of(settings, data=short_hash(plain({"": tasks})), models=code)
    digest_of = functools.cache(digest)

    def needs(piece: Piece) -> Any:
        about = [identity, digest_of(piece.entry), piece.label, piece.version, piece.are_lives]
        return None if piece.version is None or settings.data.others else about

    def execute(workdir: Path | None) -> BenchmarkResult:
        pieces = list(_pieces(settings, entries, entrants))
        cache = Cache(workdir, pieces, needs)
        for index in cache.waiting:
            progress("Benchmarking", index, len(pieces))
            try:
                rows = plain(list(pieces[index].rows()))
            except UserError as error:
                entry = pieces[index].entry
                raise UserError(f"{f'{entry.name} {entry.device}'.strip()}: {error}") from None
            cache.add(index, rows, failed=any(row["error"] for row in rows))
        progress("Benchmarking", len(pieces), len(pieces))
        found: dict[bool, list] = {False: [], True: []}
        for piece, rows in zip(pieces, cache.results, strict=True):
            found[piece.are_lives] += rows
        if not found[False]:
            raise UserError("Nothing was measured after any origin. Change benchmark.origins_h.")
        keys = pd.DataFrame(one["keys"] for one in found[False])
        how = BenchmarkSettings(settings).reference, settings.seed
        comparison = Comparison.of(keys, found[False], *how)
        return BenchmarkResult(settings, comparison, lives_table(found[True]))

    return PlannedRun(settings, identity, [file for one in entries for file in one.files], execute)
