"""Runs a sweep's cases in batches that keep the devices full. A case that fails stops no other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from fcjax.blocks.kernels import for_a_cpu
from fcjax.config.settings import Settings
from fcjax.errors import UserError
from fcjax.forecast.registry import BASELINES, code_version
from fcjax.forecast.scoring.cases import Scored, error_text, run_cases, scored
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import read_marker
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.comparison import Comparison
from fcjax.studies.common.identity import digest, identity_of, short_hash
from fcjax.studies.common.job import Job, make_job
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData, log_settings, read_source
from fcjax.studies.sweep.cases import Case, expand, named_records

# Cases trained together, for each device. A kill loses at most one batch's unsaved work.
CASES_PER_CPU, CASES_PER_ACCELERATOR = 8, 128

# Scores are pooled over these. Every other swept setting makes a contender of its own.
ORIGINS = ["forecast.origin_h", "forecast.train_fraction"]
POOLED = ("seed", *ORIGINS, "data.target")


@dataclass(frozen=True, eq=False)
class CaseData:
    """A record as some of the cases read it."""

    source: LoadedData | UserError
    fingerprint: str | None = None
    digest: str | None = None


@dataclass(frozen=True, eq=False)
class SweepResult:
    settings: Settings
    comparison: Comparison
    # One row per case: record, simulated, unit, the swept settings, origin_h, the scores,
    # held_rmse, validation_loss, best.<hyperparameter>, and error if it failed.
    table: pd.DataFrame
    convergence: pd.DataFrame  # generation and loss, by the table's index


def _read(settings: Settings, data: Inputs, progress: Progress) -> dict[Case, CaseData]:
    """Lists the cases and reads each record once for each way of reading it."""
    records, ways, cases = named_records(settings, data), {}, {}
    for case in expand(settings, list(records)):
        way = case.record, log_settings(case.settings), case.settings.data.simulator
        if way not in ways:
            try:
                source = read_source(case.settings, records[case.record], progress)
                ways[way] = CaseData(source, fingerprint(record := source.record()), digest(record))
            except UserError as error:
                ways[way] = CaseData(error)
        cases[case] = ways[way]
    return cases


def _fingerprints(cases: dict[Case, CaseData]) -> list[str | None]:
    return list(dict.fromkeys(read.fingerprint for read in cases.values()))


def _search_folders(cases: dict[Case, CaseData], workdir: Path) -> dict[Case, Path]:
    """Named for what the user chose, and for the records as the sweep first knew them."""
    marker, now = read_marker(workdir), _fingerprints(cases)
    assert marker is not None
    first = marker.identity["data"]
    then = dict(zip(now, first if len(first) == len(now) else now, strict=True))

    def name(case: Case, read: CaseData) -> str:
        chosen = {*marker.identity, *case.varied, "data.recoveries", "model code"}
        own = identity_of(case.settings, data=then[read.fingerprint])
        return short_hash({key: value for key, value in own.items() if key in chosen})

    return {case: workdir / "cells" / name(case, read) for case, read in cases.items()}


def _job(case: Case, read: CaseData) -> Job:
    if isinstance(read.source, UserError):
        raise read.source
    return make_job(case.settings, read.source)


def plan_sweep(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    cases = _read(settings, data, progress)
    sources = [one.source for one in dict.fromkeys(cases.values())]
    loaded = [source for source in sources if isinstance(source, LoadedData)]

    def begun_searches(workdir: Path) -> Iterator[tuple[Job, Path]]:
        """For each record, one job that has a checkpoint in `workdir`, and the job's folder."""
        folders = _search_folders(cases, workdir)
        begun = {cases[case]: case for case in cases if (folders[case] / "checkpoints").exists()}
        return ((_job(case, read), folders[case]) for read, case in begun.items())

    return PlannedRun(
        settings,
        identity_of(settings, data=_fingerprints(cases)),
        [file for source in loaded for file in source.files],
        lambda workdir: _gather(settings, cases, _run(cases, workdir, progress)),
        loaded,
        begun_searches,
    )


