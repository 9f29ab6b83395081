"""How each cell differs from the rest of its stack."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from fcjax.data.direction import is_electrolyser
from fcjax.data.record import Record

BLOCKS = 16  # readings are far from independent, so a cell's rate rests on this many levels
NEWEST_ROWS = 24
FALSE_ALARM_SHARE = 0.01
# Smaller differences, as shares of the usual cell's voltage and rate, are in any stack.
NOTABLE_VOLTAGE, NOTABLE_RATE = 0.015, 0.1
APART = 5.0  # the gap between two clusters, over the scatter within them


@dataclass(frozen=True)
class CellRates:
    cell_uv_per_h: dict[str, float]  # each cell's irreversible rate
    cell_errors: dict[str, float]  # the standard error of its difference from the other cells'
    faster_cells: tuple[str, ...] = ()  # the upper cluster, where the cells plainly fall into two
    # The one whose voltage is worst now, and the one that ages fastest, where they stand out.
    weakest_cell: str | None = None
    fastest_cell: str | None = None


def cell_levels(past: Record, rows: NDArray[np.intp], blocks: int) -> pd.DataFrame:
    """Each cell's median in each block of `rows`, indexed by hours under load."""
    width = max(len(rows) // blocks, 1)
    # The oldest rows are the ones to spare, and a long block is read from a sample.
    rows = rows[len(rows) % width :].reshape(-1, width)[:, :: -(-width // 64)]
    readings = pd.DataFrame({name: cell[rows.ravel()] for name, cell in past.cell_voltages.items()})
    levels = readings.groupby(np.repeat(np.arange(len(rows)), rows.shape[1])).median()
    return levels.set_axis(past.operating_h[rows].mean(axis=1)).dropna(axis=1, how="all")


def cell_sign(past: Record) -> float:
    """1 where a cell's voltage falls as it ages, and -1 where it rises."""
    return -1.0 if is_electrolyser(past) else 1.0


def compare_cells(past: Record, rows: NDArray[np.intp], stack_uv_per_h: float | None) -> CellRates:
    """Each cell's rate: the stack's, plus the slope of the cell's distance from the median cell.

    Cells share the stack's recoveries and conditions, so those drop out of the differences.
    """
    levels = cell_levels(past, rows, BLOCKS) if past.cell_voltages else pd.DataFrame()
    levels = levels.loc[:, levels.count() >= 3]
    if levels.empty:
        return CellRates({}, {})
    sign, usual = cell_sign(past), levels.median(axis=1)
    slopes, errors = _slopes(-1e6 * sign * levels.sub(usual, axis=0))
    if stack_uv_per_h is None:
        usual_rate = _slopes(-1e6 * sign * usual.to_frame())[0].iloc[0]
    else:
        usual_rate = stack_uv_per_h - slopes.mean()
    rates = {str(name): float(rate) for name, rate in (usual_rate + slopes).items()}
    standard_errors = {str(name): float(error) for name, error in errors.items()}
    if len(rates) < 2:
        return CellRates(rates, standard_errors)

    fastest = slopes.idxmax()
    critical_t = -stdtrit(levels[fastest].count() - 2, FALSE_ALARM_SHARE / len(rates))
    noise = critical_t * max(errors[fastest], errors.median())
    faster = slopes[fastest] - slopes.drop(fastest).median()
    newest = np.flatnonzero(np.isfinite(past.values))[-min(NEWEST_ROWS, len(rows) // 4) :]
    now = sign * cell_levels(past, newest, 1).iloc[-1]
    weakest = None
    if len(now) > 1:
        lower = now.drop(now.idxmin()).median() - now.min()
        weakest = str(now.idxmin()) if lower > NOTABLE_VOLTAGE * abs(now.median()) else None
    stands_out = faster > max(noise, NOTABLE_RATE * abs(usual_rate), 1e-6)
    cluster = _upper_cluster(usual_rate + slopes, float(errors.median()))
    return CellRates(rates, standard_errors, cluster, weakest, str(fastest) if stands_out else None)


def _upper_cluster(rates: pd.Series, error: float) -> tuple[str, ...]:
    """The cells above the widest gap in the rates, if that gap is far beyond their scatter."""
    ordered = np.sort(rates)
    if len(ordered) < 6:
        return ()
    cut = 2 + int(np.diff(ordered)[1:-1].argmax())
    within = np.concatenate([part - part.mean() for part in np.split(ordered, [cut])]).std(ddof=2)
    least = max(APART * max(within, error), 2 * NOTABLE_RATE * abs(ordered.mean()))
    apart = ordered[cut] - ordered[cut - 1] > least
    return tuple(map(str, rates.index[rates >= ordered[cut]])) if apart else ()


def _slopes(levels: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each column's least-squares slope against the index, and its standard error."""
    hours = levels.notna().mul(levels.index, axis=0).where(levels.notna())
    hours, levels = hours - hours.mean(), levels - levels.mean()
    leverage = (hours**2).sum()
    slopes = (hours * levels).sum() / leverage
    scatter = ((levels - hours * slopes) ** 2).sum() / (levels.count() - 2)
    return slopes, np.sqrt(scatter / leverage)
