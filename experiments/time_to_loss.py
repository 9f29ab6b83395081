"""How soon the default search reaches the final validation loss of Optuna driving PyTorch.

    python experiments/time_to_loss.py --log FC1_hourly.csv

Both get 1,000 candidates, the same network, weights, data and cores. Clocks start once the
libraries are imported and the data is ready; fcjax's includes compiling, with no cache.
"""

import argparse
import importlib.util
import json
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.processes import CORES, in_processes

# The final loss to float32 rounding, and within a margin far below its spread over seeds.
TOLERANCES = (1e-5, 1e-3)


def optuna_trace(changes: dict, trials: int) -> list[tuple[float, float]]:
    [work] = in_processes("ours.search_training_set", [(changes,)])
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Manager() as manager:
        ready, seed = manager.Barrier(CORES), changes["seed"]
        calls = [
            (work, f"{scratch}/log", trials // CORES, seed * CORES + n, ready) for n in range(CORES)
        ]
        return sorted(point for part in in_processes("tpe.worker", calls, 1) for point in part)


def first_at(trace: list, loss: float) -> float:
    return min((seconds for seconds, reached in trace if reached <= loss), default=np.inf)


def compare(traces: dict) -> dict:
    final = {side: min(loss for _, loss in trace) for side, trace in traces.items()}
    row = {f"{side}_loss": final[side] for side in traces}
    row |= {f"{side}_total_s": trace[-1][0] for side, trace in traces.items()}
    for tolerance in TOLERANCES if "optuna" in traces else ():
        times = {
            side: first_at(trace, final["optuna"] * (1 + tolerance))
            for side, trace in traces.items()
        }
        row |= {f"{side}_s@{tolerance:g}": seconds for side, seconds in times.items()}
        row[f"sooner@{tolerance:g}"] = times["optuna"] / times["fcjax"]
        row[f"sooner_than_total@{tolerance:g}"] = row["optuna_total_s"] / times["fcjax"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", default="", help="unset, a simulated stack")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/time_to_loss"))
    arguments = parser.parse_args()
    small = (
        {"search.ants": 2, "search.generations": 2, "model.steps": 10} if arguments.quick else {}
    )
    folder = arguments.out / (
        "quick" if arguments.quick else Path(arguments.log).stem or "simulated"
    )
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(1 if arguments.quick else arguments.seeds):
        changes, path = {"data.path": arguments.log, "seed": seed, **small}, folder / f"{seed}.json"
        if not path.exists():
            traces = {"fcjax": in_processes("ours.search_trace", [(changes,)])[0]}
            if importlib.util.find_spec("optuna"):
                traces["optuna"] = optuna_trace(changes, 2 * CORES if arguments.quick else 1000)
            path.write_text(json.dumps(traces))
        rows.append(compare(json.loads(path.read_text())))
    table = pd.DataFrame(rows).T
    print(f"On {folder.name}, by seed:")
    print(table.assign(median=table.median(axis=1)).to_string(float_format="{:.5g}".format))


if __name__ == "__main__":
    main()
