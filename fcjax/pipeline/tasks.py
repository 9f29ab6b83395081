"""The runs that forecast one record: with a model that is fitted now, or with a saved one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jax

from fcjax.checkpoint import can_store
from fcjax.config import Settings, plans_a_duty
from fcjax.config.presets import PRESETS
from fcjax.evaluate.scoring import evaluate
from fcjax.pipeline.growth import bookmarks_in, keep_bookmark
from fcjax.pipeline.identity import fingerprint, identity_of
from fcjax.pipeline.job import compile_fits_aside, make_job, tune
from fcjax.pipeline.polarisation import curves_beside
from fcjax.pipeline.result import Result, assess_stack, conclude, succeeded
from fcjax.pipeline.resume import PlannedRun
from fcjax.pipeline.saved import load_model, save_model
from fcjax.pipeline.source import Inputs, LoadedData, Progress, read_source
from fcjax.stages import package_digest
from fcjax.workdir import BOOKMARKS, read_marker

if TYPE_CHECKING:
    from fcjax.pipeline.fleet_stacks import Stack

UNSAVED = "The model was not saved: only a state of arrays in dicts and lists can be."
BOOKMARK = Path(BOOKMARKS, "log.npz")

Workdirs = Sequence[Path] | None  # those in which a run might go on; None if it is to have none


def _read(settings: Settings, data: Inputs, progress: Progress, workdirs: Workdirs) -> LoadedData:
    if workdirs is None:
        return read_source(settings, data, progress)
    extents = [marker.extent for marker in map(read_marker, workdirs) if marker]
    bookmarks = bookmarks_in([at / BOOKMARK for at in workdirs], package_digest(), extents)
    return read_source(settings, data, progress, bookmarks)


def plan_forecast(
    settings: Settings, data: Inputs, progress: Progress, workdirs: Workdirs = None
) -> PlannedRun:
    job = make_job(settings, _read(settings, data, progress, workdirs))
    known = assess_stack(job, curves_beside(settings, job.source, job.record, job.origin_h))
    if plans_a_duty(settings):
        from fcjax.pipeline.planned_duty import beside_a_prognosis  # slow to import

        known = beside_a_prognosis(known)
    # A search, or a model that is fitted for its own sake, belongs to its data.
    growing = job.source if known.outlook and not job.search else None

    def execute(workdir: Path | None) -> Result:
        if workdir and growing:
            keep_bookmark(growing, workdir / BOOKMARK)
        compile_fits_aside(job)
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
        settings, identity, job.source.files, execute, searched, repeats_losses, early, growing
    )


def plan_apply(
    settings: Settings, data: Inputs, progress: Progress, workdirs: Workdirs = None
) -> PlannedRun:
    saved = load_model(settings["model.path"])
    own = saved.completed(settings)
    job, its_own = saved.job(own, _read(own, data, progress, workdirs))
    evaluation = succeeded(job, saved.applied(job, its_own))
    own = {**own, "data.conditions": settings["data.conditions"]}
    identity = identity_of(own, data=fingerprint(job.record), model=saved.sha256)

    def execute(workdir: Path | None) -> Result:
        if workdir:
            keep_bookmark(job.source, workdir / BOOKMARK)
        return conclude(assess_stack(job), evaluation)

    return PlannedRun(job.settings, identity, job.source.files, execute, growing=job.source)


def own_prognosis(stack: "Stack") -> Result:
    """One stack of a fleet, from its own record alone."""
    own = {
        **stack.settings,
        **PRESETS["prognosis"],
        "preset": "prognosis",
        "forecast.origin_h": None,
    }
    source = stack.source(own)
    own["forecast.origin_h"] = stack.origin_h(source.record())
    job = make_job(own, source)
    return conclude(assess_stack(job), succeeded(job, *evaluate(job.forecaster, [job.task()])))
