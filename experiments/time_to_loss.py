"""The default search beside Optuna driving PyTorch, on one clock.

    python experiments/time_to_loss.py --log FC1_hourly.csv

Both get the same network, weights, data, fitness and cores, and Optuna runs for as long as fcjax's
whole search took. Clocks start once the libraries are imported and the data is ready; fcjax's
includes compiling, with no cache.
"""

import argparse
import importlib.util
import json
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.processes import in_processes, optuna_trace

# Far below the loss's spread over seeds.
TOLERANCE = 1e-3
SHARES = (0.4, 0.7, 1.0)  # of the time, at which each side's best is tested


def race(changes: dict, search: dict, tested: bool = True) -> dict:
    traces = {"fcjax": in_processes("ours.search_trace", [({**changes, **search},)])[0]}
    row = {"whole search, s": (total_s := traces["fcjax"][-1][0])}
    if all(map(importlib.util.find_spec, ("optuna", "torch"))):
        [work] = in_processes("ours.search_training_set", [(changes,)])
        traces["optuna"] = optuna_trace("lstm", work, total_s, changes["seed"])
    finals = {side: min(point[1] for point in trace) for side, trace in traces.items()}
    goal, bests = max(finals.values()) * (1 + TOLERANCE), {}
    for side, trace in traces.items():
        row[f"{side}: final loss"] = finals[side]
        row[f"{side}: s to the worse of those"] = next(s for s, loss, _ in trace if loss <= goal)
        for share in SHARES:
            # A side with nothing finished yet has the untuned model.
            so_far = [point for point in trace if point[0] <= share * total_s] or [(0, 0, {})]
            bests[f"{side}: test error at {share:.0%}"] = min(so_far, key=lambda p: p[1])[2]
    if "optuna" in traces:
        row["times sooner"] = np.divide(
            *(row[f"{s}: s to the worse of those"] for s in [*traces][::-1])
        )
    if not tested:
        return row
    [errors] = in_processes("ours.test_errors", [(changes, list(bests.values()))])
    return row | dict(zip(bests, errors, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", default="", help="unset, a simulated stack")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/time_to_loss"))
    arguments = parser.parse_args()
    small = {"model.steps": 10} if arguments.quick else {}
    search = {"search.ants": 2, "search.generations": 2} if arguments.quick else {}
    folder = arguments.out / (
        "quick" if arguments.quick else Path(arguments.log).stem or "simulated"
    )
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for seed in range(1 if arguments.quick else arguments.seeds):
        changes, path = {"data.path": arguments.log, "seed": seed, **small}, folder / f"{seed}.json"
        if not path.exists():
            path.write_text(json.dumps(race(changes, search)))
        rows.append(json.loads(path.read_text()))
    table = pd.DataFrame(rows).agg(["median", "min", "max"]).T
    print(f"On {folder.name}, over {len(rows)} seeds. Test errors are over the last value's.")
    print(table.to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
