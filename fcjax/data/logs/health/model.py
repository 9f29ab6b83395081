"""One model of a test: the target is ageing, plus what the load and the conditions add to it.

    value / level = ageing(t) + reversible(time since a rest) + load(u, t) + Σ sensitivity · x + e

where u is the logarithm of the load over the reference, x a condition less its reference, and e
wanders. Only the load's and the conditions' terms are taken out of the record. The others are
there so that ageing and recovery are not mistaken for them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcjax.data.logs.health.conditions import Condition, Normal
from fcjax.data.logs.health.regression import Evidence, Posterior, weigh
from fcjax.data.logs.health.sensitivity import from_wander, jumps_of, most_noise
from fcjax.data.record import Floats

LOAD = "load"
_MAX_FITTED_ROWS = 10_000
LOAD_STEP = 0.02
_STOP_JUMP, _LOAD_JUMP = 0.006, 0.001  # first guesses, as shares of the voltage
_LEVEL_SPACING, _TILT_SPACING = 0.15, 0.4
_MIN_AGEING = 0.005  # per 1,000 h; sets the least doubt about another load's rate
_LOAD_DOUBTS = 3
_NEVER_SURER = 0.03  # a sensitivity changes with age and load by at least this share


class Test(NamedTuple):
    """By row. Each row's terms depend on no later row."""

    values: Floats  # as shares of the usual level
    fitted: NDArray[np.bool_]
    hours: Floats  # under load
    since_rest_h: Floats
    starts: NDArray[np.intp]  # so far
    load: Condition  # whose `scaled` is u
    varied: bool  # whether any fitted row is at another load than the reference
    gain: Normal  # the target's relative change for one of the voltage's
    exponent: float  # at first guess, the rate of ageing goes with this power of the load


class Term(NamedTuple):
    owner: str  # LOAD, a condition's name, or "" for the stack's own ageing
    fit: Floats  # [fitted rows]
    prior: Normal
    taken: Floats | None = None  # [rows] what is taken out of the record, per unit of coefficient
    role: str = ""  # "whole", or its parts "wander" and "jumps"; "ageing" or "tilt"


class Correction(NamedTuple):
    effect: Floats  # [rows] as shares of the usual level
    doubts: dict[str, Floats]  # likewise
    sensitivities: dict[str, Normal]  # to LOAD and the conditions


