"""What a run can be: a forecast, a comparison of models or stacks, or a look at a log."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax

from fcjax.checkpoint import can_store
from fcjax.config import Settings
from fcjax.config.presets import PRESETS
from fcjax.errors import UserError
from fcjax.evaluate.scoring import evaluate
from fcjax.pipeline.benchmark import BenchmarkResult, plan_benchmark, run_benchmark
from fcjax.pipeline.fleet import FleetResult, run_fleet
from fcjax.pipeline.fleet_stacks import Stack, stacks_of
from fcjax.pipeline.identity import identity_of, short_hash
from fcjax.pipeline.inspection import Inspection, inspect_source
from fcjax.pipeline.job import make_job, tune
from fcjax.pipeline.polarisation import CurveStudy, curve_identity, curves_beside, study_curves
from fcjax.pipeline.result import Result, conclude, status_of, succeeded
from fcjax.pipeline.saved import load_model, save_model
from fcjax.pipeline.source import AS_FORMAT_1, Data, Progress, fingerprint, read_source
from fcjax.pipeline.sweep import SweepResult, plan_sweep, run_sweep
from fcjax.workdir import first_format_search

Outcome = Result | SweepResult | BenchmarkResult | FleetResult | Inspection | CurveStudy

UNSAVED = "The model was not saved: only a state of arrays in dicts and lists can be."


@dataclass(frozen=True)
class PlannedRun:
    """A run whose input is read and checked, and that has yet to write anything."""

    identity: dict[str, Any]
    files: Sequence[str]
    execute: Callable[[Path | None], Outcome]  # takes the workdir


def _fleet(settings: Settings, data: Data | Mapping[str, Data], progress: Progress) -> PlannedRun:
    """Its logs grow, so it is known by where they are and not by what they hold."""
    stacks, where = stacks_of(settings, data), settings["data.path"] or data
    place = str(Path(where).expanduser().resolve()) if isinstance(where, str | os.PathLike) else ""
    identity = identity_of(settings, data=short_hash({"place": place}))
    files = [str(file) for stack in stacks for file in stack.files]
    return PlannedRun(
        identity, files, lambda workdir: run_fleet(settings, stacks, workdir, progress)
    )


def _forecast(settings: Settings, data: Data, progress: Progress) -> PlannedRun:
    job = make_job(settings, read_source(settings, data, progress))
    status = status_of(job)
    curves = curves_beside(settings, job.source, job.record, job.origin_h)

    def execute(workdir: Path | None) -> Result:
        tune([job], [workdir], progress)
        progress("Forecasting", 0, 1)
        evaluation = succeeded(job, *evaluate(job.forecaster, [job.task()], jax.devices()))
        unsaved = [UNSAVED] if workdir and not can_store(evaluation.fitted.state) else []
        if workdir and not unsaved:
            save_model(workdir / "model", job, evaluation)
        result = conclude(job, status, evaluation, *unsaved)
        progress("Forecasting", 1, 1)
        return replace(result, polarisation=curves)

    return PlannedRun(
        identity_of(settings, data=fingerprint(job.record)), job.source.files, execute
    )


def _apply(settings: Settings, data: Data, progress: Progress) -> PlannedRun:
    saved = load_model(settings["model.path"])
    own = saved.completed(settings)
    job, its_own = saved.job(own, read_source(own, data, progress))
    evaluation = succeeded(job, saved.applied(job, its_own))
    own = {**own, "data.conditions": settings["data.conditions"]}
    identity = identity_of(own, data=fingerprint(job.record), model=saved.sha256)
    return PlannedRun(
        identity, job.source.files, lambda _: conclude(job, status_of(job), evaluation)
    )


def _inspect(settings: Settings, data: Data, progress: Progress) -> PlannedRun:
    source = read_source(settings, data, progress)
    seen = inspect_source(settings, source)
    seen = replace(seen, polarisation=curves_beside(settings, source, seen.record))
    content = fingerprint(seen.record) if seen.record else list(seen.notes)
    return PlannedRun(identity_of(settings, data=content), source.files, lambda _: seen)


def _polarisation(settings: Settings, data: Data, progress: Progress) -> PlannedRun:
    study = study_curves(settings, data, progress)
    identity = identity_of(settings, data=curve_identity(study.polarisation))
    return PlannedRun(identity, study.polarisation.curves.files, lambda _: study)


def plan_run(settings: Settings, data: Data | Mapping[str, Data], progress: Progress) -> PlannedRun:
    if settings["preset"] == "sweep":
        sweep = plan_sweep(settings, data, progress)
        return PlannedRun(
            sweep.identity, sweep.files, lambda workdir: run_sweep(sweep, workdir, progress)
        )
    if settings["preset"] == "benchmark":
        tried = plan_benchmark(settings, data, progress)
        identity = tried.identity_of(tried.entries)
        return PlannedRun(identity, tried.files, lambda into: run_benchmark(tried, into, progress))
    if settings["preset"] == "fleet":
        return _fleet(settings, data, progress)
    if isinstance(data, Mapping):
        raise UserError('Several records need config="fleet", "sweep" or "benchmark".')
    planners = {"apply": _apply, "inspect": _inspect, "polarisation": _polarisation}
    return planners.get(settings["preset"], _forecast)(settings, data, progress)


def plan_resumed(
    settings: Settings, data: Data | Mapping[str, Data], progress: Progress, folders: Iterable[Path]
) -> PlannedRun:
    """A search that format 1 stored goes on with the record and the rules that it began with."""
    planned, earlier = plan_run(settings, data, progress), None
    for stored in filter(None, map(first_format_search, folders)):
        if {**stored, "data": 0} == {**planned.identity, "data": 0}:
            earlier = earlier or plan_run({**settings, AS_FORMAT_1: True}, data, progress)
            if earlier.identity == stored:
                return earlier
    return planned


def own_prognosis(stack: Stack) -> Outcome:
    """One stack of a fleet, from its own record alone."""
    own = {
        **stack.settings,
        **PRESETS["prognosis"],
        "preset": "prognosis",
        "forecast.origin_h": None,
    }
    source = read_source(own, stack.data)
    own["forecast.origin_h"] = stack.origin_h(source.record())
    job = make_job(own, source)
    return conclude(job, status_of(job), succeeded(job, *evaluate(job.forecaster, [job.task()])))
