"""The terms whose sum is a stack's loss. Each is a few columns of a linear model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fcjax.ageing.series import Points, Series
from fcjax.record import Floats

MOST_BENDS, POINTS_PER_BEND = 7, 4
MOST_STRETCHES, POINTS_PER_STRETCH = 32, 8
# Reversible loss is a sum of parts that settle with time constants this far apart.
TIME_CONSTANT_RATIO, FASTEST_H = 3.3, 8.0
SLOWEST_SETTLING_H = 100.0
# Starts can be told from hours once their count strays this far from a steady pace.
MIN_UNEVEN_STARTS = 1.5

Terms = dict[str, Floats]


class Returns(NamedTuple):
    """What the stops give back: all of the reversible loss, or a share."""

    full: np.ndarray  # [stops] bool
    kept: float = 1.0  # the share that the usual one of the other stops leaves

    @property
    def any(self) -> bool:
        return bool(self.full.any() or self.kept < 1)


@dataclass(frozen=True, eq=False)
class Shape:
    """The part of the model that is not linear."""

    returns: Returns
    run_before_h: float = 0.0  # since the last recovery, when the log began
    break_in_h: float | None = None  # its time constant
    settles: bool = False  # with no recovery: whether the first fall looks like reversible loss


def bends_h(series: Series) -> Floats:
    """The hours at which the irreversible rate may change."""
    count = min(MOST_BENDS, len(series) // POINTS_PER_BEND - 1)
    return series.points.hours[0] + series.span_h * np.linspace(0, 1, max(count, 0) + 2)[1:-1]


def starts_are_separable(series: Series) -> bool:
    hours, starts = series.points.hours, series.starts[series.points.stretch]
    if starts[-1] < 4 * MIN_UNEVEN_STARTS or len(series) < 4 * POINTS_PER_BEND:
        return False
    steady = np.polynomial.Polynomial.fit(hours, starts, 1)
    return bool(np.std(starts - steady(hours)) > MIN_UNEVEN_STARTS)


def irreversible_terms(series: Series, at: Points, with_starts: bool) -> Terms:
    first_h, span_h = series.points.hours[0], series.span_h
    knots = bends_h(series)
    bends = np.maximum(at.hours[:, None] - knots, 0) / span_h / np.sqrt(max(len(knots), 1))
    terms = {
        "level": np.ones((len(at.hours), 1)),
        "slope": (at.hours[:, None] - first_h) / span_h - 0.5,
        "bends": bends,
    }
    if with_starts:
        terms["starts"] = series.starts[at.stretch, None] / series.starts[-1]
    return terms


def passing_terms(series: Series, at: Points, shape: Shape) -> Terms:
    """Reversible loss and break-in."""
    terms = {"reversible": reversible_columns(series, at, shape)}
    if shape.break_in_h:
        since_h = np.maximum(at.hours[:, None] - series.points.hours[0], -shape.break_in_h)
        terms["break_in"] = np.exp(-since_h / shape.break_in_h)
    return terms


def spacing_h(series: Series, returns: Returns) -> float:
    """The length of the stretch between full recoveries in which the usual hour lies."""
    edges = [0.0, *series.stops.operating_h[returns.full], series.points.hours[-1]]
    lengths = np.diff(edges)
    # With partial recoveries only, slower parts than this would pass for irreversible loss.
    runs = 2 if returns.any and not returns.full.any() else 1
    return float(np.sum(lengths**2) / np.sum(lengths) / runs)


def reversible_columns(
    series: Series, at: Points, shape: Shape, kept: Floats | None = None
) -> Floats:
    """Parts that build up under load, each at its own pace, and that stops take back."""
    returns = shape.returns.any
    if not (returns or shape.settles):
        return np.empty((len(at.hours), 0))
    spacing = spacing_h(series, shape.returns)
    slowest = spacing / 2 if returns else min(spacing / 4, SLOWEST_SETTLING_H)
    fastest = max(min(spacing / 20, FASTEST_H), series.gap_h)
    count = int(np.log(slowest / fastest) / np.log(TIME_CONSTANT_RATIO) + 1.5)
    constants = list(np.geomspace(slowest, fastest, count)) if slowest > fastest else []
    if returns:
        constants.append(1e9 * spacing)  # a part that keeps growing

    began_h = np.append(series.began_h - shape.run_before_h, series.stops.operating_h)
    lengths = np.diff(began_h)
    kept = kept_shares(series, shape.returns) if kept is None else kept
    since_h = at.hours - began_h[at.stretch]
    columns = np.empty((len(at.hours), len(constants)))
    for column, constant in enumerate(constants):
        grown = -np.expm1(-lengths / constant)
        # What each stop leaves follows from what the last one left: a bidiagonal system.
        bands = np.array([np.ones(len(began_h)), np.append(-kept * (1 - grown), 0)])
        left = lapack.dtbtrs(bands, np.append(0, kept * grown), uplo="L")[0][at.stretch]
        built = left - (1 - left) * np.expm1(-since_h / constant)
        columns[:, column] = built / -np.expm1(-spacing / constant)
    return columns


def kept_shares(series: Series, returns: Returns) -> Floats:
    """The share of the reversible loss that each stop leaves. It decays while the stack rests."""
    lengths = series.stops.length_h
    timed = ~returns.full & (lengths > 0)
    relative = np.ones(len(lengths))
    if timed.any():
        relative[timed] = lengths[timed] / np.median(lengths[timed])
    return np.where(returns.full, 0.0, returns.kept**relative)


def by_stretch(series: Series, at: Points, divides: np.ndarray) -> Floats:
    """A column of ones for each run between the stops in `divides`, or for neighbouring runs."""
    runs = int(divides.sum()) + 1
    groups = min(runs, MOST_STRETCHES, len(series) // POINTS_PER_STRETCH)
    run = np.append(0, np.cumsum(divides))[at.stretch]
    return (run[:, None] * groups // runs == np.arange(groups)).astype(float)
