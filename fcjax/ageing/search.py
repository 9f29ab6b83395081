"""Chooses the model's shape and its noise by their evidence, and sets transient dips aside.

Each step takes a `Reading` of the record to a better one. While the search lasts, a line with a
few bends stands in for the prior's paths, since it costs far less.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from fcjax.ageing.choices import (
    Choice,
    groups_between,
    possible_recoveries,
    separable_starts,
    shape_of,
    spacing_h,
)
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.series import MIN_POINTS, LossSeries
from fcjax.ageing.shifts import best_shift, best_turn_h
from fcjax.ageing.transients import dips, sound_points
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import Noise, Regression, Solution, climb
from fcjax.blocks.robust import robust_sd
from fcjax.data.loss_terms import Design, Shape, Shift
from fcjax.data.stops import TRIP_LENGTH, on_schedule

YOUNG_H = 120.0  # a stack that has gained over so short a test is most likely still breaking in
LARGE_WANDER = 1 / 3  # of a recovery's gain. More is likely to be a state that recoveries clear
MANY_GAINS = 4  # in a log that shows no stops, so many gains are a schedule of recoveries
# Real stacks stray further than the noise model says. A shift must be this many times what else
# is left, over so many hours. A smaller one is left to the drift, which widens the interval.
STANDS_OUT, STRAYING_H = 8.0, 50.0
MOST_SHIFTS, MOST_DOUBTED, MOST_MASKED = 12, 12, 2
# The log evidence that a new shift or turn needs, before the dips are known and after; and that a
# known shift needs to take another form.
EVIDENCE_AT_FIRST, EVIDENCE, EVIDENCE_FOR_A_FORM = 60.0, 12.0, 3.0
# An event inflates the noise that is fitted without it, so this share earns it a full trial.
WORTH_A_TRIAL = 1 / 3


class Candidate(NamedTuple):
    design: Design
    regression: Regression
    solution: Solution

    @property
    def coefficients(self) -> dict[str, Floats]:
        return self.design.by_term(self.solution.mean, ("reversible", "break_in"))


@dataclass(frozen=True, eq=False)
class Reading:
    """One reading of a record: what happened in it, its noise, and the points that count."""

    whole: LossSeries
    priors: AgeingPriors
    choice: Choice
    noise: Noise
    sound: np.ndarray  # [points] False for the warm-up and spikes
    used: np.ndarray  # and for dips too
    shift_log_priors: Mapping[Shift, float] = field(default_factory=dict)

    @functools.cached_property
    def series(self) -> LossSeries:
        return self.whole.only(self.used)

    @functools.cached_property
    def starts(self) -> Floats | None:
        return separable_starts(self.whole)

    def choosing(self, **changes: Any) -> "Reading":
        return replace(self, choice=self.choice._replace(**changes))

    def with_shifts(self, more: Mapping[Shift, float]) -> "Reading":
        """`more` gives the logarithm of each one's prior chance."""
        shifted = self.choosing(shifts=tuple(dict.fromkeys([*self.choice.shifts, *more])))
        return replace(shifted, shift_log_priors={**self.shift_log_priors, **more})

    @property
    def shifts_log_prior(self) -> float:
        return sum(self.shift_log_priors[shift] for shift in self.choice.shifts)

    def shape(self, choice: Choice) -> Shape:
        return shape_of(self.whole, choice, self.starts)

    def fit(
        self,
        choice: Choice,
        noise: Noise | None = None,
        design: Design | None = None,
        **sizes: float,
    ) -> Candidate:
        series = self.series
        design = design or Design(self.shape(choice), series.points)
        regression = Regression(design.columns, series.loss, series.covariance(noise or self.noise))
        scales = self.priors.scales(design.terms, **sizes)
        return Candidate(design, regression, regression.solve(scales))

    def with_best_noise(self, *strides: int, **sizes: float) -> tuple[float, "Reading"]:
        """The log evidence under the best noise model near this one, and the reading with it."""
        design = Design(self.shape(self.choice), self.series.points)

        @functools.cache
        def score(noise: Noise) -> float:
            if np.isinf(prior := self.whole.noise_log_prior(noise)):
                return prior
            return prior + self.fit(self.choice, noise, design, **sizes).solution.log_evidence

        best = climb(score, self.noise, strides or (2,))[0]
        return score(best), replace(self, noise=best)

    def evidence(self, choice: Choice, severity: Floats | None = None) -> float:
        """Minus infinity where a break-in would be a loss, or a reversible loss a gain."""
        design = Design(self.shape(choice), self.series.points)
        if severity is not None:
            design.add("severity", severity)
        trial = self.fit(choice, design=design)
        if choice.break_in_h and trial.coefficients["break_in"][0] <= 0:
            return -np.inf
        if choice.settles and design.of("reversible")[-1] @ trial.solution.mean <= 0:
            return -np.inf
        return trial.solution.log_evidence

    def best_of(self, options: list[tuple[Choice, float]], uneven: bool = False) -> "Reading":
        """Each option has its log prior odds. `uneven` lets each stretch build up its own loss."""
        if len(options) > 1:
            severity = self.severity() if uneven else None
            options = [max(options, key=lambda each: self.evidence(each[0], severity) + each[1])]
        return replace(self, choice=options[0][0])

    def severity(self) -> Floats:
        """Columns that scale the reversible loss of each stretch between recoveries."""
        design, _, solution = self.fit(self.choice)
        groups = groups_between(self.whole, self.whole.stops.recovery)[self.series.points.stretch]
        return (design.of("reversible") @ solution.mean)[:, None] * groups

    def residuals(self) -> Floats:
        """At every point, used or not."""
        columns = Design(self.shape(self.choice), self.whole.points).columns
        return self.whole.loss - columns @ self.fit(self.choice).solution.mean

    def straying(self) -> float:
        """How far the level strays from the model for days at a time, dips and all."""
        width = max(round(STRAYING_H / self.whole.gap_h), 1)
        return float(uniform_filter1d(self.residuals()[self.sound], width).std())


