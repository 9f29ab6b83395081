"""Chooses the load at which a stack's health is read."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.load_levels import LEVEL_TOLERANCE, MIN_LEVEL_DISTANCE, find_levels
from fcjax.data.logs.reduce.bands import BAND_WIDTH
from fcjax.data.logs.reduce.pace import SETTLED

# A regular level takes this share of the time under load, in most stretches of the log.
_REGULAR_SHARE = 0.02
_STRETCHES = 10
_REGULAR_HOURS = 0.12  # and it comes up in this share of the hours, which no curve's point does
_MAX_RIPPLE = 0.08
_PRESENT_H = (24.0, 100.0)
_MAX_SLOPE_DISTANCE = 0.7  # a factor of two in current
_SPREAD_BANDS, _LEAST_RANGE = 6, 0.2
# A free load is rated at the middle one of these quantiles, and again once it lies outside them.
_RATED, _SPELL_H = (0.1, 0.75, 0.995), 200.0
_ROUND = np.array([1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10])


class Reference(NamedTuple):
    load: float  # a current, or the power or voltage where the bench holds that
    tolerance: float = LEVEL_TOLERANCE

    def distance(self, loads: pd.Series | Floats) -> Floats:
        return np.log(np.maximum(np.asarray(loads), 1e-300) / self.load)

    def holds(self, loads: pd.Series | Floats) -> np.ndarray:
        return np.abs(self.distance(loads)) <= self.tolerance


def weighted_quantile(values: pd.Series | Floats, weights: pd.Series | Floats, q: float) -> float:
    weights = np.asarray(weights, float) + 1e-300
    return float(np.quantile(np.asarray(values), q, weights=weights, method="inverted_cdf"))


def stretch_numbers(holds: pd.DataFrame) -> np.ndarray:
    """Splits the steps under load into a few runs of equal length."""
    steps, rank = np.unique(holds["step"], return_inverse=True)
    return rank * min(_STRETCHES, len(steps)) // len(steps)


def choose_reference(
    holds: pd.DataFrame, jitter: float, asked: float | None, step_h: float
) -> Reference:
    """The load that runs now. One that ran before stays the reference through a brief absence."""
    reference = _regular_load(holds, jitter, asked, step_h)
    recent = holds[holds["step"] >= present_from(holds["step"].unique(), step_h)]
    hours = recent["hours"].to_numpy(float)
    if asked or hours @ reference.holds(recent["load"]) >= _REGULAR_SHARE * hours.sum():
        return reference
    return _regular_load(recent, jitter, None, step_h)


def varies_freely(holds: pd.DataFrame) -> bool:
    """Whether most of the time is spread over a range of loads, and not spent at a few levels."""
    position = np.log(holds["load"].to_numpy())
    bins = ((position - position.min()) / BAND_WIDTH).astype(int)
    hours = np.bincount(bins, holds["hours"].to_numpy(float))
    around = np.median(sliding_window_view(np.pad(hours, _SPREAD_BANDS), 2 * _SPREAD_BANDS + 1), 1)
    spread = np.minimum(hours, 1.5 * around).sum() / hours.sum()
    ranges = pd.Series(position).groupby(holds["step"].to_numpy()).agg(["min", "max"])
    return bool(spread > 0.5 and (ranges["max"] - ranges["min"]).median() > _LEAST_RANGE)


def rated_load(holds: pd.DataFrame) -> float:
    """A round figure high in a free load's range. It stays until a long spell hardly reaches it."""
    rated, hours = 0.0, holds["hours"].to_numpy(float)
    spells = (np.cumsum(hours) // _SPELL_H).astype(int)
    for number, spell in holds.groupby(spells):
        if number and number == spells[-1]:  # it is not over yet
            break
        low, usual, high = (weighted_quantile(spell["load"], spell["hours"], q) for q in _RATED)
        if not low <= rated <= high:
            rounds = _ROUND * 10 ** np.floor(np.log10(usual))
            rated = float(f"{rounds[np.abs(np.log(rounds / usual)).argmin()]:.2g}")
    return rated


def present_from(steps: np.ndarray, step_h: float) -> int:
    """The first of the steps that count as now: the last tenth, of 24 to 100 h."""
    count = max(min(len(steps) / 10, _PRESENT_H[1] / step_h), _PRESENT_H[0] / step_h, 3)
    return int(steps[-int(np.ceil(min(count, len(steps) / 3)))])


def _regular_load(
    holds: pd.DataFrame, jitter: float, asked: float | None, step_h: float
) -> Reference:
    """The highest load that is regularly held, or else the most used."""
    low, middle, high = (
        weighted_quantile(holds["load"], holds["hours"], q) for q in (0.1, 0.5, 0.9)
    )
    spread = float(np.log(high / low)) / 2.56  # the standard deviation, were it normal
    # Ripple or noise scatters the current from one reading to the next, unlike a change of load.
    if LEVEL_TOLERANCE / 4 < spread < min(_MAX_RIPPLE, 1.5 * jitter):
        return Reference(abs(asked or float(f"{middle:.4g}")), 4 * spread)
    if asked:
        return Reference(abs(asked))
    levels, stretch = find_levels(holds, "load"), stretch_numbers(holds)
    hours = holds["hours"].to_numpy(float)
    all_hours = np.bincount(stretch, hours)
    hour = np.floor(holds["step"].to_numpy() * step_h)
    least_hours = _REGULAR_HOURS * len(np.unique(hour))
    for level in sorted(levels, reverse=True):
        if level.hours >= _REGULAR_SHARE * all_hours.sum():
            at = Reference(level.current).holds(holds["load"])
            throughout = np.mean(np.bincount(stretch, hours * at) >= _REGULAR_SHARE / 2 * all_hours)
            if throughout > 0.5 and len(np.unique(hour[at])) >= least_hours:
                return Reference(level.current)
    return Reference(levels[0].current)


def slope_at(reference: Reference, holds: pd.DataFrame) -> float:
    """The target's change with the load, from each step's nearest other load. 0 if few have one."""
    holds = holds[holds["readings"] > 0]
    distance = np.log(holds["load"] / reference.load).abs()
    if not (distance >= 3 * reference.tolerance).any():
        return 0.0
    at = holds[distance <= reference.tolerance].sort_values("held").groupby("step").last()
    others = holds.assign(distance=distance // MIN_LEVEL_DISTANCE)
    others = others[distance.between(3 * reference.tolerance, _MAX_SLOPE_DISTANCE)]
    nearest = (
        others.sort_values(["distance", "held"], ascending=[False, True]).groupby("step").last()
    )
    slopes = ((at["value"] - nearest["value"]) / (at["load"] - nearest["load"])).dropna()
    return float(slopes.median()) if 2 * len(slopes) > len(at) else 0.0


def choose_settling(holds: pd.DataFrame) -> int:
    """The latest class of time since a load step that even the shorter holds pass right through.

    Reading every hold at the same age keeps a change in their length from looking like ageing.
    Each class ends at twice its start, so the one a third into a hold ends before the hold does.
    """
    hours = np.zeros((_STRETCHES, SETTLED + 1))
    np.add.at(hours, (stretch_numbers(holds), holds["held"].to_numpy()), holds["hours"].to_numpy())
    so_far = hours.cumsum(axis=1)
    so_far = so_far[so_far[:, -1] >= 0.1 * np.median(so_far[hours.any(axis=1), -1])]
    return int((so_far >= so_far[:, -1:] / 3).argmax(axis=1).min())
