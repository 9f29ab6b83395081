"""The posterior of a stack's loss, averaged over how uneven its ageing and its noise may be."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fcjax.ageing.priors import priors_for
from fcjax.ageing.regression import LATTICE, Noise, Posterior, Regression, climb
from fcjax.ageing.search import Search, noise_log_prior, residuals_under
from fcjax.ageing.series import MIN_POINTS, Points, Series
from fcjax.ageing.terms import (
    Shape,
    Terms,
    by_stretch,
    irreversible_terms,
    kept_shares,
    passing_terms,
    reversible_columns,
    starts_are_separable,
)
from fcjax.record import Floats

DRAWS = 4000
NOISE_MODELS = 7
# The search chose the shape and the dips from the same readings. Measured in simulation.
FOR_SEARCHING = 1.06
MOST_PARTIAL, NUDGE = 24, 0.01
IRREVERSIBLE = ("level", "slope", "bends", "starts")
REVERSIBLE = ("reversible", "severity", "leftover", "kept")
BREAK_IN = ("break_in", "break_in_time")
# Wander that outlasts this is a change of the level itself.
LASTING_H = 150.0


@dataclass(frozen=True, eq=False)
class Model:
    """Turns coefficients into loss at any point."""

    series: Series
    shape: Shape
    with_starts: bool
    first_fit: dict[str, Floats]  # about which the terms that are not linear are expanded

    def terms(self, at: Points) -> Terms:
        series, shape, stops = self.series, self.shape, self.series.stops
        terms = irreversible_terms(series, at, self.with_starts) | passing_terms(series, at, shape)
        full, kept = shape.returns
        if shape.returns.any:
            usual = terms["reversible"] @ self.first_fit["reversible"]
            terms["severity"] = usual[:, None] * by_stretch(series, at, full)
            terms["leftover"] = self.depth * by_stretch(series, at, full | stops.recovery)
            if kept < 1:
                terms["kept"] = self._kept_columns(at, usual)
        if shape.break_in_h:
            left = terms["break_in"]
            since = (at.hours[:, None] - series.points.hours[0]) / shape.break_in_h
            terms["break_in_time"] = self.first_fit["break_in"] * left * since
        return terms

    def _kept_columns(self, at: Points, usual: Floats) -> Floats:
        """How the loss moves with the share that the short stops leave: all, and each if few."""
        series, returns = self.series, self.shape.returns
        shares, partial = kept_shares(series, returns), np.flatnonzero(~returns.full)
        nudges = [kept_shares(series, returns._replace(kept=returns.kept - NUDGE))]
        if len(partial) <= min(MOST_PARTIAL, len(series) // MIN_POINTS):
            nudges += [shares - NUDGE * (np.arange(len(shares)) == stop) for stop in partial]
        moved = [reversible_columns(series, at, self.shape, nudged) for nudged in nudges]
        columns = (usual - np.array(moved) @ self.first_fit["reversible"]).T / NUDGE
        # A share near 1 has less room to be wrong.
        return columns * min(1, 3 * (1 - returns.kept))

    @functools.cached_property
    def depth(self) -> float:
        columns = reversible_columns(self.series, self.series.points, self.shape)
        return float(np.quantile(np.abs(columns @ self.first_fit["reversible"]), 0.9))

    def columns(self, at: Points, names: tuple[str, ...]) -> Floats:
        """[points, coefficients]: times the coefficients, the sum of the terms in `names`."""
        return np.hstack([(name in names) * each for name, each in self.terms(at).items()])


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    draws: Floats  # [coefficients, DRAWS]
    wander_h: Floats  # where `wander` is known
    wander: Floats  # the lasting part of the residuals
    cleared: bool  # whether recoveries clear that, so that it is reversible

    def lasting(self, hours: Floats, reversible: bool) -> Floats:
        """The irreversible or the reversible loss that the terms miss."""
        return np.interp(hours, self.wander_h, self.wander) * (reversible == self.cleared)


def fit_model(whole: Series, rng: np.random.Generator) -> Fit:
    with_starts = starts_are_separable(whole)
    search = Search(whole, with_starts)
    series, shape = search.series, search.shape
    model = Model(whole, shape, with_starts, search.fit(search.terms(shape), search.noise)[1])
    terms = model.terms(series.points)
    columns = np.hstack(list(terms.values()))
    priors = priors_for(terms, whole.span_h)

    @functools.cache
    def regression(noise: Noise) -> Regression:
        return Regression(columns, series.loss, residuals_under(noise, series))

    @functools.cache
    def posteriors(noise: Noise) -> list[tuple[float, Posterior, Noise]]:
        each = [(odds, regression(noise).posterior(scales)) for scales, odds in priors]
        prior = noise_log_prior(noise, whole)
        return [(prior + odds + found.log_evidence, found, noise) for odds, found in each]

    likeliest = priors[int(np.argmax([each[0] for each in posteriors(search.noise)]))][0]

    @functools.cache
    def score(noise: Noise) -> float:
        prior = noise_log_prior(noise, whole)
        return prior if np.isinf(prior) else prior + regression(noise).posterior(likeliest)[0]

    noises = climb(score, search.noise, (1,))[:NOISE_MODELS]
    mixture = [each for noise in noises if np.isfinite(score(noise)) for each in posteriors(noise)]
    weights = softmax([each[0] for each in mixture])
    pairs = np.diff(np.round(np.cumsum(weights) * DRAWS / 2), prepend=0).astype(int)
    chosen = [(each[1], count) for each, count in zip(mixture, pairs, strict=True) if count]
    means = np.repeat(np.array([each.mean for each, _ in chosen]).T, pairs[pairs > 0], axis=1)
    departures = FOR_SEARCHING * np.hstack([each.departures(count, rng) for each, count in chosen])

    _, best, noise = mixture[int(weights.argmax())]
    if doubts := series.doubts.shape[1]:
        response = regression(noise).response(best, series.doubts)
        departures += response @ rng.standard_normal((doubts, DRAWS // 2))
    memory_h = LATTICE**noise.memory * series.gap_h
    wander = regression(noise).residuals.wander(series.loss - columns @ means.mean(axis=1))
    return Fit(
        model,
        np.hstack([means + departures, means - departures]),
        series.points.hours,
        wander / (1 + (LASTING_H / memory_h) ** 4),
        noise.cleared,
    )
