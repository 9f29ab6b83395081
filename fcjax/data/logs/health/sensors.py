"""The channels beside the target, step by step, and what they tell of the stack."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.data.logs.columns.roles import LIVE_CELL_VOLTS
from fcjax.data.logs.health.levels import Reference
from fcjax.data.logs.health.outliers import without_glitches
from fcjax.data.logs.log import Log
from fcjax.data.record import Floats
from fcjax.errors import UserError

_CELL_VOLTS = (0.1, 2.5)

Others = list[tuple[str, str, Floats]]  # each channel's name, role and values


def step_means(steps: NDArray[np.int64], groups: pd.DataFrame, values: Floats) -> Floats:
    row = np.searchsorted(steps, groups["step"]).clip(max=len(steps) - 1)
    counted = (steps[row] == groups["step"].to_numpy()) & np.isfinite(values)
    row, weights = row[counted], groups["readings"].to_numpy()[counted]
    totals = np.bincount(row, weights, len(steps))
    return np.bincount(row, weights * values[counted], len(steps)) / np.where(
        totals, totals, np.nan
    )


def other_channels(
    log: Log,
    steps: NDArray[np.int64],
    reference: Reference | None,
    has_value: NDArray[np.bool_],
    is_known: NDArray[np.bool_],
) -> Others:
    bands = log.reduced.bands
    chosen = reference.holds(bands["current"]) if reference else np.ones(len(bands), bool)
    bands, others = bands[chosen], []
    for name, role, means in zip(
        log.channels.names, log.channels.roles, log.reduced.means.T, strict=True
    ):
        column = np.where(has_value, step_means(steps, bands, means[chosen]), np.nan)
        column = without_glitches(column, is_known)
        known = column[is_known & np.isfinite(column)]
        if len(known) and (role != "cell" or np.median(known) > LIVE_CELL_VOLTS):
            others.append((name, role, column))
    return others


def is_sensor(log: Log, name: str, role: str) -> bool:
    is_target = log.channels.target in (name, role)
    return not is_target and (role != "current" or log.current_unit == "A")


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