def _without_dips(now: Reading) -> Reading:
    return replace(now, used=now.sound & ~dips(now.whole, now.residuals()))


def _choose_noise(now: Reading) -> Reading:
    evidence, now = replace(now, noise=now.noise._replace(cleared=False)).with_best_noise()
    stops = now.whole.stops
    if stops.recovery.sum() < 2:
        return now
    wander = now.whole.scale * robust_sd(now.residuals())
    if wander <= LARGE_WANDER * np.median(stops.gain[stops.recovery]):
        return now
    other, cleared = replace(now, noise=now.noise._replace(cleared=True)).with_best_noise(4, 2)
    return cleared if other + now.priors.log_odds["cleared_wander"] > evidence else now


def _choose_recoveries(now: Reading) -> Reading:
    options = [
        (now.choice._replace(full=each.full, kept=each.kept), odds)
        for each, odds in possible_recoveries(now.whole, now.priors)
    ]
    now = now.best_of(options, uneven=True)
    # A rest as long as the full ones that seems to have given back less may hide a loss.
    stops, full, priors = now.whole.stops, now.choice.full, now.priors
    masked = ~full & (stops.length_h > TRIP_LENGTH * stops.length_h[full].min(initial=np.inf))
    if not 0 < masked.sum() <= MOST_MASKED:
        return now
    odds = float(np.log(priors.shifts_per_record * priors.shift_forms["at_a_stop"] / len(full)))
    hiding = now.with_shifts({Shift.at(hours): odds for hours in stops.operating_h[masked]})
    hiding = hiding.choosing(
        full=full | masked, kept=1.0 if all(full | masked) else now.choice.kept
    )
    return hiding.best_of([(now.choice, 0.0), (hiding.choice, odds * masked.sum())])


