"""Chooses the model's shape and its noise by their evidence, and sets transient dips aside."""

import copy
import functools
from typing import NamedTuple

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
from fcjax.ageing.shifts import AT_A_STOP, STAYS, best_shift
from fcjax.ageing.solver import Noise, Regression, Solution, climb
from fcjax.ageing.stops import TRIP_LENGTH, on_schedule
from fcjax.ageing.terms import Design, Shape, Shift
from fcjax.ageing.transients import dips, sound_points
from fcjax.ageing.turns import best_turn_h
from fcjax.record import Floats
from fcjax.robust import robust_sd

# The logarithms of the prior odds against a log that begins between recoveries, against
# break-in, and for an early fall that settles.
AGAINST_EARLIER_RUN, AGAINST_BREAK_IN, FOR_SETTLING = 4.0, 5.0, 2.0
YOUNG_H = 120.0  # a stack that has gained over so short a test is most likely still breaking in
# Wander beyond this share of a recovery's gain is likely to be a state that recoveries clear.
LARGE_WANDER, FOR_CLEARING = 1 / 3, 3.0
# The log odds against a gain being a shift, where the log shows no stops and many such gains; and
# against a reading of it by which the stack improves.
MANY_GAINS, AGAINST_SHIFT, AGAINST_IMPROVING = 4, 3.0, 5.0
# Real stacks stray further than the noise model says. A shift must be this many times what else
# is left, over so many hours. A smaller one is left to the drift, which widens the interval.
STANDS_OUT, STRAYING_H = 8.0, 50.0
MOST_SHIFTS, MOST_DOUBTED = 12, 12
# The log evidence that a shift needs: before the dips are known, after, and to change the form of
# one that has been found. It hides in the noise that it inflates, so a third of that gets it a
# noise of its own. A turn of the rate needs as much as a shift does once the dips are known.
PLAIN, LIKELY, FOR_ITS_FORM = 60.0, 12.0, 3.0
MOST_MASKED = 2  # recoveries that a loss at the same stop may hide


class Candidate(NamedTuple):
    design: Design
    regression: Regression
    solution: Solution

    @property
    def coefficients(self) -> dict[str, Floats]:
        return self.design.by_term(self.solution.mean, ("reversible", "break_in"))


