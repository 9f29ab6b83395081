"""What the model of recovery says of a record."""

from dataclasses import dataclass, field

import numpy as np

from fcjax.record import Floats

QUANTILES = (0.5, 0.05, 0.95)


@dataclass(frozen=True)
class Rate:
    """Loss per hour under load, with its 90 % interval. A loss is positive."""

    per_h: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> "Rate":
        return cls(*(np.quantile(draws, QUANTILES) + 0.0).tolist())

    def times(self, factor: float) -> "Rate":
        return Rate(self.per_h * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Estimate:
    """A loss that is not hourly, with its 90 % interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> "Estimate":
        return cls(*(np.quantile(draws, QUANTILES) + 0.0).tolist())

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True)
class Recovery:
    time_h: float
    operating_h: float
    level_before: float
    level_after: float
    given_back: float  # positive where it helped
    complete: bool = True  # False where it gave back only a part, as a short trip does


@dataclass(frozen=True)
class Rates:
    """In the target's unit, except where a name says µV."""

    irreversible: Rate  # over the record, from all causes
    reversible: Rate | None  # None with fewer than two recoveries
    overall: Rate
    present: Rate  # the irreversible loss that goes on now, from all causes
    # `irreversible` split in two. None where the log cannot tell starts from hours.
    per_start: Estimate | None
    without_starts: Rate | None
    # `rate.times(cell_uv_factor)` is in µV/h per cell. None where that has no meaning.
    cell_uv_factor: float | None
    cell_uv_per_h: dict[str, float]  # each cell's irreversible rate
    # The one whose voltage is worst now, and the one that ages fastest, where they stand out.
    weakest_cell: str | None
    fastest_cell: str | None
    recoveries: tuple[Recovery, ...]
    constant: bool  # False where the early and late rates clearly differ
    early: Rate | None  # the irreversible rate over each half of the record
    late: Rate | None
    changed_h: float | None  # when the rate changed most, on the log's clock; None if constant
    break_in_end_h: float | None  # on the log's clock; past the record's end if it still goes on
    break_in_gain: float | None
    # The recovered level at hour 0, after break-in. None where the first readings give it.
    initial: float | None
    recovered_now: float
    operating_now: float
    # The reversible loss usually reached before a recovery; with none, what has built up by now.
    deepest_reversible: float
    # Whether too few recoveries leave it open that much of the fall would come back.
    maybe_reversible: bool
    operating_h: float
    notes: tuple[str, ...]
    recovered_level: Floats = field(repr=False, compare=False)  # [rows]
    posterior: Floats = field(repr=False, compare=False)  # [2, draws]; see `draws`

    def draws(self, count: int) -> tuple[Floats, Floats]:
        """Joint posterior draws of `recovered_now` and of the `present` rate.

        They lie evenly over the rate's quantiles, so they follow no seed.
        """
        places = ((np.arange(count) + 0.5) / count * self.posterior.shape[1]).astype(int)
        shuffled = np.random.default_rng(0).permutation(places)
        level, rate = self.posterior[:, np.argsort(self.posterior[1])[shuffled]]
        return level, rate
