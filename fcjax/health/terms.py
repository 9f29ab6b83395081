"""The terms of the model of a test, each with its prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.health.conditions import Condition, Normal
from fcjax.record import Floats

LOAD = "load"
LOAD_STEP = 0.02
_REVERSIBLE_H = (5.0, 30.0, 200.0)  # time constants
_BREAK_IN_H = 25.0
_JUMP = 6.0  # standard deviations of the change from row to row
_LEVEL_SPACING, _TILT_SPACING = 0.15, 0.4  # in ln(load)


class Test(NamedTuple):
    """By row. Each row's terms depend on no later row."""

    values: Floats  # as shares of the usual level
    fitted: NDArray[np.bool_]
    hours: Floats  # under load
    rested: NDArray[np.bool_]  # whether a recovery came just before
    starts: NDArray[np.intp]  # so far
    load: Condition  # whose `scaled` is u
    varied: bool  # whether any fitted row is at another load than the reference
    gain: Normal  # the target's relative change for one of the voltage's
    exponent: float  # at first guess, the rate of ageing goes with this power of the load
    sign: float  # 1 where a higher value is healthier

    @property
    def since_rest_h(self) -> Floats:
        return self.hours - np.maximum.accumulate(self.hours * self.rested)

    def with_rests(self, rows: NDArray[np.intp]) -> "Test":
        return self._replace(rested=self.rested | np.isin(np.arange(len(self.rested)), rows))


class Term(NamedTuple):
    owner: str  # LOAD, a condition's name, or "" for the stack's own ageing
    fit: Floats  # [fitted rows]
    prior: Normal
    taken: Floats | None = None  # [rows] what is taken out of the record, per unit of coefficient
    role: str = ""  # "whole", or its parts "wander" and "jumps"; "ageing" or "tilt"


def terms_of(
    test: Test, conditions: Sequence[Condition], rows: NDArray[np.intp], now: NDArray[np.bool_]
) -> list[Term]:
    """For a fit to the given `rows`. The reference conditions are those of the rows `now`."""
    terms = _stack_terms(test, rows) + _load_terms(test, rows)
    for condition in conditions:
        away = condition.scaled - np.median(condition.scaled[now])
        terms += _condition_terms(condition, away, rows, test.gain)
    return terms


def _product(one: Normal, other: Normal) -> Normal:
    return Normal(one.mean * other.mean, float(np.hypot(one.mean * other.sd, one.sd * other.size)))


def _reversible(since_h: Floats) -> list[Floats]:
    return [-np.expm1(-since_h / hours) for hours in _REVERSIBLE_H]


def _stack_terms(test: Test, rows: NDArray[np.intp]) -> list[Term]:
    size, hours = test.gain.size, test.hours[rows]
    shapes = [*_reversible(test.since_rest_h[rows]), np.exp(-hours / _BREAK_IN_H)]
    return [Term("", shape, Normal(0, 0.02 * size)) for shape in shapes]


def _load_terms(test: Test, rows: NDArray[np.intp]) -> list[Term]:
    u, size, load = test.load.scaled, test.gain.size, test.load
    t = (test.hours - test.hours[rows[-1]]) / 1000
    trend = Normal(0, size * max(0.1, 0.1 / -t[rows[0]]))
    if not test.varied:
        ageing = Term("", t[rows], trend)
        return [ageing, *_condition_terms(load, u, rows, test.gain)]
    # Within one hold the load's reading may be only noise, so the shape is fitted to the holds.
    hold = np.cumsum(np.abs(np.diff(u[rows], prepend=u[rows[0]])) > LOAD_STEP)
    held = (np.bincount(hold, u[rows]) / np.bincount(hold))[hold]
    slope, both = _product(test.gain, load.sensitivity), np.concatenate([held, u])
    t_both, since_h = np.append(t[rows], t), np.append(test.since_rest_h[rows], test.since_rest_h)

    def term(shape: Floats, sd: float, role: str = "") -> Term:
        return Term(LOAD, shape[: len(rows)], Normal(0, sd), shape[len(rows) :], role)

    def bumps(spacing: float) -> list[Floats]:
        centres = spacing * np.unique(np.round(np.append(held, 0) / spacing))
        return [
            np.exp(-0.5 * ((both - centre) / spacing) ** 2) - np.exp(-0.5 * (centre / spacing) ** 2)
            for centre in centres
        ]

    faster = np.exp(test.exponent * both)
    return [
        Term(LOAD, (t_both * faster)[: len(rows)], trend, t * (faster[len(rows) :] - 1), "ageing"),
        Term(LOAD, held, slope, u, "jumps"),
        Term(LOAD, u[rows] - held, Normal(slope.mean, 2 * slope.size), None, "wander"),
        term(np.expm1(both) - both, slope.size),
        term(both**2, slope.size / 4),
        *(term(bump, slope.size / 50) for bump in bumps(_LEVEL_SPACING)),
        *(term(shape * both, 0.004 * size) for shape in _reversible(since_h)),
        term(t_both * both, 0.7 * trend.sd, "tilt"),
        *(term(t_both * bump, 0.3 * trend.sd, "tilt") for bump in bumps(_TILT_SPACING)),
    ]


def _condition_terms(
    condition: Condition, away: Floats, rows: NDArray[np.intp], gain: Normal
) -> list[Term]:
    name, prior = condition.name, _product(gain, condition.sensitivity)
    # The stack may answer a step late.
    moved = np.diff(away, prepend=away[0])
    late = Term(name, moved[rows], Normal(0, prior.size), moved)
    if not condition.changed:
        return [Term(name, away[rows], prior, away, "whole"), late]
    jumps = _jumps_of(away[rows])
    wander = Term(name, away[rows] - jumps, Normal(0, 10 * prior.size), None, "wander")
    return [Term(name, jumps, prior, away, "jumps"), wander, late]


def _jumps_of(values: Floats) -> Floats:
    """The part of a series that comes in steps far larger than its wander, and stays."""
    moves = np.diff(values, prepend=values[0])
    level = pd.Series(values).rolling(5, center=True, min_periods=1).median()
    steady = np.diff(level, prepend=level[0])
    sizes = np.abs(moves)
    limit = _JUMP * 1.3 * np.minimum(sizes, np.quantile(sizes, 0.9)).mean()
    return np.cumsum(np.where((sizes > limit) & (np.abs(steady) > sizes / 2), moves, 0.0))
