"""The ways in which a record's stops may divide into full recoveries and partial ones."""

from collections.abc import Iterator

import numpy as np

from fcjax.ageing.series import MIN_POINTS, Series
from fcjax.ageing.terms import Returns, spacing_h

KEPT_SHARES = (0.15, 0.35, 0.55, 0.7, 0.85, 0.94, 0.98, 1.0)
THOROUGH_REST_H = 3.0  # where every stop was shorter, none may have been a full recovery
MIN_POINTS_BETWEEN = 2.5  # between full recoveries, for the loss that builds up to show
# The logarithm of the prior odds against a recovery being partial though its stop was no shorter.
AGAINST_PARTIAL = 1.5


def possible_returns(series: Series) -> Iterator[tuple[Returns, float]]:
    """Which stops may be the full recoveries, each with the logarithm of the odds against it.

    First come the recoveries that were given. Then the longer stops, and those that gained most.
    """
    stops = series.stops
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
            choices.append((large, AGAINST_PARTIAL * (1 + np.sum(first & ~large))))
    tried = set()
    for full, cost in choices:
        shows = spacing_h(series, Returns(full)) >= MIN_POINTS_BETWEEN * series.gap_h
        if shows and full.any() and full.tobytes() not in tried:
            tried.add(full.tobytes())
            shares = (1.0,) if full.all() else KEPT_SHARES
            yield from ((Returns(full, kept), cost + np.log(len(shares))) for kept in shares)
    if tried and stops.recovery.sum() > 1 and np.all(stops.length_h < THOROUGH_REST_H):
        none = np.zeros(len(lengths), bool)
        yield from ((Returns(none, kept), 2 * AGAINST_PARTIAL) for kept in KEPT_SHARES[1:-2])
    if not tried:
        yield Returns(np.zeros(len(lengths), bool)), 0.0
