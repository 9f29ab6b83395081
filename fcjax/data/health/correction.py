"""Brings each step's reading to the reference load and conditions, where that matters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import WIDTH_90
from fcjax.data.health.conditions import MATERIAL, WARMING, Condition, Normal, lasting_change
from fcjax.data.health.levels import present_from
from fcjax.data.health.readings import Readings
from fcjax.data.health.terms import LOAD, LOAD_STEP, Course

_MIN_FITTED_ROWS = 5
_WILD_WANDER = 1.5 * MATERIAL
_LASTING_H = 12.0
_MAX_EXTRAPOLATION = 0.015  # as a share of the voltage
_HEAT_SHARE = 0.24  # of an electrolyser's power: a cell takes 1.95 V, and hydrogen carries 1.48
_WARMING_DOUBT = 0.2  # the outlets only stand in for the temperature inside
_MAX_RATIO = 4.0  # a reading further than this from the usual one is not fitted
# Each pair is for a fuel cell, and for an electrolyser.
ELASTICITY = (Normal(-0.2, 0.1), Normal(0.12, 0.08))  # of the voltage, to the current
# How far the target moves where a condition would move the voltage at constant current by 1 %.
_GAINS = {
    "current": (Normal(1.0, 0.0), Normal(1.0, 0.0)),
    "power": (Normal(1.2, 0.15), Normal(0.9, 0.05)),
    "voltage": (Normal(5.0, 2.0), Normal(-8.0, 4.0)),
}
_UNKNOWN_GAIN = Normal(0.0, 5.0)
# A rate of loss grows as the load to a power, which a log cannot show: 0 for a loss of catalyst,
# and 1 for a resistance.
RATE_POWER, RATE_POWER_SPREAD = 0.5, 0.3


class BenchSetting(NamedTuple):
    """What kind of test it is."""

    load: str  # what health is read at: "current", "power" or "voltage"
    role: str  # the target's
    electrolyser: bool

    @property
    def is_electric(self) -> bool:
        """Whether physics says how the target answers its load and conditions."""
        roles = ("current", "density") if self.load == "voltage" else ("voltage", "cell")
        return self.role in (*roles, "power")

    @property
    def sign(self) -> float:
        """For an electric target, 1 where higher is healthier."""
        return -1.0 if self.electrolyser and self.load != "voltage" else 1.0

    @property
    def gain(self) -> Normal:
        return _GAINS[self.load][self.electrolyser] if self.is_electric else _UNKNOWN_GAIN


class StepClock(NamedTuple):
    """By row."""

    steps: NDArray[np.int64]
    hours: Floats  # under load before it
    rested: NDArray[np.bool_]  # whether a long rest has just ended
    starts: NDArray[np.intp]  # up to its end
    step_h: float

    @property
    def just_started(self) -> NDArray[np.bool_]:
        return np.diff(self.starts, prepend=0) > 0


class Corrected(NamedTuple):
    values: Floats
    in_range: NDArray[np.bool_]  # whether the conditions were near enough to correct from
    effect: Floats  # what was taken out, as a share of `level`
    level: float
    doubts: dict[str, Floats]
    # For each condition that is corrected for: the target's relative change for one unit.
    sensitivities: dict[str, Normal]
    references: dict[str, float]  # each condition that is corrected for, in its own unit


def fitted_rows(readings: Readings, is_known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return is_known & readings.plausible & np.isfinite(readings.values)


def correct(
    readings: Readings,
    conditions: Sequence[Condition],
    clock: StepClock,
    is_known: NDArray[np.bool_],
    setting: BenchSetting,
    cycle: Floats,
) -> Corrected:
    """With one load, and conditions that only wander, the readings stay as they are."""
    values, fitted = readings.values, fitted_rows(readings, is_known)
    distance, gain = np.nan_to_num(readings.distance), setting.gain
    usual = values[fitted & ~readings.elsewhere]
    level = max(abs(float(np.median(usual))), float(np.std(usual))) or 1.0
    per_load = values * np.exp(-distance * (setting.role == "power"))
    if setting.is_electric:
        fitted &= (per_load > level / _MAX_RATIO) & (per_load < level * _MAX_RATIO)
    slope = Normal(-1.0, 0.0) if setting.load == "voltage" else ELASTICITY[setting.electrolyser]
    drift = lasting_change(distance[fitted], clock.step_h)
    load = Condition(LOAD, "", distance, distance, slope, np.nan, drift, corrected=True)
    varied = bool((fitted & readings.elsewhere).any())
    conditions = [condition for condition in conditions if condition.corrected]
    hours = clock.hours - clock.hours[fitted][-1]
    doubts = {
        c.name: level * gain.size * c.sensitivity.size * _trend(c.scaled, hours, fitted)
        for c in conditions
        if c.change and not (c.changed or c.outdoors) and setting.is_electric
    }
    material = varied or load.changed or any(_matters(c, hours, fitted) for c in conditions)
    material |= bool(cycle.size)
    in_range = np.ones(len(values), bool)
    if not material or fitted.sum() < _MIN_FITTED_ROWS:
        values = np.where(readings.elsewhere, np.nan, values)
        return Corrected(values, in_range, np.zeros(len(values)), level, doubts, {}, {})

    # SciPy takes 60 MB and most of a second to import, and most logs need no correction.
    from fcjax.data.health.model import fit_correction

    for condition in conditions:
        in_range &= _in_range(condition, fitted, clock.step_h)
        # A reading too wild to be believed is a cold stack, if that has only just started.
        in_range &= ~(clock.just_started & _lone_gaps(condition.measured))
    if not cycle.size:
        in_range[1:] &= in_range[:-1].copy()  # the stack follows its conditions a step late
    if (fitted & in_range).sum() >= _MIN_FITTED_ROWS:
        fitted &= in_range
    now = fitted & (clock.steps >= present_from(clock.steps[fitted], clock.step_h))
    exponent = RATE_POWER * (setting.is_electric and setting.load != "voltage")
    days = (clock.steps * clock.step_h // 24).astype(float)
    test = Course(
        per_load / level, fitted, clock.hours, days, clock.rested,
        clock.starts, load, varied, gain, exponent, setting.sign, cycle,
    )  # fmt: skip
    effect, unknown, sensitivities = fit_correction(test, conditions, now)
    doubts |= {name: level * pattern for name, pattern in unknown.items()}
    for warming in (c for c in conditions if c.name == WARMING):
        per_kelvin, rise = sensitivities[WARMING].mean, np.median(warming.scaled[now])
        doubts[WARMING] = level * _WARMING_DOUBT * per_kelvin * (warming.scaled - rise)
        # Ageing makes heat, and the correction for that heat took out this share of the ageing.
        hidden = float(np.clip(-per_kelvin * rise / _HEAT_SHARE / gain.mean, 0, 0.5))
        effect -= hidden / (1 - hidden) * _trend(per_load / level - effect, hours, fitted)
    references = {c.name: _usual(c.measured[now], c.measured[fitted]) for c in conditions}
    values = per_load - level * effect
    return Corrected(values, in_range, effect, level, doubts, sensitivities, references)


def _in_range(condition: Condition, fitted: NDArray[np.bool_], step_h: float) -> NDArray[np.bool_]:
    """A cold start lies far from any level that lasted, and is no steady state."""
    known = condition.scaled[fitted]
    lasting = pd.Series(known).rolling(max(round(_LASTING_H / step_h), 3)).median().dropna()
    levels = np.append(lasting, np.quantile(known, [0.1, 0.9]))
    reach = _MAX_EXTRAPOLATION / condition.sensitivity.size
    return (condition.scaled > levels.min() - reach) & (condition.scaled < levels.max() + reach)


def _lone_gaps(values: Floats) -> NDArray[np.bool_]:
    return np.isnan(values) & np.append(False, np.isfinite(values[:-1]))


def _matters(condition: Condition, hours: Floats, fitted: NDArray[np.bool_]) -> bool:
    wander = condition.scaled - _trend(condition.scaled, hours, fitted)
    low, high = np.quantile(wander[fitted], [0.05, 0.95])
    wild = (high - low) / WIDTH_90 * condition.sensitivity.size > _WILD_WANDER
    return condition.changed or condition.asked_for or bool(wild)


def _usual(recent: Floats, known: Floats) -> float:
    return float(np.nanmedian(recent if np.isfinite(recent).any() else known))


def _trend(values: Floats, hours: Floats, fitted: NDArray[np.bool_]) -> Floats:
    centred = hours[fitted] - hours[fitted].mean()
    return hours * float(centred @ values[fitted] / (centred @ centred or 1.0))


def condition_effect(
    conditions: Sequence[Condition],
    corrected: Corrected,
    readings: Readings,
    clock: StepClock,
    fitted: NDArray[np.bool_],
    setting: BenchSetting,
) -> Floats:
    """The volts that the conditions add to the stack at a fixed current, by row."""
    causes = [c for c in conditions if c.name in corrected.sensitivities and c.name != WARMING]
    if not causes or not setting.is_electric or np.isnan(readings.voltage[fitted]).all():
        return np.empty(0)
    now = fitted & (clock.steps >= present_from(clock.steps[fitted], clock.step_h))
    moved = np.array([c.scaled - np.median(c.scaled[now]) for c in causes])
    shares = np.array([corrected.sensitivities[c.name].mean for c in causes]) @ moved
    return shares / setting.gain.mean * np.nanmedian(readings.voltage[fitted & ~readings.elsewhere])


def correct_cells(
    cells: Mapping[str, Floats],
    corrected: Corrected,
    readings: Readings,
    fitted: NDArray[np.bool_],
    setting: BenchSetting,
) -> dict[str, Floats]:
    """Each cell takes its share of the stack's correction, and has its own slope with the load."""
    if not cells or not corrected.effect.any():
        return dict(cells)
    volts = np.array(list(cells.values()))
    if not setting.is_electric or setting.load == "voltage":
        return dict(zip(cells, np.where(readings.elsewhere, np.nan, volts), strict=True))
    usual = np.nanmedian(volts[:, fitted & ~readings.elsewhere])
    volts = volts - usual * corrected.effect
    load = np.expm1(np.nan_to_num(readings.distance))
    moves = np.diff(load[fitted])
    stepped = np.abs(moves) > LOAD_STEP
    own = np.diff(volts[:, fitted])[:, stepped]
    own = np.nan_to_num(own - np.median(np.nan_to_num(own), axis=0))
    slopes = own @ moves[stepped] / (moves[stepped] @ moves[stepped] + 0.1**2)
    return dict(zip(cells, volts - np.outer(slopes - slopes.mean(), load), strict=True))
