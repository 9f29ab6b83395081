"""The operating conditions of a test: how the stack may answer each, and whether it changed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import mad
from fcjax.data.health.condition_names import choose_conditions, on_natural_scale, sensed_by
from fcjax.data.logs.grammar.names import squash
from fcjax.data.logs.grammar.units import split_unit
from fcjax.data.logs.log import Log
from fcjax.data.logs.settings import NO_COLUMN
from fcjax.errors import UserError, listing


class Normal(NamedTuple):
    mean: float
    sd: float

    @property
    def size(self) -> float:
        return float(np.hypot(self.mean, self.sd))


# Volts per cell for a kelvin, a percent of humidity or a unit of ln(pressure) or ln(stoichiometry):
# in a fuel cell, and in an electrolyser. Nernst's equation and the oxygen kinetics give the last
# two their sizes.
SENSITIVITIES = {
    "temperature": (Normal(1e-3, 1e-3), Normal(-4e-3, 3e-3)),
    "cathode pressure": (Normal(0.06, 0.022), Normal(0.02, 0.03)),
    "anode pressure": (Normal(0.015, 0.012), Normal(0.01, 0.02)),
    "cathode stoichiometry": (Normal(0.04, 0.025), Normal(0.0, 0.01)),
    "anode stoichiometry": (Normal(0.008, 0.01), Normal(0.0, 0.01)),
    "cathode humidity": (Normal(1.5e-4, 3e-4), Normal(0.0, 3e-4)),
    "anode humidity": (Normal(1e-4, 2e-4), Normal(0.0, 2e-4)),
    "cathode dew point": (Normal(4e-4, 8e-4), Normal(0.0, 8e-4)),
    "anode dew point": (Normal(2e-4, 5e-4), Normal(0.0, 5e-4)),
    "cathode gas temperature": (Normal(0.0, 3e-4), Normal(0.0, 3e-4)),
    "anode gas temperature": (Normal(0.0, 3e-4), Normal(0.0, 3e-4)),
}
_CELL_VOLTS = (0.64, 1.9)
SOLID_OXIDE = (500.0, 1900.0)  # in any unit of temperature, no other stack reads within these
WARMING = "the rise from inlet to outlet"
MATERIAL = 0.003  # an effect on the voltage, as a share of it, that is worth a correction
# A change lasts for half of one of these windows, and outgrows the wander by this factor.
_WINDOWS = ((12.0, 8.0), (100.0, 3.5))
_WANDER_H = 10.0


class Change(NamedTuple):
    """A lasting change, in rows of the series that it was found in."""

    size: float
    onset: int
    before: slice
    furthest: slice


class Condition(NamedTuple):
    name: str
    unit: str
    measured: Floats  # [rows] in its own unit
    scaled: Floats  # [rows] on the scale of `sensitivity`, with no gaps
    sensitivity: Normal  # the voltage's relative change for one unit of that scale
    noise: float  # the variance in one row that may be the sensor's own; NaN if unknown
    change: Change | None  # in the fitted rows
    corrected: bool  # whether the settings let health be corrected for it
    asked_for: bool = False
    outdoors: bool = False  # whether the weather may move it

    @property
    def changed(self) -> bool:
        return self.change is not None and self.change.size * self.sensitivity.size > MATERIAL


def find_conditions(
    log: Log,
    steps: NDArray[np.int64],
    sensors: Mapping[str, Floats],
    fitted: NDArray[np.bool_],
    electrolyser: bool,
) -> list[Condition]:
    """From the `sensors` by row. Only the `fitted` rows are looked at."""
    units = log.units
    live = {name: x for name, x in sensors.items() if np.isfinite(x[fitted]).any()}
    live = {name: x for name, x in live.items() if np.nanmax(x[fitted]) > np.nanmin(x[fitted])}
    sensed = choose_conditions((name, units.get(name, "")) for name in live)
    asked = _asked(log)
    conditions = []
    for name in dict.fromkeys([*sensed, *(name for name in asked or () if name in live)]):
        measured, unit = live[name], units.get(name, "")
        known = measured[fitted & np.isfinite(measured)]
        if meaning := sensed.get(name) or sensed_by(name, unit, any_place=True):
            scaled = on_natural_scale(meaning, measured, float(np.median(known)))
            volts = SENSITIVITIES[meaning.kind][electrolyser]
            sensitivity = Normal(*(v / _CELL_VOLTS[electrolyser] for v in volts))
        else:  # nothing is known of it, so its whole range may be worth a few percent
            scaled, sensitivity = measured, Normal(0.0, 0.03 / float(np.ptp(known)))
        usable = np.isfinite(scaled)
        if (usable & fitted).sum() < max(3, fitted.sum() / 4):
            continue
        stretch = np.ptp(scaled[usable & fitted]) / (np.ptp(measured[usable & fitted]) or 1.0)
        noise = _noise(log, name, steps[fitted]) * stretch**2
        scaled = pd.Series(scaled).ffill().bfill().to_numpy()
        change = lasting_change(scaled[fitted], log.step_h)
        measured, named = np.where(usable, measured, np.nan), name in (asked or ())
        conditions.append(
            Condition(
                name,
                unit,
                measured,
                scaled,
                sensitivity,
                noise,
                change,
                named or asked is None,
                named,
            )
        )
    return conditions


def find_warming(
    log: Log, sensors: Mapping[str, Floats], conditions: list[Condition], fitted: NDArray[np.bool_]
) -> Condition | None:
    """How much an electrolyser warms the liquid that passes through it.

    That is tens of kelvin, and changes with a flow that is seldom logged. Ageing adds to it too,
    so it is no condition: `correct` puts that part back.
    """
    units = log.units
    sensed = {name: sensed_by(name, units.get(name, ""), any_place=True) for name in sensors}
    inlet = next((c for c in conditions if (s := sensed[c.name]) and s.kind == "temperature"), None)
    outlets = {
        name: on_natural_scale(meaning, sensors[name], float(np.nanmedian(sensors[name][fitted])))
        for name, meaning in sensed.items()
        if meaning and meaning.outlet and np.isfinite(sensors[name][fitted]).mean() > 0.5
    }
    if not inlet or not outlets or log.settings.conditions is not None:
        return None
    if np.nanmedian(inlet.measured[fitted]) > SOLID_OXIDE[0]:  # it holds no liquid
        return None
    rise = np.mean(list(outlets.values()), axis=0) - inlet.scaled
    if not np.isfinite(rise[fitted]).any():
        return None
    rise = pd.Series(rise).ffill().bfill().to_numpy()
    sensitivity = Normal(*(0.7 * value for value in inlet.sensitivity))
    return Condition(WARMING, "K", rise, rise, sensitivity, np.nan, None, corrected=True)


def _asked(log: Log) -> list[str] | None:
    """The columns that `data.conditions` names, as in the header."""
    asked = log.settings.conditions
    if asked is None:
        return None
    channels = log.channels
    sensors = [
        n for n, role in zip(channels.names, channels.roles, strict=True) if role == "sensor"
    ]
    sensors = [name for name in sensors if name != channels.target]
    names = []
    for wanted in [asked] if isinstance(asked, str) else asked:
        matches = [n for n in sensors if n == wanted] or [
            n for n in sensors if squash(wanted) in (squash(n), squash(split_unit(n)[0]))
        ]
        if len(matches) != 1 and wanted.lower() != NO_COLUMN:
            raise UserError(
                f"data.conditions names {wanted!r}, which is not the name of one sensor column. "
                f"Use none{', or any of ' + listing(sensors, 30) if sensors else ''}."
            )
        names += matches
    return names


def _noise(log: Log, name: str, steps: NDArray[np.int64]) -> float:
    channels, reduced = log.channels, log.reduced
    column = channels.roles[: channels.names.index(name)].count("sensor")
    noise = reduced.noise[np.isin(reduced.repeats["step"], steps), column]
    noise = noise[np.isfinite(noise)]
    return 1.1 * float(np.median(noise)) if 2 * len(noise) > len(steps) else np.nan


def lasting_change(values: Floats, step_h: float) -> Change | None:
    """The largest move of the level that its own wander does not explain, if there is one."""
    lag = int(np.clip(_WANDER_H / step_h, 1, max(len(values) // 8, 1)))
    moves = values[lag:] - values[:-lag]
    if len(moves) < 3:
        return None
    wander = 1.05 * mad(moves)
    wander *= 1 + 6 * lag / len(values)  # a short record may not have shown all of it
    found = None
    for window_h, factor in _WINDOWS:
        rows = int(np.clip(window_h / step_h, 3, max(len(values) // 4, 3)))
        level = pd.Series(values).rolling(rows).median().to_numpy()[rows - 1 :]
        size, away = float(np.ptp(level)), np.abs(level - level[0])
        if size > factor * wander and found is None:
            far = int(away.argmax())
            onset = (
                int(np.flatnonzero(away[: far + 1] <= min(2 * wander, away[far] / 2))[-1])
                + rows // 2
                + 1
            )
            found = Change(size, onset, slice(rows), slice(far, far + rows))
    return found
