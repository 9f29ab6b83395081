"""What the load and the conditions add to a stack's own terms, each with its prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import winsorised_size
from fcjax.data.health.conditions import Condition, Normal
from fcjax.data.loss_terms import Design, Points, Shape, reversible

LOAD = "load"
LOAD_STEP = 0.02
_REVERSIBLE_H = np.array([5.0, 30.0, 200.0])  # time constants
_BREAK_IN_H = 25.0
_FREE = 1e3  # the prior standard deviation of the level
_JUMP = 6.0  # standard deviations of the change from row to row
_LOAD_DOUBTS = 3
_OF_THE_CYCLE, _BEND = 0.02, 0.005  # as shares of the voltage
_LEVEL_SPACING, _TILT_SPACING = 0.15, 0.4  # in ln(load)


class Course(NamedTuple):
    """A test, by row. Each row's terms depend on no later row."""

    values: Floats  # as shares of the usual level
    fitted: NDArray[np.bool_]
    hours: Floats  # under load
    days: Floats  # of the log's clock
    rested: NDArray[np.bool_]  # whether a recovery came just before
    starts: NDArray[np.intp]  # so far
    load: Condition  # whose `scaled` is u
    varied: bool  # whether any fitted row is at another load than the reference
    gain: Normal  # the target's relative change for one of the voltage's
    exponent: float  # at first guess, the rate of ageing goes with this power of the load
    sign: float  # 1 where a higher value is healthier
    cycle: Floats  # [rows, features] of a free load: what the stack has just been through

    @property
    def points(self) -> Points:
        return Points(self.hours, np.cumsum(self.rested))

    @property
    def shape(self) -> Shape:
        """A rough one will do, since the stack's own terms are not taken out of the record."""
        began_h = np.append(0.0, self.hours[self.rested])
        return Shape(0.0, 1000.0, began_h, 0 * began_h[1:], _REVERSIBLE_H, np.inf, _BREAK_IN_H)

    def daily(self, values: Floats, rows: NDArray[np.intp]) -> Floats:
        """For each of those rows, the mean of its day."""
        return pd.Series(values[rows]).groupby(self.days[rows]).transform("mean").to_numpy()

    def with_rests(self, rows: NDArray[np.intp]) -> "Course":
        return self._replace(rested=self.rested | np.isin(np.arange(len(self.rested)), rows))


class Effect(NamedTuple):
    owner: str  # LOAD, a condition's name, or "" for the stack's own ageing
    fit: Floats  # [fitted rows]
    prior: Normal
    taken: Floats | None = None  # [rows] what is taken out of the record, per unit of coefficient
    role: str = ""  # "whole", or its parts "wander" and "jumps"; "hourly", "ageing", "tilt"


def terms_of(
    test: Course, conditions: Sequence[Condition], rows: NDArray[np.intp], now: NDArray[np.bool_]
) -> list[Effect]:
    """For a fit to the given `rows`. The reference conditions are those of the rows `now`."""
    terms = _stack_terms(test, rows) + _load_terms(test, rows)
    for away in (test.cycle - test.cycle[test.fitted].mean(axis=0)).T:
        daily = test.daily(away, rows)
        terms.append(Effect("", away[rows], Normal(0, _OF_THE_CYCLE), away, "hourly"))
        terms.append(Effect("", daily, Normal(0, _OF_THE_CYCLE / 10)))
    if test.cycle.size:  # or ageing that bends would pass for the season
        age = test.hours[rows] / test.hours[rows[-1]]
        terms += [Effect("", bend, Normal(0, _BEND)) for bend in (np.sqrt(age), (age - 0.5) ** 2)]
    for condition in conditions:
        away = condition.scaled - np.median(condition.scaled[now])
        terms += _condition_terms(condition, away, rows, test)
    return terms


def _product(one: Normal, other: Normal) -> Normal:
    return Normal(one.mean * other.mean, float(np.hypot(one.mean * other.sd, one.sd * other.size)))


def _stack_terms(test: Course, rows: NDArray[np.intp]) -> list[Effect]:
    size, design = test.gain.size, Design(test.shape, Points._make(x[rows] for x in test.points))
    sizes = {"level": _FREE, "slope": _trend_prior(test, rows).sd}
    return [
        Effect("", column, Normal(0, sizes.get(term, 0.02 * size)))
        for term, column in zip(design.terms, design.columns.T, strict=True)
        if term != "slope" or not test.varied  # each load then has its own
    ]


