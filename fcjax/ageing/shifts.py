"""Proposes the shift of level, or the turn of the rate, that best explains what a fit leaves."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fcjax.ageing.choices import Choice
from fcjax.ageing.priors import AgeingPriors
from fcjax.ageing.series import MIN_POINTS, LossSeries
from fcjax.ageing.transients import LONGEST_DIP_H
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import Regression, Solution
from fcjax.data.loss_terms import Shift

RAMPS_H = (3.0, 6.0, 12.0, 24.0, 48.0, 96.0, 136.0, 192.0, 272.0, 384.0)
HEALINGS_H = (8.0, 16.0, 32.0, 64.0, 128.0, 256.0)
PLACES = 4  # the likeliest onsets that are tried for each form
FEWEST_POINTS = 3  # on each side. Fewer could be outliers
TURN_PLACES = 32  # tried over the whole record, and then again between the best one's neighbours
TURN_MARGIN = 0.05  # of the record, on each side


def candidates(
    series: LossSeries, pull: Floats, forms: Mapping[str, float], choice: Choice, sudden: bool
) -> dict[Shift, float]:
    """Each with its prior chance. `pull` is how much a step before each point would help."""
    hours, stretch = series.points
    onsets_h, pull = (hours[1:] + hours[:-1]) / 2, pull[1:]
    inside = np.zeros(len(pull), bool)
    inside[FEWEST_POINTS - 1 : 1 - FEWEST_POINTS] = True

    def likeliest(among: np.ndarray, width: int = 1) -> list[int]:
        strength = np.abs(uniform_filter1d(pull, width)) * among * inside
        peaks = np.flatnonzero((strength == maximum_filter1d(strength, width + 2)) & (strength > 0))
        return peaks[np.argsort(-strength[peaks], kind="stable")[:PLACES]].tolist()

    stopped, recoveries_h = np.diff(stretch) > 0, series.stops.operating_h[choice.full]
    # Shares of the record's hours, or of its stops.
    places: dict[float, float] = {
        onsets_h[at]: (hours[at + 1] - hours[at]) / series.span_h for at in likeliest(~stopped)
    }
    for at in likeliest(stopped):
        onset_h = Shift.at(series.stops.operating_h[stretch[at]]).onset_h
        places[onset_h] = forms["at_a_stop"] / forms["stays"] / stopped.sum()
    chances = {Shift(onset_h): forms["stays"] * share for onset_h, share in places.items()}
    if sudden:
        return chances
    # A shift that has been found may heal in part.
    for onset_h, share in (
        places | {s.onset_h: 1.0 for s in choice.shifts if not s.ramp_h}
    ).items():
        shown_h = min(series.span_h / 4, hours[-1] - onset_h)
        for healing_h in (h for h in HEALINGS_H if 2 * series.gap_h <= h <= shown_h):
            chances[Shift(onset_h, healing_h=healing_h)] = forms["heals"] * share / len(HEALINGS_H)
        for cleared_h in recoveries_h[recoveries_h > onset_h + series.gap_h][:1]:
            chances[Shift(onset_h, cleared_h=cleared_h)] = forms["cleared"] * share
    for ramp_h in (h for h in RAMPS_H if 2 * series.gap_h <= h <= series.span_h / 3):
        # One that has not been over for long may be a change of rate.
        over = (onsets_h - 0.7 * ramp_h > hours[0]) & (onsets_h + ramp_h < hours[-1])
        for at in likeliest(over, round(ramp_h / series.gap_h)):
            share = ramp_h / 2 / series.span_h
            chances[Shift(onsets_h[at] - ramp_h / 2, ramp_h)] = forms["ramp"] * share / len(RAMPS_H)
    return chances


def best_shift(
    series: LossSeries,
    regression: Regression,
    solution: Solution,
    priors: AgeingPriors,
    choice: Choice,
    sudden: bool,
) -> tuple[Shift, float, float] | None:
    """The shift, its log prior chance, and its log evidence were the noise to stay as it is."""
    left = regression.unexplained(solution, series.loss[:, None])[:, 0]
    chances = candidates(series, np.cumsum(left[::-1])[::-1], priors.shift_forms, choice, sudden)
    size = priors.size_of("shifts")
    if not (shifts := [shift for shift in chances if shift not in choice.shifts]):
        return None
    columns = np.transpose([shift.column(series.points.hours) for shift in shifts])
    precision = np.sum(columns * regression.unexplained(solution, columns), axis=0).clip(0)
    precision += (solution.noise / size) ** 2
    explained = np.minimum((left @ columns / solution.factor[-1, -1]) ** 2 / precision, 1 - 1e-12)
    evidence = -solution.freedom / 2 * np.log1p(-explained)
    evidence -= np.log(precision * (size / solution.noise) ** 2) / 2
    log_priors = np.log([priors.shifts_per_record * chances[shift] for shift in shifts])
    best = int(np.argmax(evidence + log_priors))
    return shifts[best], float(log_priors[best]), float(evidence[best])


def best_turn_h(series: LossSeries, regression: Regression, solution: Solution) -> float | None:
    """None where no rate could have held for longer than a dip on both sides."""
    hours = series.points.hours
    side_h = max(LONGEST_DIP_H, TURN_MARGIN * series.span_h, MIN_POINTS / 2 * series.gap_h)
    first_h, last_h = hours[0] + side_h, hours[-1] - side_h
    if first_h >= last_h:
        return None
    left = regression.unexplained(solution, series.loss[:, None])[:, 0]
    for _ in range(2):
        places_h = np.linspace(first_h, last_h, TURN_PLACES)
        columns = np.maximum(hours[:, None] - places_h, 0)
        precision = np.sum(columns * regression.unexplained(solution, columns), axis=0)
        best = int(np.argmax((left @ columns) ** 2 / precision.clip(1e-12)))
        first_h, last_h = places_h[np.clip([best - 1, best + 1], 0, TURN_PLACES - 1)]
    return float(places_h[best])
