"""The IEEE PHM 2014 challenge's remaining-life score, and each stack's rates and recoveries.

    python experiments/phm_challenge.py --data DIR

The model sees FC2's power before 550 h and is told the recovery times. It predicts the time to
3.5, 4, 4.5, 5 and 5.5 % loss as the median life at the operating level. The truth is when a
one-hour moving mean first crosses. The rules give no initial power, so several are scored.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from common import output_folder, parser_for, stacks

import fcjax
from fcjax import Record, initial_value, phm_score, recovery_spacing

ORIGIN_H = 550.0
LOSS_PERCENT = (3.5, 4.0, 4.5, 5.0, 5.5)
INITIAL_W = (232.65, 232.85, 233.05)


def true_lives(fine: Record, thresholds: np.ndarray) -> np.ndarray:
    mean = pd.Series(fine.values).rolling(fine.steps_in(1.0), center=True, min_periods=1).mean()
    later = fine.time_h >= ORIGIN_H
    crossed = mean.to_numpy()[later, None] <= thresholds
    hours = fine.time_h[later][crossed.argmax(axis=0)] - ORIGIN_H
    return np.where(crossed.any(axis=0), hours, np.nan)


def score_row(
    record: Record, fine: Record, plan: Sequence[float], initial: float, losses: np.ndarray
) -> str:
    found = fcjax.remaining_life(record, ORIGIN_H, plan, loss_percent=losses, initial=initial).life
    past, values = record.before(ORIGIN_H), np.array([life.threshold for life in found])
    true_h = true_lives(fine, values)
    bands = np.array([[life.q05_h, life.q50_h, life.q95_h] for life in found], float)
    low, middle, high = np.nan_to_num(bands, nan=np.inf).T
    known = np.isfinite(past.values)
    slope, start = np.polyfit(past.time_h[known], past.values[known], 1)
    line_h = np.maximum((values - start) / slope - ORIGIN_H, 0)
    reached = np.isfinite(true_h)
    cells = [
        f"{initial:.2f}",
        *(", ".join(f"{hours:.0f}" for hours in row) for row in (true_h, middle)),
        f"{np.sum((low <= true_h) & (true_h <= high))} of {reached.sum()}",
        *(f"{phm_score(true_h[reached], hours[reached]):.2f}" for hours in (middle, line_h)),
    ]
    return f"| {' | '.join(cells)} |"


def rate_rows(name: str, record: Record, plan: Sequence[float]) -> list[str]:
    rows = []
    for source, hours in (("given", np.array(plan)), ("detected", fcjax.detect_recoveries(record))):
        rates = fcjax.degradation_rates(record, hours)
        cells = [name, source, ", ".join(f"{hour:g}" for hour in hours)]
        cells.append(f"{recovery_spacing(hours) or np.nan:g}")
        for rate in (rates.irreversible, rates.reversible, rates.overall):
            rate = rate and rate.times(rates.cell_uv_factor or 1e6)
            cells.append(f"{rate.per_h:.1f} ({rate.low:.1f}–{rate.high:.1f})" if rate else "")
        rows.append(f"| {' | '.join([*cells, ' '.join(rates.notes)])} |")
    return rows


def main() -> None:
    arguments = parser_for("phm_challenge", __doc__).parse_args()
    name, (record, plan) = list(stacks(arguments, "power").items())[-1]
    initials, losses, fine = [initial_value(record).value], np.array(LOSS_PERCENT), record
    if arguments.quick:
        losses -= 1.5  # the simulated stack ages more slowly
    else:
        initials += INITIAL_W
        path = Path(arguments.data) / "phm2014" / "FC2_6min.csv"
        fine = fcjax.read_record(path, target="power", step_h=0.1)
    lines = [
        f"{name}, from {ORIGIN_H:g} h. The first row uses the default initial value.\n",
        "| Initial, W | True, h | Predicted, h | Inside the 90 % interval | Score | A line's |",
        "|---|---|---|---|---|---|",
        *(score_row(record, fine, plan, initial, losses) for initial in initials),
        "\nRates in µV/h per cell, with 90 % intervals.\n",
        "| Stack | Recoveries | At, h | Spacing, h | Irreversible | Reversible | Overall | Notes |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for name, (record, plan) in stacks(arguments).items():
        lines += rate_rows(name, record, plan)
    text = "\n".join(lines)
    (output_folder(arguments) / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
