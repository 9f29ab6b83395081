"""Chooses the model's shape and its noise by their evidence, and sets transient dips aside."""

import functools
from dataclasses import replace

import numpy as np
from scipy.stats import median_abs_deviation

from fcjax.ageing.priors import scales_for
from fcjax.ageing.regression import LATTICE, Noise, Regression, Residuals, climb
from fcjax.ageing.returns import possible_returns
from fcjax.ageing.series import MIN_POINTS, Series
from fcjax.ageing.terms import (
    Shape,
    Terms,
    by_stretch,
    irreversible_terms,
    passing_terms,
    spacing_h,
)
from fcjax.ageing.transients import dips, sound_points
from fcjax.record import Floats

# The logarithms of the prior odds against a log that begins between recoveries, against
# break-in, and for an early fall that settles.
AGAINST_EARLIER_RUN, AGAINST_BREAK_IN, FOR_SETTLING = 4.0, 5.0, 2.0
YOUNG_H = 120.0  # a stack that has gained over so short a test is most likely still breaking in
# Wander beyond this share of a recovery's gain is likely to be a state that recoveries clear.
LARGE_WANDER, FOR_CLEARING = 1 / 3, 3.0


def residuals_under(noise: Noise, series: Series) -> Residuals:
    # Conditions go on wandering while the stack stands still.
    stood_h = np.append(0, np.cumsum(np.nan_to_num(series.stops.length_h)))[series.points.stretch]
    gaps = np.maximum(np.diff(series.points.hours + stood_h) / series.gap_h, 1e-3)
    recoveries = np.append(0, np.cumsum(series.stops.recovery))[series.points.stretch]
    return Residuals(noise, gaps, series.counts / series.counts.max(), np.diff(recoveries) > 0)


def noise_log_prior(noise: Noise, series: Series) -> float:
    """Flat up to a memory of a tenth of the record, beyond which wander passes for ageing."""
    longest = np.log(series.span_h / series.gap_h) / np.log(LATTICE)
    if not (-1 <= noise.memory <= longest + 2 and -8 <= noise.shock <= 8):
        return -np.inf
    return -0.05 * max(noise.memory - (longest - 6.6), 0) ** 2


class Search:
    """The state of a search that takes turns at the noise, the shape and the dips."""

    def __init__(self, series: Series, with_starts: bool) -> None:
        self.whole, self.with_starts = series, with_starts
        self.returns = list(possible_returns(series))
        self.shape = Shape(self.returns[0][0])
        self.sound = sound_points(series)
        self._use(self.sound)
        self.noise = self._best_noise(Noise(2, 0), (4, 2))[1]
        if len(series) >= MIN_POINTS:
            self._choose_shape()
            self.noise = self._best_noise(self.noise, (2,))[1]
            self._leave_out_dips()
            self._choose_noise()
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
        columns, residuals = np.hstack(list(terms.values())), residuals_under(noise, self.series)
        posterior = Regression(columns, self.series.loss, residuals).posterior(scales_for(terms))
        parts = np.split(posterior.mean, np.cumsum(widths)[:-1])
        return posterior.log_evidence, dict(zip(terms, parts, strict=True))

    def _best_noise(self, start: Noise, strides: tuple[int, ...]) -> tuple[float, Noise]:
        terms = self.terms(self.shape)

        @functools.cache
        def score(noise: Noise) -> float:
            prior = noise_log_prior(noise, self.whole)
            return prior if np.isinf(prior) else prior + self.fit(terms, noise)[0]

        best = climb(score, start, strides)[0]
        return score(best), best

    def _choose_noise(self) -> None:
        evidence, self.noise = self._best_noise(self.noise, (2,))
        stops = self.whole.stops
        if stops.recovery.sum() < 2:
            return
        wander = self.whole.scale * median_abs_deviation(self._left(), scale="normal")
        if wander > LARGE_WANDER * np.median(stops.gain[stops.recovery]):
            other, cleared = self._best_noise(self.noise._replace(cleared=True), (4, 2))
            if other + FOR_CLEARING > evidence:
                self.noise = cleared

    def _score(self, shape: Shape, extra: Terms) -> float:
        terms = self.terms(shape) | extra
        evidence, coefficients = self.fit(terms, self.noise)
        if shape.break_in_h and coefficients["break_in"][0] <= 0:
            return -np.inf
        if shape.settles and terms["reversible"][-1] @ coefficients["reversible"] <= 0:
            return -np.inf
        return evidence

    def _best(self, options: list[tuple[Shape, float]], **extra: Floats) -> Shape:
        if len(options) == 1:
            return options[0][0]
        return max(options, key=lambda option: self._score(option[0], extra) - option[1])[0]

    def _choose_returns(self) -> None:
        if len(self.returns) == 1:
            return
        # A small gain may only mean that little had built up, so each stretch may differ.
        terms = self.terms(self.shape)
        usual = terms["reversible"] @ self.fit(terms, self.noise)[1]["reversible"]
        stretches = by_stretch(self.whole, self.series.points, self.whole.stops.recovery)
        options = [(replace(self.shape, returns=each), cost) for each, cost in self.returns]
        self.shape = self._best(options, severity=usual[:, None] * stretches)

    def _choose_shape(self) -> None:
        self._choose_returns()
        plain, series = Shape(self.shape.returns), self.whole
        beginnings = [(plain, 0.0)]
        if plain.returns.full.any():
            earlier = spacing_h(series, plain.returns) * np.array([0.1, 0.3, 0.7])
            beginnings += [(replace(plain, run_before_h=h), AGAINST_EARLIER_RUN) for h in earlier]
        elif series.is_output and series.span_h > 8 * series.gap_h:
            beginnings.append((replace(plain, settles=True), -FOR_SETTLING))
        reach_h, against = (1.5 * series.gap_h, series.span_h / 4), AGAINST_BREAK_IN
        first, *_, last = (np.median(part) for part in np.array_split(series.loss, 4))
        if series.is_output and series.span_h < YOUNG_H and first > last + 1:
            reach_h, against = (series.span_h / 3, series.span_h), -AGAINST_BREAK_IN
        constants = np.geomspace(*reach_h, 9)
        beginnings += [(replace(plain, break_in_h=h), against) for h in constants]
        self.shape = self._best(beginnings)
        if found_h := self.shape.break_in_h:
            finer = found_h * (constants[1] / constants[0]) ** np.linspace(-0.75, 0.75, 7)
            self.shape = self._best([(replace(plain, break_in_h=h), 0.0) for h in finer])

    def _left(self) -> Floats:
        """What the model leaves of every point's loss."""
        whole = self.whole
        _, coefficients = self.fit(self.terms(self.shape), self.noise)
        terms = irreversible_terms(whole, whole.points, self.with_starts)
        terms |= passing_terms(whole, whole.points, self.shape)
        return whole.loss - sum(terms[name] @ coefficients[name] for name in terms)

    def _leave_out_dips(self) -> None:
        self._use(self.sound & ~dips(self.whole, self._left()))
