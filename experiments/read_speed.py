"""Times reading a simulated 1 Hz log of 20 columns, beside pandas.read_csv on the same file.

    python experiments/read_speed.py           # 1,000 h: 3.6 million rows, 0.5 GB on disk
    python experiments/read_speed.py --full    # also 10,000 h and a vehicle's year, 5 GB each
    python experiments/read_speed.py --quick   # 5 h, to check that the script runs

Each reading runs in a fresh process, so that its peak memory is its own. Imports are not timed.
The dirty log has error text on one row in a thousand, and its header again every 10 hours.

A second table times the morning update of a simulated vehicle, whose load varies day and night:
its first run, the run after one more day, and the same grown log afresh. Only the first may have
to compile.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.signal import lfilter

import fcjax

CHUNK_H = 10
READERS = {
    "fcjax": "from fcjax import read_record as read",
    "pandas.read_csv": "from pandas import read_csv as read",
}
# Each keeps what it needs for the next morning in the folder that it is given.
UPDATERS = {
    "reading": """
from fcjax.data.logs.bookmarks import Bookmarks
from fcjax.data.logs.reading import read_log
def read(path):
    stored = pathlib.Path(sys.argv[2], "bookmark.npz")
    log = read_log(path, bookmarks=(bookmarks := Bookmarks([stored], "")))
    if bookmarks.left:
        bookmarks.save(stored)
    return log.reduced.steps
""",
    "whole prognosis": """
from fcjax import run
from fcjax.runtime.devices import use_compile_cache
use_compile_cache()
def read(path):
    return run(path, "prognosis", workdir=sys.argv[2]).tables["history"]
""",
}
# On Linux ru_maxrss starts from the parent's size, so the kernel's own mark is read instead.
CHILD = """
import json, pathlib, re, resource, sys, time
{importing}
start = time.perf_counter()
rows = len(read(sys.argv[1]))
seconds = time.perf_counter() - start
if sys.platform == "linux":
    status = pathlib.Path("/proc/self/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps(dict(seconds=seconds, peak_mb=peak / 1e6, rows_returned=rows)))
"""


def one_chunk() -> pd.DataFrame:
    """Ten hours of the stop-and-rest cycle, filled up to 20 columns."""
    frame = fcjax.simulate_cycle(hours=CHUNK_H, interval_s=1.0)[0][: CHUNK_H * 3600]
    frame = frame.rename(columns={"Time (h)": "Time (s)"})
    rng = np.random.default_rng(0)
    extra = range(20 - frame.shape[1])
    return frame.assign(
        **{f"Sensor {n} (bar)": rng.normal(50, 1, len(frame)).round(3) for n in extra}
    )


def write_log(path: Path, hours: int, dirty: bool) -> None:
    chunk = one_chunk()
    if dirty:
        for offset, name in enumerate(chunk.columns[1:4]):
            chunk[name] = chunk[name].astype(str).mask(chunk.index % 3000 == 1000 * offset, "ERR")
    table = pa.Table.from_pandas(chunk, preserve_index=False)
    with path.open("wb") as file:
        for start in range(0, hours * 3600, len(table)):
            seconds = pa.array(start + np.arange(len(table)))
            rows = table.set_column(0, "Time (s)", seconds)[: hours * 3600 - start]
            if dirty or not start:
                file.write((",".join(chunk.columns) + "\n").encode())
            csv.write_csv(rows, file, csv.WriteOptions(include_header=False, quoting_style="none"))


def add_days(path: Path, days: range) -> None:
    """A stack of 300 cells of 300 cm² that loses 4 µV/h per cell, and is never at one load."""
    rng, seconds, kept = np.random.default_rng(0), np.arange(24 * 3600), np.exp(-1 / 60)
    noise = {f"Sensor {n} (bar)": rng.normal(50, 1, len(seconds)).round(2) for n in range(17)}
    with path.open("ab") as file:
        for day in days:
            rng, time_s = np.random.default_rng(day), day * len(seconds) + seconds
            wander = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=len(seconds)))
            density = 0.06 + 1.44 / (1 + 2 * np.exp(-0.9 * wander))
            cell = 0.765 - 0.028 * np.log(density) - 0.08 * density - 4e-6 * time_s / 3600
            columns = {
                "Time (s)": time_s,
                "Stack voltage (V)": rng.normal(300 * cell, 0.15).round(1),
                "Current (A)": rng.normal(300 * density, 0.4).round(1),
            }
            options = csv.WriteOptions(include_header=not day)
            csv.write_csv(pa.table(columns | noise), file, options)


def time_updates(folder: Path, days: int, what: list[str]) -> Iterator[dict]:
    path = folder / "vehicle.csv"
    for run, added, kept_in in (
        ("first", range(days), "kept"),
        ("update", range(days, days + 1), "kept"),
        ("afresh", range(0), "new"),
    ):
        add_days(path, added)
        for name in what:
            (place := folder / name / kept_in).mkdir(parents=True, exist_ok=True)
            yield {
                "days": days,
                "what": name,
                "run": run,
                **measure(UPDATERS[name], 1, path, place),
            }


def measure(importing: str, repeats: int, *paths: Path) -> dict[str, float]:
    """The run with the median time."""
    command = [sys.executable, "-W", "ignore", "-c", CHILD.format(importing=importing), *paths]
    runs = [json.loads(subprocess.check_output(list(map(str, command)))) for _ in range(repeats)]
    return sorted(runs, key=lambda run: run["seconds"])[repeats // 2]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs/experiments/read_speed"))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    size = "quick" if arguments.quick else "full" if arguments.full else "default"
    folder = arguments.out / size
    folder.mkdir(parents=True, exist_ok=True)
    hours, repeats = (5, 1) if arguments.quick else (1000, 3)
    cases = [(hours, False, list(READERS), repeats), (hours, True, list(READERS), repeats)]
    if arguments.full:
        cases.append((10 * hours, False, ["fcjax"], 1))

    results = []
    lines = ["| Simulated log | MB | Reader | Seconds | Peak memory, MB |", "|---|---|---|---|---|"]
    print(*lines, sep="\n")
    for hours, dirty, readers, repeats in cases:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch) / "simulated.csv"
            write_log(path, hours, dirty)
            file_mb = path.stat().st_size / 1e6
            for reader in readers:
                run = measure(READERS[reader], repeats, path)
                results.append(
                    {"hours": hours, "dirty": dirty, "file_mb": file_mb, "reader": reader, **run}
                )
                lines.append(
                    f"| {hours:,} h, {'dirty' if dirty else 'clean'} | {file_mb:,.0f} | {reader} "
                    f"| {run['seconds']:.2f} | {run['peak_mb']:,.0f} |"
                )
                print(lines[-1], flush=True)
    updates = []
    lines += ["", "| Simulated vehicle | Of | Run | Seconds | Peak memory, MB |", lines[1]]
    print(*lines[-3:], sep="\n")
    for days in [1] if arguments.quick else [36, *[365] * arguments.full]:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            what = ["reading"] if arguments.quick else list(UPDATERS)
            for run in time_updates(Path(scratch), days, what):
                updates.append(run)
                lines.append(
                    "| {days} days | {what} | {run} | {seconds:.2f} | {peak_mb:,.0f} |".format(
                        **run
                    )
                )
                print(lines[-1], flush=True)
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "pandas": pd.__version__}
    summary = {"machine": machine, "results": results, "updates": updates}
    (folder / "results.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    (folder / "table.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
