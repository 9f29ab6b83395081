"""Fleets: lives learnt from earlier units, the test of two rates, and the cost of many stacks.

    python experiments/fleets.py --data DIR [--parts lives,pairs,phm,scale]

DIR holds fleets/hust.csv, fleets/tju_nca.csv and phm2014/. Those two fleets are batteries, for
want of fuel cells. Pairs and scale use simulated stacks. Each finished part is kept.
"""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import output_folder, parser_for, stacks
from scipy.ndimage import median_filter

import fcjax

CAPACITY, LOSS_PERCENT = "Capacity (Ah)", 20


def lives(folder: Path) -> str:
    """Half of the units have ended. The others stand at 1/3, then 2/3, of their life."""
    rows = []
    for name in ("hust", "tju_nca"):
        by_unit = pd.read_csv(folder / "fleets" / f"{name}.csv").groupby("unit")[CAPACITY]
        units = {unit: v.to_numpy() / v.iloc[1:6].median() for unit, v in by_unit if len(v) >= 30}
        below = {
            u: median_filter(v, 15, mode="nearest")[10:] < 1 - LOSS_PERCENT / 100
            for u, v in units.items()
        }
        ends = {unit: 10 + past.argmax() for unit, past in below.items() if past.any()}
        earlier = list(units)[::2]
        for share in (1 / 3, 2 / 3):
            age = int(share * np.median([ends[unit] for unit in earlier if unit in ends]))
            running = [unit for unit in list(units)[1::2] if ends.get(unit, 0) > 1.1 * age]
            seen = {
                unit: units[unit][: age if unit in running else None] for unit in earlier + running
            }
            logs = {
                unit: pd.DataFrame({"Cycle": np.arange(len(v)), CAPACITY: v})
                for unit, v in seen.items()
            }
            settings = {
                "data.target": CAPACITY,
                "life.loss_percent": LOSS_PERCENT,
                "life.initial": 1,
            }
            table = (
                fcjax.run(logs, "fleet", settings).tables["fleet"].set_index("stack").loc[running]
            )
            rows.append(table.assign(fleet=name, true=[ends[unit] - age for unit in running]))
    table = pd.concat(rows).fillna(np.inf)
    scores = pd.DataFrame(
        {
            "error": (table["q50_h"] / table["true"] - 1).abs(),
            "at the present rate": (table["at_present_rate_h"] / table["true"] - 1).abs(),
            "covered": table["true"].between(table["q05_h"], table["q95_h"]),
            "q95/q05": table["q95_h"] / table["q05_h"],
        }
    )
    how = {**dict.fromkeys(scores, "median"), "covered": "mean"}
    both = pd.concat([scores.assign(fleet=table["fleet"]), scores.assign(fleet="both")])
    return both.groupby("fleet", sort=False).agg(how).round(3).to_string()


def pairs(count: int) -> str:
    def differ(seed: int, rates: tuple[float, float]) -> bool:
        two = {
            n: fcjax.simulate_stack(1000, 2 * seed + n, rate_uv_per_h=r)[0]
            for n, r in enumerate(rates)
        }
        return fcjax.run(two, "fleet").summary["comparisons"][0]["differ"]

    shares = {
        rates: np.mean([differ(seed, rates) for seed in range(count)])
        for rates in ((11, 11), (8, 14))
    }
    return "\n".join(
        f"Simulated {a} against {b} µV/h: called different in {share:.0%} of {count}."
        for (a, b), share in shares.items()
    )


def phm(records: dict) -> str:
    """The challenge: all of the first stack, and the second up to 550 h."""
    (first, _), (second, _) = records.values()
    percents, lines = [3.5, 4, 4.5, 5, 5.5], []
    table = fcjax.run(
        {"first": first, "second": second.before(550)}, "fleet", {"life.loss_percent": percents}
    )
    found = table.summary["stacks"]["second"]["life"]
    later = second.time_h >= 550
    true = [
        second.time_h[later][np.argmax(second.values[later] <= life["threshold"])] - 550
        for life in found
    ]
    predicted = [np.inf if life["q50_h"] is None else life["q50_h"] for life in found]
    lines = [f"True {np.round(true)} h, predicted {np.round(predicted)} h."]
    return "\n".join([*lines, f"Score {fcjax.phm_score(true, predicted):.2f}."])


def scale(counts: list[int]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(max(counts)):
            record = fcjax.simulate_stack(1000, seed, rate_uv_per_h=15 + seed % 20)[0]
            log = pd.DataFrame(
                {"Time (h)": record.time_h, "Voltage (V)": record.values, "Current (A)": 70.0}
            )
            for count in (count for count in counts if seed < count):
                Path(scratch, str(count)).mkdir(exist_ok=True)
                log.to_csv(Path(scratch, str(count), f"{seed}.csv"), index=False)

        def seconds(path: Path, config: str) -> float:
            began = time.perf_counter()
            assert fcjax.run(path, config).html
            return time.perf_counter() - began

        fleets = [seconds(Path(scratch, str(count)), "fleet") for count in counts]
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        # Linux keeps each living process's peak.
        peaks = (
            Path(f"/proc/{p.pid}/status").read_text() for p in multiprocessing.active_children()
        )
        worker_mb = max(
            (int(text.split("VmHWM:")[1].split()[0]) / 1024 for text in peaks), default=0
        )
        singles = sorted(Path(scratch, str(counts[0])).iterdir())[: 1 + min(5, counts[0] - 1)]
        single = np.mean([seconds(path, "prognosis") for path in singles][1:])
    lines = [
        f"{n} simulated stacks: {s:.1f} s, {n * single / s:.1f} times sooner than single runs."
        for n, s in zip(counts, fleets, strict=True)
    ]
    return "\n".join(
        [
            *lines,
            f"A single run takes {single:.2f} s once compiled.",
            f"The peak is {peak_mb:.0f} MB, and {worker_mb:.0f} MB in each worker.",
        ]
    )


def main() -> None:
    parser = parser_for("fleets", __doc__)
    parser.add_argument("--parts", default="lives,pairs,phm,scale")
    arguments = parser.parse_args()
    fcjax.use_all_cores()
    parts = {
        "lives": lambda: lives(Path(arguments.data)),
        "pairs": lambda: pairs(1 if arguments.quick else 500 if arguments.full else 100),
        "phm": lambda: phm(stacks(arguments, "power")),
        "scale": lambda: scale([100, 1000]),
    }
    for name in ("pairs", "phm") if arguments.quick else arguments.parts.split(","):
        if not (path := output_folder(arguments) / f"{name}.txt").exists():
            path.write_text(parts[name](), encoding="utf-8")
        print(f"{name}\n{path.read_text(encoding='utf-8')}\n")


if __name__ == "__main__":
    main()
