"""One model of a test: the target is ageing, plus what the load and the conditions add to it.

    value / level = ageing(t) + reversible(time since a rest) + load(u, t) + Σ sensitivity · x + e

where u is the logarithm of the load over the reference, x a condition less its reference, and e
wanders. Only the load's and the conditions' terms are taken out of the record. The others are
there so that ageing and recovery are not mistaken for them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.health.conditions import Condition, Normal
from fcjax.data.health.reweighting import Weighted, innovations, scatter_of, weigh
from fcjax.data.health.sensitivity import from_wander, most_noise
from fcjax.data.health.terms import (
    LOAD,
    LOAD_STEP,
    Course,
    Effect,
    strongest_patterns,
    terms_of,
)
from fcjax.data.record import Record
from fcjax.data.recoveries import detect_recoveries

_MAX_FITTED_ROWS = 10_000
_STOP_JUMP, _LOAD_JUMP = 0.006, 0.001  # first guesses, as shares of the voltage
_MIN_AGEING = 0.005  # per 1,000 h; sets the least doubt about another load's rate
_NEVER_SURER = 0.03  # a sensitivity changes with age and load by at least this share
_MIN_GAIN = 0.002  # as a share of the voltage
_PHASE_H, _MAX_PHASES = 24.0, 4
_MIN_LOG_ODDS = 3.0
_FEWEST_DAYS = 30


class Correction(NamedTuple):
    effect: Floats  # [rows] as shares of the usual level
    doubts: dict[str, Floats]  # likewise
    sensitivities: dict[str, Normal]  # to LOAD and the conditions


class _Fit(NamedTuple):
    terms: list[Effect]
    mean: Floats
    covariance: Floats
    residual: Floats
    arma: tuple[float, float]


def fit_correction(
    test: Course, conditions: Sequence[Condition], now: NDArray[np.bool_]
) -> Correction:
    """What the load and the conditions add to each row, beside those of the rows `now`."""
    rows = np.flatnonzero(test.fitted)
    rows = rows[:: -(-len(rows) // _MAX_FITTED_ROWS)]
    fit = _fit(test, conditions, rows, now)
    if test.cycle.size:
        return _correction(_by_day(fit, test.values[rows], test.days[rows]), test.fitted)
    # Not every recovery follows a logged rest, and one that is missed would tilt the phases.
    if len(found := _open_recoveries(test, fit, rows)):
        test = test.with_rests(rows[found])
        fit = _fit(test, conditions, rows, now)
    # A change of load or conditions hides a recovery's jump, but not the loss that builds up anew.
    changes = rows[_long_phases(test, fit, rows)[-_MAX_PHASES:]]
    counted = ~_stopped(test.with_rests(changes), rows)[1:]
    masked = np.zeros(len(changes), bool)
    for flipped in [~masked] * (len(changes) > 1) + list(np.eye(len(changes), dtype=bool)):
        other = _fit(test.with_rests(changes[masked ^ flipped]), conditions, rows, now)
        if _log_odds(other, fit, counted) > _MIN_LOG_ODDS:
            masked, fit = masked ^ flipped, other
    return _correction(fit, test.fitted)


def _fit(
    test: Course, conditions: Sequence[Condition], rows: NDArray[np.intp], now: NDArray[np.bool_]
) -> _Fit:
    terms = terms_of(test, conditions, rows, now)
    breaks = [
        (_stopped(test, rows), _STOP_JUMP * test.gain.size),
        (_load_stepped(test, rows), _LOAD_JUMP * test.gain.size),
    ]
    design, values = np.stack([term.fit for term in terms], axis=1), test.values[rows]
    mean, sd = np.array([term.prior for term in terms]).T
    weighted = weigh(design, values, mean, sd, breaks)
    found = _posterior(terms, weighted, {c.name: c.noise for c in (test.load, *conditions)})
    return _Fit(terms, *found, values - design @ found[0], weighted.arma)


def _by_day(fit: _Fit, values: Floats, days: Floats) -> _Fit:
    """Fits the days' means again. Weather and routes change by the day, and hours say less of them.

    What only shows within a day keeps the effect that the hours gave it.
    """
    if len(np.unique(days)) < _FEWEST_DAYS:
        return fit
    design = np.stack([term.fit for term in fit.terms], axis=1)
    hourly = np.array([term.role == "hourly" for term in fit.terms])
    table = np.column_stack([design[:, ~hourly], values - design[:, hourly] @ fit.mean[hourly]])
    table = pd.DataFrame(table).groupby(days).mean().to_numpy()
    prior = np.array([term.prior for term in fit.terms])[~hourly].T
    mean, covariance = fit.mean.copy(), np.diag(np.diag(fit.covariance))
    found = weigh(table[:, :-1], table[:, -1], *prior, []).posterior(*prior)  # type: ignore[call-arg]
    mean[~hourly], covariance[np.ix_(~hourly, ~hourly)] = found
    return fit._replace(mean=mean, covariance=covariance)


def _stopped(test: Course, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.diff((test.starts + np.cumsum(test.rested))[rows], prepend=0) > 0


def _load_stepped(test: Course, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.abs(np.diff(test.load.scaled[rows], prepend=test.load.scaled[rows[0]])) > LOAD_STEP


def _open_recoveries(test: Course, fit: _Fit, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Those that the residuals show, with no stop or load step to account for them."""
    health = test.sign * fit.residual
    at = detect_recoveries(Record.from_values(health)).astype(int)
    at = at[health[at] - health[at - 1] > _MIN_GAIN * test.gain.size]
    return at[~(_stopped(test, rows) | _load_stepped(test, rows))[at]]


