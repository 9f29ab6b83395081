"""A record as the model reads it: loss against hours under load, in stretches between stops."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fcjax.ageing.events import MIN_READINGS, Events
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import LATTICE, Covariance, Noise
from fcjax.blocks.robust import robust_sd
from fcjax.data.direction import health_sign
from fcjax.data.loss_terms import Points
from fcjax.data.quantities import is_output
from fcjax.data.record import YEAR_H
from fcjax.data.stops import Stops
from fcjax.errors import UserError

MIN_POINTS = 16  # fewer show no recoveries' shape, no shifts and no dips
# More rows than this are averaged, as far as leaves this many points between recoveries.
MOST_POINTS, POINTS_PER_STRETCH = 1500, 24
# The local noise is read over so many points, and differs by this factor in an ordinary record.
ROUGH_POINTS, BY_CHANCE = 31, 2.5
# Wander that outlasts this is a change of the level itself.
LASTING_H = 150.0
ROUNDING = 1e-9  # of the level
# Starts can be told from hours once their count strays this far from a steady pace.
MIN_UNEVEN_STARTS = 1.5
WARM_UP_H, RISE_POINTS, LONGEST_DIP_H = 1.0, 3, 100.0
# In robust standard deviations. A dip reaches DIP, and lasts while it is beyond DIP_EDGE.
DIP, DIP_EDGE, SPIKE, RISE = 3.8, 1.0, 5.0, 3.5


@dataclass(frozen=True, eq=False)
class LossSeries:
    """`loss` has a standard deviation of 1, and `value` turns it back into the target's unit."""

    points: Points
    loss: Floats
    counts: Floats  # the rows that each point averages
    roughness: Floats  # the variance of each one's surroundings, over the usual
    biases: Floats  # [points, patterns] possible systematic errors, from `Record.doubts`
    stops: Stops
    starts: Floats  # [stretches] the starts so far
    rows: NDArray[np.intp]  # the record's rows that were used
    gap_h: float  # the usual time between points
    began_h: float  # when reversible loss began to build up
    end_h: float  # the hours under load at the record's end
    age_h: float  # and with those before the record
    centre: float
    scale: float
    sign: float
    is_output: bool
    in_a_cycle: bool  # whether stops keep the reversible loss from building up
    changes_h: Floats  # under load
    lay_ups_h: tuple[float, ...]  # see `Events`
    seasons: tuple[Floats, Floats, float] | None  # see `Shape`

    def __len__(self) -> int:
        return len(self.loss)

    @property
    def span_h(self) -> float:
        return float(self.points.hours[-1] - self.points.hours[0])

    @cached_property
    def start_shares(self) -> Floats | None:
        """The share of all starts before each stretch; None where they keep step with the hours."""
        hours, starts = self.points.hours, self.starts[self.points.stretch]
        if starts[-1] < 4 * MIN_UNEVEN_STARTS or len(self) < MIN_POINTS:
            return None
        uneven = np.std(starts - np.polynomial.Polynomial.fit(hours, starts, 1)(hours))
        return self.starts / self.starts[-1] if uneven > MIN_UNEVEN_STARTS else None

    def value(self, loss: Floats) -> Floats:
        return self.centre - self.sign * self.scale * loss

    def in_unit(self, rates: Floats) -> Floats:
        """The rates in the target's unit, and exactly zero where they are only rounding."""
        rates = self.scale * rates
        return np.where(np.abs(rates) * self.span_h > ROUNDING * abs(self.centre), rates, 0.0)

    def at(self, hours: Floats) -> Points:
        return Points(hours, np.searchsorted(self.stops.operating_h, hours, side="right"))

    def only(self, kept: NDArray[np.bool_]) -> "LossSeries":
        return replace(
            self,
            points=Points._make(each[kept] for each in self.points),
            loss=self.loss[kept],
            counts=self.counts[kept],
            roughness=self.roughness[kept],
            biases=self.biases[kept],
        )

    def without_stop(self, stop: int) -> "LossSeries":
        hours, stretch = self.points
        return replace(
            self,
            points=Points(hours, stretch - (stretch > stop)),
            stops=Stops._make(np.delete(each, stop) for each in self.stops),
            starts=np.delete(self.starts, stop + 1),
        )

    def slope_weights(self, since: float = 0.0, until: float = 1.0) -> Floats:
        """Weights whose dot product with a series is its slope over a share of the record."""
        hours = self.points.hours
        first, last = np.searchsorted(hours, hours[0] + self.span_h * np.array([since, until]))
        counts = np.zeros(len(hours))
        within = slice(min(first, np.searchsorted(hours, hours[-1]) - 1), last + 1)
        counts[within] = self.counts[within]
        centred = hours - np.average(hours, weights=counts)
        return counts * centred / (counts @ centred**2)

    def covariance(self, noise: Noise) -> Covariance:
        """The covariance of the residuals at these points, under a model of the noise."""
        hours, stretch = self.points
        # Conditions go on wandering while the stack stands still.
        stood_h = np.append(0, np.cumsum(np.nan_to_num(self.stops.length_h)))[stretch]
        gaps = np.maximum(np.diff(hours + stood_h) / self.gap_h, 1e-3)
        recoveries = np.append(0, np.cumsum(self.stops.recovery))[stretch]
        counts = self.counts / self.counts.max()
        return Covariance.of(noise, gaps, counts, np.diff(recoveries) > 0, self.roughness)

    def lasting_wander(self, noise: Noise, fitted: Floats) -> Floats:
        """The part of the residuals about `fitted` that is neither white nor passing."""
        wander = self.covariance(noise).wander(self.loss - fitted)
        return wander / (1 + (LASTING_H / (LATTICE**noise.memory * self.gap_h)) ** 4)

    def noise_log_prior(self, noise: Noise) -> float:
        """Flat up to a memory of a tenth of the record, beyond which wander passes for ageing."""
        longest = np.log(self.span_h / self.gap_h) / np.log(LATTICE)
        if not (-1 <= noise.memory <= longest + 2 and -8 <= noise.shock <= 8):
            return -np.inf
        return -0.05 * max(noise.memory - (longest - 6.6), 0) ** 2


