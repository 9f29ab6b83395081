"""Remaining life against its truth, on simulated stacks.

    python experiments/life_coverage.py [--full]

Each stack draws its own rate, noise, cell count, recovery spacing and record length. Its
recoveries are detected, not given, and end of life is 10 % loss.
The baseline is a straight line through the record.
"""

import json

import numpy as np
import pandas as pd
from common import output_folder, parser_for

import fcjax
import fcjax.runtime.devices

AGEING = ("steady", "accelerating", "slowing", "knee", "steps", "wandering")
NOT_AGEING = ("none", "improving")
SPACINGS_H = (24.0, 168.0, 168.0, 168.0, 336.0, None)
RECORD_H = (600, 1500)
RECORD_LENGTHS = 30  # how far each stack's future is simulated


def line_life(past: np.ndarray, threshold: float) -> float:
    slope, start = np.polyfit(np.arange(len(past)), past, 1)
    return max((threshold - start) / slope - len(past), 0) if slope < 0 else np.inf


def try_stack(kind: str, seed: int) -> dict[str, object]:
    rng = np.random.default_rng([seed, (AGEING + NOT_AGEING).index(kind)])
    origin = int(rng.integers(*RECORD_H))
    record, truth = fcjax.simulate_stack(
        (RECORD_LENGTHS + 1) * origin + 1,
        int(rng.integers(2**31)),
        ageing=kind,
        cells=int(rng.choice([1, 5, 40])),
        rate_uv_per_h=rng.uniform(12, 35),
        change_h=rng.uniform(800, 4000),
        spacing_h=SPACINGS_H[rng.integers(len(SPACINGS_H))],
        reversible_mv=rng.uniform(4, 10),
        noise_mv=rng.uniform(0.15, 0.5),
    )
    projection = fcjax.remaining_life(record, origin)
    row: dict[str, object] = {
        "kind": kind,
        "seed": seed,
        "origin_h": origin,
        "recoveries": int((truth.recoveries_h < origin - 5).sum()),
        "line_h": line_life(record.values[:origin], projection.life[0].threshold),
    }
    for level, (life,), true_level in (
        ("operating", projection.life, truth.operating_level),
        ("recovered", projection.life_recovered, truth.recovered_level),
    ):
        crossed = true_level[origin:] <= life.threshold
        row[f"{level}_true_h"] = float(crossed.argmax()) if crossed.any() else np.inf
        for name in ("q05_h", "q50_h", "q95_h"):
            hours = getattr(life, name)
            row[f"{level}_{name}"] = np.inf if hours is None else hours
    return row


def _median_error(predicted: pd.Series, true: pd.Series) -> str:
    reached = np.isfinite(true) & (true > 0)
    return f"{(predicted[reached] / true[reached] - 1).abs().median():.0%}"


def report(stacks: pd.DataFrame) -> str:
    ageing, still = stacks[stacks["kind"].isin(AGEING)], stacks[stacks["kind"].isin(NOT_AGEING)]
    lines = [
        "All stacks are simulated. The recovered level is scored where a stack has recovered.\n",
        "| Ageing | Stacks | Covered, operating | Covered, recovered | Median q95/q05 "
        "| Median error | A line's median error |",
        "|---|---|---|---|---|---|---|",
    ]
    for kind, group in [*ageing.groupby("kind", sort=False), ("all", ageing)]:
        covered = [
            rows[f"{level}_true_h"].between(rows[f"{level}_q05_h"], rows[f"{level}_q95_h"])
            for level, rows in (("operating", group), ("recovered", group[group["recoveries"] > 0]))
        ]
        width = (group["operating_q95_h"] / group["operating_q05_h"]).median()
        errors = [
            _median_error(group[name], group["operating_true_h"])
            for name in ("operating_q50_h", "line_h")
        ]
        cells = [kind, len(group), *(f"{c.mean():.1%}" for c in covered), f"{width:.1f}", *errors]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    unreached = np.isinf(still["operating_q50_h"]).sum()
    lines.append(f"\nNot ageing or improving: {unreached} of {len(still)} got 'not reached'.")
    late = ageing.query("kind == 'steady' and operating_true_h <= origin_h and operating_q05_h > 0")
    width = (late["operating_q95_h"] / late["operating_q05_h"]).median()
    lines.append(f"Steady and past half their life: {len(late)}, median q95/q05 {width:.1f}.")
    return "\n".join(lines)


def main() -> None:
    parser = parser_for("life_coverage", __doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the design used 1000 onwards")
    arguments = parser.parse_args()
    count = 1 if arguments.quick else 500 if arguments.full else 30
    seeds = range(arguments.first_seed, arguments.first_seed + count)
    fcjax.runtime.devices.use_compile_cache()
    folder, rows = output_folder(arguments), []
    for kind in AGEING + NOT_AGEING:
        path = folder / f"{kind}.{seeds.start}.json"
        if not path.exists():
            print(kind, flush=True)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps([try_stack(kind, seed) for seed in seeds]))
            partial.replace(path)
        rows += json.loads(path.read_text())
    text = report(pd.DataFrame(rows))
    (folder / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
