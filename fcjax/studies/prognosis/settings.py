"""The presets that forecast one record, and the settings that size its next test."""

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


_PAPER_LSTM = {"model.name": "lstm", "data.target": "power"}
_PAPER_SEARCH = {**_PAPER_LSTM, "search.ants": 20, "search.generations": 50}

PRESETS = {
    "prognosis": _forecasting({"model.name": "hybrid"}, CurveSettings, DutySettings),
    "ensaco": _forecasting({**_PAPER_SEARCH, "search.method": "ensaco"}),
    "aco": _forecasting({**_PAPER_SEARCH, "search.method": "aco"}),
    "pso": _forecasting({**_PAPER_SEARCH, "search.method": "pso"}),
    "lstm": _forecasting(_PAPER_LSTM),
    "transformer": _forecasting({"model.name": "transformer"}),
    "esn": _forecasting({"model.name": "esn"}),
    "seq2seq": _forecasting({"model.name": "seq2seq"}),
    "apply": Preset(
        "fcjax.studies.prognosis.study:APPLY",
        sections=(PlanSettings,),
        unread=("features.", "model.", "search.", "seed"),
        read=("model.path",),
    ),
}
