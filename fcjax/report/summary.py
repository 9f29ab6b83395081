"""The machine-readable outputs: the tables, and summary.json."""

import dataclasses
import importlib.metadata
import platform
from typing import Any

import numpy as np
import pandas as pd

from fcjax import __version__, runtime
from fcjax.ageing.result import Rates, Recovery
from fcjax.config import Settings
from fcjax.pipeline.benchmark import BenchmarkResult
from fcjax.pipeline.fleet import FleetResult
from fcjax.pipeline.inspection import Inspection
from fcjax.pipeline.polarisation import CurveStudy
from fcjax.pipeline.result import Result
from fcjax.pipeline.source import Source
from fcjax.pipeline.sweep import SweepResult
from fcjax.pipeline.tasks import Outcome
from fcjax.record import Record
from fcjax.report import curves
from fcjax.report.benchmark import benchmark_summary, benchmark_tables
from fcjax.report.fleet_tables import fleet_summary, fleet_tables
from fcjax.tuning.search import Search
from fcjax.workdir import plain

PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "scipy", "pandas")


def tables_of(outcome: Outcome) -> dict[str, pd.DataFrame]:
    """By the name of each one's CSV file. A simulated record's are marked in a last column."""
    if isinstance(outcome, FleetResult):
        return fleet_tables(outcome)
    if isinstance(outcome, SweepResult):
        return {"sweep": outcome.table}
    if isinstance(outcome, Inspection | CurveStudy):
        return curves.tables_on(outcome.polarisation)
    if isinstance(outcome, BenchmarkResult):
        return benchmark_tables(outcome)
    columns = [field.name for field in dataclasses.fields(Recovery)]
    tables = {
        "forecast": outcome.evaluation.forecasts.drop(columns="persistence"),
        "recoveries": pd.DataFrame(map(vars, outcome.recoveries), columns=columns),
        **({"search": outcome.job.search.table()} if outcome.job.search else {}),
        **curves.tables_on(outcome.polarisation),
    }
    mark = {"simulated": True} if outcome.job.record.simulated else {}
    return {name: table.assign(**mark) for name, table in tables.items()}


def _data(source: Source, record: Record | None, recoveries_h: np.ndarray) -> dict[str, Any]:
    log = source.log
    read = {
        "name": source.content.name,
        "simulated": source.content.simulated,
        "rows": log.rows if log else len(record or ()),
        "recoveries_h": recoveries_h,
        **({"hours": log.last_h - log.start_h} if log else {}),
    }
    if record is None:
        return {**read, "target": None, "unit": None}
    return {
        "hours": record.end_h - record.time_h[0],
        **read,
        "target": record.target,
        "unit": record.unit,
        "steps": len(record),
        "step_h": record.step_h,
        "start_h": record.time_h[0],
        "end_h": record.end_h,
        "operating_h": record.load_h.sum(),
        "age_h": record.age_offset_h + record.load_h.sum(),
        "starts": len(record.starts_h),
        "cells": record.cells,
        "control": record.control,
        "axis": record.axis,
        "reference_current": record.reference_current,
    }


def _rates(rates: Rates) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for name in ("irreversible", "reversible", "overall", "present"):
        rate, factor = getattr(rates, name), rates.cell_uv_factor
        summary[f"{name}_per_h"] = rate and rate.per_h
        summary[f"{name}_interval"] = rate and [rate.low, rate.high]
        summary[f"{name}_uv_per_h_per_cell"] = rate.per_h * factor if rate and factor else None
    start = rates.per_start
    summary["per_start"] = start and start.value
    summary["per_start_interval"] = start and [start.low, start.high]
    shown = ("constant", "cell_uv_per_h", "weakest_cell", "fastest_cell", "notes")
    return {**summary, **{name: getattr(rates, name) for name in shown}}


def _search(search: Search) -> dict[str, Any]:
    table = search.table()
    return {
        "method": search.method,
        "best": search.best,
        "best_loss": search.best_loss,
        "evaluations": len(table),
        "pruned": int((table["pruned"] & ~table["reused"]).sum()),
        "reused": int(table["reused"].sum()),
        "seconds": search.state["seconds"],
        "resumed_from_generation": search.resumed_from,
    }


def _result(result: Result) -> dict[str, Any]:
    job, status, ahead = result.job, result.status, result.outlook
    return {
        "data": _data(job.source, job.record, result.recoveries_h),
        "forecast": {"origin_h": job.origin_h, "horizon_h": job.steps * job.record.step_h},
        "model": {
            "name": job.settings["model.name"],
            **result.evaluation.fitted.forecaster.sizes,
            **result.evaluation.fitted.hyperparameters,
        },
        "scores": result.scores,
        "baseline": result.baseline,
        "features": {} if job.features is None else job.features.to_dict("index"),
        "search": job.search and _search(job.search),
        "rates": _rates(result.rates),
        "findings": list(map(vars, status.findings)),
        "status": {
            "age_h": status.age_h,
            "operating_level": status.rates.operating_now,
            "recovered_level": status.rates.recovered_now,
            "loss_percent": status.loss_percent(status.rates.operating_now),
            "recovered_loss_percent": status.loss_percent(status.rates.recovered_now),
        },
        "initial": vars(status.initial),
        "life": ahead and [life.summary() for life in ahead.life],
        "life_recovered": ahead and [life.summary() for life in ahead.life_recovered],
        "life_reach_h": ahead and ahead.reach_h,
        "notes": [*result.notes, *(ahead.notes if ahead else ())],
    }


def _inspection(seen: Inspection) -> dict[str, Any]:
    parts = ("columns", "gaps", "levels") if seen.source.log else ()
    return {
        "data": _data(seen.source, seen.record, seen.recoveries_h),
        **{part: [row._asdict() for row in getattr(seen.source.log, part)] for part in parts},
        "findings": list(map(vars, seen.findings)),
        "notes": seen.notes,
    }


def _nested(settings: Settings) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, leaf = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[leaf] = value
    return nested


def summary_of(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Result):
        summary, settings = _result(outcome), outcome.job.settings
    elif isinstance(outcome, FleetResult):
        summary, settings = fleet_summary(outcome), outcome.settings
    elif isinstance(outcome, Inspection):
        summary, settings = _inspection(outcome), outcome.settings
    elif isinstance(outcome, CurveStudy):
        read, settings = outcome.polarisation.curves, outcome.settings
        data = {name: getattr(read, name) for name in ("name", "simulated", "cells", "area_cm2")}
        summary = {"data": data, "notes": outcome.polarisation.notes}
    elif isinstance(outcome, BenchmarkResult):
        summary, settings = benchmark_summary(outcome), outcome.settings
    else:
        table, settings = outcome.table, outcome.settings
        summary = {
            "data": {"simulated": table["simulated"].eq(True).any()},
            "cases": len(table),
            "failed": table["error"].notna().sum(),
        }
    if isinstance(outcome, Result | Inspection | CurveStudy):
        summary |= curves.summary_on(outcome.polarisation)
    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    versions = {"fcjax": __version__, "python": platform.python_version(), **versions}
    return plain(
        {
            **summary,
            "runtime": runtime.describe(),
            "settings": _nested(settings),
            "versions": versions,
        }
    )
