"""The terms whose sum is a stack's loss. Each gives a few columns of a linear model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats

# The knots of a path of ageing, as shares of a record. They crowd at both ends, since a path that
# slows bends most at the start, and one with a knee at the end.
PAST = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2

NUDGE = 0.01  # the finite-difference step in the share of reversible loss that a stop leaves
NONE = np.empty(0)  # no columns
# No year's weather is a pure sine, so a few months' curvature must not pin the whole wave.
HARMONICS, SWELLS = np.array([1.0, 0.1]), np.array([1.0, 0.6, 0.4])


class Points(NamedTuple):
    hours: Floats  # under load
    stretch: NDArray[np.intp]  # how many stops came before


class Shift(NamedTuple):
    """A change of level that is no ageing and no recovery. Times are hours under load."""

    onset_h: float
    ramp_h: float = 0.0  # how long it takes to come
    healing_h: float = np.inf  # the time constant with which it fades
    cleared_h: float = np.inf  # when a recovery takes it away

    @classmethod
    def at(cls, stop_h: float) -> "Shift":
        """A lasting step at `stop_h`, which a reading taken at that very hour already shows."""
        return cls(np.nextafter(stop_h, -np.inf))

    def column(self, hours: Floats) -> Floats:
        """The share of the shift that is present at each of the hours."""
        since_h = np.maximum(hours - self.onset_h, 0)
        come = np.minimum(since_h / self.ramp_h, 1) if self.ramp_h else np.sign(since_h)
        return come * np.exp(-since_h / self.healing_h) * (hours < self.cleared_h)

    @property
    def stays(self) -> bool:
        return bool(np.isinf(self.healing_h) and np.isinf(self.cleared_h))


@dataclass(frozen=True, eq=False)
class Shape:
    """All that is not linear in the model. A term whose fields are left unset has no columns."""

    first_h: float
    span_h: float
    began_h: Floats  # [stretches] when each began
    kept: Floats  # [stops] the share of the reversible loss that each leaves
    time_constants_h: Floats  # of the reversible parts
    spacing_h: float  # each part reaches 1 after so long
    break_in_h: float | None = None  # its time constant
    starts: Floats | None = None  # [stretches] the share of all starts that came before each
    bends: int = 0
    path_h: float | None = None  # up to when a path of ageing takes the place of slope and bends
    shifts: tuple[Shift, ...] = ()
    turns_h: tuple[float, ...] = ()  # where the rate was found to change at once
    changes_h: Floats = field(default_factory=lambda: NONE)  # those made on purpose
    # Hours under load, the angle of the year at each, and the likely size of its effect.
    seasons: tuple[Floats, Floats, float] | None = None
    swell: float = 0.0  # the likely size of slow waves that have no trend
    drift: tuple[Shift, ...] = ()  # many small shifts, which make a random walk
    surplus: tuple[int, float] | None = None  # the newest full recovery's stop, and a likely size
    # For the terms that are derivatives: a first fit's coefficients, the [stretches, groups] that
    # may differ from each other, and the [nudges, stops] by which `kept` may be off.
    first_fit: dict[str, Floats] = field(default_factory=dict)
    groups: Floats | None = None
    nudges: Floats | None = None


def level(shape: Shape, at: Points) -> Floats:
    return np.ones(len(at.hours))


def _from_middle(shape: Shape, at: Points) -> Floats:
    """The hours, scaled to run from -0.5 to 0.5 over the record."""
    return (at.hours - shape.first_h) / shape.span_h - 0.5


def path(shape: Shape, at: Points) -> Floats:
    """A piecewise linear path, whose coefficients are the lasting loss at the knots PAST."""
    return between_knots(at.hours / shape.path_h) if shape.path_h else NONE


def slope(shape: Shape, at: Points) -> Floats:
    return NONE if shape.path_h else _from_middle(shape, at)


def bends(shape: Shape, at: Points) -> Floats:
    """Changes of rate, at evenly spaced hours."""
    knots = np.linspace(-0.5, 0.5, shape.bends + 2)[1:-1]
    return np.maximum(_from_middle(shape, at)[:, None] - knots, 0) / np.sqrt(max(shape.bends, 1))


def turns(shape: Shape, at: Points) -> Floats:
    """A hinge at each hour at which the rate was found to change suddenly."""
    return np.maximum(at.hours[:, None] - np.array(shape.turns_h), 0) / shape.span_h


def starts(shape: Shape, at: Points) -> Floats:
    return NONE if shape.starts is None else shape.starts[at.stretch]


def shifts(shape: Shape, at: Points) -> Floats:
    return np.transpose([shift.column(at.hours) for shift in shape.shifts])


def change_steps(shape: Shape, at: Points) -> Floats:
    return (at.hours[:, None] >= shape.changes_h).astype(float)


def change_rates(shape: Shape, at: Points) -> Floats:
    return np.maximum(at.hours[:, None] - shape.changes_h, 0) / shape.span_h


def season(shape: Shape, at: Points) -> Floats:
    """The first harmonics of a yearly wave."""
    if shape.seasons is None:
        return NONE
    hours, angles, size = shape.seasons
    angle = np.interp(at.hours, hours, angles)[:, None] * np.arange(1, len(HARMONICS) + 1)
    return size * np.hstack([HARMONICS * np.sin(angle), HARMONICS * np.cos(angle)])


def swell(shape: Shape, at: Points) -> Floats:
    """The Legendre polynomials of degrees 2 to 4, which add nothing to a least-squares slope."""
    if not shape.swell:
        return NONE
    polynomials = np.polynomial.legendre.legvander(2 * _from_middle(shape, at), 4)[:, 2:]
    return shape.swell * polynomials * SWELLS


def drift(shape: Shape, at: Points) -> Floats:
    """The increments of a random walk of the level, scaled to a total variance of 1."""
    steps = np.transpose([step.column(at.hours) for step in shape.drift])
    return steps / np.sqrt(max(len(shape.drift), 1))


def reversible(shape: Shape, at: Points, kept: Floats | None = None) -> Floats:
    """Loss that builds up under load and that stops take back: a column per time constant."""
    kept, lengths = shape.kept if kept is None else kept, np.diff(shape.began_h)
    since_h = at.hours - shape.began_h[at.stretch]
    columns = np.empty((len(at.hours), len(shape.time_constants_h)))
    for column, constant in enumerate(shape.time_constants_h):
        grown = -np.expm1(-lengths / constant)
        left = _left_by_stops(kept, grown)[at.stretch] if kept.any() else 0.0
        built = left - (1 - left) * np.expm1(-since_h / constant)
        columns[:, column] = built / -np.expm1(-shape.spacing_h / constant)
    return columns


def _left_by_stops(kept: Floats, grown: Floats) -> Floats:
    """The reversible loss x at each stretch's start, from x' = kept (x + grown (1 - x))."""
    from scipy.linalg import lapack  # slow to import, and reading most logs needs none

    bands = np.array([np.ones(len(kept) + 1), np.append(-kept * (1 - grown), 0)])
    return lapack.dtbtrs(bands, np.append(0, kept * grown), uplo="L")[0]


def _usual_reversible(shape: Shape, at: Points, kept: Floats | None = None) -> Floats:
    """The total reversible loss under the first fit's coefficients."""
    return reversible(shape, at, kept) @ shape.first_fit["reversible"]


