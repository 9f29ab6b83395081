"""A rolling-origin backtest: any forecasters, over origins and seeds, beside plain baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.forecast.fit import FitJob, fit_together
from fcjax.forecast.issue import forecast_at
from fcjax.models.protocol import Forecaster, Hyperparameters
from fcjax.models.registry import BASELINES, build


@dataclass(frozen=True, eq=False)
class Backtest:
    # One row for each model, origin_h, seed and time_h, with lead_h, measured and forecast.
    forecasts: pd.DataFrame

    def _squared_errors(self) -> pd.DataFrame:
        measured = self.forecasts.dropna(subset="measured")
        error = measured["forecast"] - measured["measured"]
        # A forecast that is not a number is as wrong as can be, not missing.
        return measured.assign(squared=(error**2).fillna(np.inf))

    def scores(self) -> pd.DataFrame:
        """The RMSE of each model, origin and seed."""
        groups = self._squared_errors().groupby(["model", "origin_h", "seed"], sort=False)
        return np.sqrt(groups["squared"].mean()).rename("rmse").reset_index()

    def table(self) -> pd.DataFrame:
        """Each model's RMSE, averaged over origins: its median and range over seeds."""
        by_seed = self.scores().groupby(["model", "seed"], sort=False)["rmse"].mean()
        return (
            by_seed.groupby("model", sort=False).agg(["median", "min", "max"]).add_prefix("rmse_")
        )

    def by_horizon(self) -> pd.DataFrame:
        """RMSE over origins and seeds, a row for each lead time and a column for each model."""
        errors = self._squared_errors()
        return np.sqrt(errors.pivot_table("squared", "lead_h", "model", sort=False)).sort_index()


def backtest(
    record: Record,
    models: Sequence[str] | Mapping[str, Forecaster],
    origins_h: Sequence[float],
    horizon_h: float,
    *,
    seeds: Sequence[int] = (0,),
    recoveries: Plan = None,
    inputs: Sequence[str] = (),
    hyperparameters: Mapping[str, Hyperparameters] | None = None,
) -> Backtest:
    """Fits each model at each origin, on what precedes it, and forecasts `horizon_h` ahead.

    `inputs` names the sensors for models that read any. `hyperparameters` go by model name.
    """
    if not isinstance(models, Mapping):
        models = {name: build(name, record.step_h) for name in models}
    models = {**{name: build(name) for name in BASELINES}, **models}
    steps = record.steps_in(horizon_h)
    frames = []
    for name, forecaster in models.items():
        chosen = (hyperparameters or {}).get(name, {})
        jobs = [
            FitJob(record, record.on_grid(origin_h), recoveries, chosen, inputs, seed)
            for origin_h in origins_h
            for seed in seeds
        ]
        for job, fitted in zip(jobs, fit_together(forecaster, jobs), strict=True):
            forecast = forecast_at(fitted, record, job.origin_h, steps, recoveries)
            columns = {
                "model": name,
                "origin_h": job.origin_h,
                "seed": job.seed,
                "time_h": forecast.time_h,
                "lead_h": record.step_h * np.arange(1, steps + 1),
                "measured": record.values_at(forecast.time_h),
                "forecast": forecast.point,
            }
            frames.append(pd.DataFrame(columns))
    return Backtest(pd.concat(frames, ignore_index=True))
