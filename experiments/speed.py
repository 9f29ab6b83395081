"""fcjax beside PyTorch and reservoirpy, on the same cores in one run.

    make bench

Both sides get the same model, weights, data, steps and precision, and their losses must agree.
A peer's time is the better of one process with threads and one process for each core.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.processes import CORES, Timed, in_processes, peer_on

WORKLOADS = ("lstm-1x400", "lstm-32x20", "lstm-256x20", "default-search", "transformer", "esn")
LSTM_FLOPS_PER_ROW = 3 * 2 * (6 + 1 + 32) * 4 * 32  # forward, and twice that backward
# Rounding grows through training, chaotically at high learning rates, so this is for the median.
AGREEMENT = 1e-3


def best_peer(
    name: str, work: dict, candidates: np.ndarray, rounds: int
) -> tuple[Timed, str] | None:
    """A few candidates choose between threads and processes; the winner trains them all."""
    if not importlib.util.find_spec("reservoirpy" if name.startswith("reservoir") else "torch"):
        return None
    layouts = sorted({1, min(CORES, len(candidates))})
    processes = min(
        layouts, key=lambda n: peer_on(n, name, work, candidates[: 2 * CORES], rounds).seconds
    )
    layout = "threads" if processes == 1 else f"{processes} processes"
    return peer_on(processes, name, work, candidates, rounds), layout


def run_command(changes: dict) -> tuple[float, pd.DataFrame]:
    """The whole command, from a cold start with an empty compile cache."""
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--config.{key}={value}" for key, value in changes.items()]
        command = [
            sys.executable,
            "-m",
            "fcjax.main",
            "--config=ensaco",
            f"--workdir={scratch}/run",
        ]
        began = time.perf_counter()
        cold = {**os.environ, "XDG_CACHE_HOME": scratch}
        subprocess.run(command + flags, env=cold, check=True, capture_output=True)
        return time.perf_counter() - began, pd.read_csv(f"{scratch}/run/search.csv")


def default_search(data: str | None, quick: bool) -> tuple[Timed, tuple | None, dict]:
    changes = {"data.path": data or ""}
    if quick:
        changes |= {"search.ants": 2, "search.generations": 1, "model.steps": 10}
    seconds, table = run_command({**changes, "search.frugal": False})
    [work] = in_processes("ours.search_training_set", [(changes,)])
    candidates = table[["learning_rate", "dropout"]].to_numpy()
    peer = best_peer("pytorch.search_candidates", work, candidates, 1)
    rows = len(table) * len(work["offsets"]) * work["stretch"]
    extra = {"flops": rows * LSTM_FLOPS_PER_ROW, "data": Path(data).name if data else "simulated"}
    if not quick:
        extra["fcjax_frugal_s"] = run_command(changes)[0]
    return Timed(seconds, table["loss"].to_numpy()), peer, extra


def population(workload: str, quick: bool) -> tuple[Timed, tuple | None, dict]:
    size, rounds = (2, 1) if quick else (20, 3)
    # Low learning rates: at high ones rounding grows so fast that no two runs would agree.
    candidates = np.geomspace(1e-4, 2e-3, size, dtype="float32")
    if workload == "esn":
        ranges = ((0.3, 1.0), (0.1, 1.0), (0.01, 1.0))
        candidates = np.column_stack(
            [np.geomspace(*span, size, dtype="float32") for span in ranges]
        )
        units, rows, rounds = 100, 1000, 5 * rounds
        name, peer, shape = "reservoirs", "reservoir", (units, rows)
        flops = 4 * rows * units**2
    elif workload == "transformer":
        steps = 2 if quick else 20
        name, peer, shape = "transformers", "pytorch", (steps,)
        flops = steps * 32 * 16 * 3 * 2 * (8 * 16**2 + 6 * 24 * 16)
    else:
        batch, length = map(int, workload.removeprefix("lstm-").split("x"))
        steps = 2 if quick else 150 if batch < 256 else 30
        name, peer, shape = "plain_lstm", "pytorch", (batch, length, steps)
        flops = steps * batch * length * LSTM_FLOPS_PER_ROW
    [(ours, work)] = in_processes(f"ours.{name}", [(candidates, *shape, rounds)])
    return ours, best_peer(f"{peer}.{name}", work, candidates, rounds), {"flops": size * flops}


def measure(workload: str, data: str | None, quick: bool) -> dict:
    searching = workload == "default-search"
    ours, peer, extra = default_search(data, quick) if searching else population(workload, quick)
    row = {"workload": workload, "peer": None, "peer_s": None, "fcjax_s": ours.seconds}
    if peer:
        theirs, layout = peer
        difference = float(np.median(np.abs(theirs.losses / ours.losses - 1)))
        if not difference < AGREEMENT:
            raise SystemExit(f"{workload}: the two sides' losses differ by {difference:.1e}.")
        row["peer"] = f"{'reservoirpy' if workload == 'esn' else 'PyTorch'}, {layout}"
        row |= {
            "peer_s": theirs.seconds,
            "ratio": theirs.seconds / ours.seconds,
            "loss_difference": difference,
        }
    return {**row, "gflops": float(extra.pop("flops")) / ours.seconds / 1e9, **extra}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", help="the default search's log; unset, a simulated stack")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--quick", action="store_true", help="only checks that it runs")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    arguments = parser.parse_args()
    quick = ("lstm-32x20", "transformer", "esn")
    workloads = arguments.workloads or (quick if arguments.quick else WORKLOADS)
    [limit] = in_processes("ours.matrix_product_gflops", [()])
    print(f"{CORES} cores. A large matrix product reaches {limit:.0f} GFLOP/s.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for workload in workloads:
        rows.append({**measure(workload, arguments.log, arguments.quick), "limit_gflops": limit})
        print(f"{workload} is done.", flush=True)
        name = "speed-quick.json" if arguments.quick else "speed.json"
        (arguments.out / name).write_text(json.dumps(rows, indent=2, allow_nan=False))
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
