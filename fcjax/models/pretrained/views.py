"""Shows a record of any length to the network, in several ways, and averages its answers.

The network's inputs have one shape, so it is compiled once for every record and horizon.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import ndtri

from fcjax.models.pretrained import weights
from fcjax.models.pretrained.features import features
from fcjax.models.pretrained.network import Network
from fcjax.models.protocol import MEDIAN, QUANTILES
from fcjax.preparation import History
from fcjax.record import Floats
from fcjax.simulate.ageing import ROWS, Example

# Each view's most rows, and the share of the record that it shows.
VIEWS = ((ROWS, 1.0), (ROWS // 2, 1.0), (ROWS, 0.9), (2 * ROWS // 3, 0.95))
FEWEST_ROWS, TARGETS = 16, 256
NORMAL = ndtri(QUANTILES)


class Series(NamedTuple):
    """A history from its first reading to its last, turned so that it falls as it ages."""

    values: Floats  # NaN in a gap
    recovered: np.ndarray
    sign: float
    unread: int  # the rows since the last reading

    @classmethod
    def of(cls, history: History) -> "Series":
        observed = np.asarray(history.observed)
        first, last = np.flatnonzero(observed)[[0, -1]]
        sign = 1.0 if history.sign is None else float(history.sign[-1])
        values = np.where(observed, sign * np.asarray(history.values, float), np.nan)
        recovered, rows = np.asarray(history.recovery) > 0, slice(first, last + 1)
        return cls(values[rows], recovered[rows], sign, len(observed) - 1 - int(last))

    def since(self, coming: np.ndarray) -> np.ndarray:
        """The rows since a recovery, or the start, at each coming row."""
        marks = np.concatenate([self.recovered, np.zeros(self.unread), coming]) > 0
        rows = np.arange(len(marks))
        return (rows - np.maximum.accumulate(rows * marks))[len(marks) - len(coming) :]

    def unmarked(self) -> "Series":
        return self._replace(recovered=np.zeros_like(self.recovered))


@jax.jit
def _forward(weights: Any, examples: Example, s: Any) -> Any:
    return Network().apply(weights, jax.vmap(features)(examples), s)


@functools.cache
def _shipped() -> Any:
    return jax.device_put(weights.load())


def _view(series: Series, shown: int, block: int) -> tuple[tuple, float]:
    """The last `shown` rows as means of `block`, and the scatter that those means hide."""
    values, back = series.values[-shown:], np.arange(shown)[::-1]
    slots, known = ROWS - 1 - back // block, np.isfinite(values)
    counts = np.bincount(slots, known, ROWS)
    means = np.bincount(slots, np.nan_to_num(values), ROWS) / np.maximum(counts, 1)
    recent = np.exp(-4 * back[known] / shown)
    hidden = np.sqrt(np.pi / 2) * np.average(np.abs(values - means[slots])[known], weights=recent)
    # A recovery belongs to the first block that lies mostly after it.
    marked = np.minimum(np.flatnonzero(series.recovered[-shown:]) + (block - 1) // 2, shown - 1)
    return (means, counts > 0, np.isin(np.arange(ROWS), slots[marked])), hidden


def bands(series: Series, ahead: Floats, since: Floats, planned: bool, s: float) -> Floats:
    """[QUANTILES, targets] of the series, `ahead` rows on and `since` rows after a recovery."""
    rows, ahead = len(series.values), ahead + series.unread
    lengths = [max(round(share * rows), min(rows, FEWEST_ROWS)) for _, share in VIEWS]
    sizes = [(shown, -(-shown // most)) for shown, (most, _) in zip(lengths, VIEWS, strict=True)]
    # For the next few rows of a long record, its end in full detail is the best view.
    sizes.append((min(rows, ROWS), 1))
    pasts, hidden = zip(*(_view(series, *size) for size in sizes), strict=True)
    values, seen, recovered = map(np.array, zip(*pasts, strict=True))
    blocks, each = np.array(sizes)[:, 1:], np.ones(len(sizes), np.float32)
    middles = (blocks - 1) / 2
    times = [np.maximum((ahead + middles) / blocks, 1), np.maximum(since - middles, 0) / blocks]
    padded = np.pad(times, [(0, 0), (0, 0), (0, -len(ahead) % TARGETS)], "edge").astype(np.float32)
    past = (values.astype(np.float32), seen, recovered)
    pieces = [
        _forward(
            _shipped(), Example._make([*past, *piece, each * planned > 0]), each * np.float32(s)
        )
        for piece in np.split(padded, padded.shape[2] // TARGETS, axis=2)
    ]
    found = np.concatenate(pieces, axis=1, dtype=float)[:, : len(ahead)]
    median = found[..., MEDIAN, None]
    offsets = np.hypot(found - median, np.array(hidden)[:, None, None] * NORMAL)
    found = median + np.sign(NORMAL) * offsets
    near = np.exp(-ahead / (5 * blocks[0]))[:, None]
    return (near * found[-1] + (1 - near) * found[:-1].mean(axis=0)).T
