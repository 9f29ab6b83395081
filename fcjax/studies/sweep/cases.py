"""The cases of a sweep: every combination of the values asked for."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fcjax.config.conflicts import asked, model_settings
from fcjax.config.resolve import read_setting, without
from fcjax.config.settings import Settings
from fcjax.errors import UserError
from fcjax.forecast.registry import BASELINES, settings_of
from fcjax.studies.common.source import Data, Inputs, refuse_beside
from fcjax.studies.sweep.settings import SweepSettings

MOST_CASES = 100_000
# A sweep that names nothing to vary shows what sweeps do.
DEMONSTRATION = {"model.name": ("trend", "esn", "seq2seq", "transformer"), "seed": (0, 1, 2)}
_AXES = {
    "sweep.models": "model.name",
    "sweep.optimisers": "search.method",
    "sweep.origins_h": "forecast.origin_h",
    "sweep.seeds": "seed",
}


@dataclass(frozen=True, eq=False)
class Case:
    record: str
    settings: Settings
    varied: dict[str, Any]  # None where a setting means nothing to this case's model


def named_records(settings: Settings, data: Inputs) -> dict[str, Data]:
    refuse_beside(data, settings, "sweep.records")
    if isinstance(data, Mapping):
        return dict(data)
    if SweepSettings(settings).records:
        return {path: path for path in SweepSettings(settings).records}
    return {"": data}


def _axes(settings: Settings) -> dict[str, tuple]:
    axes = {key: settings[name] for name, key in _AXES.items() if settings[name]}
    for key, values in SweepSettings(settings).vary.items():
        if key.startswith(("sweep.", "runtime.", "life.")) or key in ("data.path", "model.path"):
            raise UserError(f"sweep.vary cannot vary {key}. For records, use sweep.records.")
        axes[key] = tuple(read_setting(key, value) for value in values)
    axes = axes or ({} if asked(settings, "model.") else dict(DEMONSTRATION))
    models = axes.get("model.name", (settings.model.name,))
    taken = {f"model.{key}" for model in models for key in (*settings_of(model), "name")}
    for key in (*axes, *(f"model.{key}" for key in model_settings(settings))):
        if key.startswith("model.") and key not in taken:
            raise UserError(f"None of {', '.join(models)} takes {key}. Check sweep.models.")
    axes["model.name"] = tuple(dict.fromkeys((*BASELINES, *models)))
    return {"model.name": axes["model.name"], **axes}


def _for_model(settings: Settings) -> Settings:
    """Unsets what this case's model has no use for, so that like cases become one."""
    taken = settings_of(settings.model.name)
    unused = [f"model.{key}" for key in model_settings(settings) if key not in taken]
    if not taken:
        unused += asked(settings, "search.")
    return settings | {key: read_setting(key, None) for key in unused}


def expand(settings: Settings, records: list[str]) -> Iterator[Case]:
    axes, plans = _axes(settings), SweepSettings(settings).recoveries
    if plans and len(plans) != len(records):
        raise UserError(f"sweep.recoveries has {len(plans)} lists for {len(records)} records.")
    count = len(records)
    for values in axes.values():
        count *= len(values)
    if count > MOST_CASES:
        raise UserError(f"This sweep has {count:,} cases; the most is {MOST_CASES:,}. Split it.")
    base = without(settings, "sweep.")
    for number, record in enumerate(records):
        plan = {"data.recoveries": plans[number]} if plans else {}
        seen = set()
        for values in itertools.product(*axes.values()):
            case = _for_model(base | plan | dict(zip(axes, values, strict=True)))
            varied = {key: case[key] for key in axes}
            if (mark := repr(varied)) not in seen:
                seen.add(mark)
                yield Case(record, case, varied)
