"""The posterior of a stack's loss, averaged over what the record cannot tell apart."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from fcjax.ageing.choices import Choice, in_full
from fcjax.ageing.priors import AgeingPriors, Sizes, resized
from fcjax.ageing.search import searched
from fcjax.ageing.series import LossSeries
from fcjax.ageing.solver import Noise, Regression, Solution, climb
from fcjax.ageing.terms import Design, Points, Shape, Shift
from fcjax.record import Floats

DRAWS = 4000
NOISE_MODELS, MOST_PRIORS, GUIDES = 7, 20, 3  # GUIDES: the best trends, which score each noise
NEGLIGIBLE = 6.0  # log odds against a prior, under the best noise, that rule it out under all
# The search chose the shape and the dips from the same readings. Measured in simulation.
FOR_SEARCHING = 1.06


@dataclass(frozen=True, eq=False)
class Fit:
    series: LossSeries  # every point
    used: np.ndarray  # [points] False for the warm-up, spikes and dips
    choice: Choice
    shape: Shape
    design: Design  # at every point
    draws: Floats  # [coefficients, DRAWS]
    sizes: Sizes  # each term's, on average
    likeliest: Sizes
    shift_sizes: Floats  # each shift has its own: one at a stop may have been voted out
    noise: Noise  # the likeliest
    spread: float  # of its white noise
    wander: Floats  # [points] the part of the residuals that lasts

    @functools.cached_property
    def mean(self) -> Floats:
        return self.draws.mean(axis=1)

    def slope(self, *parts: str, since: float = 0.0, until: float = 1.0) -> Floats:
        """Draws of the slope of those parts of the loss, over a share of the record."""
        return self.series.slope_weights(since, until) @ self.design.of(*parts) @ self.draws

    def part(self, *parts: str, at: Points | None = None) -> Floats:
        """The mean of those parts of the loss."""
        return (self.design if at is None else Design(self.shape, at)).of(*parts) @ self.mean


def fit_past(whole: LossSeries, priors: AgeingPriors, given: bool, rng: np.random.Generator) -> Fit:
    search = searched(whole, priors, given)
    whole, series, choice = search.whole, search.series, search.choice
    shape = in_full(whole, choice, search.shape(choice), search.fit(choice).coefficients)
    if choice.full.sum() > 1:
        shape = replace(shape, surplus=(int(np.flatnonzero(choice.full)[-1]), search.straying()))
    design = Design(shape, whole.points)
    columns = design.columns[search.used]

    @functools.cache
    def regression(noise: Noise) -> Regression:
        return Regression(columns, series.loss, series.covariance(noise))

    def solved(noise: Noise, scales: Floats, odds: float) -> tuple[float, Solution, Noise, Floats]:
        found = regression(noise).solve(scales)
        return whole.noise_log_prior(noise) + odds + found.log_evidence, found, noise, scales

    def ranked(noise: Noise, hypotheses: list[tuple[Floats, float]]) -> list[tuple[Floats, float]]:
        odds = np.array([solved(noise, *each)[0] for each in hypotheses])
        return [hypotheses[at] for at in np.argsort(-odds) if odds[at] > odds.max() - NEGLIGIBLE]

    def varied(scales: Floats, options: list[tuple[Sizes, float]]) -> list[tuple[Floats, float]]:
        return [(resized(scales, design.terms, sizes), odds) for sizes, odds in options]

    # A recovery that clears the wander gives a clean reading of the level, the newest one too.
    likeliest = priors.scales(design.terms, **{"surplus": 0.0} if search.noise.cleared else {})
    trend_priors = priors.trends(whole.span_h, choice.turns_h)
    stretches = priors.stretches() if choice.recovers else [({}, 0.0)]
    for options in (stretches, trend_priors):
        trends = ranked(search.noise, varied(likeliest, options))
        likeliest = trends[0][0]

    @functools.cache
    def score(noise: Noise) -> float:
        if np.isinf(whole.noise_log_prior(noise)):
            return -np.inf
        return float(logsumexp([solved(noise, *each)[0] for each in trends[:GUIDES]]))

    noises = [n for n in climb(score, search.noise, (1,))[:NOISE_MODELS] if np.isfinite(score(n))]
    trends = ranked(noises[0], varied(likeliest, trend_priors))
    each_stretch = [(s, odds + more) for t, odds in trends for s, more in varied(t, stretches)]
    # What looks like a shift at a stop may be no more than recoveries that differ.
    stops_h = {Shift.at(hours).onset_h for hours in whole.stops.operating_h}
    if at_stops := [shift for shift in choice.shifts if shift.onset_h in stops_h]:
        kept = np.ones(len(design.terms))
        kept[design.terms == "shifts"] = [shift not in at_stops for shift in choice.shifts]
        saved = sum(search.shift_log_priors[shift] for shift in at_stops)
        each_stretch += [(kept * scales, odds - saved) for scales, odds in each_stretch]
    hypotheses = ranked(noises[0], each_stretch)[:MOST_PRIORS]
    mixture = [solved(noise, *each) for noise, each in itertools.product(noises, hypotheses)]

    weights = softmax([each[0] for each in mixture])
    pairs = np.diff(np.round(np.cumsum(weights) * DRAWS / 2), prepend=0).astype(int)
    chosen = [(each[1], count) for each, count in zip(mixture, pairs, strict=True) if count]
    means = np.repeat(np.array([each.mean for each, _ in chosen]).T, pairs[pairs > 0], axis=1)
    departures = FOR_SEARCHING * np.hstack([each.departures(count, rng) for each, count in chosen])
    _, best, noise, likeliest = mixture[int(weights.argmax())]
    scales = np.sqrt(weights @ np.square([each[3] for each in mixture]))
    if doubts := series.doubts.shape[1]:
        response = best.times_root(regression(noise).pull(best, series.doubts))
        departures += response @ rng.standard_normal((doubts, DRAWS // 2))
    wander = series.lasting_wander(noise, columns @ means.mean(axis=1))
    wander = np.interp(whole.points.hours, series.points.hours, wander)
    draws = np.hstack([means + departures, means - departures])
    sizes, likely = (dict(zip(design.terms.tolist(), s, strict=True)) for s in (scales, likeliest))
    sizing = sizes, likely, scales[design.terms == "shifts"]
    return Fit(whole, search.used, choice, shape, design, draws, *sizing, noise, best.noise, wander)
