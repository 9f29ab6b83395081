"""The steps of the search that find shifts of the level, and a sudden change of the rate."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fcjax.ageing.choices import Hypothesis, LinearFit, likeliest
from fcjax.ageing.series import LONGEST_DIP_H, MIN_POINTS, LossSeries
from fcjax.blocks.arrays import Floats
from fcjax.data.loss_terms import Shift

RAMPS_H = (3.0, 6.0, 12.0, 24.0, 48.0, 96.0, 136.0, 192.0, 272.0, 384.0)
HEALINGS_H = (8.0, 16.0, 32.0, 64.0, 128.0, 256.0)
PLACES = 4  # the likeliest onsets that are tried for each form
FEWEST_POINTS = 3  # on each side. Fewer could be outliers
TURN_PLACES = 32  # tried over the whole record, and then again between the best one's neighbours
TURN_MARGIN = 0.05  # of the record, on each side
MOST_SHIFTS = 12
# A shift must be this many times the residuals' `straying`. A smaller one is weighted to the drift.
STANDS_OUT = 8.0
# The log evidence that a new shift or turn needs, before the dips are known and after; and that a
# known shift needs to take another form.
EVIDENCE_BEFORE_DIPS, EVIDENCE, EVIDENCE_TO_RESHAPE = 60.0, 12.0, 3.0
# An event that is weighted out inflates the fitted noise, which understates the event's evidence.
# So the noise is fitted again for any event that has this share of the evidence that it needs.
SCREENING_SHARE = 1 / 3


def _candidates(now: Hypothesis, gradient: Floats, steps_only: bool) -> dict[Shift, float]:
    """The shifts to try, each with its prior chance.

    `gradient` is that of the log likelihood, by the size of a step just before each point.
    """
    series, choice, forms = now.series, now.choice, now.priors.shift_forms
    hours, stretch = series.points
    onsets_h, gradient = (hours[1:] + hours[:-1]) / 2, gradient[1:]
    inside = np.zeros(len(gradient), bool)
    inside[FEWEST_POINTS - 1 : 1 - FEWEST_POINTS] = True

    def peaks_in(among: np.ndarray, width: int = 1) -> list[int]:
        strength = np.abs(uniform_filter1d(gradient, width)) * among * inside
        peaks = np.flatnonzero((strength == maximum_filter1d(strength, width + 2)) & (strength > 0))
        return peaks[np.argsort(-strength[peaks], kind="stable")[:PLACES]].tolist()

    stopped, recoveries_h = np.diff(stretch) > 0, series.stops.operating_h[choice.full]
    # Each onset's prior chance is its share of the record's hours, or of its stops.
    places: dict[float, float] = {
        onsets_h[at]: (hours[at + 1] - hours[at]) / series.span_h for at in peaks_in(~stopped)
    }
    for at in peaks_in(stopped):
        onset_h = Shift.at(series.stops.operating_h[stretch[at]]).onset_h
        places[onset_h] = forms["at_a_stop"] / forms["stays"] / stopped.sum()
    chances = {Shift(onset_h): forms["stays"] * share for onset_h, share in places.items()}
    if steps_only:
        return chances
    # A shift that has been found may heal in part.
    places |= {shift.onset_h: 1.0 for shift in choice.shifts if not shift.ramp_h}
    for onset_h, share in places.items():
        shown_h = min(series.span_h / 4, hours[-1] - onset_h)
        for healing_h in (h for h in HEALINGS_H if 2 * series.gap_h <= h <= shown_h):
            chances[Shift(onset_h, healing_h=healing_h)] = forms["heals"] * share / len(HEALINGS_H)
        for cleared_h in recoveries_h[recoveries_h > onset_h + series.gap_h][:1]:
            chances[Shift(onset_h, cleared_h=cleared_h)] = forms["cleared"] * share
    for ramp_h in (h for h in RAMPS_H if 2 * series.gap_h <= h <= series.span_h / 3):
        # One that has not been over for long may be a change of rate.
        over = (onsets_h - 0.7 * ramp_h > hours[0]) & (onsets_h + ramp_h < hours[-1])
        for at in peaks_in(over, round(ramp_h / series.gap_h)):
            share = ramp_h / 2 / series.span_h
            chances[Shift(onsets_h[at] - ramp_h / 2, ramp_h)] = forms["ramp"] * share / len(RAMPS_H)
    return chances


def _best_shift(now: Hypothesis, steps_only: bool) -> tuple[Shift, float, float] | None:
    """The likeliest further shift, its log prior chance, and its log evidence at fixed noise."""
    series, priors, (_, regression, solution) = now.series, now.priors, now.fit()
    weighted = regression.marginal_solve(solution, series.loss[:, None])[:, 0]
    chances = _candidates(now, np.cumsum(weighted[::-1])[::-1], steps_only)
    size = priors.size_of("shifts")
    if not (shifts := [shift for shift in chances if shift not in now.choice.shifts]):
        return None
    columns = np.transpose([shift.column(series.points.hours) for shift in shifts])
    precision = np.sum(columns * regression.marginal_solve(solution, columns), axis=0).clip(0)
    precision += (solution.noise / size) ** 2
    explained = np.minimum(
        (weighted @ columns / solution.factor[-1, -1]) ** 2 / precision, 1 - 1e-12
    )
    evidence = -solution.freedom / 2 * np.log1p(-explained)
    evidence -= np.log(precision * (size / solution.noise) ** 2) / 2
    log_priors = np.log([priors.shifts_per_record * chances[shift] for shift in shifts])
    best = int(np.argmax(evidence + log_priors))
    return shifts[best], float(log_priors[best]), float(evidence[best])


def add_shifts(now: Hypothesis, steps_only: bool = False, most: int = MOST_SHIFTS) -> Hypothesis:
    """Adds the likeliest shift again and again, for as long as each has enough evidence."""
    room = min(MOST_SHIFTS, len(now.whole) // MIN_POINTS) - len(now.choice.shifts)
    for _ in range(min(most, room)):
        if not (found := _best_shift(now, steps_only)):
            break
        shift, log_prior, at_fixed_noise = found
        is_known = any(shift.onset_h == other.onset_h for other in now.choice.shifts)
        needed = EVIDENCE_TO_RESHAPE if is_known else EVIDENCE
        needed = EVIDENCE_BEFORE_DIPS if steps_only else needed
        if at_fixed_noise < SCREENING_SHARE * needed:
            break
        evidence, shifted = now.with_shifts({shift: log_prior}).with_best_noise()
        if evidence - now.with_best_noise()[0] < max(needed, -log_prior):
            break
        now = shifted
    return now


def review_shifts(now: Hypothesis) -> Hypothesis:
    """Seeks each shift again, since it was chosen before the later ones and the dips were known."""
    lay_ups = list(map(Shift.at, now.whole.lay_ups_h))
    for shift in (shift for shift in now.choice.shifts if shift not in lay_ups):
        others = tuple(other for other in now.choice.shifts if other != shift)
        again = add_shifts(now.choosing(shifts=others), most=1)
        now = likeliest([(each, each.shifts_log_prior) for each in (again, now)])
    return add_shifts(now)


def drop_faint_shifts(now: Hypothesis) -> Hypothesis:
    """Drops the smallest shift, until all that remain stand out from the residuals."""
    while shifts := now.choice.shifts:
        heights = [shift.column(now.whole.points.hours).max() for shift in shifts]
        sizes = np.abs(now.fit().coefficients("shifts")) * heights
        if sizes.min() > STANDS_OUT * now.straying():
            break
        now = now.choosing(shifts=(*shifts[: sizes.argmin()], *shifts[sizes.argmin() + 1 :]))
    return now


def add_turn(now: Hypothesis) -> Hypothesis:
    """Adds one sudden change of rate, if that beats a line by far and the smooth bends too."""
    options = []
    # Bends cannot follow a sharp corner, so the shifts may have stood in for it.
    for shifts in dict.fromkeys([now.choice.shifts, ()]) if now.whole.is_output else ():
        line = now.choosing(shifts=shifts).fit(bends=0.0)
        if (turn_h := _best_turn_h(now.series, line)) is not None:
            option = now.choosing(shifts=shifts, turns_h=(turn_h,))
            gain = option.fit(bends=0.0).solution.log_evidence - line.solution.log_evidence
            if gain > SCREENING_SHARE * EVIDENCE:
                options.append(option)

    def scored(option: Hypothesis, **sizes: float) -> tuple[float, Hypothesis]:
        evidence, option = option.with_best_noise(**sizes)
        return evidence + option.shifts_log_prior, option

    if not options:
        return now
    evidence, turned = max((scored(each, bends=0.0) for each in options), key=lambda at: at[0])
    rival = max(scored(now, bends=0.0)[0] + EVIDENCE, scored(now)[0])
    return turned.without_dips() if evidence > rival else now


def _best_turn_h(series: LossSeries, line: LinearFit) -> float | None:
    """The hour at which a change of rate best improves a fit. None if the record is too short."""
    hours, (_, regression, solution) = series.points.hours, line
    side_h = max(LONGEST_DIP_H, TURN_MARGIN * series.span_h, MIN_POINTS / 2 * series.gap_h)
    first_h, last_h = hours[0] + side_h, hours[-1] - side_h
    if first_h >= last_h:
        return None
    weighted = regression.marginal_solve(solution, series.loss[:, None])[:, 0]
    for _ in range(2):
        places_h = np.linspace(first_h, last_h, TURN_PLACES)
        columns = np.maximum(hours[:, None] - places_h, 0)
        precision = np.sum(columns * regression.marginal_solve(solution, columns), axis=0)
        best = int(np.argmax((weighted @ columns) ** 2 / precision.clip(1e-12)))
        first_h, last_h = places_h[np.clip([best - 1, best + 1], 0, TURN_PLACES - 1)]
    return float(places_h[best])
