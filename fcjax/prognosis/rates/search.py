"""Chooses the model's shape and its noise by their evidence, and sets transient dips aside."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.stats import median_abs_deviation

from fcjax.data.record import Floats
from fcjax.prognosis.rates.regression import LATTICE, WIDE, Noise, Regression, Residuals, climb
from fcjax.prognosis.rates.series import Series
from fcjax.prognosis.rates.terms import (
    Returns,
    Shape,
    Terms,
    irreversible_terms,
    passing_terms,
    spacing_h,
)

# Fewer points than this show no shape but a line, and no dips.
MIN_POINTS = 16
MIN_POINTS_BETWEEN = 2.5  # between full recoveries, for the loss that builds up to show
KEPT_SHARES = (0.15, 0.35, 0.55, 0.7, 0.85, 0.94, 0.98, 1.0)
# Each is the logarithm of the prior odds against it.
AGAINST_OTHER_STOPS, AGAINST_EARLIER_RUN, AGAINST_BREAK_IN = 2.0, 4.0, 5.0
AGAINST_CLEARING = 3.0
# Prior standard deviations, where the loss itself has one of 1. The rest are WIDE.
SCALES = {"bends": 1.5, "reversible": 2.0}
WARM_UP_H, RISE_POINTS = 1.0, 3
# A dip reaches DIP robust standard deviations, and lasts while it is beyond DIP_EDGE.
DIP, DIP_EDGE, SPIKE, LONGEST_DIP_H = 3.2, 1.0, 5.0, 100.0


def residuals_under(noise: Noise, series: Series) -> Residuals:
    gaps = np.maximum(np.diff(series.points.hours) / series.gap_h, 1e-3)
    recoveries = np.append(0, np.cumsum(series.stops.recovery))[series.points.stretch]
    return Residuals(noise, gaps, series.counts / series.counts.max(), np.diff(recoveries) > 0)


def noise_log_prior(noise: Noise, series: Series) -> float:
    """Flat up to a memory of a tenth of the record, beyond which wander passes for ageing."""
    longest = np.log(series.span_h / series.gap_h) / np.log(LATTICE)
    if not (-1 <= noise.memory <= longest + 2 and -8 <= noise.shock <= 8):
        return -np.inf
    return -AGAINST_CLEARING * noise.cleared - 0.05 * max(noise.memory - (longest - 6.6), 0) ** 2


class Search:
    """The state of a search that takes turns at the noise, the shape and the dips."""

    def __init__(self, series: Series, with_starts: bool) -> None:
        self.whole, self.with_starts = series, with_starts
        clears = series.stops.recovery.sum() >= 2
        self.noises = [Noise(2, 0, cleared) for cleared in (False, True)[: 1 + clears]]
        self.returns = list(_possible_returns(series))
        self.shape = Shape(self.returns[0][0])
        self.sound = _warm(series) & ~_spikes(series) & ~_on_the_rise(series)
        self._use(self.sound)
        self._choose_noise((4, 2))
        if len(series) >= MIN_POINTS:
            self._choose_shape()
            self._choose_noise((2,))
            self._leave_out_dips()
            self._choose_noise((2,))
            self._choose_shape()
            self._leave_out_dips()

    def _use(self, points: np.ndarray) -> None:
        self.series = self.whole.only(points)
        self._trend = irreversible_terms(self.whole, self.series.points, self.with_starts)

    def terms(self, shape: Shape) -> Terms:
        return self._trend | passing_terms(self.whole, self.series.points, shape)

    def fit(self, terms: Terms, noise: Noise) -> tuple[float, dict[str, Floats]]:
        """The evidence for a model, and each term's coefficients."""
        widths = [columns.shape[1] for columns in terms.values()]
        scales = np.repeat([SCALES.get(name, WIDE) for name in terms], widths)
        columns, residuals = np.hstack(list(terms.values())), residuals_under(noise, self.series)
        posterior = Regression(columns, self.series.loss, residuals).posterior(scales)
        parts = np.split(posterior.mean, np.cumsum(widths)[:-1])
        return posterior.log_evidence, dict(zip(terms, parts, strict=True))

    def _choose_noise(self, strides: tuple[int, ...]) -> None:
        terms = self.terms(self.shape)

        @functools.cache
        def score(noise: Noise) -> float:
            prior = noise_log_prior(noise, self.whole)
            return prior if np.isinf(prior) else prior + self.fit(terms, noise)[0]

        self.noises = [climb(score, start, strides)[0] for start in self.noises]
        self.noise = max(self.noises, key=score)

    def _score(self, shape: Shape) -> float:
        terms = self.terms(shape)
        evidence, coefficients = self.fit(terms, self.noise)
        if shape.break_in_h and coefficients["break_in"][0] <= 0:
            return -np.inf
        if shape.settles and terms["reversible"][-1] @ coefficients["reversible"] <= 0:
            return -np.inf
        return evidence

    def _best(self, options: list[tuple[Shape, float]]) -> Shape:
        if len(options) == 1:
            return options[0][0]
        return max(options, key=lambda option: self._score(option[0]) - option[1])[0]

    def _choose_shape(self) -> None:
        self.shape = self._best(
            [(replace(self.shape, returns=r), cost) for r, cost in self.returns]
        )
        plain, series = Shape(self.shape.returns), self.whole
        beginnings = [(plain, 0.0)]
        if plain.returns.full.any():
            earlier = spacing_h(series, plain.returns) * np.array([0.1, 0.3, 0.7])
            beginnings += [(replace(plain, run_before_h=h), AGAINST_EARLIER_RUN) for h in earlier]
        elif series.is_output and series.span_h > 8 * series.gap_h:
            beginnings.append((replace(plain, settles=True), -AGAINST_OTHER_STOPS))
        constants = np.geomspace(1.5 * series.gap_h, series.span_h / 4, 9)
        beginnings += [(replace(plain, break_in_h=h), AGAINST_BREAK_IN) for h in constants]
        self.shape = self._best(beginnings)
        if found_h := self.shape.break_in_h:
            finer = found_h * (constants[1] / constants[0]) ** np.linspace(-0.75, 0.75, 7)
            self.shape = self._best([(replace(plain, break_in_h=h), 0.0) for h in finer])

    def _leave_out_dips(self) -> None:
        whole = self.whole
        _, coefficients = self.fit(self.terms(self.shape), self.noise)
        terms = irreversible_terms(whole, whole.points, self.with_starts)
        terms |= passing_terms(whole, whole.points, self.shape)
        left = whole.loss - sum(terms[name] @ coefficients[name] for name in terms)
        left -= np.median(left)
        left /= max(median_abs_deviation(left, scale="normal"), 1e-3)
        runs, _ = ndimage.label(ndimage.uniform_filter1d(left, 3) > DIP_EDGE)
        deep = np.bincount(runs, left > DIP) > 0
        deep &= np.bincount(runs) * whole.gap_h <= max(LONGEST_DIP_H, 2 * whole.gap_h)
        deep[0] = False
        self._use(self.sound & ~deep[runs])


