"""Any models on a list of records, by the one backtest. A run resumes after its last record."""

import functools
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
from fcjax.models.registry import BASELINES, MODELS, build, settings_of
from fcjax.pipeline.cache import Cache
from fcjax.pipeline.identity import fingerprint, identity_of, short_hash
from fcjax.pipeline.record_list import Entry, read_entries
from fcjax.pipeline.resume import PlannedRun
from fcjax.pipeline.source import Inputs, Progress
from fcjax.workdir import plain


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


def _models(settings: Settings) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each entrant's model and sizes. One that takes weights also enters with the user's."""
    wanted = (*BASELINES, settings["benchmark.reference"], *settings["benchmark.models"])
    for name in wanted:
        if name in PEERS:
            peer(name)  # a missing package is reported before any log is read
        elif name not in MODELS:
            raise UserError(
                f"There is no model {name!r}.{suggestion(name, [*MODELS, *PEERS])} Choose from: "
                f"{', '.join([*MODELS, *PEERS])}; or `register` yours."
            )
    models = {name: (name, dict[str, Any]()) for name in wanted}
    if path := settings["model.weights"]:
        takers = [name for name in models if name in MODELS and "weights" in settings_of(name)]
        if not takers:
            raise UserError("None of benchmark.models takes model.weights. Add hybrid.")
        models |= {f"{name}, tuned": (name, {"weights": path}) for name in takers}
    return models


def _scored(entry: Entry, entrants: dict[str, tuple], seed: int) -> list[dict[str, Any]]:
    record = entry.record
    models = {
        label: peer(name) if name in PEERS else build(name, record.step_h, **sizes)
        for label, (name, sizes) in entrants.items()
    }
    try:
        tested = backtest(
            record, models, entry.origins_h, entry.horizon_h, seeds=[seed], recoveries=entry.plan
        )
    except UserError as error:
        raise UserError(f"{' '.join([entry.name, entry.device]).strip()}: {error}") from None
    scores = tested.scores().drop(columns=["record", "seed"])
    measured = tested.forecasts.dropna(subset="measured")["origin_h"]
    about = {"record": entry.name, "device": entry.device}
    about_data = {"simulated": record.simulated, "unit": record.unit}
    rows = scores[scores["origin_h"].isin(measured)].to_dict("records")
    return plain([{**about, **about_data, **row} for row in rows])


def plan_benchmark(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    models, entries = _models(settings), read_entries(settings, data, progress)
    own = [name for name in models if name in MODELS]
    code = [identity_of({**settings, "model.name": name}).get("model code") for name in own]
    tasks = [
        [one.name, one.device, fingerprint(one.record), one.origins_h, one.horizon_h, one.plan]
        for one in entries
    ]
    identity = identity_of(settings, data=short_hash(plain({"": tasks})), models=code)

    def execute(workdir: Path | None) -> BenchmarkResult:
        cache = Cache(workdir, entries, lambda entry: [identity, entry])
        for index in cache.waiting:
            progress("Benchmarking", index, len(entries))
            scored = _scored(entries[index], models, settings["seed"])
            cache.add(index, scored, failed=any(row["error"] for row in scored))
        progress("Benchmarking", len(entries), len(entries))
        if not (rows := [row for scored in cache.results for row in scored]):
            raise UserError("Nothing was measured after any origin. Change benchmark.origins_h.")
        scores = pd.DataFrame(rows).astype(dict.fromkeys(FAILED, float))
        scores.loc[scores["error"].notna(), list(FAILED)] = list(FAILED.values())
        return BenchmarkResult(settings, scores)

    return PlannedRun(settings, identity, [file for one in entries for file in one.files], execute)
