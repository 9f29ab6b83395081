"""What the bench held: the current, the power or the voltage."""

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import mad
from fcjax.data.logs.log import Log
from fcjax.errors import UserError

LOAD_UNITS = {"power": "W", "voltage": "V"}

_BLOCKS = 10
_SAME_LOAD = 0.15  # two blocks whose currents differ by more are two phases of the test
_MIN_DRIFT = 0.001
_CLEAR = 4.0  # standard errors
# No stack's voltage answers its current as weakly as this, in relative terms.
_MIN_ELASTICITY = 0.03
_MAX_POWER_DRIFT = 0.3  # as a share of the current's


def find_control(log: Log, known: pd.DataFrame) -> str | None:
    """Whichever of the three stays put in the `known` holds, while the others age."""
    asked, channels = log.settings.control, log.channels
    if not (channels.current_unit and channels.has_voltage):
        if asked in LOAD_UNITS:
            raise UserError(
                f"data.control is {asked}, which takes both a voltage and a current column. Name "
                "them in data.voltage and data.current, or unset data.control."
            )
        return "current" if channels.current_unit else asked
    if asked:
        return asked
    current, voltage = _working_points(known)
    blocks = min(_BLOCKS, len(current))
    if blocks < 4:
        return "current"
    series = np.log([current, voltage, current * voltage])
    levels = np.array([np.median(part, axis=1) for part in np.array_split(series, blocks, axis=1)])
    first, second = np.triu_indices(blocks, 1)
    changes = np.abs(levels[second] - levels[first])
    changes = changes[changes[:, 0] < _SAME_LOAD]
    if len(changes) < blocks / 2:
        return "current"
    drift = np.median(changes, axis=0)
    noise = np.array([mad(np.diff(each)) for each in series])
    error = 1.85 * noise * np.sqrt(blocks / len(current))  # of a difference of two medians
    if drift[0] < max(_MIN_DRIFT, _CLEAR * error[0]):
        return "current"
    if drift[1] < min(max(_MIN_ELASTICITY * drift[0], 2 * error[1]), 0.2 * drift[0]):
        return "voltage"
    return "power" if drift[2] < _MAX_POWER_DRIFT * drift[0] else "current"


def _working_points(holds: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each step's current and voltage, at the highest load that it holds for a fair time."""
    holds = holds[holds["voltage"] > 0]
    _, step = np.unique(holds["step"].to_numpy(), return_inverse=True)
    weights, current, voltage = holds[["readings", "current", "voltage"]].to_numpy(float).T
    most, top = np.zeros((2, step.max(initial=-1) + 1))
    np.maximum.at(most, step, weights)
    np.maximum.at(top, step, current * (weights >= most[step] / 2))
    weights = np.maximum(weights, 1e-9) * (np.abs(current / top[step] - 1) < 0.04)
    totals = np.bincount(step, weights)
    return np.bincount(step, weights * current) / totals, np.bincount(
        step, weights * voltage
    ) / totals


def read_at(log: Log, control: str | None) -> str:
    """The quantity at one value of which health is read: the control, where the target allows."""
    role = log.channels.target_role
    if log.settings.reference_current or control is None or role == control == "power":
        return "current"
    return control


def with_load(table: pd.DataFrame, load: str, target: str) -> pd.DataFrame:
    """Holds or bands with a column `load`. At a held voltage, the current is what ages."""
    current, voltage = table["current"], table["voltage"]
    loads = {"current": current, "voltage": voltage, "power": current * voltage}[load]
    table = table.assign(load=loads)
    return table.assign(value=current) if load == target == "voltage" else table