def _warm(series: Series) -> np.ndarray:
    """The points after the warm-up, where the record can spare it."""
    warm = series.points.hours > WARM_UP_H
    return warm if warm.mean() > 0.9 else np.ones(len(series), bool)


def _steps(series: Series) -> Floats:
    """The change from each point to the next, in robust standard deviations."""
    steps = np.diff(series.loss)
    steps -= np.median(steps)
    return steps / max(median_abs_deviation(steps, scale="normal"), np.abs(steps).mean(), 1e-4)


def _on_the_rise(series: Series) -> np.ndarray:
    """The points next to a stop that are halfway to recovered, or on the wrong side of it."""
    stretch, rising = series.points.stretch, np.zeros(len(series), bool)
    for first in np.flatnonzero((_steps(series) < -DIP) & (np.diff(stretch) == 0)):
        start, end = np.searchsorted(stretch, stretch[first] + np.arange(2))
        if stretch[first] and first - start < RISE_POINTS:
            rising[start : first + 1] = True
        elif end < len(series) and end - first <= RISE_POINTS:
            rising[first + 1 : end] = True
    return rising


def _spikes(series: Series) -> np.ndarray:
    """The points that stand far from their neighbours on both sides, with no stop between."""
    steps = _steps(series)
    up, down = steps[:-1], steps[1:]
    lone = (up * down < 0) & (np.minimum(np.abs(up), np.abs(down)) > SPIKE)
    lone &= series.points.stretch[2:] == series.points.stretch[:-2]
    return np.pad(lone, 1)


def _possible_returns(series: Series) -> Iterator[tuple[Returns, float]]:
    """Which stops may be the full recoveries, each with the logarithm of the odds against it.

    First come the recoveries that were given. Then the longer stops, and those that gained most.
    """
    stops = series.stops
    unseen, lengths = np.isnan(stops.length_h), np.nan_to_num(stops.length_h)
    first = stops.recovery if stops.recovery.any() else lengths > lengths.max(initial=0) / 2
    choices = [(first, 0.0)]
    if len(series) < MIN_POINTS and not stops.recovery.any():
        choices, lengths = [], np.zeros(len(lengths))
    ordered = np.unique(np.append(0, lengths[lengths > 0]))
    for at in np.argsort(ordered[:-1] / ordered[1:])[:3]:
        if ordered[at + 1] > 1.25 * ordered[at]:
            choices.append((unseen | (lengths >= ordered[at + 1]), 0.0))
    if stops.recovery.sum() > 1:
        for share in (0.4, 0.65):
            large = first & (stops.gain > share * np.quantile(stops.gain[first], 0.85))
            choices.append((large, AGAINST_OTHER_STOPS + 1.5 * np.sum(first & ~large)))
    tried = set()
    for full, cost in choices:
        shows = spacing_h(series, Returns(full)) >= MIN_POINTS_BETWEEN * series.gap_h
        if shows and full.any() and full.tobytes() not in tried:
            tried.add(full.tobytes())
            shares = (1.0,) if full.all() else KEPT_SHARES
            yield from ((Returns(full, kept), cost + np.log(len(shares))) for kept in shares)
    if not tried:
        yield Returns(np.zeros(len(lengths), bool)), 0.0
