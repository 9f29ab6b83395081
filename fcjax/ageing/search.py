"""Chooses the model's shape and its noise by their evidence, and sets transient dips aside.

Each step takes a `Hypothesis` about the record to a better one. While the search lasts, a line with
a few bends stands in for the prior's paths, since it costs far less.
"""

from dataclasses import replace

import numpy as np

from fcjax.ageing.choices import Hypothesis, likeliest, spacing_h
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.recoveries import (
    choose_full_recoveries,
    judge_suspects,
    possible_recoveries,
    suspect_recoveries_h,
)
from fcjax.ageing.series import MIN_POINTS, LossSeries, settled_points
from fcjax.ageing.shifts import add_shifts, add_turn, drop_faint_shifts, review_shifts
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import Noise
from fcjax.blocks.robust import robust_sd
from fcjax.data.loss_terms import Shift

YOUNG_H = 120.0  # a stack that has gained over so short a test is most likely still breaking in
LARGE_WANDER = 1 / 3  # of a recovery's gain. More is likely to be a state that recoveries clear


def best_hypothesis(series: LossSeries, priors: AgeingPriors, given: bool) -> Hypothesis:
    """What most likely happened. Unless the recoveries were `given`, some may become shifts."""
    suspects_h = np.empty(0) if given else suspect_recoveries_h(series.stops)
    found = _search(series, priors, suspects_h)
    # A suspect that did not last as a shift is a recovery after all, and the search starts anew.
    onsets_h = np.array([shift.onset_h for shift in found.choice.shifts])
    shifted = (np.abs(suspects_h[:, None] - onsets_h) < 3 * series.gap_h).any(axis=1)
    if np.isin(suspects_h[~shifted], found.whole.stops.operating_h).all():
        return found
    return _search(series, priors, suspects_h[shifted])


def _search(series: LossSeries, priors: AgeingPriors, suspects_h: Floats) -> Hypothesis:
    """One pass through all steps, in which the recoveries at `suspects_h` may become shifts."""
    first, _ = next(possible_recoveries(series, priors))
    settled = settled_points(series)
    now = Hypothesis(series, priors, first, Noise(2, 0), settled, settled)
    _, now = now.with_shifts({Shift.at(h): 0.0 for h in series.lay_ups_h}).with_best_noise(4, 2)
    if len(series) < MIN_POINTS:
        return now
    now = judge_suspects(_choose_shape(now).with_best_noise()[1], suspects_h)
    now = _choose_noise(add_shifts(now, steps_only=True).without_dips())
    now = _choose_shape(add_shifts(now)).without_dips()
    now = add_turn(review_shifts(now))
    fewer = drop_faint_shifts(now)
    return now if fewer is now else _choose_shape(_choose_noise(fewer.without_dips()))


def _choose_noise(now: Hypothesis) -> Hypothesis:
    """Fits the wander's memory and size. If it is large, also whether recoveries reset it."""
    evidence, now = replace(now, noise=now.noise._replace(resets=False)).with_best_noise()
    stops = now.whole.stops
    if stops.recovery.sum() < 2:
        return now
    wander = now.whole.scale * robust_sd(now.residuals())
    if wander <= LARGE_WANDER * np.median(stops.gain[stops.recovery]):
        return now
    other, cleared = replace(now, noise=now.noise._replace(resets=True)).with_best_noise(4, 2)
    return cleared if other + now.priors.log_odds["cleared_wander"] > evidence else now


def _choose_shape(now: Hypothesis) -> Hypothesis:
    """Chooses the full recoveries, and how the record begins: mid-run, breaking in or settling."""
    now = choose_full_recoveries(now)
    series, odds = now.whole, now.priors.log_odds
    plain = now.choosing(run_before_h=0.0, break_in_h=None, settles=False)
    options = [(plain, 0.0)]
    if plain.choice.full.any():
        earlier = spacing_h(series, plain.choice) * np.array([0.1, 0.3, 0.7])
        options += [(plain.choosing(run_before_h=h), odds["earlier_run"]) for h in earlier]
    elif series.is_output and not series.in_a_cycle and series.span_h > 8 * series.gap_h:
        options.append((plain.choosing(settles=True), odds["settling"]))
    range_h, for_break_in = (1.5 * series.gap_h, series.span_h / 4), odds["break_in"]
    first, *_, last = (np.median(part) for part in np.array_split(series.loss, 4))
    if series.is_output and series.span_h < YOUNG_H and first > last + 1:
        range_h, for_break_in = (series.span_h / 3, series.span_h), -odds["break_in"]
    constants = np.geomspace(*range_h, 9)
    now = likeliest(options + [(plain.choosing(break_in_h=h), for_break_in) for h in constants])
    if not (found_h := now.choice.break_in_h):
        return now
    finer = found_h * (constants[1] / constants[0]) ** np.linspace(-0.75, 0.75, 7)
    return likeliest([(plain.choosing(break_in_h=h), 0.0) for h in finer])
