"""One forecasting task with every choice made: the record, the origin, the model, the search."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fcjax.config.conflicts import model_settings
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.data.schedule import WEEK_H
from fcjax.errors import UserError
from fcjax.forecast.fit import FitJob, least_readings
from fcjax.forecast.hindcast import early_job
from fcjax.forecast.issue import issue_times
from fcjax.forecast.preparation import prepare
from fcjax.forecast.protocol import Forecaster
from fcjax.forecast.registry import build, code_version
from fcjax.forecast.scoring.evaluation import Task
from fcjax.forecast.tuning.population import Population, Tuning
from fcjax.forecast.tuning.resumable import run_searches
from fcjax.forecast.tuning.search import Search
from fcjax.forecast.tuning.sensors import rank_sensors
from fcjax.forecast.tuning.validation import MIN_SEARCH_ROWS, make_validation
from fcjax.runtime.population_map import shapes
from fcjax.runtime.progress import Progress
from fcjax.studies.common.search_plan import as_model_takes, plan_search, refuse
from fcjax.studies.common.source import LoadedData, choose_origin
from fcjax.swarms.space import as_python

MOST_STEPS_AHEAD = 50_000
# Hindcasts get a search of their own, with this share of the generations.
EARLY_SHARE = 0.04


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    source: LoadedData
    shape: dict[str, Any]
    steps: int  # of each forecast
    fit: FitJob  # with the hyperparameters that the user set
    early: FitJob | None = None  # for hindcasts, with sensors chosen before its own origin
    features: pd.DataFrame | None = None
    tuning: Tuning | None = None
    early_tuning: Tuning | None = None

    @property
    def record(self) -> Record:
        return self.fit.record

    @property
    def origin_h(self) -> float:
        return self.fit.origin_h

    @property
    def forecaster(self) -> Forecaster:
        return build(self.settings.model.name, self.record.step_h, **self.shape)

    @property
    def search(self) -> Search | None:
        return self.tuning.search if self.tuning else None

    def task(self) -> Task:
        """Each fit with the best that its search found. Where all failed, the defaults stand."""

        def tuned(fit: Any, tuning: Tuning | None) -> Any:
            best = dict((tuning and tuning.search.best) or {})
            sizes = {name: best.pop(name) for name in self.shape if name in best}
            return fit and replace(fit, hyperparameters=fit.hyperparameters | best, sizes=sizes)

        fits = tuned(self.fit, self.tuning), tuned(self.early, self.early_tuning)
        return Task(*fits, issue_times(self.record, self.origin_h, self.steps), self.steps)


def is_prognosis(settings: Settings, forecaster: Forecaster) -> bool:
    """Whether a run gives remaining life unasked, and so starts from the end of the record."""
    kind = settings.preset
    return kind == "prognosis" or (
        kind != "sweep" and bool(forecaster.levels or forecaster.gives_life)
    )


def default_origin(settings: Settings, record: Record, forecaster: Forecaster) -> float:
    fraction = settings.forecast.train_fraction or (0.8, 1.0)[is_prognosis(settings, forecaster)]
    return choose_origin(record, settings.forecast.origin_h, fraction)


def horizon_steps(record: Record, horizon_h: float) -> int:
    if horizon_h > MOST_STEPS_AHEAD * record.step_h:
        raise UserError(
            f"forecast.horizon_h is {horizon_h:g} h, more than {MOST_STEPS_AHEAD:,} steps of "
            f"{record.step_h:g} h. Shorten it, or raise data.step_h."
        )
    return record.steps_in(horizon_h)


def _widest(model: Forecaster, search: Search) -> Forecaster:
    """The model, as reading the most rows that any size in the search makes it read."""
    contexts = [model.context or 0]
    for name in search.space.keys() & model.sizes.keys():
        side = search.space[name]
        for size in side.options or (as_python(side.decode(1.0)),):
            with contextlib.suppress(UserError):  # it does not go with the other sizes
                contexts.append(model.resized({name: size}).context or 0)
    return replace(model, context=max(contexts)) if model.context else model


def make_job(settings: Settings, source: LoadedData) -> Job:
    name, whole, chosen = settings.model.name, source.record(), model_settings(settings)
    model = build(name, whole.step_h)
    chosen = {key: as_model_takes(model, key, value) for key, value in chosen.items()}
    model = model.resized(chosen)
    fixed = {key: value for key, value in chosen.items() if key not in model.sizes}
    search = plan_search(settings, model, list(chosen))
    origin_h = default_origin(settings, whole, model)
    record = whole.as_of(origin_h)
    default_horizon_h = record.step_h if model.one_step else WEEK_H
    steps = horizon_steps(record, settings.forecast.horizon_h or default_horizon_h)
    past = prepare(record, origin_h, (), least=least_readings(model)).past

    fit = FitJob(record, origin_h, settings.data.recoveries, fixed, (), settings.seed)
    early, features = early_job(model, fit), None
    if model.uses_sensors:
        features = rank_sensors(past, settings.features.share, settings.features.most)
        fit = replace(fit, inputs=list(features.index[features["kept"]]))
        if early and fit.inputs:  # as many, so that it is the same network
            ranked = rank_sensors(early.record.before(early.origin_h))
            early = replace(early, inputs=list(ranked.index[: len(fit.inputs)]))
    else:
        refuse(settings, "features.", "reads no sensors")

    def tuning_of(job: FitJob, search: Search, like: Any = None) -> Tuning:
        arguments = (job.record, job.origin_h, steps, job.plan, job.inputs, like)
        validation = make_validation(_widest(model, search), *arguments, settings.search.caution)
        return Tuning(search, validation, fixed)

    tuning = early_tuning = None
    if search:
        tuning = tuning_of(fit, search)
        if early and np.isfinite(past.before(early.origin_h).values).sum() >= MIN_SEARCH_ROWS:
            short = replace(search, generations=max(1, round(EARLY_SHARE * search.generations)))
            early_tuning = tuning_of(early, short, tuning.validation)
    return Job(
        settings, source, dict(model.sizes), steps, fit, early, features, tuning, early_tuning
    )


def tune(jobs: Sequence[Job], folders: Sequence[Path | None], progress: Progress) -> None:
    """Runs the jobs' searches. Those of one model and shape share a population."""
    groups = defaultdict(list)
    for job, folder in zip(jobs, folders, strict=True):
        for tuning, place in ((job.tuning, folder), (job.early_tuning, None)):
            if tuning:
                unsure = code_version(job.settings.model.name) is None
                groups[job.forecaster, unsure, shapes(tuning.validation)].append((tuning, place))
    for (forecaster, unsure, _), group in groups.items():
        tunings, places = zip(*group, strict=True)
        population = Population(forecaster, tunings)
        run_searches(population, places, lambda *n: progress("Searching", *n), verify=unsure)
