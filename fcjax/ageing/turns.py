"""Proposes the hour at which the rate of ageing would most likely have changed at once."""

import numpy as np

from fcjax.ageing.series import MIN_POINTS, LossSeries
from fcjax.ageing.solver import Regression, Solution
from fcjax.ageing.transients import LONGEST_DIP_H

PLACES = 32  # tried over the whole record, and then again between the best one's neighbours
LEAST_SHARE = 0.05  # of the record, on each side


def best_turn_h(series: LossSeries, regression: Regression, solution: Solution) -> float | None:
    """None where no rate could have held for longer than a dip on both sides."""
    hours = series.points.hours
    side_h = max(LONGEST_DIP_H, LEAST_SHARE * series.span_h, MIN_POINTS / 2 * series.gap_h)
    first_h, last_h = hours[0] + side_h, hours[-1] - side_h
    if first_h >= last_h:
        return None
    left = regression.unexplained(solution, series.loss[:, None])[:, 0]
    for _ in range(2):
        places_h = np.linspace(first_h, last_h, PLACES)
        columns = np.maximum(hours[:, None] - places_h, 0)
        precision = np.sum(columns * regression.unexplained(solution, columns), axis=0)
        best = int(np.argmax((left @ columns) ** 2 / precision.clip(1e-12)))
        first_h, last_h = places_h[np.clip([best - 1, best + 1], 0, PLACES - 1)]
    return float(places_h[best])