def severity(shape: Shape, at: Points) -> Floats:
    """How much more reversible loss builds up in each group of stretches, and with age."""
    if shape.groups is None:
        return NONE
    shares = np.column_stack([shape.groups[at.stretch], 2 * _from_middle(shape, at)])
    return _usual_reversible(shape, at)[:, None] * shares


def leftover(shape: Shape, at: Points) -> Floats:
    """What a recovery leaves until the next, as a share of the usual reversible loss."""
    if shape.groups is None:
        return NONE
    return abs(shape.first_fit["reversible"].sum()) * shape.groups[at.stretch]


def carried(shape: Shape, at: Points) -> Floats:
    """A lasting step at each group's first recovery, as a share of the usual reversible loss."""
    if shape.groups is None:
        return NONE
    return np.cumsum(leftover(shape, at)[:, :0:-1], axis=1)


def surplus(shape: Shape, at: Points) -> Floats:
    """A step of its own at the newest full recovery, since only the next shows if it lasts."""
    return np.where(at.stretch > shape.surplus[0], shape.surplus[1], 0.0) if shape.surplus else NONE


def kept(shape: Shape, at: Points) -> Floats:
    """The derivatives of the loss by the share of the reversible loss that short stops leave."""
    if shape.nudges is None:
        return NONE
    moved = [_usual_reversible(shape, at, shape.kept - NUDGE * nudge) for nudge in shape.nudges]
    return (_usual_reversible(shape, at) - np.array(moved)).T / NUDGE


def break_in(shape: Shape, at: Points) -> Floats:
    """A loss at the start that decays exponentially."""
    if not shape.break_in_h:
        return NONE
    return np.exp(np.minimum((shape.first_h - at.hours) / shape.break_in_h, 1))


def break_in_time(shape: Shape, at: Points) -> Floats:
    """The derivative of the loss by the logarithm of break-in's time constant."""
    if not (shape.break_in_h and len(shape.first_fit.get("break_in", ()))):
        return NONE
    since = (at.hours - shape.first_h) / shape.break_in_h
    return shape.first_fit["break_in"] * break_in(shape, at) * since


# Each term, and the part of the loss that it belongs to. A new term takes one line.
TERMS: dict[Callable[[Shape, Points], Floats], str] = {
    level: "ageing",
    path: "ageing",
    slope: "ageing",
    bends: "ageing",
    turns: "ageing",
    change_rates: "ageing",
    change_steps: "changes",
    season: "season",
    swell: "season",
    starts: "starts",
    shifts: "shifts",
    drift: "drift",
    carried: "drift",
    surplus: "surplus",
    reversible: "reversible",
    severity: "reversible",
    leftover: "reversible",
    kept: "reversible",
    break_in: "break_in",
    break_in_time: "break_in",
}
LASTING = ("ageing", "starts", "changes", "drift", "surplus")  # beside the shifts that stay


class Design:
    """The design matrix of a shape at some points, with each column's term and part."""

    def __init__(self, shape: Shape, at: Points) -> None:
        rows = len(at.hours)
        blocks = [term(shape, at) for term in TERMS]
        blocks = [block.reshape(rows, block.size // rows) for block in blocks]
        widths = [block.shape[1] for block in blocks]
        self.columns = np.hstack(blocks)
        self.terms = np.repeat([term.__name__ for term in TERMS], widths)
        self.parts = np.repeat(list(TERMS.values()), widths)

    def of(self, *parts: str) -> Floats:
        """The design matrix, with zeros in the columns of all other parts of the loss."""
        return self.columns * [part in parts for part in self.parts.tolist()]

    def add(self, term: str, columns: Floats) -> None:
        """Appends columns that belong to no part of the loss."""
        self.columns = np.hstack([self.columns, columns])
        self.terms = np.append(self.terms, [term] * columns.shape[1])
        self.parts = np.append(self.parts, [""] * columns.shape[1])


def between_knots(shares: Floats | float) -> Floats:
    """[shares, PAST]: the weights that interpolate a path at shares of its record."""
    return np.transpose([np.interp(shares, PAST, row) for row in np.eye(len(PAST))])
