"""Runs a sweep's cases in batches that keep the devices full. A case that fails stops no other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from fcjax.config.settings import Settings
from fcjax.errors import UserError
from fcjax.forecast.registry import code_version
from fcjax.forecast.scoring.evaluation import FAILED, Evaluation, evaluate, scores_of
from fcjax.runtime.devices import is_lost_process
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import plain, read_marker
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.identity import digest, identity_of, short_hash
from fcjax.studies.common.job import Job, make_job, tune
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData, log_settings, read_source
from fcjax.studies.prognosis.result import persistence_scores, succeeded
from fcjax.studies.sweep.cases import Case, expand, named_records

# Cases trained together, for each device. A kill loses at most one batch's unsaved work.
CASES_PER_CPU, CASES_PER_ACCELERATOR = 8, 128

Scored = dict[str, Any]  # what is stored of one case


@dataclass(frozen=True, eq=False)
class CaseData:
    """A record as some of the cases read it."""

    source: LoadedData | UserError
    fingerprint: str | None = None
    digest: str | None = None


@dataclass(frozen=True, eq=False)
class SweepResult:
    settings: Settings
    varied: tuple[str, ...]  # the table's columns that hold swept settings
    # One row per case: record, simulated, unit, the swept settings, origin_h, the scores,
    # held_rmse, validation_loss, best.<hyperparameter>, and error if it failed.
    table: pd.DataFrame
    by_horizon: pd.DataFrame  # case (the table's index), lead_h, mse
    convergence: pd.DataFrame  # case, generation, loss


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


def _scored(job: Job, outcome: Evaluation | Exception) -> Scored:
    row = {"simulated": job.record.simulated, "unit": job.record.unit, "origin_h": job.origin_h}
    try:
        evaluation = succeeded(job, outcome)
    except Exception as error:
        return _failure(error, **row)
    squared = (evaluation.forecasts["forecast"] - evaluation.forecasts["measured"]) ** 2
    row |= {
        **scores_of(evaluation.forecasts),
        "held_rmse": persistence_scores(evaluation)["rmse"],
        "validation_loss": job.search and job.search.best_loss,
        **{f"best.{k}": value for k, value in ((job.search and job.search.best) or {}).items()},
    }
    mse = pd.DataFrame(squared.to_numpy().reshape(-1, job.steps)).mean().to_numpy()
    curve = job.search.curve() if job.search else ()
    return plain({"row": row, "step_h": job.record.step_h, "mse": mse, "curve": curve})


def _failure(error: Exception, **row: Any) -> Scored:
    if is_lost_process(error) or isinstance(error, OSError):  # a full disk is no case's fault
        raise error
    return {"row": {**row, "error": str(error) if isinstance(error, UserError) else repr(error)}}


def _run_batch(jobs: list[Job], folders: list[Path | None], progress: Progress) -> list[Scored]:
    try:
        tune(jobs, folders, progress)
    except Exception as error:
        failure = _scored(jobs[0], error)
        pairs = zip(jobs, folders, strict=True)
        return (
            [failure] if len(jobs) == 1 else [_run_batch([j], [f], progress)[0] for j, f in pairs]
        )
    outcomes = evaluate(jobs[0].forecaster, [job.task() for job in jobs], jax.devices())
    return list(map(_scored, jobs, outcomes))


def _batches(cases: list[Case], waiting: list[int]) -> list[list[int]]:
    each = CASES_PER_CPU if jax.default_backend() == "cpu" else CASES_PER_ACCELERATOR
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
                cache.add(index, _failure(error), failed=True)
        for jobs in by_forecaster.values():
            places = [folders.get(listed[index]) for index in jobs]
            scores = _run_batch(list(jobs.values()), places, progress)
            for index, scored in zip(jobs, scores, strict=True):
                cache.add(index, scored, failed="error" in scored["row"])
        finished += len(batch)
    progress("Sweeping", finished, len(cases))
    return cache.results


def _gather(settings: Settings, cases: dict[Case, CaseData], results: list[Scored]) -> SweepResult:
    rows, errors, curves = [], [], []
    for index, (case, scored) in enumerate(zip(cases, results, strict=True)):
        source = cases[case].source
        name = case.record or (source.content.name if isinstance(source, LoadedData) else "record")
        rows.append({"record": name, **case.varied, **scored["row"]})
        errors += [(index, scored["step_h"] * n, e) for n, e in enumerate(scored.get("mse", []), 1)]
        curves += [(index, n, loss) for n, loss in enumerate(scored.get("curve", []), 1)]
    if all("error" in row for row in rows):
        raise UserError(f"Every case of the sweep failed. The first said: {rows[0]['error']}")
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error") if "error" in table else None
    scores = [name for name in (*FAILED, "held_rmse", "validation_loss") if name in table]
    return SweepResult(
        settings,
        tuple(next(iter(cases)).varied),
        table.astype(dict.fromkeys(scores, float)),
        pd.DataFrame(errors, columns=["case", "lead_h", "mse"]).astype({"mse": float}),
        pd.DataFrame(curves, columns=["case", "generation", "loss"]).astype({"loss": float}),
    )
