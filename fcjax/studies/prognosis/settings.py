"""The presets that forecast one record, and the settings that size its next test."""

import runpy
from dataclasses import replace
from pathlib import Path
from typing import Any

from fcjax.config.sections import Preset, Section, setting
from fcjax.config.values import non_negative, percent
from fcjax.studies.curves.settings import CurveSettings
from fcjax.studies.duty.settings import DutySettings


# fmt: off
class PlanSettings(Section, prefix="plan"):
    precision_percent = setting(percent, None, "Sizes a new test that knows a rate to this share")
    difference_percent = setting(percent, None, "Sizes one that tells designs this far apart")
    scatter_percent = setting(non_negative, 10.0, "How the rate scatters among a design's stacks")
# fmt: on


def _forecasting(values: dict[str, Any], *sections: type[Section]) -> Preset:
    return Preset("fcjax.studies.prognosis.study:FORECAST", values, (PlanSettings, *sections))


def _main_job() -> dict[str, Any]:
    """The settings in configs/ensaco.py, which an installed package has inside it."""
    files = (folder / "configs" / "ensaco.py" for folder in Path(__file__).parents[2:4])
    return runpy.run_path(str(next(filter(Path.exists, files))))["SETTINGS"]


_MAIN_JOB = _main_job()
_PAPER_LSTM = {key: _MAIN_JOB[key] for key in ("model.name", "data.target")}
_PAPER_SEARCH = _PAPER_LSTM | {
    key: _MAIN_JOB[key] for key in ("search.method", "search.ants", "search.generations")
}
_DETAILS = tuple(key for key in _MAIN_JOB if key not in _PAPER_SEARCH)

PRESETS = {
    "prognosis": _forecasting({"model.name": "hybrid"}, CurveSettings, DutySettings),
    "ensaco": replace(_forecasting(_PAPER_SEARCH), details=_DETAILS),
    "aco": _forecasting({**_PAPER_SEARCH, "search.method": "aco"}),
    "pso": _forecasting({**_PAPER_SEARCH, "search.method": "pso"}),
    "lstm": _forecasting(_PAPER_LSTM),
    "transformer": _forecasting({"model.name": "transformer"}),
    "esn": _forecasting({"model.name": "esn"}),
    "seq2seq": _forecasting({"model.name": "seq2seq"}),
    "apply": Preset(
        "fcjax.studies.prognosis.study:APPLY",
        sections=(PlanSettings,),
        unread=("features.", "model.", "search.", "seed", "data.others"),
        read=("model.path",),
    ),
}
