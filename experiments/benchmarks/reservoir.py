"""The same echo state networks in reservoirpy, from the same weights and data."""

import importlib
from typing import Any

import numpy as np

from benchmarks.processes import Timed, each_candidate


def reservoirs(work: dict, candidates: np.ndarray, rounds: int, ready: Any) -> Timed:
    weights, targets = work["reservoir"], work["targets"][:, None]
    nodes = importlib.import_module(f"{work['way']}.nodes")

    def train(candidate: np.ndarray) -> float:
        radius, leak, penalty = candidate
        states = nodes.Reservoir(
            W=np.ascontiguousarray(radius * weights["recurrent"].T),
            Win=weights["input"].T,
            bias=weights["bias"],
            lr=float(leak),
            dtype=np.float32,
        ).run(work["inputs"])
        readout = nodes.Ridge(float(penalty), fit_bias=False).fit(states, targets)
        return float(np.sqrt(((readout.run(states) - targets) ** 2).mean()))

    return each_candidate(train, candidates, rounds, ready)
