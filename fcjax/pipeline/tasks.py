"""The runs that forecast one record: with a model that is fitted now, or with a saved one."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import jax

from fcjax.checkpoint import can_store
from fcjax.config import Settings
from fcjax.config.presets import PRESETS
from fcjax.evaluate.scoring import evaluate
from fcjax.pipeline.identity import fingerprint, identity_of
from fcjax.pipeline.job import make_job, tune
from fcjax.pipeline.polarisation import curves_beside
from fcjax.pipeline.result import Result, assess_stack, conclude, succeeded
from fcjax.pipeline.resume import PlannedRun
from fcjax.pipeline.saved import load_model, save_model
from fcjax.pipeline.source import Inputs, Progress, read_source

if TYPE_CHECKING:
    from fcjax.pipeline.fleet_stacks import Stack

UNSAVED = "The model was not saved: only a state of arrays in dicts and lists can be."


def plan_forecast(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    job = make_job(settings, read_source(settings, data, progress))
    known = assess_stack(job, curves_beside(settings, job.source, job.record, job.origin_h))

    def execute(workdir: Path | None) -> Result:
        tune([job], [workdir], progress)
        progress("Forecasting", 0, 1)
        evaluation = succeeded(job, *evaluate(job.forecaster, [job.task()], jax.devices()))
        unsaved = [UNSAVED] if workdir and not can_store(evaluation.fitted.state) else []
        if workdir and not unsaved:
            save_model(workdir / "model", job, evaluation)
        progress("Forecasting", 1, 1)
        return conclude(known, evaluation, *unsaved)

    def repeats_losses(workdir: Path) -> bool:
        """A finished run also says which log it read, so a like one never overwrites it."""
        if (summary := workdir / "summary.json").exists():
            read, log = json.loads(summary.read_bytes())["data"], job.source.log
            rows = log.rows if log else len(job.record)
            if (read["name"], read["rows"]) != (job.source.content.name, rows):
                return False
        return job.repeats_losses(workdir)

    identity = identity_of(settings, data=fingerprint(job.record))
    searched = [job.source] if job.search else []
    early = None if job.forecaster.levels else known
    return PlannedRun(
        settings, identity, job.source.files, execute, searched, repeats_losses, early
    )


def plan_apply(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    saved = load_model(settings["model.path"])
    own = saved.completed(settings)
    job, its_own = saved.job(own, read_source(own, data, progress))
    evaluation = succeeded(job, saved.applied(job, its_own))
    own = {**own, "data.conditions": settings["data.conditions"]}
    identity = identity_of(own, data=fingerprint(job.record), model=saved.sha256)
    return PlannedRun(
        job.settings,
        identity,
        job.source.files,
        lambda _: conclude(assess_stack(job), evaluation),
    )


def own_prognosis(stack: "Stack") -> Result:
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
    return conclude(assess_stack(job), succeeded(job, *evaluate(job.forecaster, [job.task()])))