def _choose_shape(now: Reading) -> Reading:
    """The recoveries, and how the record begins: between two, with a break-in, or settling."""
    now = _choose_recoveries(now)
    series, odds = now.whole, now.priors.log_odds
    plain = now.choice._replace(run_before_h=0.0, break_in_h=None, settles=False)
    beginnings = [(plain, 0.0)]
    if plain.full.any():
        earlier = spacing_h(series, plain) * np.array([0.1, 0.3, 0.7])
        beginnings += [(plain._replace(run_before_h=h), odds["earlier_run"]) for h in earlier]
    elif series.is_output and not series.in_a_cycle and series.span_h > 8 * series.gap_h:
        beginnings.append((plain._replace(settles=True), odds["settling"]))
    reach_h, for_break_in = (1.5 * series.gap_h, series.span_h / 4), odds["break_in"]
    first, *_, last = (np.median(part) for part in np.array_split(series.loss, 4))
    if series.is_output and series.span_h < YOUNG_H and first > last + 1:
        reach_h, for_break_in = (series.span_h / 3, series.span_h), -odds["break_in"]
    constants = np.geomspace(*reach_h, 9)
    now = now.best_of(
        beginnings + [(plain._replace(break_in_h=h), for_break_in) for h in constants]
    )
    if not (found_h := now.choice.break_in_h):
        return now
    finer = found_h * (constants[1] / constants[0]) ** np.linspace(-0.75, 0.75, 7)
    return now.best_of([(plain._replace(break_in_h=h), 0.0) for h in finer])


def _recovery_or_shift(now: Reading, stop: int) -> Reading:
    """Reversible loss builds up anew after a recovery, and not after a shift."""
    priors, stops, full = now.priors, now.whole.stops, np.delete(now.choice.full, stop)
    anywhere = np.log(priors.shifts_per_record * priors.shift_forms["stays"] / len(now.whole))
    shift = {Shift.at(stops.operating_h[stop]): anywhere}
    other = replace(now, whole=now.whole.without_stop(stop)).choosing(full=full, run_before_h=0.0)
    other = other.with_shifts(shift)
    if not full.any():  # the first fall may be reversible loss all the same
        other = other.best_of([(other.choice._replace(settles=s), 0.0) for s in (False, True)])
    neither = other.choosing(shifts=now.choice.shifts)
    ours, theirs = now.severity(), neither.severity()
    rival = max(
        now.evidence(now.choice, ours),
        now.evidence(now.with_shifts(shift).choice, ours) + anywhere,
        neither.evidence(neither.choice, theirs),
    )
    # A bench that logs its rests would have logged this one too.
    if np.isnan(stops.length_h).all() and len(stops.rows) >= MANY_GAINS:
        rival -= priors.log_odds["one_shift_among_gains"]
    design, _, solution = now.fit(now.choice)
    if np.less(*design.of("ageing")[[-1, 0]] @ solution.mean):
        rival += priors.log_odds["improving"]
    return other if other.evidence(other.choice, theirs) > rival else now


def _doubt_recoveries(now: Reading, doubted_h: Floats) -> Reading:
    """Judges the largest gains, the latest first, until none more turns out to be a shift."""
    stops = now.whole.stops
    doubted = np.flatnonzero(np.isin(stops.operating_h, doubted_h))
    for stop in np.sort(doubted[np.argsort(-stops.gain[doubted])[:MOST_DOUBTED]])[::-1]:
        now = _recovery_or_shift(now, stop)
    return now if now.whole.stops is stops else _doubt_recoveries(now, doubted_h)


