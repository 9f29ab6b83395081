"""What is believed of a stack's past before its record is read."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field

import numpy as np

from fcjax.ageing.solver import WIDE
from fcjax.record import Floats

_SIZES = {
    "bends": 1.5,
    "turns": 4.0,
    "shifts": 2.0,
    "change_steps": 2.0,
    "change_rates": 7.0,
    "season": 1.0,
    "drift": 0.0,
    "reversible": 2.0,
    "severity": 0.15,
    "leftover": 0.0,
    "carried": 0.0,
    "surplus": 2.0,
    "kept": 0.15,
    "break_in_time": 0.3,
}
_UNEVEN = {
    (0.0, 0.0): 0.42,
    (0.07, 0.0): 0.08,
    (0.12, 0.0): 0.09,
    (0.2, 0.0): 0.09,
    (0.4, 0.0): 0.03,
    (0.07, 0.06): 0.04,
    (0.2, 0.06): 0.04,
    (0.07, 0.17): 0.04,
    (0.2, 0.17): 0.04,
    (0.4, 0.17): 0.03,
    (0.12, 0.45): 0.07,
    (0.4, 0.45): 0.03,
}
Sizes = dict[str, float]


def resized(scales: Floats, terms: np.ndarray, sizes: Mapping[str, Floats | float]) -> Floats:
    """A copy of the columns' `scales`, with other sizes for some of their `terms`."""
    scales = scales.copy()
    for term, size in sizes.items():
        scales[terms == term] = size
    return scales


@dataclass(frozen=True)
class AgeingPriors:
    """The priors of the model of the past.

    A size is the standard deviation of a term's coefficients, where the record's own loss has one
    of 1. A steady rate that explains all of that is 3.5.

    Attributes:
        sizes: By term. One that is not named is left to the data.
        bends: The sizes that changes of rate may have, if there are any.
        hours_per_change: A record's chance of any is its length over this.
        most_likely_change: That chance grows no further than this.
        drifts: The sizes that a random walk of the level may have, each with its chance.
        uneven: The chance of each pair of sizes: for `severity`, and `leftover` and `carried`.
        off_path: The sizes of the changes of rate beside one of the prior's paths, likewise.
        changed: Likewise for the change of rate that follows a change made on purpose.
        turned: The chance of the one sudden change of rate that a record suggests, if any.
        steady: The chance that a cell's output follows a straight line, beside those paths.
        trust: The power on the likelihood that weighs the paths. No real noise is as modelled.
        shifts_per_record: How many shifts of level a record is expected to hold.
    """

    sizes: Mapping[str, float] = field(default_factory=_SIZES.copy)
    bends: tuple[float, ...] = (0.5, 1.5, 4.0, 12.0)
    hours_per_change: float = 12_000.0
    most_likely_change: float = 0.25
    drifts: Mapping[float, float] = field(
        default_factory={0.0: 0.85, 0.15: 0.05, 0.35: 0.05, 0.8: 0.03, 1.8: 0.02}.copy
    )
    uneven: Mapping[tuple[float, float], float] = field(default_factory=_UNEVEN.copy)
    off_path: Mapping[float, float] = field(default_factory={0.0: 0.5, 0.15: 0.3, 0.4: 0.2}.copy)
    changed: Mapping[float, float] = field(default_factory={0.0: 0.5, 2.5: 0.5}.copy)
    steady: float = 0.5
    trust: float = 0.5
    shifts_per_record: float = 0.5
    turned: float = 0.05

    def size_of(self, term: str) -> float:
        return self.sizes.get(term, WIDE)

    def scales(self, terms: np.ndarray, **chosen: Floats | float) -> Floats:
        """The size for each column, whose term is named in `terms`."""
        return resized(np.full(len(terms), WIDE), terms, {**self.sizes, **chosen})

    def turns(self, turns_h: Sized) -> dict[float, float]:
        """The sizes that a sudden change of rate may have, each with its chance."""
        return {0.0: 1 - self.turned, self.size_of("turns"): self.turned} if turns_h else {0.0: 1.0}

    def trends(self, span_h: float, turns_h: Sized = ()) -> list[tuple[Sizes, float]]:
        """How far the level may stray from a line, each with its log probability."""
        changes = min(span_h / self.hours_per_change, self.most_likely_change)
        bends = {0.0: 1 - changes} | dict.fromkeys(self.bends, changes / len(self.bends))
        return [
            ({"bends": bend, "drift": drift, "turns": turn}, np.log(bends[bend] * drifts * turns))
            for bend in bends
            for drift, drifts in self.drifts.items()
            for turn, turns in self.turns(turns_h).items()
        ]

    def stretches(self) -> list[tuple[Sizes, float]]:
        return [
            ({"severity": severity, "leftover": leftover, "carried": leftover}, np.log(chance))
            for (severity, leftover), chance in self.uneven.items()
        ]
