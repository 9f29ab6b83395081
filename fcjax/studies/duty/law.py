"""The causes and stresses of one campaign, and what is believed of each before its tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.health.condition_names import is_temperature
from fcjax.errors import UserError
from fcjax.studies.duty.model import Doses
from fcjax.studies.stacks.exposure import TEMPERATURE, ZERO_C, stress_columns

CAUSES = ("time", "idling", "high_load", "starts", "load_changes")
# For an hour, a start or a swing over the whole rated load, as a share of the voltage: in a fuel
# cell and in an electrolyser. The manual gives the sources.
PUBLISHED = (np.array([3, 10, 11, 19, 0.4]) / 0.7e6, np.array([3, 3, 6, 148, 2]) / 1.9e6)
# Shares of the rated load. An hour counts in full at the second of each pair, and not at the first.
IDLING, HIGH_LOAD, SWING = ((0.2, 0.1), (0.35, 0.15)), (0.7, 0.9), (0.05, 0.15)
ACTIVATION_EV, BOLTZMANN = (0.65, 0.3), 8.617e-5
HOTTER_K = 10.0
VARIES = 0.05  # in `Stress.unit`s


@dataclass(frozen=True)
class Stress:
    """Acts by Arrhenius' law if a temperature, by a power if positive, and else exponentially."""

    name: str
    kind: str  # temperature, power or linear
    low: float  # among the tests
    high: float
    usual: float
    centre: float = 0.0  # on its natural scale
    unit: float = 1.0

    @classmethod
    def among(cls, name: str, values: Floats, weights: Floats) -> "Stress":
        shares = [0.002, 0.5, 0.998]
        low, usual, high = np.quantile(values, shares, weights=weights, method="inverted_cdf")
        kind = "temperature" if is_temperature(name) else "power" if values.min() > 0 else "linear"
        natural = cls(name, kind, low, high, usual).standard(values)
        centre = np.average(natural, weights=weights)
        spread = np.sqrt(np.average((natural - centre) ** 2, weights=weights))
        # Tests that hardly differ say little of what a large change would be.
        least = {"temperature": 1.0, "power": 0.3, "linear": 0.3 * abs(centre)}[kind]
        return cls(name, kind, low, high, usual, centre, max(spread, least) or 1.0)

    def standard(self, values: Floats) -> Floats:
        if self.kind == "temperature":
            if values.min() <= -ZERO_C:
                raise UserError(
                    f"{self.name} is {values.min():g} °C, which is below absolute zero."
                )
            values = -1 / (BOLTZMANN * (values + ZERO_C))
        elif self.kind == "power":  # goes on as a line below half the least that was tested
            least = (self.low or 1.0) / 2
            values = np.log(np.maximum(values, least)) + np.minimum(values / least - 1, 0)
        return (values - self.centre) / self.unit

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.standard(np.array([self.low, self.high]))) > VARIES)

    @property
    def quoted(self) -> Floats:
        """The two values between which its effect is given."""
        if self.kind == "temperature":
            return self.usual + np.array([0, HOTTER_K])
        if self.varies:
            return np.array([self.low, self.high])
        return self.usual + np.array([0, abs(self.usual) or 1])


def padded(count: int) -> int:
    """One of few sizes, so that like campaigns share compiled code."""
    grain = int(np.clip(1 << max(int(count).bit_length() - 2, 0), 8, 64))
    return -(-count // grain) * grain


def _ramp(share: Floats, ends: tuple[float, float]) -> Floats:
    return np.nan_to_num((share - ends[0]) / (ends[1] - ends[0])).clip(0, 1)


@dataclass(frozen=True)
class Law:
    """Its tables of exposure give each load as a share of the rated one."""

    causes: tuple[str, ...]
    stresses: tuple[Stress, ...]
    electrolyser: bool

    @classmethod
    def among(
        cls, tests: Sequence[pd.DataFrame], named: Sequence[str], electrolyser: bool
    ) -> "Law":
        whole = pd.concat(tests)
        weights = np.concatenate([test["hours"] / test["hours"].sum() for test in tests])
        stresses = tuple(
            Stress.among(name, whole[column].to_numpy(), weights)
            for name, column in zip(named or [TEMPERATURE], stress_columns(named), strict=True)
        )
        return cls(CAUSES[: 1 if named else None], stresses, electrolyser)

    @property
    def published(self) -> Floats:
        return PUBLISHED[self.electrolyser][: len(self.causes)]

    def amounts(self, table: pd.DataFrame) -> Floats:
        load, hours = table["load"].to_numpy(), table["hours"].to_numpy()
        idling, high = (
            hours * _ramp(load, ends) for ends in (IDLING[self.electrolyser], HIGH_LOAD)
        )
        every = hours, idling, high, table["starts"], table["swung"] * _ramp(load, SWING)
        return np.column_stack(every[: len(self.causes)])

    def standard(self, table: pd.DataFrame) -> Floats:
        pairs = enumerate(self.stresses)
        return np.column_stack(
            [one.standard(table[f"stress {at}"].to_numpy()) for at, one in pairs]
        )

    @staticmethod
    def features(standard: Floats) -> Floats:
        """Each stress, and a bend that straightens out beyond the tests."""
        return np.hstack([standard, 2 * np.hypot(standard, 2) - 4.5])

    def doses(self, table: pd.DataFrame, owner: np.ndarray, place: np.ndarray) -> Doses:
        """`owner` is the test or duty of each row."""
        amounts, standard, owners = (
            self.amounts(table),
            self.standard(table),
            padded(owner.max() + 1),
        )

        def total(values: Floats) -> Floats:
            return np.transpose([np.bincount(owner, column, owners) for column in values.T])

        shares = total(amounts * self.published) + 1e-300
        sites = total(standard * amounts[:, :1]) / (total(amounts[:, :1]) + 1e-300)
        sites = np.hstack([sites, 2 * (shares / shares.sum(axis=1, keepdims=True) - 0.2)[:, 1:]])
        more = (0, max(1 << len(table).bit_length(), 512) - len(table))
        rows = (np.pad(each, (more, (0, 0))) for each in (amounts, self.features(standard)))
        return Doses(np.pad(place.astype(np.int64), more), *rows, sites)  # type: ignore[call-arg]
