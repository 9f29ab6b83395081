"""Any models on a list of records, by the one backtest. A run resumes after its last record."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fcjax.config import Settings
from fcjax.errors import UserError, suggestion
from fcjax.evaluate.backtest import backtest
from fcjax.evaluate.peers import PEERS, peer
from fcjax.evaluate.scoring import FAILED
from fcjax.evaluate.skill import standings
from fcjax.models.registry import BASELINES, MODELS, build
from fcjax.pipeline.identity import identity_of, package_digest, short_hash
from fcjax.pipeline.record_list import Entry, read_entries
from fcjax.pipeline.source import Data, Progress, fingerprint
from fcjax.workdir import plain, write_json


@dataclass(frozen=True, eq=False)
class BenchmarkResult:
    settings: Settings
    # One row for each forecast: record, device, simulated, unit, model, origin_h, the scores,
    # and error if it failed.
    scores: pd.DataFrame

    def mean(self, score: str) -> pd.DataFrame:
        """[records, models], over origins and devices."""
        groups = self.scores.groupby(["record", "model"], sort=False)[score]
        # NumPy's, since pandas' compensated sum makes NaN of two infinities.
        means = groups.agg(lambda values: np.mean(values.to_numpy())).unstack()
        return means.loc[self.scores["record"].unique(), self.scores["model"].unique()]

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model, best first."""
        reference, seed = self.settings["benchmark.reference"], self.settings["seed"]
        table = standings(self.mean("crps"), reference, seed).assign(
            coverage=self.mean("coverage").mean(),
            failed=self.scores.groupby("model")["error"].count(),
        )
        return table.rename_axis("model").reset_index()


@dataclass(frozen=True, eq=False)
class Benchmark:
    settings: Settings
    models: list[str]
    entries: list[Entry]

    @property
    def files(self) -> list[str]:
        return [file for entry in self.entries for file in entry.files]

    def identity_of(self, entries: list[Entry]) -> dict[str, Any]:
        tasks = [
            [one.name, one.device, fingerprint(one.record), one.origins_h, one.horizon_h, one.plan]
            for one in entries
        ]
        own = [name for name in self.models if name not in PEERS]
        code = [identity_of({**self.settings, "model.name": n}).get("model code") for n in own]
        return identity_of(self.settings, data=short_hash(plain({"": tasks})), models=code)


def plan_benchmark(
    settings: Settings, data: Data | Mapping[str, Data], progress: Progress
) -> Benchmark:
    wanted = (*BASELINES, settings["benchmark.reference"], *settings["benchmark.models"])
    for name in wanted:
        if name in PEERS:
            peer(name)  # a missing package is reported before any log is read
        elif name not in MODELS:
            raise UserError(
                f"There is no model {name!r}.{suggestion(name, [*MODELS, *PEERS])} Choose from: "
                f"{', '.join([*MODELS, *PEERS])}; or `register` yours."
            )
    return Benchmark(settings, list(dict.fromkeys(wanted)), read_entries(settings, data, progress))


def _scored(benchmark: Benchmark, entry: Entry) -> list[dict[str, Any]]:
    record, seeds = entry.record, [benchmark.settings["seed"]]
    models = {n: peer(n) if n in PEERS else build(n, record.step_h) for n in benchmark.models}
    try:
        tested = backtest(
            record, models, entry.origins_h, entry.horizon_h, seeds=seeds, recoveries=entry.plan
        )
    except UserError as error:
        raise UserError(f"{' '.join([entry.name, entry.device]).strip()}: {error}") from None
    scores = tested.scores().drop(columns=["record", "seed"])
    measured = tested.forecasts.dropna(subset="measured")["origin_h"]
    about = {"record": entry.name, "device": entry.device}
    about_data = {"simulated": record.simulated, "unit": record.unit}
    rows = scores[scores["origin_h"].isin(measured)].to_dict("records")
    return plain([{**about, **about_data, **row} for row in rows])


def run_benchmark(
    benchmark: Benchmark, workdir: Path | None, progress: Progress
) -> BenchmarkResult:
    rows = []
    for done, entry in enumerate(benchmark.entries):
        progress("Benchmarking", done, len(benchmark.entries))
        name = short_hash({**benchmark.identity_of([entry]), "code": package_digest()})
        path = workdir and workdir / "cells" / f"{name}.json"
        if path and path.exists():
            rows += json.loads(path.read_text(encoding="utf-8"))
            continue
        rows += (scored := _scored(benchmark, entry))
        if path and not any(row["error"] for row in scored):
            write_json(path, scored)
    progress("Benchmarking", len(benchmark.entries), len(benchmark.entries))
    if not rows:
        raise UserError("Nothing was measured after any origin. Change benchmark.origins_h.")
    scores = pd.DataFrame(rows).astype(dict.fromkeys(FAILED, float))
    scores.loc[scores["error"].notna(), list(FAILED)] = list(FAILED.values())
    return BenchmarkResult(benchmark.settings, scores)