class ShapeSearch:
    """Takes turns at the noise, the recoveries, the beginning, the shifts and the dips."""

    def __init__(self, series: LossSeries, priors: AgeingPriors, doubted_h: Floats) -> None:
        """`doubted_h` are the recoveries that may be shifts."""
        self.whole, self.priors, self.starts = series, priors, separable_starts(series)
        self.choice = next(possible_recoveries(series))[0]
        self.shift_log_priors: dict[Shift, float] = {}
        self.sound = self.used = sound_points(series)
        self.noise = self._best_noise(self.choice, Noise(2, 0), (4, 2))[1]
        if len(series) < MIN_POINTS:
            return
        self._choose_shape()
        self.noise = self._best_noise(self.choice, self.noise, (2,))[1]
        while self._doubt_recoveries(doubted_h):
            pass
        self._add_shifts(sudden=True)
        self._leave_out_dips()
        self._choose_noise()
        self._add_shifts(sudden=False)
        self._choose_shape()
        self._leave_out_dips()
        self._review_shifts()
        self._add_turn()
        self._drop_faint_shifts()

    @property
    def series(self) -> LossSeries:
        return self.whole.only(self.used)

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

    def _best_noise(
        self, choice: Choice, start: Noise, strides: tuple[int, ...], **sizes: float
    ) -> tuple[float, Noise]:
        design = Design(self.shape(choice), self.series.points)

        @functools.cache
        def score(noise: Noise) -> float:
            if np.isinf(prior := self.whole.noise_log_prior(noise)):
                return prior
            return prior + self.fit(choice, noise, design, **sizes).solution.log_evidence

        best = climb(score, start, strides)[0]
        return score(best), best

    def _choose_noise(self) -> None:
        evidence, self.noise = self._best_noise(
            self.choice, self.noise._replace(cleared=False), (2,)
        )
        stops = self.whole.stops
        if stops.recovery.sum() < 2:
            return
        wander = self.whole.scale * robust_sd(self._left())
        if wander > LARGE_WANDER * np.median(stops.gain[stops.recovery]):
            other, cleared = self._best_noise(
                self.choice, self.noise._replace(cleared=True), (4, 2)
            )
            if other + FOR_CLEARING > evidence:
                self.noise = cleared

    def _score(self, choice: Choice, severity: Floats | None = None) -> float:
        design = Design(self.shape(choice), self.series.points)
        if severity is not None:
            design.add("severity", severity)
        trial = self.fit(choice, design=design)
        if choice.break_in_h and trial.coefficients["break_in"][0] <= 0:
            return -np.inf
        if choice.settles and design.of("reversible")[-1] @ trial.solution.mean <= 0:
            return -np.inf
        return trial.solution.log_evidence

    def _best(self, options: list[tuple[Choice, float]], severity: Floats | None = None) -> Choice:
        if len(options) == 1:
            return options[0][0]
        return max(options, key=lambda option: self._score(option[0], severity) - option[1])[0]

    def _choose_recoveries(self) -> None:
        options = [
            (self.choice._replace(full=each.full, kept=each.kept), cost)
            for each, cost in possible_recoveries(self.whole)
        ]
        self.choice = self._best(options, self._severity() if len(options) > 1 else None)
        # A rest as long as the full ones that seems to have given back less may hide a loss.
        stops, full = self.whole.stops, self.choice.full
        masked = ~full & (stops.length_h > TRIP_LENGTH * stops.length_h[full].min(initial=np.inf))
        if 0 < masked.sum() <= MOST_MASKED:
            losses = [Shift.at(hours) for hours in stops.operating_h[masked]]
            log_prior = float(np.log(self.priors.shifts_per_record * AT_A_STOP / len(full)))
            self.shift_log_priors |= dict.fromkeys(losses, log_prior)
            hiding = self._with(*dict.fromkeys([*self.choice.shifts, *losses]))
            hiding = hiding._replace(
                full=full | masked, kept=1.0 if all(full | masked) else hiding.kept
            )
            self.choice = self._best([(self.choice, 0.0), (hiding, -log_prior * len(losses))])

    def _severity(self) -> Floats:
        """A small gain may only mean that little had built up, so each stretch may differ."""
        design, _, solution = self.fit(self.choice)
        groups = groups_between(self.whole, self.whole.stops.recovery)[self.series.points.stretch]
        return (design.of("reversible") @ solution.mean)[:, None] * groups

    def _choose_shape(self) -> None:
        self._choose_recoveries()
        series, full = self.whole, self.choice.full
        plain = self.choice._replace(run_before_h=0.0, break_in_h=None, settles=False)
        beginnings = [(plain, 0.0)]
        if full.any():
            earlier = spacing_h(series, plain) * np.array([0.1, 0.3, 0.7])
            beginnings += [(plain._replace(run_before_h=h), AGAINST_EARLIER_RUN) for h in earlier]
        elif series.is_output and not series.in_a_cycle and series.span_h > 8 * series.gap_h:
            beginnings.append((plain._replace(settles=True), -FOR_SETTLING))
        reach_h, against = (1.5 * series.gap_h, series.span_h / 4), AGAINST_BREAK_IN
        first, *_, last = (np.median(part) for part in np.array_split(series.loss, 4))
        if series.is_output and series.span_h < YOUNG_H and first > last + 1:
            reach_h, against = (series.span_h / 3, series.span_h), -AGAINST_BREAK_IN
        constants = np.geomspace(*reach_h, 9)
        beginnings += [(plain._replace(break_in_h=h), against) for h in constants]
        self.choice = self._best(beginnings)
        if found_h := self.choice.break_in_h:
            finer = found_h * (constants[1] / constants[0]) ** np.linspace(-0.75, 0.75, 7)
            self.choice = self._best([(plain._replace(break_in_h=h), 0.0) for h in finer])

    def _with(self, *shifts: Shift) -> Choice:
        return self.choice._replace(shifts=shifts)

    def _doubt_recoveries(self, doubted_h: Floats) -> bool:
        """Whether any was none. Reversible loss builds up anew after one, and not after a shift."""
        stops = self.whole.stops
        doubted = np.flatnonzero(np.isin(stops.operating_h, doubted_h))
        anywhere = np.log(self.priors.shifts_per_record * STAYS / len(self.whole))
        for stop in np.sort(doubted[np.argsort(-stops.gain[doubted])[:MOST_DOUBTED]])[::-1]:
            shift, known = Shift.at(stops.operating_h[stop]), self.choice.shifts
            other, full = copy.copy(self), np.delete(self.choice.full, stop)
            other.whole = self.whole.without_stop(stop)
            other.starts = separable_starts(other.whole)
            other.choice = self.choice._replace(full=full, run_before_h=0.0)
            if not full.any():  # the first fall may be reversible loss all the same
                options = [other.choice._replace(settles=settles) for settles in (False, True)]
                shifted = other._best([(o._replace(shifts=(*known, shift)), 0.0) for o in options])
                other.choice = shifted._replace(shifts=known)
            ours, theirs = (
                [each._score(each._with(*known, *more), each._severity()) for more in ([], [shift])]
                for each in (self, other)
            )
            # A bench that logs its rests would have logged this one too.
            unlogged = len(self.whole.stops.rows) * np.isnan(stops.length_h).all()
            against = AGAINST_SHIFT * (unlogged >= MANY_GAINS)
            design, _, solution = self.fit(self.choice)
            improves = np.less(*design.of("ageing")[[-1, 0]] @ solution.mean)
            rivals = (ours[0], ours[1] + anywhere, theirs[0])
            if theirs[1] + AGAINST_IMPROVING * improves - against > max(rivals):
                vars(self).update(vars(other), choice=other._with(*known, shift))
                self.shift_log_priors[shift] = anywhere
        return self.whole.stops is not stops

    def _add_shifts(self, sudden: bool, most: int = MOST_SHIFTS) -> None:
        priors, room = self.priors, min(MOST_SHIFTS, len(self.whole) // MIN_POINTS)
        for _ in range(min(most, room - len(self.choice.shifts))):
            known, (_, regression, solution) = self.choice.shifts, self.fit(self.choice)
            found = best_shift(
                self.series,
                regression,
                solution,
                priors.size_of("shifts"),
                self.choice.full,
                known,
                sudden,
            )
            if not found:
                return
            shift, log_prior = found[0], found[1] + np.log(priors.shifts_per_record)
            is_known = any(shift.onset_h == other.onset_h for other in known)
            if found[2] < (needed := PLAIN if sudden else FOR_ITS_FORM if is_known else LIKELY) / 3:
                return
            without, _ = self._best_noise(self.choice, self.noise, (2,))
            evidence, noise = self._best_noise(self._with(*known, shift), self.noise, (2,))
            if evidence - without < max(needed, -log_prior):
                return
            self.choice, self.noise = self._with(*known, shift), noise
            self.shift_log_priors[shift] = log_prior

    def _review_shifts(self) -> None:
        """Each was chosen before the later ones, the dips and the last shape were known."""
        for shift in self.choice.shifts:
            before, noise = self.choice, self.noise
            kept = self._score(before) + self.shift_log_priors[shift]
            self.choice = self._with(*(other for other in before.shifts if other != shift))
            self._add_shifts(sudden=False, most=1)
            found = self.choice.shifts[len(before.shifts) - 1 :]
            if self._score(self.choice) + sum(self.shift_log_priors[one] for one in found) < kept:
                self.choice, self.noise = before, noise
        self._add_shifts(sudden=False)

    def _add_turn(self) -> None:
        """Bends cannot follow a sharp corner, so a shift or the drift may have stood in for it."""
        options = []
        for shifts in dict.fromkeys([self.choice.shifts, ()]) if self.whole.is_output else ():
            _, regression, solution = self.fit(self._with(*shifts), bends=0.0)
            if (turn_h := best_turn_h(self.series, regression, solution)) is None:
                continue
            option = self._with(*shifts)._replace(turns_h=(turn_h,))
            gain = self.fit(option, bends=0.0).solution.log_evidence - solution.log_evidence
            options += [option] * bool(gain > LIKELY / 3)

        def score(choice: Choice, **sizes: float) -> tuple[float, Noise]:
            evidence, noise = self._best_noise(choice, self.noise, (2,), **sizes)
            return evidence + sum(self.shift_log_priors[one] for one in choice.shifts), noise

        if options:
            (evidence, noise), turned = max(
                ((score(option, bends=0.0), option) for option in options), key=lambda at: at[0]
            )
            straight = score(self.choice, bends=0.0)[0] + LIKELY
            if evidence > straight and evidence > score(self.choice)[0]:
                self.choice, self.noise = turned, noise
                self._leave_out_dips()

    def _drop_faint_shifts(self) -> None:
        found, hours = self.choice.shifts, self.whole.points.hours
        while shifts := self.choice.shifts:
            design, _, solution = self.fit(self.choice)
            sizes = solution.mean[design.terms == "shifts"]
            sizes = np.abs(sizes) * [shift.column(hours).max() for shift in shifts]
            if sizes.min() > STANDS_OUT * self.straying():
                break
            self.choice = self._with(*shifts[: sizes.argmin()], *shifts[sizes.argmin() + 1 :])
        if shifts != found:
            self._leave_out_dips()
            self._choose_noise()
            self._choose_shape()

    def straying(self) -> float:
        """How far the level strays from the model for days at a time, dips and all."""
        width = max(round(STRAYING_H / self.whole.gap_h), 1)
        return float(uniform_filter1d(self._left()[self.sound], width).std())

    def _left(self) -> Floats:
        """What the model leaves of every point's loss."""
        columns = Design(self.shape(self.choice), self.whole.points).columns
        return self.whole.loss - columns @ self.fit(self.choice).solution.mean

    def _leave_out_dips(self) -> None:
        self.used = self.sound & ~dips(self.whole, self._left())


def searched(series: LossSeries, priors: AgeingPriors, given: bool) -> ShapeSearch:
    """Unless the recoveries were `given`, one with no stop and out of turn may be a shift."""
    stops = series.stops
    doubted_h = stops.operating_h[np.isnan(stops.length_h) & ~on_schedule(stops) & (not given)]
    search = ShapeSearch(series, priors, doubted_h)
    # One that does not stand out as a shift is a recovery after all.
    onsets_h = np.array([shift.onset_h for shift in search.choice.shifts])
    shifted = (np.abs(doubted_h[:, None] - onsets_h) < 3 * series.gap_h).any(axis=1)
    if np.isin(doubted_h[~shifted], search.whole.stops.operating_h).all():
        return search
    return ShapeSearch(series, priors, doubted_h[shifted])
