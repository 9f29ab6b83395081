"""Reads health under a load that is never held, as in a vehicle or behind a wind farm.

Within one step the stack's age and state hardly move, so the differences between its loads show the
polarisation curve, and how that tilts with age and the conditions. Every reading is moved along
that curve to the reference load. What differs from step to step is left to `health.model`.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.health.condition_names import choose_conditions
from fcjax.health.operation import Runs
from fcjax.health.readings import Readings
from fcjax.health.sensors import Others, weighted_means
from fcjax.health.terms import strongest_patterns
from fcjax.logs.log import Log
from fcjax.record import Floats
from fcjax.robust import robust_sd

_MOST_FITTED, _BLOCKS, _ROUNDS = 30_000, 24, 3
_BUMP_SPACING = 0.3  # in ln(load)
_FAR = 5.0  # robust standard deviations, at which a reading stops counting
_WARM_UP_H, _BUILD_UP_H = 0.2, (0.5, 2.0, 8.0)
_FEW = 0.15  # of a usual step's readings: fewer are the edge of a trip
_CURVE_POINTS = 16


class FreeLoad(NamedTuple):
    """By step, at the reference load."""

    readings: Readings
    means: Others
    doubts: dict[str, Floats]
    cycle: Floats  # [steps, features]: what the stack has just been through. The load comes first
    other_loads: dict[float, Floats]  # how much higher the voltage is at each of some currents

    def of_rows(self, rows: NDArray[np.bool_]) -> "FreeLoad":
        return FreeLoad(
            self.readings.of_rows(rows),
            [(name, role, column[rows]) for name, role, column in self.means],
            {name: column[rows] for name, column in self.doubts.items()},
            self.cycle[rows],
            {load: column[rows] for load, column in self.other_loads.items()},
        )


class _Steps:
    """Weighted means over each step's bands of load."""

    def __init__(self, row: NDArray[np.intp], weights: Floats, count: int) -> None:
        self.row, self.weights, self.count = row, weights, count

    def mean(self, column: Floats) -> Floats:
        return weighted_means(self.row, self.weights, column, self.count)

    def means(self, columns: Floats) -> Floats:
        return np.column_stack([self.mean(column) for column in columns.T])

    def within(self, columns: Floats) -> Floats:
        return np.nan_to_num(columns - self.means(columns)[self.row])