def fit_correction(
    test: Test, conditions: Sequence[Condition], now: NDArray[np.bool_]
) -> Correction:
    """What the load and the conditions add to each row, beside those of the rows `now`."""
    rows = np.flatnonzero(test.fitted)
    rows = rows[:: -(-len(rows) // _MAX_FITTED_ROWS)]
    terms = _stack_terms(test, rows) + _load_terms(test, rows)
    for condition in conditions:
        away = condition.scaled - np.median(condition.scaled[now])
        terms += _condition_terms(condition, away, rows, test.gain)
    u = test.load.scaled[rows]
    breaks = [
        (np.diff(test.starts[rows], prepend=0) > 0, _STOP_JUMP * test.gain.size),
        (np.abs(np.diff(u, prepend=u[0])) > LOAD_STEP, _LOAD_JUMP * test.gain.size),
    ]
    mean, sd = np.array([term.prior for term in terms]).T
    evidence = weigh(np.stack([t.fit for t in terms], axis=1), test.values[rows], mean, sd, breaks)
    noises = {c.name: c.noise for c in (test.load, *conditions)}
    return _correction(terms, _posterior(terms, evidence, noises), test.fitted)


def _product(one: Normal, other: Normal) -> Normal:
    return Normal(one.mean * other.mean, float(np.hypot(one.mean * other.sd, one.sd * other.size)))


def _reversible(since_h: Floats) -> list[Floats]:
    return [-np.expm1(-since_h / hours) for hours in (5.0, 30.0, 200.0)]


def _stack_terms(test: Test, rows: NDArray[np.intp]) -> list[Term]:
    size, hours = test.gain.size, test.hours[rows]
    shapes = [*_reversible(test.since_rest_h[rows]), np.exp(-hours / 25)]
    return [Term("", shape, Normal(0, 0.02 * size)) for shape in shapes]


def _load_terms(test: Test, rows: NDArray[np.intp]) -> list[Term]:
    u, size, load = test.load.scaled, test.gain.size, test.load
    t = (test.hours - test.hours[rows[-1]]) / 1000
    trend = Normal(0, size * max(0.1, 0.1 / -t[rows[0]]))
    if not test.varied:
        ageing = Term("", t[rows], trend)
        return [ageing, *_condition_terms(load, u, rows, test.gain)]
    # Within one hold the load's reading may be only noise, so the shape is fitted to the holds.
    hold = np.cumsum(np.abs(np.diff(u[rows], prepend=u[rows[0]])) > LOAD_STEP)
    held = (np.bincount(hold, u[rows]) / np.bincount(hold))[hold]
    slope, both = _product(test.gain, load.sensitivity), np.concatenate([held, u])
    t_both, since_h = np.append(t[rows], t), np.append(test.since_rest_h[rows], test.since_rest_h)

    def term(shape: Floats, sd: float, role: str = "") -> Term:
        return Term(LOAD, shape[: len(rows)], Normal(0, sd), shape[len(rows) :], role)

    def bumps(spacing: float) -> list[Floats]:
        centres = spacing * np.unique(np.round(np.append(held, 0) / spacing))
        return [
            np.exp(-0.5 * ((both - centre) / spacing) ** 2) - np.exp(-0.5 * (centre / spacing) ** 2)
            for centre in centres
        ]

    faster = np.exp(test.exponent * both)
    return [
        Term(LOAD, (t_both * faster)[: len(rows)], trend, t * (faster[len(rows) :] - 1), "ageing"),
        Term(LOAD, held, slope, u, "jumps"),
        Term(LOAD, u[rows] - held, Normal(slope.mean, 2 * slope.size), None, "wander"),
        term(np.expm1(both) - both, slope.size),
        term(both**2, slope.size / 4),
        *(term(bump, slope.size / 50) for bump in bumps(_LEVEL_SPACING)),
        *(term(shape * both, 0.004 * size) for shape in _reversible(since_h)),
        term(t_both * both, 0.7 * trend.sd, "tilt"),
        *(term(t_both * bump, 0.3 * trend.sd, "tilt") for bump in bumps(_TILT_SPACING)),
    ]


def _condition_terms(
    condition: Condition, away: Floats, rows: NDArray[np.intp], gain: Normal
) -> list[Term]:
    name, prior = condition.name, _product(gain, condition.sensitivity)
    # The stack may answer a step late.
    moved = np.diff(away, prepend=away[0])
    late = Term(name, moved[rows], Normal(0, prior.size), moved)
    if not condition.changed:
        return [Term(name, away[rows], prior, away, "whole"), late]
    jumps = jumps_of(away[rows])
    wander = Term(name, away[rows] - jumps, Normal(0, 10 * prior.size), None, "wander")
    return [Term(name, jumps, prior, away, "jumps"), wander, late]


def _posterior(terms: list[Term], evidence: Evidence, noises: dict[str, float]) -> Posterior:
    """Fits twice: the first fit's wander and ageing give the second its priors."""
    mean, sd = np.array([term.prior for term in terms]).T
    first = evidence.posterior(mean, sd)
    for at, term in enumerate(terms):
        if term.role == "wander":
            apparent = _without_prior(first, at, term.prior)
            share = most_noise(term.fit, noises[term.owner], evidence.arma)
            if not any(other.role == "ageing" and other.owner == term.owner for other in terms):
                mean[at - 1], sd[at - 1] = from_wander(terms[at - 1].prior, apparent, share)
        elif term.role == "ageing":
            ageing = max(
                np.hypot(first.mean[at], np.sqrt(first.covariance[at, at]) / 2), _MIN_AGEING
            )
            sd[[other.role == "tilt" for other in terms]] *= min(ageing / term.prior.sd, 1.0)
    return evidence.posterior(mean, sd)


def _without_prior(posterior: Posterior, at: int, prior: Normal) -> Normal:
    precision = 1 / posterior.covariance[at, at]
    own = max(precision - prior.sd**-2, 1e-6 * precision)
    return Normal((precision * posterior.mean[at] - prior.mean / prior.sd**2) / own, own**-0.5)


def _correction(terms: list[Term], posterior: Posterior, fitted: NDArray[np.bool_]) -> Correction:
    mean, covariance = posterior
    effect, doubts, sensitivities = np.zeros(len(fitted)), {}, {}
    for at, term in enumerate(terms):
        if term.taken is not None:
            effect += mean[at] * term.taken
    shape = [at for at, t in enumerate(terms) if t.owner == LOAD and t.taken is not None]
    if varied := any(term.role == "ageing" for term in terms):
        taken = np.array([terms[at].taken for at in shape]).T
        doubts |= _load_doubts(taken, covariance[np.ix_(shape, shape)], fitted)
    for at, term in enumerate(terms):
        if term.role == "whole":
            sensitivities[term.owner] = Normal(mean[at], float(np.sqrt(covariance[at, at])))
        if term.role == "jumps" and term.taken is not None and not (varied and at in shape):
            sd = float(np.hypot(np.sqrt(covariance[at, at]), _NEVER_SURER * mean[at]))
            doubts[term.owner], sensitivities[term.owner] = sd * term.taken, Normal(mean[at], sd)
    return Correction(effect, doubts, sensitivities)


def _load_doubts(taken: Floats, covariance: Floats, fitted: NDArray[np.bool_]) -> dict[str, Floats]:
    """The few patterns that hold most of what is unknown about the other loads."""
    sizes, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(sizes.clip(0))
    fits = taken[fitted] @ root
    strongest = root @ np.linalg.eigh(fits.T @ fits)[1][:, ::-1][:, :_LOAD_DOUBTS]
    patterns = taken @ strongest
    return {f"other loads {k}": pattern for k, pattern in enumerate(patterns.T, 1)}
