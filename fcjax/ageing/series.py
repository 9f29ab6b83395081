"""A record as the model reads it: loss against hours under load, in stretches between stops."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fcjax.ageing.stops import Stops, stops_of
from fcjax.direction import health_sign
from fcjax.errors import UserError
from fcjax.record import Floats, Record

MIN_READINGS = 4
MIN_POINTS = 16  # fewer show no shape but a line, and no dips
# More rows than this are averaged, as far as leaves this many points between recoveries.
MOST_POINTS, POINTS_PER_STRETCH = 1500, 24
# The units of a cell's electrical output, which is known to have reversible loss.
OUTPUT_UNITS = ("V", "W", "A", "A/cm2", "A/cm²")


class Points(NamedTuple):
    hours: Floats  # under load
    stretch: NDArray[np.intp]  # how many stops came before


@dataclass(frozen=True, eq=False)
class Series:
    """`loss` has a standard deviation of 1, and `value` turns it back into the target's unit."""

    points: Points
    loss: Floats
    counts: Floats  # the rows that each point averages
    doubts: Floats  # [points, doubts]
    stops: Stops
    starts: Floats  # [stretches] the starts so far
    rows: NDArray[np.intp]  # the record's rows that were used
    gap_h: float  # the usual time between points
    began_h: float  # when reversible loss began to build up
    end_h: float  # the hours under load at the record's end
    centre: float
    scale: float
    sign: float
    is_output: bool

    def __len__(self) -> int:
        return len(self.loss)

    @property
    def span_h(self) -> float:
        return float(self.points.hours[-1] - self.points.hours[0])

    def value(self, loss: Floats) -> Floats:
        return self.centre - self.sign * self.scale * loss

    def only(self, kept: NDArray[np.bool_]) -> "Series":
        return replace(
            self,
            points=Points._make(each[kept] for each in self.points),
            loss=self.loss[kept],
            counts=self.counts[kept],
            doubts=self.doubts[kept],
        )


def collapse_row(past: Record) -> int:
    """The first row of a collapse, which is no ageing; the record's length if it has none."""
    times = [finding.time_h for finding in past.findings if finding.kind == "collapse"]
    row = int(past.row_at(min(times, default=np.inf)))
    return row if np.isfinite(past.values[:row]).sum() >= MIN_READINGS else len(past)


def series_of(past: Record, recoveries_h: ArrayLike) -> Series:
    usable = np.isfinite(past.values) & (np.arange(len(past)) < collapse_row(past))
    rows = np.flatnonzero(usable)
    hours = (past.operating_h + past.load_h / 2)[rows]
    if len(rows) < MIN_READINGS or hours[-1] <= hours[0]:
        raise UserError(
            f"Too short a record for rates: it has {len(rows)} readings under load, and they "
            f"need {MIN_READINGS}. Use a longer log or a smaller data.step_h."
        )
    stops = stops_of(replace(past, values=np.where(usable, past.values, np.nan)), recoveries_h)
    stretch = np.searchsorted(stops.operating_h, hours, side="right")
    sign, centre = health_sign(past), float(np.median(past.values[rows]))
    loss = -sign * (past.values[rows] - centre)
    scale = max(float(loss.std()), 1e-9 * abs(centre)) or 1.0

    most = max(MOST_POINTS, POINTS_PER_STRETCH * int(stops.recovery.sum()))
    within = np.arange(len(rows)) - np.searchsorted(stretch, stretch)
    firsts = np.flatnonzero(within % -(-len(rows) // most) == 0)
    counts = np.diff(firsts, append=len(rows)).astype(float)

    def averaged(column: Floats) -> Floats:
        return np.add.reduceat(column, firsts) / counts

    doubts = [averaged(np.nan_to_num(doubt[rows])) / scale for doubt in past.doubts.values()]
    started = np.searchsorted(past.row_at(past.starts_h), np.append(rows[0], stops.rows), "right")
    gaps = np.diff(averaged(hours))
    return Series(
        points=Points(averaged(hours), stretch[firsts]),
        # Rounded, so that a change of unit changes no choice that the search makes.
        loss=np.round(averaged(loss) / scale, 6),
        counts=counts,
        doubts=np.reshape(doubts, (-1, len(firsts))).T,
        stops=stops,
        starts=(started - started[0]).astype(float),
        rows=rows,
        gap_h=float(np.median(gaps[gaps > 0])),
        began_h=float(past.load_h[0] / 2 * np.isnan(stops.length_h).any()),
        end_h=float(past.load_h.sum()),
        centre=centre,
        scale=scale,
        sign=sign,
        is_output=past.axis == "h" and past.unit.lstrip("mkµu") in OUTPUT_UNITS,
    )
