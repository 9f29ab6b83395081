"""A rolling-origin backtest: any forecasters on any records, beside plain baselines."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.errors import UserError
from fcjax.forecast.fit import FitJob
from fcjax.forecast.hindcast import early_job
from fcjax.forecast.protocol import Forecaster, Hyperparameters
from fcjax.forecast.registry import BASELINES, build
from fcjax.forecast.scoring.compare import ranking
from fcjax.forecast.scoring.evaluation import Evaluation, Task, evaluate, scores_of


@dataclass(frozen=True, eq=False)
class Backtest:
    # One row for each model, record, origin_h, seed and time_h, with lead_h, measured, forecast,
    # the quantiles q05 … q95, and the error of a forecast that failed.
    forecasts: pd.DataFrame

    def scores(self) -> pd.DataFrame:
        """RMSE, MAE, MAPE, CRPS and coverage of each model, record, origin and seed."""
        keys = ["model", "record", "origin_h", "seed"]
        return pd.DataFrame(
            {**dict(zip(keys, key, strict=True)), **scores_of(rows), "error": rows["error"].iloc[0]}
            for key, rows in self.forecasts.groupby(keys, sort=False)
        )

    def table(self) -> pd.DataFrame:
        """Each model's scores, averaged over origins and records: median and range over seeds."""
        return ranking(self.scores())

    def by_horizon(self) -> pd.DataFrame:
        """RMSE over origins and seeds, a row for each lead time and a column for each model."""
        rows = self.forecasts.dropna(subset="measured")
        rows = rows.assign(squared=((rows["forecast"] - rows["measured"]) ** 2).fillna(np.inf))
        return np.sqrt(rows.pivot_table("squared", "lead_h", "model", sort=False)).sort_index()


def _rows(task: Task, outcome: Evaluation | Exception) -> pd.DataFrame:
    if isinstance(outcome, UserError):  # a mistake in the request, not a failed forecast
        raise outcome
    record, lead_h = task.fit.record, task.fit.record.step_h * np.arange(task.steps)
    if isinstance(outcome, Exception):
        time_h, error = task.fit.origin_h + lead_h, repr(outcome)
        rows = pd.DataFrame({"time_h": time_h, "measured": record.values_at(time_h)})
        return rows.assign(forecast=np.nan, lead_h=lead_h + record.step_h, error=error)
    rows = outcome.forecasts.drop(columns=["issued_h", "persistence"])
    diverged = rows["forecast"].isna().any()
    return rows.assign(lead_h=lead_h + record.step_h, error="diverged" if diverged else None)


def backtest(
    record: Record | Mapping[str, Record],
    models: Sequence[str] | Mapping[str, Forecaster],
    origins_h: Sequence[float] | Mapping[str, Sequence[float]],
    horizon_h: float,
    *,
    seeds: Sequence[int] = (0,),
    recoveries: Plan | Mapping[str, Plan] = None,
    inputs: Sequence[str] = (),
    hyperparameters: Mapping[str, Hyperparameters] | None = None,
) -> Backtest:
    """Fits each model at each origin, on what precedes it, and scores one calibrated forecast.

    Args:
        record: One record, or several by name.
        models: Names from MODELS or of peers, such as "chronos_2"; or Forecasters by name. The last
            value and drift are added.
        origins_h: The origins, for every record or for each by name.
        horizon_h: How far each forecast reaches.
        seeds: Each fit is made with each of these.
        recoveries: The hours of recoveries, for every record or for each. None detects them.
        inputs: The names of sensors, for models that read any. One must.
        hyperparameters: Changes to each model's defaults, by the model's name.

    Returns:
        The `forecasts`, with `scores()`, `table()` and `by_horizon()`. A forecast that failed has
        its reason in `error`, and an infinite score.

    >>> line = Record.from_values(100.0 - np.arange(60))
    >>> backtest(line, [], [40, 50], 1).table()["rmse_median"].round(3).to_dict()
    {'last_value': 1.0, 'drift': 0.0}
    """
    records = record if isinstance(record, Mapping) else {record.name: record}
    names, chosen = list(dict.fromkeys([*BASELINES, *models])), hyperparameters or {}
    for given, there in ((chosen, names), (origins_h, records), (recoveries, records)):
        if isinstance(given, Mapping) and (unknown := [key for key in given if key not in there]):
            raise UserError(f"The backtest has no {unknown[0]!r}, only {list(there)}.")

    def of(label: str, value: Any) -> Any:
        return value.get(label) if isinstance(value, Mapping) else value

    frames = []
    for label, whole in records.items():
        if (own_h := of(label, origins_h)) is None:
            raise UserError(f"origins_h has none for {label!r}.")
        times_h = [whole.on_grid(origin_h) for origin_h in np.atleast_1d(own_h).tolist()]
        known_at = {time_h: whole.as_of(time_h) for time_h in times_h}
        own = models if isinstance(models, Mapping) else {}
        built = {name: own.get(name) or build(name, whole.step_h) for name in names}
        readers = [name for name in names if built[name].uses_sensors is not False]
        for name, model in built.items():
            tasks, read = [], inputs if name in readers or not readers else ()
            for (time_h, known), seed in itertools.product(known_at.items(), seeds):
                job = FitJob(known, time_h, of(label, recoveries), chosen.get(name, {}), read, seed)
                tasks.append(Task(job, early_job(model, job), [time_h], whole.steps_in(horizon_h)))
            for task, outcome in zip(tasks, evaluate(model, tasks), strict=True):
                keys = {"model": name, "record": label, "origin_h": task.fit.origin_h}
                frames.append(_rows(task, outcome).assign(**keys, seed=task.fit.seed))
    return Backtest(pd.concat(frames, ignore_index=True))
