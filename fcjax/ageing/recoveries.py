"""The model's judgement of the recoveries that the detector or the user proposed.

By their evidence, it chooses which stops were full recoveries and which gains were shifts of level.
What the record cannot decide gets a chance, by which the posterior's draws are divided.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fcjax.ageing.choices import Choice, Hypothesis, likeliest, spacing_h
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.series import MIN_POINTS, LossSeries
from fcjax.blocks.arrays import Floats
from fcjax.data.loss_terms import Shift
from fcjax.data.recoveries import REGULAR, TRIP_LENGTH
from fcjax.data.stops import Stops

KEPT_SHARES = (0.15, 0.35, 0.55, 0.7, 0.85, 0.94, 0.98, 1.0)  # those tried for `Choice.kept`
THOROUGH_REST_H = 3.0  # where every stop was shorter, none may have been a full recovery
MIN_POINTS_BETWEEN = 2.5  # between full recoveries, for the loss that builds up to show
MANY_GAINS = 4  # in a log that shows no stops, so many gains are a schedule of recoveries
MOST_SUSPECTS, MOST_SUSPECTS = 12, 2


def possible_recoveries(series: LossSeries, priors: AgeingPriors) -> Iterator[tuple[Choice, float]]:
    """Which stops may be the full recoveries, each set with its log prior odds.

    First come the proposed recoveries. Then the longer stops, and those that gained most.
    """
    stops, for_partial = series.stops, priors.log_odds["partial_recovery"]
    unlogged, lengths = np.isnan(stops.length_h), np.nan_to_num(stops.length_h)
    first = stops.recovery if stops.recovery.any() else lengths > lengths.max(initial=0) / 2
    choices = [(first, 0.0)]
    if len(series) < MIN_POINTS and not stops.recovery.any():
        choices, lengths = [], np.zeros(len(lengths))
    ordered = np.unique(np.append(0, lengths[lengths > 0]))
    for at in np.argsort(ordered[:-1] / ordered[1:])[:3]:
        if ordered[at + 1] > 1.25 * ordered[at]:
            choices.append((unlogged | (lengths >= ordered[at + 1]), 0.0))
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


def choose_full_recoveries(now: Hypothesis) -> Hypothesis:
    """Chooses which stops give back all reversible loss, and the share `kept` through the rest."""
    options = [
        (now.choosing(full=each.full, kept=each.kept), odds)
        for each, odds in possible_recoveries(now.whole, now.priors)
    ]
    now = likeliest(options, now.severity()) if len(options) > 1 else options[0][0]
    # A rest as long as the full ones that seems to have given back less may be a full one
    # with a step of lasting loss at the same hour.
    stops, full, priors = now.whole.stops, now.choice.full, now.priors
    suspect = ~full & (stops.length_h > TRIP_LENGTH * stops.length_h[full].min(initial=np.inf))
    if not 0 < suspect.sum() <= MOST_SUSPECTS:
        return now
    odds = float(np.log(priors.shifts_per_record * priors.shift_forms["at_a_stop"] / len(full)))
    with_steps = now.with_shifts({Shift.at(hours): odds for hours in stops.operating_h[suspect]})
    kept = 1.0 if all(full | suspect) else now.choice.kept
    with_steps = with_steps.choosing(full=full | suspect, kept=kept)
    return likeliest([(now, 0.0), (with_steps, odds * suspect.sum())])


def suspect_recoveries_h(stops: Stops) -> Floats:
    """The hours of the recoveries with no logged stop, and no other one a usual spacing away."""
    hours, on_schedule = stops.operating_h[stops.recovery], np.zeros(len(stops.rows), bool)
    if len(hours) > 3:
        spacings = np.abs(hours[:, None] - hours) / np.quantile(np.diff(hours), 0.6)
        on_schedule[stops.recovery] = (np.abs(spacings - 1) < REGULAR).any(axis=1)
    return stops.operating_h[np.isnan(stops.length_h) & ~on_schedule]


def judge_suspects(now: Hypothesis, suspects_h: Floats) -> Hypothesis:
    """Turns suspect recoveries into shifts where that is likelier, until no more of them change."""
    stops = now.whole.stops
    suspects = np.flatnonzero(np.isin(stops.operating_h, suspects_h))
    largest = suspects[np.argsort(-stops.gain[suspects])[:MOST_SUSPECTS]]
    for stop in np.sort(largest)[::-1]:  # the latest first, so that the others keep their numbers
        now = _recovery_or_shift(now, stop)
    return now if now.whole.stops is stops else judge_suspects(now, suspects_h)


def _recovery_or_shift(now: Hypothesis, stop: int) -> Hypothesis:
    """The hypothesis with a shift in place of the recovery at `stop`, if likelier; else as it is.

    Reversible loss builds up anew after a recovery, and not after a shift.
    """
    priors, stops, full = now.priors, now.whole.stops, np.delete(now.choice.full, stop)
    log_prior = np.log(priors.shifts_per_record * priors.shift_forms["stays"] / len(now.whole))
    shift = {Shift.at(stops.operating_h[stop]): log_prior}
    shifted = replace(now, whole=now.whole.without_stop(stop)).with_shifts(shift)
    shifted = shifted.choosing(full=full, run_before_h=0.0)
    if not full.any():  # the first fall may be reversible loss all the same
        shifted = likeliest([(shifted.choosing(settles=each), 0.0) for each in (False, True)])
    neither = shifted.choosing(shifts=now.choice.shifts)
    severity, severity_without = now.severity(), neither.severity()
    rival = max(
        now.evidence(severity),
        now.with_shifts(shift).evidence(severity) + log_prior,
        neither.evidence(severity_without),
    )
    # A bench that logs its rests would have logged this one too.
    if np.isnan(stops.length_h).all() and len(stops.rows) >= MANY_GAINS:
        rival -= priors.log_odds["one_shift_among_gains"]
    design, _, solution = now.fit()
    last, first = design.of("ageing")[[-1, 0]] @ solution.mean
    if last < first:
        rival += priors.log_odds["improving"]
    return shifted if shifted.evidence(severity_without) > rival else now


def chance_of_unseen_loss(series: LossSeries, choice: Choice, priors: AgeingPriors) -> float:
    """The prior probability that some of the steady fall would come back at a long rest."""
    if not series.is_output or series.in_a_cycle or series.stops.recovery.sum() >= 2:
        return 0.0
    if thorough := np.sum(choice.full & ~(series.stops.length_h < THOROUGH_REST_H)):
        return priors.unseen_after_a_recovery if thorough == 1 else 0.0
    began_fast = choice.settles or choice.break_in_h or series.stops.recovery.any()
    chance, halved_h = priors.unseen_after_settling if began_fast else priors.unseen_on_a_line
    return chance / (1 + (series.span_h / halved_h) ** 2)


def shift_as_recovery(
    series: LossSeries, choice: Choice, priors: AgeingPriors, sizes: Floats, rate: float
) -> tuple[float, float, float]:
    """Of the shift likeliest to be a recovery: that chance, the share it gave back, and its hour.

    `sizes` are the losses of the shifts, and `rate` is that of ageing. Zeros if none can be one.
    """
    lay_ups, found = list(map(Shift.at, series.lay_ups_h)), [(0.0, 0.0, 0.0)]
    is_lone = not (choice.recovers or series.in_a_cycle)
    for size, shift in zip(sizes, choice.shifts, strict=True) if rate > 0 else ():
        share = -size / rate / shift.onset_h
        if shift in lay_ups:
            found.append((priors.lay_up_is_recovery, np.clip(share, 0, 1), shift.onset_h))
        # No recovery gives back more than has been lost.
        elif is_lone and shift.stays and not shift.ramp_h and 0 < share < 1.2:
            found.append((priors.gain_is_recovery, min(share, 1.0), shift.onset_h))
    return max(found)
