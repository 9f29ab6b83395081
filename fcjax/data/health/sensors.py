"""The channels beside the target, step by step, and what they tell of the stack."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.health.conditions import Condition
from fcjax.data.health.control import with_load
from fcjax.data.health.levels import Reference
from fcjax.data.health.outliers import glitches, is_live
from fcjax.data.logs.columns.physics import LIVE_CELL_VOLTS
from fcjax.data.logs.log import Log
from fcjax.errors import UserError

_CELL_VOLTS = (0.1, 2.5)

Others = list[tuple[str, str, Floats]]  # each channel's name, role and values


def step_means(steps: NDArray[np.int64], groups: pd.DataFrame, values: Floats) -> Floats:
    row = np.searchsorted(steps, groups["step"]).clip(max=len(steps) - 1)
    counted = steps[row] == groups["step"].to_numpy()
    weights = groups["readings"].to_numpy()[counted]
    return weighted_means(row[counted], weights, values[counted], len(steps))


def weighted_means(row: NDArray[np.intp], weights: np.ndarray, values: Floats, rows: int) -> Floats:
    read = np.isfinite(values)
    totals = np.bincount(row, weights * read, rows)
    sums = np.bincount(row, weights * np.where(read, values, 0), rows)
    return sums / np.where(totals, totals, np.nan)


def channel_means(
    log: Log, steps: NDArray[np.int64], reference: Reference | None, centre: Floats, load: str
) -> Others:
    """Each channel in each step, at the load at which that step's health was read."""
    bands, means = log.reduced.bands, log.reduced.means
    row = np.searchsorted(steps, bands["step"]).clip(max=len(steps) - 1)
    chosen = steps[row] == bands["step"].to_numpy()
    if reference:
        loads = with_load(bands.assign(voltage=means[:, 0]), load, "")["load"]
        chosen &= np.abs(reference.distance(loads) - centre[row]) <= reference.tolerance
    row, weights = row[chosen], bands["readings"].to_numpy()[chosen]
    return [
        (name, role, weighted_means(row, weights, column[chosen], len(steps)))
        for name, role, column in zip(log.channels.names, log.channels.roles, means.T, strict=True)
    ]


def screened(
    means: Others,
    has_value: NDArray[np.bool_],
    readings: Floats,
    is_known: NDArray[np.bool_],
    conditions: Sequence[Condition],
) -> Others:
    """Without glitches and dead channels. A failed cell and a changed condition are no glitch."""
    changed, others = {c.name: c.measured for c in conditions if c.changed}, []
    for name, role, measured in means:
        measured = np.where(has_value, changed.get(name, measured), np.nan)
        column = np.where(glitches(measured, is_known) & (name not in changed), np.nan, measured)
        if role == "cell" and (off := np.isnan(column) & (np.abs(measured) < _CELL_VOLTS[1])).any():
            lasts = np.append(False, off[:-1]) | np.append(off[1:] & is_known[1:], False)
            column = np.where(off & (lasts | (readings > 2)), measured, column)
        known = column[is_known & np.isfinite(column)]
        if len(known) and (role != "cell" or np.quantile(known, 0.9) > LIVE_CELL_VOLTS):
            others.append((name, role, column))
    return others


def live_sensors(
    log: Log, others: Others, targets: Sequence[str], is_known: NDArray[np.bool_]
) -> dict[str, Floats]:
    return {
        name: column
        for name, role, column in others
        if role not in ("cell", "meter")
        and name not in targets
        and role not in targets
        and (role != "current" or log.current_unit == "A")
        and is_live(column[is_known])
    }


def _usual(others: Others, role: str, is_known: NDArray[np.bool_]) -> list[float]:
    return [float(np.nanmedian(column[is_known])) for _, held, column in others if held == role]


def count_cells(others: Others, is_known: NDArray[np.bool_]) -> int | None:
    """The number of cell columns, if they add up to the stack: a bench may watch only some."""
    cells, stack = (_usual(others, role, is_known) for role in ("cell", "voltage"))
    return len(cells) if cells and stack and abs(sum(cells) / stack[0] - 1) < 0.05 else None


def check_cells(log: Log, others: Others, is_known: NDArray[np.bool_]) -> None:
    cells, stack = log.settings.cells, _usual(others, "voltage", is_known)
    if cells and stack and not _CELL_VOLTS[0] < stack[0] / cells < _CELL_VOLTS[1]:
        raise UserError(
            f"data.cells is {cells}, but the voltage of {stack[0]:.4g} V would then be "
            f"{stack[0] / cells:.3g} V a cell. Check data.cells, data.voltage and that column's "
            "unit. For a mean cell voltage, data.cells is 1."
        )


def area_cm2(log: Log, others: Others, is_known: NDArray[np.bool_]) -> float | None:
    current, density = (_usual(others, role, is_known) for role in ("current", "density"))
    has_unit = any(column.role == "density" and column.unit for column in log.columns)
    if log.current_unit == "A" and has_unit and current and density and density[0] > 0:
        return float(f"{current[0] / density[0]:.3g}")
    return None
