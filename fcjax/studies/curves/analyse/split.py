"""Where the loss is: the shares of activation, ohmic and transport, as far as the curves tell."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import LEVELS
from fcjax.data.curve import Curves
from fcjax.studies.curves.analyse.forecast import progress
from fcjax.studies.curves.analyse.levels import (
    GRID_POINTS,
    MOST_AGES,
    common_grid,
    pooled,
    voltages_at,
)
from fcjax.studies.curves.analyse.ohmic import StackResistance
from fcjax.studies.curves.fit.equation import TERMS
from fcjax.studies.curves.fit.fit import Ohmic, fit_curves

MIN_CURRENTS = 5
WIDEST_SHARE = 0.5  # a share whose interval is wider says too little to be quoted
_DRAWS = 20_000
_AGES_AT_A_TIME = 12
_ODDS_OF_GAIN = 0.2  # that a term improves with age, against its worsening
# The chance that some of the loss which is in proportion to the current lies in the electrode, and
# not in the membrane or contacts. Curves cannot tell; a measured resistance does.
_LINEAR_TRANSPORT = 0.4
_USUAL_CELL_VOLTS = 0.7


class Quantiles(NamedTuple):
    """A median and its 90 % interval."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class Part:
    terms: tuple[str, ...]  # one, or several that the curves cannot tell apart
    loss: Quantiles  # V for the stack
    share: Quantiles


@dataclass(frozen=True, eq=False)
class Split:
    """The loss at the rated current, from the first curve to the last."""

    total: Quantiles  # V for the stack
    terms: dict[str, Part]  # each on its own, however wide its interval
    parts: tuple[Part, ...]  # what can be quoted: empty where the curves separate nothing
    by_curve: Floats  # [curves, terms]: the fitted loss by each curve's age
    resistance: StackResistance | None

    @property
    def is_loss(self) -> bool:
        return self.total.low > 0

    def is_separate(self, term: str) -> bool:
        return any(part.terms == (term,) for part in self.parts)


def _padded(values: Floats, *sizes: int, blank: bool = False) -> Floats:
    """Up to a multiple of each size, so that one compilation serves most stacks."""
    widths = [(0, -length % size) for length, size in zip(values.shape, sizes, strict=True)]
    return (
        np.pad(values, widths, constant_values=np.nan) if blank else np.pad(values, widths, "edge")
    )


def split_loss(
    curves: Curves, rated: float, resistance: StackResistance | None = None
) -> Split | None:
    """None with one age, or with too few currents to show a curve's shape."""
    grid = common_grid(curves, rated)
    ages_h, volts = pooled(curves.ages_h, voltages_at(curves, grid))
    shown = np.isfinite(volts).sum(axis=0) > 1
    if shown.sum() < MIN_CURRENTS or grid[shown][-1] < 0.95 * rated:
        return None
    grid, volts = grid[shown], volts[:, shown]
    cells = curves.cells or float(np.nanmedian(volts)) / _USUAL_CELL_VOLTS
    known = resistance or StackResistance(curves.ages_h[:1], np.full(1, np.nan), 1.0, "")
    # The terms bend little once age is counted by the whole loss, which may slow or speed up.
    every_h = np.concatenate([ages_h, known.age_h, curves.ages_h])
    every_h = progress(curves, min(rated, grid[-1]), every_h)
    ages_h, known_h, curves_h = np.split(
        every_h - every_h[0], np.cumsum([len(ages_h), len(known.age_h)])
    )
    ohmic = Ohmic(
        _padded(known_h, MOST_AGES),
        _padded(known.value / cells, MOST_AGES, blank=True),
        float(known.error / cells),
    )
    fit = fit_curves(
        _padded(ages_h, _AGES_AT_A_TIME),
        _padded(grid, GRID_POINTS),
        _padded(curves.sign * volts / cells, _AGES_AT_A_TIME, GRID_POINTS, blank=True),
        float(min(rated, grid[-1])),
        ohmic,
    )
    weights, means, covariances, paths = (np.asarray(part, float) for part in fit[:4])

    rng = np.random.default_rng(0)
    chosen = rng.choice(len(weights), _DRAWS, p=weights / weights.sum())
    sizes, axes = np.linalg.eigh(covariances)
    noise = np.sqrt(np.maximum(sizes, 0))[chosen] * rng.standard_normal((_DRAWS, len(TERMS)))
    draws = cells * (means[chosen] + np.einsum("dij,dj->di", axes[chosen], noise))
    total = draws.sum(axis=1)
    # A term seldom improves while the whole worsens; a small gain is as likely as a small loss.
    gains = np.maximum(-draws / np.abs(total).mean(), 0)
    odds = (_ODDS_OF_GAIN + (1 - _ODDS_OF_GAIN) * np.exp(-((gains / 0.1) ** 2))).prod(axis=1)
    if resistance is None:
        moved = draws[:, 1] * rng.random(_DRAWS) * (rng.random(_DRAWS) < _LINEAR_TRANSPORT)
        draws += np.outer(moved, [0, -1, 1])

    def estimate(values: Floats) -> Quantiles:
        return Quantiles(*np.quantile(values, LEVELS, weights=odds, method="inverted_cdf").tolist())

    def part(*indices: int) -> Part:
        loss = draws[:, indices].sum(axis=1)
        return Part(tuple(TERMS[i] for i in indices), estimate(loss), estimate(loss / total))

    terms = [part(index) for index in range(len(TERMS))]
    pairs = [part(*pair) for pair in combinations(range(len(TERMS)), 2)]
    path = cells * np.average(paths[chosen, : len(ages_h)], axis=0, weights=odds)
    path += np.outer(
        (ages_h - ages_h[0]) / np.ptp(ages_h), [t.loss.median for t in terms] - path[-1]
    )
    by_curve = [np.interp(curves_h, ages_h, column) for column in path.T]
    whole = estimate(total)
    return Split(
        whole,
        dict(zip(TERMS, terms, strict=True)),
        _quotable(terms, pairs, resistance is not None) if whole.low > 0 else (),
        np.column_stack(by_curve),
        resistance,
    )


def _quotable(terms: list[Part], pairs: list[Part], measured: bool) -> tuple[Part, ...]:
    """Each term; or else one that is known, and the other two as one."""
    known = [term for term in terms if term.share.high - term.share.low <= WIDEST_SHARE]
    if len(known) in (0, len(terms)):
        return tuple(known)
    # Without a measured resistance, it is ohmic and transport that trade most.
    single = terms[1] if measured and terms[1] in known else known[0]
    return single, next(pair for pair in pairs if single.terms[0] not in pair.terms)
