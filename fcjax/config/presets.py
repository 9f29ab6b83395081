"""The presets. They live in the package, since an installed one has no configs/ folder."""

from typing import Any

_PAPER_LSTM = {"model.name": "lstm", "data.target": "power"}
_PAPER_SEARCH = {**_PAPER_LSTM, "search.ants": 20, "search.generations": 50}

PRESETS: dict[str, dict[str, Any]] = {
    "ensaco": {**_PAPER_SEARCH, "search.method": "ensaco"},
    "aco": {**_PAPER_SEARCH, "search.method": "aco"},
    "pso": {**_PAPER_SEARCH, "search.method": "pso"},
    "lstm": _PAPER_LSTM,
    "transformer": {"model.name": "transformer"},
    "esn": {"model.name": "esn"},
    "seq2seq": {"model.name": "seq2seq"},
    "prognosis": {"model.name": "hybrid"},
    "fleet": {},
    "duty": {},
    "sweep": {"forecast.horizon_h": 168.0},
    "benchmark": {},
    "inspect": {},
    "polarisation": {},
    "apply": {},
    "finetune": {"model.name": "hybrid"},
}
WITH_CURVES = ("polarisation", "prognosis", "inspect")
WITH_DUTIES = ("duty", "prognosis", "fleet")
# The settings that a preset has no use for, and so refuses.
UNREAD = {
    "fleet": (
        *("seed", "features.", "model.", "search.", "forecast.train_fraction", "data.simulator"),
        *("life.cell_threshold", "life.other_recoveries"),
    ),
    "duty": (
        *("seed", "features.", "model.", "search.", "forecast.train", "forecast.horizon_h"),
        *("life.cell_threshold", "life.other_recoveries", "life.target_h", "data.simulator"),
        *("fleet.reports", "life.prior"),
    ),
    "sweep": ("life.",),
    "benchmark": ("forecast.origin_h", "forecast.train", "model.", "life."),
    "inspect": ("forecast.", "features.", "model.", "search.", "life."),
    "polarisation": (
        *("forecast.", "features.", "model.", "search."),
        *("life.cell_threshold", "life.target_h", "life.initial", "life.other_recoveries"),
        "life.prior",
        *("data.simulator", "data.target", "data.recoveries", "data.conditions"),
    ),
    "apply": ("features.", "model.", "search.", "seed"),
    "finetune": (
        *("forecast.origin_h", "forecast.train", "features.", "model.", "life.", "search.caution"),
    ),
}
# Those among them that it reads all the same.
READ = {
    "apply": ("model.path",),
    "benchmark": ("model.weights", "life.loss_percent", "life.initial"),
    "finetune": ("model.name", "model.weights", "model.steps", "model.learning_rate"),
}
