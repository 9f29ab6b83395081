"""The run that tunes the pretrained network on a list of records, and stores it as a model."""

from dataclasses import dataclass
from pathlib import Path

from fcjax.config.conflicts import model_settings
from fcjax.config.settings import Settings
from fcjax.errors import UserError
from fcjax.forecast.models.pretrained.weights import SHIPPED, load_weights
from fcjax.forecast.protocol import Forecaster
from fcjax.forecast.registry import build, settings_of
from fcjax.forecast.tuning.fine_tuning import (
    FINE_TUNING_SPACE,
    LEARNING_RATE,
    STEPS,
    FineTuned,
    fine_tune,
)
from fcjax.forecast.tuning.search import Search
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import plain
from fcjax.studies.common.identity import identity_of, short_hash
from fcjax.studies.common.record_list import Entry, read_entries
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.saved import store
from fcjax.studies.common.search_plan import plan_search
from fcjax.studies.common.source import Inputs

# The tuning's own settings, in the form from which a search is planned.
_TUNING = Forecaster(
    lambda *_: {},
    lambda *_: {},
    {"learning_rate": LEARNING_RATE, "steps": STEPS},
    FINE_TUNING_SPACE,
)


@dataclass(frozen=True, eq=False)
class FineTuning:
    settings: Settings
    entries: dict[str, Entry]
    horizon_h: float
    search: Search | None
    tuned: FineTuned


def plan_finetune(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    name, chosen = settings.model.name, model_settings(settings)
    if "weights" not in settings_of(name):
        raise UserError(f"The {name} model has no weights to tune. Use hybrid or pretrained.")
    start = load_weights(chosen.pop("weights", SHIPPED))
    search = plan_search(settings, _TUNING, list(chosen))
    listed = read_entries(settings, data, progress, "finetune.records")
    entries = {f"{one.name} {one.device}".strip(): one for one in listed}
    horizon_h, first = max(one.horizon_h for one in listed), listed[0].record

    def execute(workdir: Path | None) -> FineTuning:
        progress("Fine-tuning", 0, 1)
        records = {label: one.record for label, one in entries.items()}
        plans = {label: one.plan for label, one in entries.items()}
        options = {"search": search, "weights": start, "seed": settings.seed, **chosen}
        tuned = fine_tune(records, horizon_h, recoveries=plans, **options)
        if workdir:
            model = build(name, first.step_h, weights=tuned.weights)
            about = {
                "hyperparameters": {},
                "seed": settings.seed,
                "inputs": [],
                "signatures": [],
            }
            store(workdir / "model", settings, first, horizon_h, model, {}, about | {"origin_h": 0})
        progress("Fine-tuning", 1, 1)
        return FineTuning(settings, entries, horizon_h, search, tuned)

    given = [[label, fingerprint(one.record), one.plan] for label, one in entries.items()]
    identity = identity_of(settings, data=short_hash(plain({"": given, "horizon_h": horizon_h})))
    return PlannedRun(settings, identity, [file for one in listed for file in one.files], execute)
