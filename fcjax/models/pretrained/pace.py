"""How the pace of ageing may change, as the pretrained model sees it from a record's shape.

The pace is the mean rate of loss from now to some time, over the present rate. It has no unit,
so it can multiply a rate that was measured otherwise.
"""

import functools

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from fcjax.models.pretrained.beat import regularity
from fcjax.models.pretrained.views import NORMAL, Series, bands
from fcjax.models.protocol import MEDIAN
from fcjax.prepare import History
from fcjax.record import Floats

# In spans of the record. The pace at the first is the present one, and at the last it stays.
HORIZONS = np.geomspace(0.15, 20.0, 40)
SOON = 0.04  # past the latest reading's own scatter
SLOWEST, FASTEST = 0.1, 100.0
# The spread of the log pace, one span ahead, from ways of ageing that the simulator lacks.
UNFORESEEN, NOT_IN_THE_RATE = 0.15, 0.75
CLEARLY_FASTER, MOST_LAG = 0.3, 2.0  # a log pace one span ahead, and a ratio of rates


def _own(series: Series, rate: float, s: float) -> tuple[Floats, float]:
    """The log pace [QUANTILES, HORIZONS], fastest first, and how clearly the record shows it."""
    span, count = len(series.values), series.recovered.sum()
    # Always at the same point between two recoveries, so that no reversible loss comes in.
    since = span / (count + 1) / 2 if count else 0.0
    ahead = max(SOON * span, since + 1) + span * np.append(0.0, HORIZONS)
    found = bands(series, ahead, 0 * ahead + since if count else ahead + span, count > 0, s)
    offsets = found - found[MEDIAN]
    spread = np.sqrt(np.maximum(offsets[:, 1:] ** 2 - offsets[:, :1] ** 2, 0))
    lost = found[MEDIAN, 0] - found[MEDIAN, 1:] - np.sign(NORMAL)[:, None] * spread
    present, scatter = max(lost[MEDIAN, 0] / HORIZONS[0], 1e-30), np.ptp(offsets[:, 0])
    pace = np.log((lost / HORIZONS / present).clip(SLOWEST, FASTEST))
    if count:  # the doubt that recoveries leave is in the measured rate too
        pace = pace[MEDIAN] + NOT_IN_THE_RATE * (pace - pace[MEDIAN])
    if rate > 0:  # a measured rate lags behind a loss that speeds up
        speeding = np.clip(np.interp(1, HORIZONS, pace[MEDIAN]) / CLEARLY_FASTER, 0, 1)
        pace += speeding * np.log(np.clip(present / span / rate, 1, MOST_LAG))
    return pace, present**2 / (present**2 + scatter**2)


@functools.cache
def _steady() -> Floats:
    """The log pace after a straight line with some noise."""
    values = np.linspace(1, 0, 256) + np.random.default_rng(0).normal(0, 0.01, 256)
    return _own(Series(values, np.zeros(256, bool), 1.0, 0), 0.0, 1.0)[0]


def ageing_ahead(history: History, rate: float, paths: int, s: float) -> tuple[Floats, Floats]:
    """Rows ahead [times], and what each is worth in rows at the `rate` of loss [times, paths].

    A record whose loss does not stand out of its scatter gets the pace of a steady one. The paths
    lie evenly over the quantiles, so they follow no seed.
    """
    series = Series.of(history)
    belief, pace = regularity(series.recovered), _steady()
    for shown, share in ((series, belief), (series.unmarked(), 1 - belief)):
        if share > 0:
            own, clear = _own(shown, rate, s)
            pace = pace + share * clear * (own - _steady())
    unforeseen = UNFORESEEN * NORMAL[:, None] * np.sqrt(HORIZONS / (1 + HORIZONS / 4))
    pace = pace[MEDIAN] - np.sign(unforeseen) * np.hypot(pace - pace[MEDIAN], unforeseen)
    levels = ndtri((np.arange(paths) + 0.5) / paths)
    by_path = make_interp_spline(NORMAL, -np.sort(-pace, axis=0), k=1)(levels).T
    ahead = len(series.values) * HORIZONS
    worth = ahead[:, None] * np.exp(by_path).clip(SLOWEST, FASTEST)
    return ahead, np.maximum.accumulate(worth, axis=0)