def _batches(cases: list[Case], waiting: list[int]) -> list[list[int]]:
    each = CASES_PER_CPU if for_a_cpu() else CASES_PER_ACCELERATOR
    size, by_model = jax.device_count() * each, defaultdict(list)
    for index in waiting:
        by_model[cases[index].settings.model.name].append(index)
    return [
        group[at : at + size] for group in by_model.values() for at in range(0, len(group), size)
    ]


def _run(cases: dict[Case, CaseData], workdir: Path | None, progress: Progress) -> list[Scored]:
    listed, folders = list(cases), _search_folders(cases, workdir) if workdir else {}

    def needs(case: Case) -> Any:
        known = code_version(case.settings.model.name) is not None
        # Earlier stacks and a plan are read by the case itself, and may have changed.
        known &= not (case.settings.data.others or case.settings.forecast.plan)
        return [identity_of(case.settings), cases[case].digest] if known else None

    cache = Cache(workdir, listed, needs)
    finished = len(cases) - len(cache.waiting)
    for batch in _batches(listed, cache.waiting):
        progress("Sweeping", finished, len(cases))
        by_forecaster: dict[Any, dict[int, Job]] = defaultdict(dict)
        for index in batch:
            try:
                job = _job(listed[index], cases[listed[index]])
                by_forecaster[job.forecaster][index] = job
            except Exception as error:
                cache.add(index, {"row": {"error": error_text(error)}}, failed=True)
        for jobs in by_forecaster.values():
            places = [folders.get(listed[index]) for index in jobs]
            outcomes = run_cases(list(jobs.values()), places, progress, jax.devices())
            for index, result in zip(jobs, map(scored, jobs.values(), outcomes), strict=True):
                cache.add(index, result, failed=bool(result["row"]["error"]))
        finished += len(batch)
    progress("Sweeping", finished, len(cases))
    return cache.results


def _keys(name: str, case: Case) -> dict[str, Any]:
    """A case's place in the comparison. By what was asked for, since a failure has no origin."""
    varied = {key: value for key, value in case.varied.items() if value is not None}
    chosen = [f"{k.rpartition('.')[2]}={v}" for k, v in varied.items() if k not in POOLED]
    return {
        "model": ", ".join([case.settings.model.name, *chosen[1:]]),
        "record": ", ".join([name, *filter(None, [varied.get("data.target")])]),
        "device": "",
        "origin_h": sum(case.settings[key] or 0 for key in ORIGINS),
        "seed": case.settings.seed,
    }


def _gather(settings: Settings, cases: dict[Case, CaseData], results: list[Scored]) -> SweepResult:
    if all(errors := [one["row"]["error"] for one in results]):
        raise UserError(f"Every case of the sweep failed. The first said: {errors[0]}")
    names = [
        case.record
        or (read.source.content.name if isinstance(read.source, LoadedData) else "record")
        for case, read in cases.items()
    ]
    keys = pd.DataFrame(map(_keys, names, cases))
    found = pd.Series([one["row"].get("origin_h") for one in results], dtype=float)
    asked = [keys["record"], keys["origin_h"]]
    keys["origin_h"] = found.groupby(asked).transform("first").fillna(keys["origin_h"])
    comparison = Comparison.of(keys, results, BASELINES[0], settings.seed)
    swept = pd.DataFrame({"record": names}).join(pd.DataFrame(case.varied for case in cases))
    table = swept.assign(origin_h=found).join(comparison.cases.drop(columns=keys))
    table["error"] = table.pop("error")
    curves = pd.Series([one.get("curve", []) for one in results]).explode().dropna().astype(float)
    convergence = curves.to_frame("loss").assign(generation=curves.groupby(level=0).cumcount() + 1)
    numbers = dict.fromkeys(table.filter(["held_rmse", "validation_loss"]), float)
    return SweepResult(settings, comparison, table.astype(numbers), convergence)
