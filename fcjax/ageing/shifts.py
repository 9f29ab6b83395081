"""Proposes the shift of level that would explain most of what a fit leaves."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from fcjax.ageing.series import LossSeries
from fcjax.ageing.solver import Regression, Solution
from fcjax.ageing.terms import Shift
from fcjax.record import Floats

RAMPS_H, HEALINGS_H = (3.0, 6.0, 12.0, 24.0, 48.0, 96.0), (8.0, 16.0, 32.0, 64.0, 128.0, 256.0)
# The chance of each form, given a shift. All but the ramps are sudden.
AT_A_STOP, STAYS, RAMP, HEALS, CLEARED = 0.2, 0.3, 0.25, 0.15, 0.1
PLACES = 4  # the likeliest onsets that are tried for each form
FEWEST_POINTS = 3  # on each side. Fewer could be outliers


def candidates(
    series: LossSeries, pull: Floats, full: np.ndarray, known: Sequence[Shift], sudden: bool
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

    stopped, recoveries_h = np.diff(stretch) > 0, series.stops.operating_h[full]
    # Shares of the record's hours, or of its stops.
    places: dict[float, float] = {
        onsets_h[at]: (hours[at + 1] - hours[at]) / series.span_h for at in likeliest(~stopped)
    }
    for at in likeliest(stopped):
        onset_h = Shift.at(series.stops.operating_h[stretch[at]]).onset_h
        places[onset_h] = AT_A_STOP / STAYS / stopped.sum()
    chances = {Shift(onset_h): STAYS * share for onset_h, share in places.items()}
    if sudden:
        return chances
    # A shift that has been found may heal in part.
    for onset_h, share in (places | {s.onset_h: 1.0 for s in known if not s.ramp_h}).items():
        shown_h = min(series.span_h / 4, hours[-1] - onset_h)
        for healing_h in (h for h in HEALINGS_H if 2 * series.gap_h <= h <= shown_h):
            chances[Shift(onset_h, healing_h=healing_h)] = HEALS * share / len(HEALINGS_H)
        for cleared_h in recoveries_h[recoveries_h > onset_h + series.gap_h][:1]:
            chances[Shift(onset_h, cleared_h=cleared_h)] = CLEARED * share
    for ramp_h in (h for h in RAMPS_H if 2 * series.gap_h <= h <= series.span_h / 8):
        # One that has not been over for long may be a change of rate.
        over = (onsets_h - ramp_h > hours[0]) & (onsets_h + ramp_h < hours[-1])
        for at in likeliest(over, round(ramp_h / series.gap_h)):
            share = ramp_h / 2 / series.span_h
            chances[Shift(onsets_h[at] - ramp_h / 2, ramp_h)] = RAMP * share / len(RAMPS_H)
    return chances


def best_shift(
    series: LossSeries,
    regression: Regression,
    solution: Solution,
    size: float,
    full: np.ndarray,
    known: Sequence[Shift],
    sudden: bool,
) -> tuple[Shift, float, float] | None:
    """The shift, its log prior chance, and its log evidence were the noise to stay as it is."""
    left = regression.unexplained(solution, series.loss[:, None])[:, 0]
    chances = candidates(series, np.cumsum(left[::-1])[::-1], full, known, sudden)
    if not (shifts := [shift for shift in chances if shift not in known]):
        return None
    columns = np.transpose([shift.column(series.points.hours) for shift in shifts])
    precision = np.sum(columns * regression.unexplained(solution, columns), axis=0).clip(0)
    precision += (solution.noise / size) ** 2
    explained = np.minimum((left @ columns / solution.factor[-1, -1]) ** 2 / precision, 1 - 1e-12)
    evidence = -solution.freedom / 2 * np.log1p(-explained)
    evidence -= np.log(precision * (size / solution.noise) ** 2) / 2
    priors = np.log([chances[shift] for shift in shifts])
    best = int(np.argmax(evidence + priors))
    return shifts[best], float(priors[best]), float(evidence[best])