def _add_shifts(now: Reading, sudden: bool = False, most: int = MOST_SHIFTS) -> Reading:
    room = min(MOST_SHIFTS, len(now.whole) // MIN_POINTS) - len(now.choice.shifts)
    for _ in range(min(most, room)):
        found = best_shift(now.series, *now.fit(now.choice)[1:], now.priors, now.choice, sudden)
        if not found:
            break
        shift, log_prior, promise = found
        is_known = any(shift.onset_h == other.onset_h for other in now.choice.shifts)
        needed = EVIDENCE_AT_FIRST if sudden else EVIDENCE_FOR_A_FORM if is_known else EVIDENCE
        if promise < WORTH_A_TRIAL * needed:
            break
        evidence, shifted = now.with_shifts({shift: log_prior}).with_best_noise()
        if evidence - now.with_best_noise()[0] < max(needed, -log_prior):
            break
        now = shifted
    return now


def _review_shifts(now: Reading) -> Reading:
    """Seeks each shift again, since it was chosen before the later ones and the dips were known."""
    lay_ups = list(map(Shift.at, now.whole.lay_ups_h))
    for shift in (shift for shift in now.choice.shifts if shift not in lay_ups):
        others = tuple(other for other in now.choice.shifts if other != shift)
        again = _add_shifts(now.choosing(shifts=others), most=1)
        now = max(again, now, key=lambda each: each.evidence(each.choice) + each.shifts_log_prior)
    return _add_shifts(now)


def _add_turn(now: Reading) -> Reading:
    """Bends cannot follow a sharp corner, so a shift may have stood in for it."""
    options = []
    for shifts in dict.fromkeys([now.choice.shifts, ()]) if now.whole.is_output else ():
        _, regression, solution = now.fit(now.choice._replace(shifts=shifts), bends=0.0)
        if (turn_h := best_turn_h(now.series, regression, solution)) is not None:
            option = now.choosing(shifts=shifts, turns_h=(turn_h,))
            gain = now.fit(option.choice, bends=0.0).solution.log_evidence - solution.log_evidence
            if gain > WORTH_A_TRIAL * EVIDENCE:
                options.append(option)

    def scored(option: Reading, **sizes: float) -> tuple[float, Reading]:
        evidence, option = option.with_best_noise(**sizes)
        return evidence + option.shifts_log_prior, option

    if not options:
        return now
    evidence, turned = max((scored(each, bends=0.0) for each in options), key=lambda at: at[0])
    rival = max(scored(now, bends=0.0)[0] + EVIDENCE, scored(now)[0])
    return _without_dips(turned) if evidence > rival else now


def _drop_faint_shifts(now: Reading) -> Reading:
    found, hours = now.choice.shifts, now.whole.points.hours
    while shifts := now.choice.shifts:
        design, _, solution = now.fit(now.choice)
        sizes = solution.mean[design.terms == "shifts"]
        sizes = np.abs(sizes) * [shift.column(hours).max() for shift in shifts]
        if sizes.min() > STANDS_OUT * now.straying():
            break
        now = now.choosing(shifts=(*shifts[: sizes.argmin()], *shifts[sizes.argmin() + 1 :]))
    return now if shifts == found else _choose_shape(_choose_noise(_without_dips(now)))


def _search(series: LossSeries, priors: AgeingPriors, doubted_h: Floats) -> Reading:
    sound, (first, _) = sound_points(series), next(possible_recoveries(series, priors))
    now = Reading(series, priors, first, Noise(2, 0), sound, sound)
    _, now = now.with_shifts({Shift.at(h): 0.0 for h in series.lay_ups_h}).with_best_noise(4, 2)
    if len(series) < MIN_POINTS:
        return now
    now = _doubt_recoveries(_choose_shape(now).with_best_noise()[1], doubted_h)
    now = _choose_noise(_without_dips(_add_shifts(now, sudden=True)))
    now = _without_dips(_choose_shape(_add_shifts(now)))
    return _drop_faint_shifts(_add_turn(_review_shifts(now)))


def searched(series: LossSeries, priors: AgeingPriors, given: bool) -> Reading:
    """Unless the recoveries were `given`, one with no stop and out of turn may be a shift."""
    stops = series.stops
    doubted_h = stops.operating_h[np.isnan(stops.length_h) & ~on_schedule(stops) & (not given)]
    found = _search(series, priors, doubted_h)
    # One that does not stand out as a shift is a recovery after all.
    onsets_h = np.array([shift.onset_h for shift in found.choice.shifts])
    shifted = (np.abs(doubted_h[:, None] - onsets_h) < 3 * series.gap_h).any(axis=1)
    if np.isin(doubted_h[~shifted], found.whole.stops.operating_h).all():
        return found
    return _search(series, priors, doubted_h[shifted])
