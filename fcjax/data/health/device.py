"""Gathers a log's signs of whether its stack is a fuel cell or an electrolyser."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.direction import DeviceSigns, judge_device
from fcjax.data.health.condition_names import sensed_by
from fcjax.data.health.conditions import SOLID_OXIDE
from fcjax.data.health.correction import StepClock
from fcjax.data.health.readings import Readings
from fcjax.data.health.sensors import Others
from fcjax.data.logs.columns.physics import LIVE_CELL_VOLTS
from fcjax.data.logs.load_levels import rest_current
from fcjax.data.logs.log import Log


def find_device(
    log: Log,
    means: Others,
    readings: Readings,
    holds: pd.DataFrame,
    clock: StepClock,
    fitted: NDArray[np.bool_],
    known_until: int,
) -> tuple[bool, str]:
    """Whether it is an electrolyser, and why."""
    if log.settings.device:
        return log.settings.device == "electrolyser", "data.device says so"
    at = fitted & ~readings.elsewhere & np.isfinite(readings.voltage)
    if not at.any():
        return False, ""
    volts, cells = readings.voltage[at], np.array([x[at] for _, role, x in means if role == "cell"])
    cells = volts / log.settings.cells if log.settings.cells else cells[cells > LIVE_CELL_VOLTS]
    units = log.units
    hot = any(
        (sensed := sensed_by(name, units.get(name, ""), any_place=True))
        and sensed.kind.endswith("temperature")
        for name, _, x in means
        if SOLID_OXIDE[0] < _median(x[at]) < SOLID_OXIDE[1]
    )
    span_h = float(np.ptp(clock.hours[at]))
    signs = DeviceSigns(_median(cells), volts, span_h, hot=hot, names=list(units))
    if log.current_unit:
        known = holds[holds["step"] < known_until]
        spans = pd.concat([log.reduced.spans, log.reduced.pauses])
        idle = (spans["activity"] <= rest_current(known)) & (
            spans["end_h"] <= known_until * log.step_h
        )
        signs = signs._replace(
            rest_volts=_median(spans["lowest"][idle].to_numpy()),
            load_slopes=_load_slopes(known),
            current_sign=-1 if log.channels.negative_load else 1,
        )
    return judge_device(signs)


def _median(values: Floats) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else np.nan


def _load_slopes(known: pd.DataFrame) -> Floats:
    """The relative change of voltage with current, at each step between two loads that last."""
    usual = known["current"].median()
    holds = known[(known["held"] >= 5) & (known["voltage"] > 0) & (known["current"] > usual / 7)]
    steps = np.diff(holds["step"].to_numpy())
    current, voltage = np.diff(np.log(holds[["current", "voltage"]].to_numpy().T))
    stepped = (steps <= 1) & (np.abs(current) > 0.1)
    slopes = voltage[stepped] / current[stepped]
    return slopes[(np.abs(slopes) > 0.02) & (np.abs(slopes) < 1)]