def _long_phases(test: Course, fit: _Fit, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where the load or a condition stepped, long after a rest, and then stayed."""
    changed = _load_stepped(test, rows)
    for term in fit.terms:
        if term.role == "jumps" and term.owner != LOAD:
            changed |= np.diff(term.fit, prepend=0) != 0
    at, hours = np.flatnonzero(changed), test.hours[rows]
    stayed = np.diff(hours[at], append=hours[-1]) >= _PHASE_H
    since_rest_h = hours - test.shape.began_h[test.points.stretch[rows]]
    return at[stayed & (since_rest_h[at] >= _PHASE_H)]


def _log_odds(one: _Fit, other: _Fit, counted: NDArray[np.bool_]) -> float:
    both = [innovations(f.residual - f.residual[0], f.arma)[1:][counted] for f in (one, other)]
    scatters = [scatter_of(errors - np.median(errors)) for errors in both]
    return float(counted.sum() * np.log(scatters[1] / scatters[0]))


def _posterior(
    terms: list[Effect], weighted: Weighted, noises: dict[str, float]
) -> tuple[Floats, Floats]:
    """Fits twice: the first fit's wander and ageing give the second its priors."""
    mean, sd = np.array([term.prior for term in terms]).T
    first, covariance = weighted.posterior(mean, sd)
    for at, term in enumerate(terms):
        if term.role == "wander":
            apparent = _without_prior(first[at], covariance[at, at], term.prior)
            share = most_noise(term.fit, noises[term.owner], weighted.arma)
            if not any(other.role == "ageing" and other.owner == term.owner for other in terms):
                mean[at - 1], sd[at - 1] = from_wander(terms[at - 1].prior, apparent, share)
        elif term.role == "ageing":
            ageing = max(np.hypot(first[at], np.sqrt(covariance[at, at]) / 2), _MIN_AGEING)
            sd[[other.role == "tilt" for other in terms]] *= min(ageing / term.prior.sd, 1.0)
    return weighted.posterior(mean, sd)


def _without_prior(mean: float, variance: float, prior: Normal) -> Normal:
    precision = 1 / variance
    own = max(precision - prior.sd**-2, 1e-6 * precision)
    return Normal((precision * mean - prior.mean / prior.sd**2) / own, own**-0.5)


def _correction(fit: _Fit, fitted: NDArray[np.bool_]) -> Correction:
    terms, mean, covariance, *_ = fit
    effect, sensitivities = np.zeros(len(fitted)), {}
    doubts: dict[str, Floats] = {}
    for at, term in enumerate(terms):
        if term.taken is not None:
            effect += mean[at] * term.taken
    shape = [at for at, t in enumerate(terms) if t.owner == LOAD and t.taken is not None]
    if varied := any(term.role == "ageing" for term in terms):
        taken = np.array([terms[at].taken for at in shape]).T
        doubts |= strongest_patterns(taken, covariance[np.ix_(shape, shape)], fitted)
    for at, term in enumerate(terms):
        if term.role == "whole":
            sensitivities[term.owner] = Normal(mean[at], float(np.sqrt(covariance[at, at])))
        if term.role == "jumps" and term.taken is not None and not (varied and at in shape):
            sd = float(np.hypot(np.sqrt(covariance[at, at]), _NEVER_SURER * mean[at]))
            doubts[term.owner], sensitivities[term.owner] = sd * term.taken, Normal(mean[at], sd)
    return Correction(effect, doubts, sensitivities)
