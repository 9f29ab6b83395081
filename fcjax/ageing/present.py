"""Where the stack stands now, and on which path: the prior's paths, weighed by the record."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from fcjax.ageing.paths import DRAWS, LINE, PathDraws, drawn_evenly, on_past, past_losses
from fcjax.ageing.posterior import Fit
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.series import MIN_POINTS
from fcjax.ageing.solver import Noise, Regression, Solution
from fcjax.ageing.terms import Design, Shape
from fcjax.record import Floats

PRESENT_SHARE = 0.25  # the present rate is that of this newest share of the record
KNOTS = 9  # at which the rate may depart from a path's
FEW_POINTS = 100  # with fewer, what looks like noise may be the path's own bend
WHITE = Noise(-1, -8)
FIRST_LOOK, MOST_MODELS = 1024, 6  # paths on which the models are ranked; and those that go on
FAINT_LOSS = 0.5  # over the record, in its standard deviations
SAME_RATE, SHOWN = 0.05, (0.4, 0.75)  # a share of the rate; and the chance of a larger change
LEAST_SHARE = 0.25  # of its path's rate, that a draw keeps: a pause is not the end of ageing


class Present(NamedTuple):
    """Joint draws, on the last axis, in the units of the series."""

    shape: Shape
    coefficients: Floats  # of that shape's terms, with the path in place of the slope
    path_now: Floats
    wander: Floats  # what lasts of the newest residual about all those
    rate: Floats  # without the starts
    paths: PathDraws


class _Model(NamedTuple):
    log_prior: float
    noise: Noise
    regression: Regression
    solution: Solution
    spread: float


def present_of(
    fit: Fit, priors: AgeingPriors, offset_h: float, rng: np.random.Generator
) -> Present:
    """`offset_h` are the hours that the stack had run before its record."""
    series, shape = fit.series.only(fit.used), replace(fit.shape, bends=KNOTS)
    design, age_h = Design(shape, series.points), offset_h + series.end_h
    terms, ages = len(design.terms), (offset_h + series.points.hours) / age_h
    design.add("doubts", series.doubts)
    on_grid = on_past(ages)
    design.add("paths", on_grid)
    knots = design.terms == "paths"
    paths = past_losses() / ((on_grid[-1] - on_grid[0]) @ past_losses())
    few, steady = len(series) < FEW_POINTS, priors.steady * series.is_output
    trust = priors.trust if len(series) >= MIN_POINTS else 1.0

    def weigh(model: _Model, paths: Floats) -> tuple[Floats, Floats, Floats]:
        """Each path's log evidence, and the mean and standard deviation of its size."""
        left = model.regression.left_of(model.solution, knots) / model.spread**2
        precision = np.maximum(np.einsum("kp,kp->p", paths, left[:-1, :-1] @ paths), 1e-9)
        size = left[-1, :-1] @ paths / precision
        evidence = model.regression.log_likelihood(model.solution, model.spread)
        evidence += (size**2 * precision - np.log(precision)) / 2
        chances = np.where(np.arange(len(size)) == LINE, steady, 0) + (1 - steady) / len(size)
        return model.log_prior + np.log(chances) + trust * evidence, size, precision**-0.5

    models = []
    spreads = np.geomspace(0.002, 0.7, 9) if few else [fit.spread]
    drifts = priors.drifts if shape.drift and series.is_output else {0.0: 1.0}
    changes = priors.changed if len(series.changes_h) else {0.0: 1.0}
    turns = priors.turns(shape.turns_h)
    fitted: dict[str, Floats | float] = {
        **fit.sizes,
        "shifts": fit.shift_sizes,
        "slope": 0.0,
        "paths": 0.0,
        "doubts": 1.0,
        "surplus": 2 * priors.size_of("surplus"),
    }
    for noise in {fit.noise, WHITE if few else fit.noise}:
        regression = Regression(design.columns, series.loss, series.covariance(noise))
        for spread, bends, drift, change, turn in itertools.product(
            spreads, priors.off_path, drifts, changes, turns
        ):
            sizes = {"bends": bends, "drift": drift, "change_rates": change, "turns": turn}
            scales = priors.scales(design.terms, **fitted | sizes)
            prior = np.log(priors.off_path[bends] * drifts[drift] * changes[change] * turns[turn])
            solution = regression.solve(scales, spread)
            models.append(_Model(prior, noise, regression, solution, spread))
    odds = np.array([logsumexp(weigh(model, paths[:, :FIRST_LOOK])[0]) for model in models])
    models = [models[at] for at in np.argsort(-odds)[:MOST_MODELS] if odds[at] > odds.max() - 6]
    evidence, means, deviations = np.stack([weigh(model, paths) for model in models], axis=1)

    which, index = drawn_evenly(paths, evidence, rng)
    size = means[which, index] + deviations[which, index] * rng.standard_normal(DRAWS)
    loss, coefficients = size * paths[:, index], np.empty((len(design.terms), DRAWS))
    wander = np.empty(DRAWS)
    for number, (_, noise, regression, solution, spread) in enumerate(models):
        own = which == number
        moved = spread / np.sqrt(trust) * rng.standard_normal(coefficients.shape)[:, own]
        moved -= regression.pull(solution, on_grid) @ loss[:, own]
        coefficients[:, own] = solution.mean[:, None] + solution.times_root(moved)
        if own.any():  # the first fit's wander would count the path's bend a second time
            level = design.columns @ coefficients[:, own].mean(1) + on_grid @ loss[:, own].mean(1)
            wander[own] = series.lasting_wander(noise, level)[-1]

    # A sudden change of rate, found or made on purpose, holds in full from then on.
    turned = np.isin(design.terms[:terms], ("turns", "change_rates"))
    turn = coefficients[:terms][turned].sum(axis=0) / shape.span_h

    def rates_over(share: float) -> tuple[Floats, Floats]:
        """The path's own over that newest share of the record, and with the departures from it."""
        hours = series.end_h - np.array([share * series.span_h, 0])
        then = on_past((offset_h + hours[0]) / age_h)
        own = (loss[-1] - then @ loss) / np.ptp(hours) + turn
        bent = np.diff(Design(shape, series.at(hours)).of("ageing"), axis=0)[0] / np.ptp(hours)
        return own, own + (bent * ~turned) @ coefficients[:terms]

    (own, rate), since = rates_over(PRESENT_SHARE), 1 - PRESENT_SHARE * series.span_h / age_h
    if steady:  # the whole record gives the rate, as far as its newest part shows no other
        whole = rates_over(1.0)[1]
        moved = max(np.mean(way * (rate - whole) > SAME_RATE * np.abs(whole)) for way in (1, -1))
        rate = whole + np.interp(moved, SHOWN, (0, 1)) * (rate - whole)
    rate = np.where(own > 0, np.maximum(rate, LEAST_SHARE * own), rate)
    share = np.divide(own, rate, out=np.ones(DRAWS), where=own * rate > 0).clip(max=1 / LEAST_SHARE)
    # A loss that is lost in the scatter, or in its own error, shows no shape, and starts no knee.
    faint = max(FAINT_LOSS, 2 * size.std())
    index[rng.uniform(size=DRAWS) > size**4 / (size**4 + faint**4)] = LINE
    drawn = PathDraws(index, share, age_h, since)
    return Present(shape, coefficients[:terms], loss[-1], wander, rate, drawn)
