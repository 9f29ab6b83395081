"""One forecasting task with every choice made: the record, the origin, the model, the search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from fcjax.config import Settings, model_settings
from fcjax.data.prepare import prepare
from fcjax.data.record import Record
from fcjax.data.schedule import WEEK_H, Plan
from fcjax.errors import UserError
from fcjax.forecast.fit import FitJob, fit_together
from fcjax.forecast.issue import Fitted
from fcjax.models.protocol import Forecaster
from fcjax.models.registry import build, shape_defaults
from fcjax.parallel import shapes
from fcjax.pipeline.source import Progress, Source, choose_origin
from fcjax.tuning.population import Population, Tuning
from fcjax.tuning.resumable import run_searches
from fcjax.tuning.search import Search
from fcjax.tuning.sensors import rank_sensors
from fcjax.tuning.validation import make_validation

# The model that gives remaining life, and so forecasts from the end of the record.
LIFE_MODEL = "state_space"
MOST_STEPS_AHEAD = 50_000
# A search that was asked for with no size. Rolled training is costly.
DEFAULT_ANTS, DEFAULT_GENERATIONS = 12, 3


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    source: Source
    record: Record
    origin_h: float
    steps: int  # of each forecast
    model: str
    shape: dict[str, Any]
    fixed: dict[str, float]  # hyperparameters that the user set
    features: pd.DataFrame | None = None
    tuning: Tuning | None = None

    @property
    def forecaster(self) -> Forecaster:
        return build(self.model, self.record.step_h, **self.shape)

    @property
    def plan(self) -> Plan:
        return self.settings["data.recoveries"]

    @property
    def inputs(self) -> list[str]:
        return _kept(self.features)

    @property
    def search(self) -> Search | None:
        return self.tuning.search if self.tuning else None


def _kept(features: pd.DataFrame | None) -> list[str]:
    return [] if features is None else list(features.index[features["kept"]])


def default_origin(settings: Settings, record: Record, model: str) -> float:
    fraction = settings["forecast.train_fraction"] or (1.0 if model == LIFE_MODEL else 0.8)
    return choose_origin(record, settings["forecast.origin_h"], fraction)


def horizon_steps(record: Record, horizon_h: float) -> int:
    if horizon_h > MOST_STEPS_AHEAD * record.step_h:
        raise UserError(
            f"forecast.horizon_h is {horizon_h:g} h, more than {MOST_STEPS_AHEAD:,} steps of "
            f"{record.step_h:g} h. Shorten it, or raise data.step_h."
        )
    return record.steps_in(horizon_h)


def _search(settings: Settings, forecaster: Forecaster, fixed: dict[str, float]) -> Search | None:
    ants, generations = settings["search.ants"], settings["search.generations"]
    method = (settings["search.method"] or ("ensaco" if ants or generations else "none")).lower()
    space = {name: side for name, side in forecaster.space.items() if name not in fixed}
    if method == "none" or generations == 0 or not space:
        return None
    frugal = settings["search.frugal"]
    return Search(
        space,
        method,
        ants or DEFAULT_ANTS,
        generations or DEFAULT_GENERATIONS,
        settings["seed"],
        frugal=frugal,
        prune=frugal and forecaster.stoppable,
    )


def make_job(settings: Settings, source: Source) -> Job:
    model, plan = settings["model.name"], settings["data.recoveries"]
    origin_h = default_origin(settings, source.record(), model)
    record = source.record(origin_h)
    default_horizon_h = record.step_h if model == "lstm" else WEEK_H
    steps = horizon_steps(record, settings["forecast.horizon_h"] or default_horizon_h)
    past = prepare(record, origin_h, plan).past

    chosen, shape = model_settings(settings), shape_defaults(model)
    shape.update({name: type(shape[name])(chosen[name]) for name in shape if name in chosen})
    forecaster = build(model, record.step_h, **shape)
    fixed = {name: value for name, value in chosen.items() if name in forecaster.defaults}

    features = tuning = None
    if forecaster.uses_sensors:
        features = rank_sensors(past, settings["features.share"], settings["features.most"])
    if search := _search(settings, forecaster, fixed):
        validation = make_validation(forecaster, record, origin_h, steps, plan, _kept(features))
        tuning = Tuning(search, validation, fixed)
    return Job(settings, source, record, origin_h, steps, model, shape, fixed, features, tuning)


def tune(jobs: Sequence[Job], folders: Sequence[Path | None], progress: Progress) -> None:
    """Runs the jobs' searches. Those of one model and shape share a population."""
    groups = defaultdict(list)
    for job, folder in zip(jobs, folders, strict=True):
        if job.tuning:
            groups[job.forecaster, shapes(job.tuning.validation)].append((job.tuning, folder))
    for (forecaster, _), group in groups.items():
        tunings, places = zip(*group, strict=True)
        run_searches(Population(forecaster, tunings), places, lambda *n: progress("Searching", *n))


def fit(jobs: Sequence[Job]) -> list[Fitted]:
    """Fits jobs of one forecaster at their origins, each with the best that its search found.

    Where every candidate failed, the model's defaults stand.
    """
    fits = [
        FitJob(
            job.record,
            job.origin_h,
            job.plan,
            {**job.fixed, **((job.search and job.search.best) or {})},
            job.inputs,
            job.settings["seed"],
        )
        for job in jobs
    ]
    return fit_together(jobs[0].forecaster, fits, jax.devices())
