"""Any models on a list of records, all treated alike. A run resumes with what is left."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fcjax.config.conflicts import asked
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.registry import BASELINES, MODELS, build, code_version, is_peer, settings_of
from fcjax.forecast.scoring.evaluation import FAILED, Evaluation, evaluate, scores_of
from fcjax.forecast.scoring.lives import LIFE_BASELINES
from fcjax.forecast.scoring.pairs import pairwise
from fcjax.forecast.scoring.skill import ratios, standings
from fcjax.runtime.progress import Progress, no_progress
from fcjax.runtime.workdir import plain
from fcjax.studies.benchmark.lives import PROGNOSIS, answers, life_standings, lives_table, questions
from fcjax.studies.benchmark.settings import BenchmarkSettings
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.identity import digest, identity_of, short_hash
from fcjax.studies.common.job import Job, make_job, tune
from fcjax.studies.common.record_list import Entry, read_entries
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData

FORECAST_KEYS = ["record", "device", "origin_h", "horizon_h"]
# The scores of a model's own intervals, before they are recalibrated.
RAW = {"crps_raw": "crps", "coverage_raw": "coverage"}
_FAILED = FAILED | {raw: FAILED[name] for raw, name in RAW.items()}


@dataclass(frozen=True, eq=False)
class BenchmarkResult:
    settings: Settings
    # One row for each forecast and seed: FORECAST_KEYS, simulated, target, unit, model, seed, the
    # scores, the sensors that it read, best.<hyperparameter>, and error if it failed.
    scores: pd.DataFrame
    lives: pd.DataFrame  # one row for each remaining life that has a truth, and each method

    def mean(self, score: str, by: Iterable[str] = ("record",)) -> pd.DataFrame:
        """[records, models], over origins, devices and seeds; or with other keys for its rows."""
        groups = self.scores.groupby([*by, "model"], sort=False)[score]
        # NumPy's, since pandas' compensated sum makes NaN of two infinities.
        means = groups.agg(lambda values: np.mean(values.to_numpy()))
        return means.unstack().loc[means.index.droplevel(-1).unique(), means.index.unique(-1)]

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, best first."""
        reference, seed = BenchmarkSettings(self.settings).reference, self.settings.seed
        raw = standings(self.mean("crps_raw"), reference, seed).filter(like="skill")
        table = standings(self.mean("crps"), reference, seed).assign(
            coverage=self.mean("coverage").mean(),
            failed=self.scores.groupby("model")["error"].count(),
            **raw.rename(columns=lambda name: name.replace("skill", "skill_raw")),
            coverage_raw=self.mean("coverage_raw").mean(),
        )
        return table.rename_axis("model").reset_index()

    @functools.cached_property
    def pairs(self) -> pd.DataFrame:
        errors = self.mean("crps"), self.mean("crps", FORECAST_KEYS)
        return pairwise(*errors, list(self.table["model"]), self.settings.seed)

    @functools.cached_property
    def life_table(self) -> pd.DataFrame:
        return life_standings(self.lives, self.settings.seed)

    def over_best_peer(self) -> pd.Series | None:
        """The CRPS of the leading model that is no peer, over each record's best peer's."""
        peers = self.table["model"].map(is_peer)
        if not peers.any():
            return None
        errors, leader = self.mean("crps"), self.table["model"][~peers].iloc[0]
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
    for key in asked(settings, *["search."] * (not searched), *["features."] * (not reading)):
        raise UserError(f"None of benchmark.models has a use for {key}. Unset it, or add lstm.")
    return entrants


def _scored(job: Job, outcome: Evaluation | Exception) -> dict[str, Any]:
    if isinstance(outcome, UserError):  # a mistake in the request, not a failed forecast
        raise outcome
    best = (job.search and job.search.best) or {}
    row = {"inputs": ", ".join(job.fit.inputs), **{f"best.{k}": v for k, v in best.items()}}
    if isinstance(outcome, Exception) or outcome.forecasts["forecast"].isna().any():
        return {**row, "error": repr(outcome) if isinstance(outcome, Exception) else "diverged"}
    raw = scores_of(outcome.raw_forecasts())
    scores = scores_of(outcome.forecasts) | {name: raw[score] for name, score in RAW.items()}
    return {**scores, "error": None, **row}


def _forecasts(
    entry: Entry, label: str, settings: Settings, as_of: Callable[[float], Record]
) -> Iterator[dict[str, Any]]:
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
    if not jobs:
        return
    outcomes: list[Evaluation | Exception]
    try:
        tune(jobs, [None] * len(jobs), no_progress)
    except Exception as error:  # a model that raises in its search has failed
        outcomes = [error] * len(jobs)
    else:
        resize = BenchmarkSettings(settings).recalibrate
        tasks = [replace(job.task(), times_h=[job.origin_h], recalibrate=resize) for job in jobs]
        outcomes = evaluate(jobs[0].forecaster, tasks)
    about = {"record": entry.name, "device": entry.device, "simulated": whole.simulated}
    about |= {"target": whole.target, "unit": whole.unit, "model": label}
    for job, outcome in zip(jobs, outcomes, strict=True):
        when = {"origin_h": job.origin_h, "horizon_h": entry.horizon_h, "seed": job.fit.seed}
        yield {**about, **when, **_scored(job, outcome)}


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
        return None if piece.version is None else about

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
        scores = pd.DataFrame(found[False])
        scores = scores.reindex(columns=list(dict.fromkeys([*scores, *_FAILED])))
        scores = scores.astype(dict.fromkeys(_FAILED, float))
        scores.loc[scores["error"].notna(), list(_FAILED)] = list(_FAILED.values())
        return BenchmarkResult(settings, scores, lives_table(found[True]))

    return PlannedRun(settings, identity, [file for one in entries for file in one.files], execute)
