"""A cell that is leaving the rest of its stack behind."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fcjax.ageing.cells import cell_levels, cell_sign
from fcjax.ageing.result import Rates
from fcjax.blocks.robust import robust_sd
from fcjax.data.findings import Finding
from fcjax.data.record import Record

# Where benches commonly trip: a fuel cell's lowest voltage, and an electrolyser cell's highest.
LIMIT_V = {1.0: 0.3, -1.0: 2.5}
MIN_MARGIN_V = 0.1
BLOCKS, NEWEST_ROWS, MOST_NAMED = 40, 3, 3
# Shares of the usual cell's margin to the limit. A cell is failing once it has lost the first
# beyond what the others have; or the second, if it also runs away.
FAR_GONE, LEAVING = 0.3, 0.04
RUNAWAY = 3.0  # times the usual cell's rate
OUTLIER = 5.0  # robust standard deviations


def cell_failing(past: Record, rates: Rates) -> Iterator[Finding]:
    if len(past.cell_voltages) < 2:
        return
    read = np.zeros(len(past), bool)
    for cell in past.cell_voltages.values():
        read |= np.isfinite(cell)
    rows = np.flatnonzero(read)
    if len(rows) < 2 * NEWEST_ROWS:
        return
    levels = cell_levels(past, rows, BLOCKS)
    newest = cell_levels(past, rows[-NEWEST_ROWS:], 1)
    levels = pd.concat([levels[levels.index < newest.index[0]], newest])[newest.columns]
    sign, hours = cell_sign(past), levels.index.to_numpy()
    health = sign * levels
    # The upper of two middle cells, so that one of two can fail.
    usual = health.quantile(0.5, axis=1, interpolation="higher")
    limit = min(sign * LIMIT_V[sign], usual.iloc[-1] - MIN_MARGIN_V)
    behind = health.rsub(usual, axis=0).ffill().bfill()
    lost = behind - behind.iloc[: max(len(behind) // 10, 1)].median()

    margin = usual.iloc[-1] - limit
    back = max(len(hours) // 20, 2)
    pace = (behind.iloc[-1] - behind.iloc[-1 - back]) / (hours[-1] - hours[-1 - back])
    jitter = robust_sd(behind.diff(back).iloc[back:])
    usual_pace = max(np.polyfit(hours, -usual, 1)[0], 0.0)
    left_h = (health.iloc[-1] - limit) / (pace + usual_pace).clip(lower=1e-12)
    runs_away = (
        (pace * (hours[-1] - hours[-1 - back]) > OUTLIER * jitter)
        & (pace > RUNAWAY * usual_pace)
        & (left_h < 5 * hours[-1])
    )
    steadily = (lost.iloc[-1] / hours[-1] > RUNAWAY * usual_pace) & (left_h < 3 * hours[-1])
    leaving = (lost.iloc[-1] > LEAVING * margin) & (runs_away | steadily)
    others = robust_sd(lost.iloc[-1]) if levels.shape[1] > 2 else 0.0
    far_gone = (lost.iloc[-1] > max(FAR_GONE * margin, OUTLIER * others)) & (
        lost.iloc[-1] > usual_pace * hours[-1]
    )
    failing = health.iloc[-1][leaving | far_gone].sort_values().index

    for name in failing[:MOST_NAMED]:
        with_rest = np.flatnonzero(lost[name] < 0.1 * lost[name].iloc[-1])
        began_h = np.interp(hours[with_rest.max(initial=0)], past.operating_h, past.time_h)
        text = (
            f"{name} is at {levels[name].iloc[-1]:.3f} V, {1e3 * behind[name].iloc[-1]:.0f} mV "
            f"{'below' if sign > 0 else 'above'} the usual cell. "
            + _outlook(left_h[name], pace[name] > usual_pace, sign * limit, past.axis)
        )
        if name == failing[0] and len(failing) > MOST_NAMED:
            text += f" In all, {len(failing)} cells are failing."
        yield Finding("cell_failing", past.on_grid(float(began_h)), str(name), text)


def _outlook(left_h: float, worsening: bool, limit_v: float, axis: str) -> str:
    if left_h <= 0:
        return f"It is past {limit_v:.2g} V."
    if not worsening:
        return "It has stopped getting worse for now."
    return (
        f"At its latest pace it reaches {limit_v:.2g} V in about {float(f'{left_h:.2g}'):,g} "
        f"{axis} under load, and sooner if it goes on speeding up."
    )
