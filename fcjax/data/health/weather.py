"""What the weather and the route do to a stack in the field, which is no cause for alarm."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import robust_sd
from fcjax.data.health.condition_names import sensed_by
from fcjax.data.health.conditions import MATERIAL, Condition, Normal, lasting_change
from fcjax.data.logs.log import Log

_OUTSIDE = re.compile(r"(?i)amb|outside|outdoor|exterior|weather|umgebung|au(ss|ß)en")
_OF_THE_WEATHER = Normal(3e-4, 5e-4)  # as a share of the voltage, for each kelvin outside
# How far a season moves the voltage either way, as a share of it, where nothing shows the weather.
SEASON = 0.004
_LAG_ROWS, _WEEK_DAYS = 12, 7
_STEP = 6.0  # standard deviations of the change from one week to the next


def outside_temperature(
    log: Log, sensors: Mapping[str, Floats], fitted: NDArray[np.bool_]
) -> Condition | None:
    for column in log.columns:
        meaning = sensed_by(column.name, column.unit, any_place=True)
        if column.name in sensors and meaning and "temperature" in meaning.kind:
            measured = sensors[column.name]
            if _OUTSIDE.search(column.name) and np.isfinite(measured[fitted]).mean() > 0.5:
                filled = pd.Series(measured).ffill().bfill().to_numpy()
                kelvin = filled / (1.8 if meaning.unit.endswith("f") else 1)
                return Condition(
                    column.name, column.unit, measured, kelvin, _OF_THE_WEATHER, np.nan, None, True
                )
    return None


def shows_weather(conditions: Sequence[Condition]) -> bool:
    sensed = (sensed_by(c.name, c.unit, any_place=True) for c in conditions if c.corrected)
    return any(meaning and "temperature" in meaning.kind for meaning in sensed)


def unexplained(
    condition: Condition,
    drivers: Sequence[Floats],
    time_h: Floats,
    fitted: NDArray[np.bool_],
    step_h: float,
) -> Condition:
    """Without its change, if the `drivers` or the weather account for that."""
    left = condition.scaled[fitted]
    if len(left) < 4 * _LAG_ROWS or not (condition.changed and len(drivers)):
        return condition
    # Fitted to changes over hours, so that a slow drift cannot pass for a driver's by chance.
    causes = np.transpose(drivers)[fitted]
    moves = [each[_LAG_ROWS:] - each[:-_LAG_ROWS] for each in (causes, left)]
    left = left - causes @ np.linalg.lstsq(moves[0], moves[1])[0]
    if condition.outdoors:  # the weather drifts as far as it likes, but makes no lasting step
        daily = pd.Series(left).groupby(time_h[fitted] // 24).median()
        steps = daily.rolling(_WEEK_DAYS).median().diff(_WEEK_DAYS).dropna()
        stepped = len(steps) > _WEEK_DAYS and steps.abs().max() > max(
            _STEP * max(robust_sd(steps), daily.diff().std()), MATERIAL / condition.sensitivity.size
        )
        return condition if stepped else condition._replace(change=None)
    rest = condition._replace(change=lasting_change(left, step_h))
    return condition if rest.changed else rest