def _curve_terms(load: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """Shapes over the relative load that are 0 at the reference: smooth ones, and local ones."""
    u = np.log(load)[:, None]
    bumps = np.exp(-0.5 * ((u - centres) / _BUMP_SPACING) ** 2)
    bumps -= np.exp(-0.5 * (centres / _BUMP_SPACING) ** 2)
    return np.column_stack([load - 1, u, (load - 1) ** 2]), bumps


def _terms(load: Floats, centres: Floats, age: Floats, states: Floats) -> tuple[Floats, Floats]:
    """The columns, and each one's prior size as a share of the voltage. `age` runs from 0 to 1."""
    smooth, bumps = _curve_terms(load, centres)
    bent = np.maximum(age[:, None] - np.arange(1, 4) / 4, 0)
    blocks: list[tuple[Floats, Any]] = [
        (smooth, 0.3),
        (bumps, 0.003),
        (smooth * age[:, None], [0.03, 0.003, 0.01]),
        (bumps[:, ::2] * age[:, None], 2e-4),
        (smooth[:, :1] * bent, 0.002),
        (smooth[:, :1] * states, 0.003),
    ]
    sizes = [np.broadcast_to(size, block.shape[1]) for block, size in blocks]
    return np.hstack([block for block, _ in blocks]), np.concatenate(sizes)


def _solve(steps: _Steps, columns: Floats, sizes: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The coefficients for each column of `values`, and the covariance of the first column's.

    Weather and routes last for days, so the noise comes from the scatter between long blocks.
    """
    x, y = steps.within(columns) * sizes, steps.within(values)
    weighted = x * steps.weights[:, None]
    gram, ridge = weighted.T @ x, 1e-6 * np.eye(len(sizes))
    left = y[:, 0] - x @ np.linalg.solve(gram + ridge, weighted.T @ y[:, 0])
    inverse = np.linalg.inv(gram + (np.mean(steps.weights * left**2) + 1e-12) * np.eye(len(sizes)))
    blocks = np.array_split(weighted * left[:, None], _BLOCKS)
    moves = inverse @ np.transpose([block.sum(axis=0) for block in blocks])
    unlearnt = np.eye(len(sizes)) - inverse @ gram
    covariance = moves @ moves.T + unlearnt @ unlearnt.T
    return sizes[:, None] * (inverse @ weighted.T @ y), covariance * np.outer(sizes, sizes)


def _since_starts(runs: Runs, steps: NDArray[np.int64], step_h: float) -> Floats:
    """[steps, 1 + parts]: the share of each one's load that is warm-up, and what has built up."""
    times_h = step_h * (steps[:, None] + (np.arange(30) + 0.5) / 30)
    run = (np.searchsorted(runs.start_h, times_h) - 1).clip(0)
    since_h = times_h - runs.start_h[run]
    running = (since_h >= 0) & (times_h < runs.end_h[run])
    shapes = [since_h < _WARM_UP_H, *(-np.expm1(-since_h.clip(0) / h) for h in _BUILD_UP_H)]
    return (np.sum(shapes * running[None], axis=2) / np.maximum(running.sum(axis=1), 1)).T


def read_free_load(
    log: Log, steps: NDArray[np.int64], load_h: Floats, runs: Runs, rated: float, known_until: int
) -> FreeLoad:
    """`steps` are those with a voltage under load, and `rated` is the reference current."""
    bands, names, roles = log.reduced.bands, log.channels.names, np.array(log.channels.roles)
    row = np.searchsorted(steps, bands["step"]).clip(max=len(steps) - 1)
    load, counts = bands["current"].to_numpy() / rated, bands["readings"].to_numpy(float)
    used = (steps[row] == bands["step"].to_numpy()) & (log.reduced.means[:, 0] > 0)
    known = used & (steps[row] < known_until)
    # Near open circuit the voltage is steep, slow to settle, and says little of ageing.
    used &= load > 0.1 * np.quantile(load[known], 0.9)
    row, load, counts, known = row[used], load[used], counts[used], known[used]
    values = np.asfortranarray(log.reduced.means[used])
    level = float(np.median(values[known, 0]))
    fitted = known & (row % -(-known.sum() // _MOST_FITTED) == 0)
    hours = np.cumsum(load_h)
    age = hours / hours[row[known][-1]]
    centres = np.arange(np.log(load[known].min()), np.log(load[known].max()) + 0.2, _BUMP_SPACING)

    # Sensors follow the load, so each is first read at the reference itself.
    at = _Steps(row[fitted], counts[fitted], len(steps))
    smooth = _curve_terms(load, centres)[0]
    volts = np.isin(roles, ("voltage", "cell"))
    values[:, ~volts] -= (
        smooth @ _solve(at, smooth[fitted], np.full(3, 1e4), values[fitted][:, ~volts])[0]
    )
    values[:, roles == "current"] = rated
    units = log.units
    sensors = [(name, units.get(name, "")) for name in np.array(names)[roles == "sensor"]]
    mean_load = _Steps(row, counts, len(steps)).mean(load)
    states = pd.DataFrame(values[:, [names.index(name) for name in choose_conditions(sensors)]])
    states["load"] = mean_load[row]
    spreads = states[known].quantile([0.16, 0.84]).diff().iloc[1] / 2
    states = ((states - states[known].median()) / spreads.where(spreads > 0)).fillna(0)
    usual, states = (states.abs() < _FAR).all(axis=1), states.clip(-_FAR, _FAR)

    levels = states.to_numpy()
    sizes = _terms(load[:1], centres, age[:1], levels[:1])[1]
    # A year at 1 Hz has half a million bands, so these are worked out a slice at a time.
    whole = np.empty((len(row), len(sizes) + states.shape[1]), order="F")
    columns = whole[:, : len(sizes)]
    for some in np.array_split(np.arange(len(row)), 1 + len(row) // _MOST_FITTED):
        columns[some] = _terms(load[some], centres, age[row[some]], levels[some])[0]
    # What the conditions do at every load alike is fitted, but left for the correction to take out.
    whole[:, len(sizes) :], sizes = levels, np.append(sizes, [0.01] * states.shape[1])
    shares, counts = values[:, volts] / level, counts * np.where(usual, 1, 1e-6)
    weights = counts
    for _ in range(_ROUNDS):  # a cold start, a purge or a sudden load step is no steady state
        at = _Steps(row[fitted], weights[fitted], len(steps))
        found, covariance = _solve(at, whole[fitted], sizes, shares[fitted])
        left = pd.Series(shares[:, 0] - whole @ found[:, 0])
        left = (left - left.groupby(row).transform("median")).to_numpy()
        spread = _FAR * max(robust_sd(left[fitted]), 1e-5)
        weights = np.sqrt(counts) * np.maximum(1 - (left / spread) ** 2, 1e-3) ** 2
    taken = slice(columns.shape[1])
    found, covariance = found[taken], covariance[taken, taken]
    values[:, volts] = level * (shares - columns @ found)

    at = _Steps(row, weights, len(steps))
    means, started = at.means(values), _since_starts(runs, steps, log.step_h)
    is_known, cold = steps < known_until, started[:, 0] > 0.5
    totals = np.bincount(row, counts, len(steps)).astype(float)
    voltage = np.where(
        cold & (cold[is_known].mean() < 0.5) | (totals < _FEW * np.median(totals[is_known])),
        np.nan,
        means[:, 0],
    )
    factor = rated if log.channels.target == "power" else 1.0
    means[:, roles == "power"] = rated * means[:, :1]
    read, none = np.isfinite(voltage), np.zeros(len(steps))
    readings = Readings(
        factor * voltage, read, none, none > 0, none == 0, none, voltage, totals, load_h
    )
    moved = np.nan_to_num(at.means(columns))
    moved -= moved[is_known].mean(axis=0)
    doubts = strongest_patterns(factor * level * moved, covariance, is_known & read)

    lowest, highest = np.quantile(load[known], [0.005, 0.995])
    neutral = np.zeros((len(steps), states.shape[1]))
    other_loads = {
        float(rated * each): level * _terms(none + each, centres, age, neutral)[0] @ found[:, 0]
        for each in np.linspace(lowest, highest, _CURVE_POINTS)
    }
    cycle = np.column_stack([np.nan_to_num(mean_load), started])
    channels = list(zip(names, log.channels.roles, means.T, strict=True))
    return FreeLoad(readings, channels, doubts, cycle, other_loads)
