"""The choices that are not linear in the model, and the shape that follows from them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.series import MIN_POINTS, LossSeries
from fcjax.blocks.arrays import Floats
from fcjax.data.loss_terms import NUDGE, Shape, Shift

MOST_BENDS, POINTS_PER_BEND = 7, 4
DRIFT_STEPS = 12
SPARSE_BREAK_IN = 0.03  # its time constant, as a share of a record of a few check-ups
MOST_GROUPS, POINTS_PER_GROUP, MOST_PARTIAL = 32, 8, 24
# Reversible loss is a sum of parts that settle with time constants this far apart.
TIME_CONSTANT_RATIO, FASTEST_H, SLOWEST_SETTLING_H = 3.3, 8.0, 100.0
# Starts can be told from hours once their count strays this far from a steady pace.
MIN_UNEVEN_STARTS = 1.5
KEPT_SHARES = (0.15, 0.35, 0.55, 0.7, 0.85, 0.94, 0.98, 1.0)
THOROUGH_REST_H = 3.0  # where every stop was shorter, none may have been a full recovery
MIN_POINTS_BETWEEN = 2.5  # between full recoveries, for the loss that builds up to show


class Choice(NamedTuple):
    full: np.ndarray  # [stops] whether each gives back all of the reversible loss
    kept: float = 1.0  # the share that the usual one of the other stops leaves
    run_before_h: float = 0.0  # since the last recovery, when the log began
    break_in_h: float | None = None  # its time constant
    settles: bool = False  # with no recovery: whether the first fall looks like reversible loss
    shifts: tuple[Shift, ...] = ()
    turns_h: tuple[float, ...] = ()

    @property
    def recovers(self) -> bool:
        return bool(self.full.any() or self.kept < 1)


def spacing_h(series: LossSeries, choice: Choice) -> float:
    """The length of the stretch between full recoveries in which the usual hour lies."""
    lengths = np.diff([0.0, *series.stops.operating_h[choice.full], series.points.hours[-1]])
    # With partial recoveries only, slower parts than this would pass for irreversible loss.
    runs = 2 if choice.recovers and not choice.full.any() else 1
    return float(np.sum(lengths**2) / np.sum(lengths) / runs)


def possible_recoveries(series: LossSeries, priors: AgeingPriors) -> Iterator[tuple[Choice, float]]:
    """Which stops may be the full recoveries, each with the logarithm of its prior odds.

    First come the recoveries that were given. Then the longer stops, and those that gained most.
    """
    stops, for_partial = series.stops, priors.log_odds["partial_recovery"]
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
        for share in (0.35, 0.55):
            large = first & (stops.gain > share * np.quantile(stops.gain[first], 0.85))
            choices.append((large, for_partial * (1 + np.sum(first & ~large))))
    tried, none = set(), np.zeros(len(lengths), bool)
    for full, odds in choices:
        shows = spacing_h(series, Choice(full)) >= MIN_POINTS_BETWEEN * series.gap_h
        if shows and full.any() and full.tobytes() not in tried:
            tried.add(full.tobytes())
            shares = (1.0,) if full.all() else KEPT_SHARES
            yield from ((Choice(full, kept), odds - np.log(len(shares))) for kept in shares)
    if tried and stops.recovery.sum() > 1 and np.all(stops.length_h < THOROUGH_REST_H):
        yield from ((Choice(none, kept), 2 * for_partial) for kept in KEPT_SHARES[1:-2])
    if not tried:
        yield Choice(none), 0.0


def separable_starts(series: LossSeries) -> Floats | None:
    """The share of all starts before each stretch; None where they keep step with the hours."""
    hours, starts = series.points.hours, series.starts[series.points.stretch]
    if starts[-1] < 4 * MIN_UNEVEN_STARTS or len(series) < MIN_POINTS:
        return None
    uneven = np.std(starts - np.polynomial.Polynomial.fit(hours, starts, 1)(hours))
    return series.starts / series.starts[-1] if uneven > MIN_UNEVEN_STARTS else None


def shape_of(series: LossSeries, choice: Choice, starts: Floats | None) -> Shape:
    spacing, constants = spacing_h(series, choice), []
    slowest = spacing / 2 if choice.recovers else min(spacing / 4, SLOWEST_SETTLING_H)
    fastest = max(min(spacing / 20, FASTEST_H), series.gap_h)
    if (choice.recovers or choice.settles) and slowest > fastest:
        count = int(np.log(slowest / fastest) / np.log(TIME_CONSTANT_RATIO) + 1.5)
        constants = list(np.geomspace(slowest, fastest, count))
    constants += [1e9 * spacing] * choice.recovers  # a part that keeps growing
    return Shape(
        first_h=series.points.hours[0],
        span_h=series.span_h,
        began_h=np.append(series.began_h - choice.run_before_h, series.stops.operating_h),
        kept=_kept_shares(series, choice),
        time_constants_h=np.array(constants),
        spacing_h=spacing,
        break_in_h=choice.break_in_h,
        starts=starts,
        bends=int(np.clip(len(series) // POINTS_PER_BEND - 1, 0, MOST_BENDS)),
        shifts=choice.shifts,
        turns_h=choice.turns_h,
        changes_h=series.changes_h,
        seasons=series.seasons,
    )


def groups_between(series: LossSeries, divides: np.ndarray) -> Floats:
    """[stretches, groups]: the runs between the stops in `divides`, or neighbouring runs."""
    runs = int(divides.sum()) + 1
    groups = min(runs, MOST_GROUPS, len(series) // POINTS_PER_GROUP)
    run = np.append(0, np.cumsum(divides))
    return (run[:, None] * groups // runs == np.arange(groups)).astype(float)


def in_full(series: LossSeries, choice: Choice, shape: Shape, fit: dict[str, Floats]) -> Shape:
    """With a path, and the terms that say how far the chosen shape and its `fit` may be off."""
    ramp_h, stops_h = series.span_h / DRIFT_STEPS, series.stops.operating_h[choice.full]
    ramps = [Shift(shape.first_h + ramp_h * step, ramp_h) for step in range(DRIFT_STEPS)]
    steps = map(Shift, stops_h[:: 1 + len(stops_h) // DRIFT_STEPS])
    shape = replace(shape, path_h=series.end_h, bends=0, drift=(*ramps, *steps), first_fit=fit)
    partial = np.flatnonzero(~choice.full)
    if len(series) < MIN_POINTS:  # too few to show how long a break-in takes
        shape = replace(shape, break_in_h=SPARSE_BREAK_IN * series.span_h)
    if choice.recovers:
        shape = replace(shape, groups=groups_between(series, choice.full | series.stops.recovery))
    if choice.kept < 1:
        lower = _kept_shares(series, choice._replace(kept=choice.kept - NUDGE))
        nudges = [(shape.kept - lower) / NUDGE]
        if len(partial) <= min(MOST_PARTIAL, len(series) // MIN_POINTS):
            nudges += [np.arange(len(lower)) == stop for stop in partial]
        # A share near 1 has less room to be wrong.
        shape = replace(shape, nudges=np.array(nudges) * min(1, 3 * (1 - choice.kept)))
    return shape


def _kept_shares(series: LossSeries, choice: Choice) -> Floats:
    """The share of the reversible loss that each stop leaves. It decays while the stack rests."""
    lengths = series.stops.length_h
    timed = ~choice.full & (lengths > 0)
    relative = np.ones(len(lengths))
    if timed.any():
        relative[timed] = lengths[timed] / np.median(lengths[timed])
    return np.where(choice.full, 0.0, choice.kept**relative)
