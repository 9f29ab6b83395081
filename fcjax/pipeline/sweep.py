"""Runs a sweep's cells in batches that keep the devices full. A cell that fails stops no other."""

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
from fcjax.forecast.issue import Fitted
from fcjax.pipeline.cases import Cell, expand, named_records
from fcjax.pipeline.identity import identity_of, short_hash
from fcjax.pipeline.job import Job, fit, make_job, tune
from fcjax.pipeline.result import issue_forecasts, scores_of
from fcjax.pipeline.source import Data, Progress, Source, fingerprint, log_settings, read_source
from fcjax.workdir import plain, write_json

CELL_FORMAT = 1
# Cells trained together, for each device. A kill loses at most one batch's unsaved work.
CELLS_PER_DEVICE = {"cpu": 8}
CELLS_PER_ACCELERATOR = 128

Outcome = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Sweep:
    settings: Settings
    cells: list[Cell]
    sources: list[Source | UserError]  # for each cell
    prints: list[str | None]  # each cell's record's fingerprint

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
    # One row per cell: record, simulated, unit, the swept settings, origin_h, rmse, mae,
    # mape_percent, held_rmse, validation_loss, best.<hyperparameter>, and error if it failed.
    table: pd.DataFrame
    by_horizon: pd.DataFrame  # cell (the table's index), lead_h, mse
    convergence: pd.DataFrame  # cell, generation, loss


def plan_sweep(settings: Settings, data: Data | Mapping[str, Data], progress: Progress) -> Sweep:
    """Lists the cells and reads each record once for each way of reading it."""
    records = named_records(settings, data)
    cells = list(expand(settings, list(records)))
    read: dict[Any, tuple[Source | UserError, str | None]] = {}
    ways = [
        (cell.record, log_settings(cell.settings), cell.settings["data.simulator"])
        for cell in cells
    ]
    for cell, way in zip(cells, ways, strict=True):
        if way not in read:
            try:
                source = read_source(cell.settings, records[cell.record], progress)
                read[way] = source, fingerprint(source.record())
            except UserError as error:
                read[way] = error, None
    return Sweep(settings, cells, [read[way][0] for way in ways], [read[way][1] for way in ways])


def _outcome(job: Job, fitted: Fitted) -> Outcome:
    forecasts = issue_forecasts(job, fitted, None)
    squared = (
        ((forecasts["forecast"] - forecasts["measured"]) ** 2).to_numpy().reshape(-1, job.steps)
    )
    best = (job.search and job.search.best) or {}
    row = {
        "origin_h": job.origin_h,
        **scores_of(forecasts, "forecast"),
        "held_rmse": scores_of(forecasts, "held")["rmse"],
        "validation_loss": job.search.best_loss if job.search else None,
        **{f"best.{name}": value for name, value in best.items()},
    }
    return plain(
        {
            "format": CELL_FORMAT,
            "row": {"simulated": job.record.simulated, "unit": job.record.unit, **row},
            "step_h": job.record.step_h,
            "mse": pd.DataFrame(squared).mean().to_numpy(),
            "curve": job.search.curve() if job.search else [],
        }
    )


def _failure(error: Exception) -> Outcome:
    if jax.process_count() > 1 and isinstance(error, jax.errors.JaxRuntimeError):
        raise error  # a lost process is no cell's fault
    return {"row": {"error": str(error) if isinstance(error, UserError) else repr(error)}}


def _run_batch(jobs: list[Job], folders: list[Path | None], progress: Progress) -> list[Outcome]:
    try:
        tune(jobs, folders, progress)
        return [_outcome(job, fitted) for job, fitted in zip(jobs, fit(jobs), strict=True)]
    except OSError:
        raise  # nor is a full disk
    except Exception as error:
        failure = _failure(error)
    if len(jobs) == 1:
        return [failure]
    return [
        _run_batch([job], [folder], progress)[0] for job, folder in zip(jobs, folders, strict=True)
    ]


def _stored(folder: Path | None) -> Outcome | None:
    if not folder:
        return None
    try:
        outcome = json.loads((folder / "cell.json").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    if outcome["format"] > CELL_FORMAT:
        raise UserError(f"{folder} was written by a newer fcjax. Upgrade fcjax.")
    return outcome


def _batches(sweep: Sweep, waiting: list[int]) -> list[list[int]]:
    size = jax.device_count() * CELLS_PER_DEVICE.get(jax.default_backend(), CELLS_PER_ACCELERATOR)
    by_model = defaultdict(list)
    for index in waiting:
        by_model[sweep.cells[index].settings["model.name"]].append(index)
    return [
        group[at : at + size] for group in by_model.values() for at in range(0, len(group), size)
    ]


def run_sweep(sweep: Sweep, workdir: Path | None, progress: Progress) -> SweepResult:
    folders = [
        workdir and workdir / "cells" / short_hash(identity_of(cell.settings, data=content))
        for cell, content in zip(sweep.cells, sweep.prints, strict=True)
    ]
    outcomes = [_stored(folder) for folder in folders]
    waiting = np.flatnonzero(runtime.from_chief(np.array([done is None for done in outcomes])))
    finished = len(outcomes) - len(waiting)
    for batch in _batches(sweep, waiting.tolist()):
        progress("Sweeping", finished, len(outcomes))
        by_forecaster: dict[Any, dict[int, Job]] = defaultdict(dict)
        for index in batch:
            source = sweep.sources[index]
            try:
                if isinstance(source, UserError):
                    raise source
                job = make_job(sweep.cells[index].settings, source)
                by_forecaster[job.forecaster][index] = job
            except Exception as error:
                outcomes[index] = _failure(error)
        for jobs in by_forecaster.values():
            results = _run_batch(list(jobs.values()), [folders[index] for index in jobs], progress)
            for index, outcome in zip(jobs, results, strict=True):
                outcomes[index] = outcome
                if (folder := folders[index]) and "error" not in outcome["row"]:
                    write_json(folder / "cell.json", outcome)
        finished += len(batch)
    progress("Sweeping", finished, len(outcomes))
    return _gather(sweep, [outcome or {"row": {}} for outcome in outcomes])


def _gather(sweep: Sweep, outcomes: list[Outcome]) -> SweepResult:
    rows, errors, curves = [], [], []
    for index, (cell, source) in enumerate(zip(sweep.cells, sweep.sources, strict=True)):
        outcome = outcomes[index]
        name = cell.record or (source.content.name if isinstance(source, Source) else "record")
        rows.append({"record": name, **cell.varied, **outcome["row"]})
        errors += [
            (index, outcome["step_h"] * n, mse) for n, mse in enumerate(outcome.get("mse", []), 1)
        ]
        curves += [(index, n, loss) for n, loss in enumerate(outcome.get("curve", []), 1)]
    if all("error" in row for row in rows):
        raise UserError(f"Every cell of the sweep failed. The first said: {rows[0]['error']}")
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error") if "error" in table else None
    scores = [
        name
        for name in ("rmse", "mae", "mape_percent", "held_rmse", "validation_loss")
        if name in table
    ]
    return SweepResult(
        sweep.settings,
        tuple(sweep.cells[0].varied),
        table.astype(dict.fromkeys(scores, float)),
        pd.DataFrame(errors, columns=["cell", "lead_h", "mse"]).astype({"mse": float}),
        pd.DataFrame(curves, columns=["cell", "generation", "loss"]).astype({"loss": float}),
    )
