"""Runs a sweep's cases in batches that keep the devices full. A case that fails stops no other."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from fcjax import runtime
from fcjax.config import Settings
from fcjax.errors import UserError
from fcjax.evaluate.scoring import FAILED, Evaluation, evaluate, scores_of
from fcjax.pipeline.cases import Case, expand, named_records
from fcjax.pipeline.identity import identity_of, package_digest, short_hash
from fcjax.pipeline.job import Job, make_job, tune
from fcjax.pipeline.result import persistence_scores, succeeded
from fcjax.pipeline.source import Data, Progress, Source, fingerprint, log_settings, read_source
from fcjax.workdir import plain, write_json

CASE_FORMAT = 2
# Cases trained together, for each device. A kill loses at most one batch's unsaved work.
CASES_PER_CPU, CASES_PER_ACCELERATOR = 8, 128

Scored = dict[str, Any]  # what is stored of one case


@dataclass(frozen=True, eq=False)
class Sweep:
    settings: Settings
    cases: list[Case]
    sources: list[Source | UserError]  # for each case
    prints: list[str | None]  # each case's record's fingerprint

    @property
    def identity(self) -> dict[str, Any]:
        return identity_of(self.settings, data=list(dict.fromkeys(self.prints)))

    @property
    def files(self) -> list[str]:
        read = {source for source in self.sources if isinstance(source, Source)}
        return [file for source in read for file in source.files]


@dataclass(frozen=True, eq=False)
class SweepResult:
    settings: Settings
    varied: tuple[str, ...]  # the table's columns that hold swept settings
    # One row per case: record, simulated, unit, the swept settings, origin_h, the scores,
    # held_rmse, validation_loss, best.<hyperparameter>, and error if it failed.
    table: pd.DataFrame
    by_horizon: pd.DataFrame  # case (the table's index), lead_h, mse
    convergence: pd.DataFrame  # case, generation, loss


def plan_sweep(settings: Settings, data: Data | Mapping[str, Data], progress: Progress) -> Sweep:
    """Lists the cases and reads each record once for each way of reading it."""
    records = named_records(settings, data)
    cases = list(expand(settings, list(records)))
    read: dict[Any, tuple[Source | UserError, str | None]] = {}
    ways = [(c.record, log_settings(c.settings), c.settings["data.simulator"]) for c in cases]
    for case, way in zip(cases, ways, strict=True):
        if way not in read:
            try:
                source = read_source(case.settings, records[case.record], progress)
                read[way] = source, fingerprint(source.record())
            except UserError as error:
                read[way] = error, None
    return Sweep(settings, cases, [read[way][0] for way in ways], [read[way][1] for way in ways])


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
    lost_process = jax.process_count() > 1 and isinstance(error, jax.errors.JaxRuntimeError)
    if lost_process or isinstance(error, OSError):  # neither that nor a full disk is a case's fault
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


def _stored(folder: Path | None) -> Scored | None:
    """Scores that other code computed are worked out again, from the search that it saved."""
    if not folder:
        return None
    try:
        scored = json.loads((folder / "cell.json").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    if scored["format"] > CASE_FORMAT:
        raise UserError(f"{folder} was written by a newer fcjax. Upgrade fcjax.")
    return scored if scored.get("code") == package_digest() else None


def _batches(sweep: Sweep, waiting: list[int]) -> list[list[int]]:
    each = CASES_PER_CPU if jax.default_backend() == "cpu" else CASES_PER_ACCELERATOR
    size, by_model = jax.device_count() * each, defaultdict(list)
    for index in waiting:
        by_model[sweep.cases[index].settings["model.name"]].append(index)
    return [
        group[at : at + size] for group in by_model.values() for at in range(0, len(group), size)
    ]


def run_sweep(sweep: Sweep, workdir: Path | None, progress: Progress) -> SweepResult:
    folders = [
        workdir and workdir / "cells" / short_hash(identity_of(case.settings, data=content))
        for case, content in zip(sweep.cases, sweep.prints, strict=True)
    ]
    results = [_stored(folder) for folder in folders]
    waiting = np.flatnonzero(runtime.from_chief(np.array([done is None for done in results])))
    finished = len(results) - len(waiting)
    for batch in _batches(sweep, waiting.tolist()):
        progress("Sweeping", finished, len(results))
        by_forecaster: dict[Any, dict[int, Job]] = defaultdict(dict)
        for index in batch:
            source = sweep.sources[index]
            try:
                if isinstance(source, UserError):
                    raise source
                job = make_job(sweep.cases[index].settings, source)
                by_forecaster[job.forecaster][index] = job
            except Exception as error:
                results[index] = _failure(error)
        for jobs in by_forecaster.values():
            scores = _run_batch(list(jobs.values()), [folders[index] for index in jobs], progress)
            for index, scored in zip(jobs, scores, strict=True):
                results[index] = scored
                if (folder := folders[index]) and "error" not in scored["row"]:
                    stamp = {"format": CASE_FORMAT, "code": package_digest()}
                    write_json(folder / "cell.json", {**stamp, **scored})
        finished += len(batch)
    progress("Sweeping", finished, len(results))
    return _gather(sweep, [scored or {"row": {}} for scored in results])


def _gather(sweep: Sweep, results: list[Scored]) -> SweepResult:
    rows, errors, curves = [], [], []
    for index, (case, source) in enumerate(zip(sweep.cases, sweep.sources, strict=True)):
        scored = results[index]
        name = case.record or (source.content.name if isinstance(source, Source) else "record")
        rows.append({"record": name, **case.varied, **scored["row"]})
        errors += [(index, scored["step_h"] * n, e) for n, e in enumerate(scored.get("mse", []), 1)]
        curves += [(index, n, loss) for n, loss in enumerate(scored.get("curve", []), 1)]
    if all("error" in row for row in rows):
        raise UserError(f"Every case of the sweep failed. The first said: {rows[0]['error']}")
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error") if "error" in table else None
    scores = [name for name in (*FAILED, "held_rmse", "validation_loss") if name in table]
    return SweepResult(
        sweep.settings,
        tuple(sweep.cases[0].varied),
        table.astype(dict.fromkeys(scores, float)),
        pd.DataFrame(errors, columns=["case", "lead_h", "mse"]).astype({"mse": float}),
        pd.DataFrame(curves, columns=["case", "generation", "loss"]).astype({"loss": float}),
    )
