"""What the experiments on the PHM 2014 stacks share: their flags, records and table cells."""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

import fcjax
from fcjax.studies.common.cache import code_digest
from fcjax.studies.common.identity import digest

# The first hour after each recovery.
RECOVERIES_H = {
    "FC1": (49.0, 186.0, 349.0, 516.0, 659.0, 824.0, 992.0),
    "FC2": (36.0, 182.0, 343.0, 506.0, 667.0, 831.0),
}


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default=os.environ.get("FCJAX_DATA"), help="holds phm2014/")
    parser.add_argument("--out", type=Path, default=Path("runs/experiments") / name)
    parser.add_argument("--quick", action="store_true", help="a tiny run on simulated stacks")
    parser.add_argument("--full", action="store_true", help="more seeds and candidates")
    return parser


def stacks(
    arguments: argparse.Namespace, target: str = "voltage"
) -> dict[str, tuple[fcjax.Record, tuple[float, ...]]]:
    """Each record with its recovery times."""
    if arguments.quick:
        simulated = [fcjax.simulate_stack(1000, seed, target=target) for seed in (1, 2)]
        return {
            f"simulated {number}": (record, tuple(truth.recoveries_h.tolist()))
            for number, (record, truth) in enumerate(simulated, 1)
        }
    if not arguments.data:
        raise SystemExit("Give --data, a folder with phm2014/FC1_hourly.csv and FC2_hourly.csv.")
    folder = Path(arguments.data) / "phm2014"
    return {
        name: (fcjax.read_record(folder / f"{name}_hourly.csv", target=target, cells=5), hours)
        for name, hours in RECOVERIES_H.items()
    }


def output_folder(arguments: argparse.Namespace) -> Path:
    """Each size has its own, so that a quick run never resumes a real one."""
    folder = arguments.out / (
        "quick" if arguments.quick else "full" if arguments.full else "default"
    )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def store_for(folder: Path, script: str, *inputs: object) -> Path:
    """A folder for finished work, which only the same code and inputs find again."""
    store = folder / digest([code_digest(), Path(script).read_text("utf-8"), inputs])[:10]
    store.mkdir(exist_ok=True)
    return store


def median_and_range(values: Iterable[float], digits: int = 1) -> str:
    low, middle, high = (pick(list(values)) for pick in (np.min, np.median, np.max))
    return f"{middle:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"


def summarised(path: Path, seeds: int, one: Callable[..., dict], *case: object) -> pd.Series:
    """Means over the seeds, in percent. The rows are kept in `path`, so that a run resumes."""
    rows = json.loads(path.read_text("utf-8")) if path.exists() else []
    rows += [one(*case, seed) for seed in range(len(rows), seeds)]
    path.write_text(json.dumps(rows), "utf-8")
    table = pd.DataFrame(rows, dtype=float)
    return 100 * table.agg({name: "median" if "median" in name else "mean" for name in table})