def _roughness(loss: Floats) -> Floats:
    """The local noise variance over the usual, at least 1. A lone step or spike adds nothing."""
    sizes = np.abs(np.diff(loss, 2, prepend=loss[1], append=loss[-2]))
    # SciPy's own padding reads past the end of a series that is shorter than half the window.
    padded = np.pad(sizes, half := ROUGH_POINTS // 2, "reflect")
    local = ndimage.percentile_filter(padded, 70, ROUGH_POINTS)[half:-half]
    usual = BY_CHANCE * max(float(np.quantile(local, 0.3)), 0.2 * local.mean(), 1e-4)
    return np.round(np.maximum(local / usual, 1) ** 2, 3)


def series_of(events: Events) -> LossSeries:
    """The readings before any collapse as standardised loss, averaged in blocks if many."""
    past, stops = events.record, events.stops
    rows = np.flatnonzero(np.isfinite(past.values[: events.collapse_row]))
    hours = np.maximum.accumulate(past.read_h[rows])
    if len(rows) < MIN_READINGS or hours[-1] <= hours[0]:
        raise UserError(
            f"Too short a record for rates: it has {len(rows)} readings under load, and they "
            f"need {MIN_READINGS}. Use a longer log or a smaller data.step_h."
        )
    stretch = np.searchsorted(stops.operating_h, hours, side="right")
    sign, centre = health_sign(past), float(np.median(past.values[rows]))
    loss = -sign * (past.values[rows] - centre)
    scale = max(float(loss.std()), 1e-9 * abs(centre)) or 1.0

    most = max(MOST_POINTS, POINTS_PER_STRETCH * int(stops.recovery.sum()))
    within = np.arange(len(rows)) - np.searchsorted(stretch, stretch)
    firsts = np.flatnonzero(within % -(-len(rows) // most) == 0)
    days = np.flatnonzero(np.diff(past.time_h[rows] // 24 + stretch, prepend=-np.inf))
    if past.other_loads and len(days) >= 2 * MIN_POINTS:  # routes and weather change by the day
        firsts = days
    counts = np.diff(firsts, append=len(rows)).astype(float)

    def averaged(column: Floats) -> Floats:
        return np.add.reduceat(column, firsts) / counts

    biases = [averaged(np.nan_to_num(bias[rows])) / scale for bias in past.doubts.values()]
    started = np.searchsorted(past.row_at(past.starts_h), np.append(rows[0], stops.rows), "right")
    gaps, angles = np.diff(averaged(hours)), 2 * np.pi * past.time_h / YEAR_H
    return LossSeries(
        points=Points(averaged(hours), stretch[firsts]),
        # Rounded, so that a change of unit changes no choice that the search makes.
        loss=np.round(averaged(loss) / scale, 6),
        counts=counts,
        roughness=_roughness(averaged(loss) / scale),
        biases=np.reshape(biases, (-1, len(firsts))).T,
        stops=stops,
        starts=(started - started[0]).astype(float),
        rows=rows,
        gap_h=float(np.median(gaps[gaps > 0])),
        began_h=float(max(past.read_h[0], 0.0) * np.isnan(stops.length_h).any()),
        end_h=past.run_h,
        age_h=past.age_offset_h + past.run_h,
        centre=centre,
        scale=scale,
        sign=sign,
        is_output=is_output(past),
        in_a_cycle=past.in_a_cycle,
        changes_h=np.array([hours for hours, _ in events.changes]),
        lay_ups_h=events.lay_ups_h,
        seasons=(past.read_h, angles, past.season / scale) if past.season else None,
    )


def settled_points(series: LossSeries) -> np.ndarray:
    """False for the warm-up, spikes and half-made recoveries, unless too few points would stay."""
    kept = _warm(series) & ~_spikes(series) & ~_on_the_rise(series)
    return kept if kept.sum() >= max(MIN_READINGS, len(series) / 2) else np.ones_like(kept)


def dips(series: LossSeries, residuals: Floats) -> np.ndarray:
    """True for the points in a short run of residuals that show far more loss than the rest."""
    excess = residuals - np.median(residuals)
    excess /= max(robust_sd(excess), 1e-3)
    runs, _ = ndimage.label(ndimage.uniform_filter1d(excess, 3) > DIP_EDGE)
    deep = np.bincount(runs, excess > DIP) > 0
    deep &= np.bincount(runs) * series.gap_h <= max(LONGEST_DIP_H, 2 * series.gap_h)
    deep[0] = False
    return deep[runs]


def _warm(series: LossSeries) -> np.ndarray:
    """The points after the warm-up, or all if the warm-up is a tenth of the record or more."""
    warm, steps = series.points.hours > WARM_UP_H, _steps(series)
    # Where a step is long, the warm-up is a first point from which the level leaps and then stays.
    warm[0] &= not (steps[0] < -SPIKE and steps[1] > steps[0] / 10)
    return warm if warm.mean() > 0.9 else np.ones(len(series), bool)


def _steps(series: LossSeries) -> Floats:
    """The change from each point to the next, in robust standard deviations."""
    steps = np.diff(series.loss)
    steps -= np.median(steps)
    return steps / max(robust_sd(steps), np.abs(steps).mean(), 1e-4)


def _on_the_rise(series: LossSeries) -> np.ndarray:
    """The points next to a stop that are halfway to recovered, or on the wrong side of it.

    The record's end counts as a stop: a sudden gain there is too new to be known for a recovery.
    """
    stretch, rising = series.points.stretch, np.zeros(len(series), bool)
    for first in np.flatnonzero((_steps(series) < -RISE) & (np.diff(stretch) == 0)):
        start, end = np.searchsorted(stretch, stretch[first] + np.arange(2))
        if stretch[first] and first - start < RISE_POINTS:
            rising[start : first + 1] = True
        elif end - first <= RISE_POINTS:
            rising[first + 1 : end] = True
    return rising


def _spikes(series: LossSeries) -> np.ndarray:
    """The points that stand far from their neighbours on both sides, with no stop between."""
    steps = _steps(series)
    up, down = steps[:-1], steps[1:]
    lone = (up * down < 0) & (np.minimum(np.abs(up), np.abs(down)) > SPIKE)
    lone &= series.points.stretch[2:] == series.points.stretch[:-2]
    return np.pad(lone, 1)