def _trend_prior(test: Course, rows: NDArray[np.intp]) -> Normal:
    """For 1,000 h."""
    return Normal(0, test.gain.size * max(0.1, 100 / np.ptp(test.hours[rows])))


def _load_terms(test: Course, rows: NDArray[np.intp]) -> list[Effect]:
    u, size, load = test.load.scaled, test.gain.size, test.load
    t = (test.hours - test.hours[rows[-1]]) / 1000
    trend = _trend_prior(test, rows)
    if not test.varied:
        return _condition_terms(load, u, rows, test)
    # Within one hold the load's reading may be only noise, so the shape is fitted to the holds.
    hold = np.cumsum(np.abs(np.diff(u[rows], prepend=u[rows[0]])) > LOAD_STEP)
    held = (np.bincount(hold, u[rows]) / np.bincount(hold))[hold]
    slope, both = _product(test.gain, load.sensitivity), np.concatenate([held, u])
    t_both, built = np.append(t[rows], t), reversible(test.shape, test.points)

    def term(shape: Floats, sd: float, role: str = "") -> Effect:
        return Effect(LOAD, shape[: len(rows)], Normal(0, sd), shape[len(rows) :], role)

    def bumps(spacing: float) -> list[Floats]:
        centres = spacing * np.unique(np.round(np.append(held, 0) / spacing))
        return [
            np.exp(-0.5 * ((both - centre) / spacing) ** 2) - np.exp(-0.5 * (centre / spacing) ** 2)
            for centre in centres
        ]

    faster = np.exp(test.exponent * both)
    return [
        Effect(
            LOAD, (t_both * faster)[: len(rows)], trend, t * (faster[len(rows) :] - 1), "ageing"
        ),
        Effect(LOAD, held, slope, u, "jumps"),
        Effect(LOAD, u[rows] - held, Normal(slope.mean, 2 * slope.size), None, "wander"),
        term(np.expm1(both) - both, slope.size),
        term(both**2, slope.size / 4),
        *(term(bump, slope.size / 50) for bump in bumps(_LEVEL_SPACING)),
        *(term(shape * both, 0.004 * size) for shape in np.vstack([built[rows], built]).T),
        term(t_both * both, 0.7 * trend.sd, "tilt"),
        *(term(t_both * bump, 0.3 * trend.sd, "tilt") for bump in bumps(_TILT_SPACING)),
    ]


def _condition_terms(
    condition: Condition, away: Floats, rows: NDArray[np.intp], test: Course
) -> list[Effect]:
    name, prior = condition.name, _product(test.gain, condition.sensitivity)
    # The stack may answer a step late.
    moved = np.diff(away, prepend=away[0])
    late = Effect(name, moved[rows], Normal(0, prior.size), moved)
    if condition.outdoors:
        # Within a day it follows the load, which moves the voltage in ways of its own.
        daily = test.daily(away, rows)
        hourly = Effect(
            name, away[rows] - daily, Normal(prior.mean, 2 * prior.size), None, "hourly"
        )
        return [Effect(name, daily, prior, away, "jumps"), hourly]
    if not condition.changed:
        return [Effect(name, away[rows], prior, away, "whole"), late]
    jumps = _jumps_of(away[rows])
    wander = Effect(name, away[rows] - jumps, Normal(0, 10 * prior.size), None, "wander")
    return [Effect(name, jumps, prior, away, "jumps"), wander, late]


def strongest_patterns(
    taken: Floats, covariance: Floats, fitted: NDArray[np.bool_]
) -> dict[str, Floats]:
    """The few patterns that hold most of what is unknown about the other loads."""
    sizes, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(sizes.clip(0))
    fits = taken[fitted] @ root
    strongest = root @ np.linalg.eigh(fits.T @ fits)[1][:, ::-1][:, :_LOAD_DOUBTS]
    patterns = taken @ strongest
    return {f"other loads {k}": pattern for k, pattern in enumerate(patterns.T, 1)}


def _jumps_of(values: Floats) -> Floats:
    """The part of a series that comes in steps far larger than its wander, and stays."""
    moves = np.diff(values, prepend=values[0])
    level = pd.Series(values).rolling(5, center=True, min_periods=1).median()
    steady = np.diff(level, prepend=level[0])
    sizes = np.abs(moves)
    limit = _JUMP * 1.3 * winsorised_size(moves)
    return np.cumsum(np.where((sizes > limit) & (np.abs(steady) > sizes / 2), moves, 0.0))
