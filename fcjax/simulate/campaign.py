"""Simulated tests under several duties. Their law of ageing is not the one that `duty` fits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fcjax.blocks.arrays import Floats

CELLS, RATED_A, ROWS_PER_H = 10, 200.0, 20
FRESH_V = 0.66  # a cell's, at the rated current


@dataclass(frozen=True)
class Cycle:
    """Each hour begins at the rated current. It then idles, and then swings between two loads."""

    celsius: float = 70.0
    idle_share: float = 0.0
    swing: float = 0.0  # a share of the rated current
    run_h: int = 120  # between stops of an hour

    def profile(self, hours: int) -> pd.DataFrame:
        row = np.arange(hours * ROWS_PER_H)
        share = row % ROWS_PER_H / ROWS_PER_H
        idling = share < 0.2 + self.idle_share
        load = np.select([share < 0.2, idling], [1, 0.07], 1 - self.swing * (row % 2))
        load *= row // ROWS_PER_H % (self.run_h + 1) < self.run_h
        columns = {"Time (h)": row / ROWS_PER_H, "Current (A)": RATED_A * load}
        return pd.DataFrame(columns | {"Coolant temperature (C)": self.celsius})


TESTS = {
    "steady": Cycle(),
    "hot": Cycle(85),
    "idling": Cycle(idle_share=0.7),
    "swinging": Cycle(75, swing=0.7),
    "start-stop": Cycle(run_h=2),
    "mixed": Cycle(80, 0.3, 0.4, 5),
}


@dataclass(frozen=True)
class Wear:
    """Its wear, in µV per cell at 70 °C. Idling harms by the voltage, and a swing by its square."""

    per_h: float = 4.0
    per_idle_h: float = 12.0
    per_start: float = 25.0
    per_swing: float = 0.8
    doubling_k: float = 13.0  # idling takes half of that, and starts none
    scatter: float = 0.1
    power: float = 1.0  # of the wear, that gives the loss
    knee: float = np.inf  # the share of the allowance at which the rate triples

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Wear":
        rates = np.array([4, 12, 25, 0.8]) * rng.lognormal(0, 0.7, 4) * rng.lognormal(0, 0.4)
        power = rng.choice([1.0, rng.uniform(0.6, 1.3)])
        knee = rng.choice([np.inf, rng.uniform(0.3, 0.9)])
        return cls(*rates, rng.uniform(9, 25), rng.uniform(0.05, 0.2), power, knee)  # type: ignore[call-arg]

    def wear(self, profile: pd.DataFrame) -> Floats:
        """So far, at each row, in allowances of a tenth of the voltage."""
        _, amperes, celsius = profile.to_numpy().T
        load, heat = amperes / RATED_A, 2 ** ((celsius - 70) / self.doubling_k)
        before = np.append(load[0], load[:-1])
        hourly = heat * self.per_h * (0.5 + load) + heat**0.5 * self.per_idle_h * np.exp(-5 * load)
        swung = heat * self.per_swing * (load - before) ** 2
        worn = hourly / ROWS_PER_H + np.where(before > 0, swung, self.per_start)
        return np.cumsum(worn * (load > 0)) * 1e-6 / (0.1 * FRESH_V)

    def loss(self, wear: Floats) -> Floats:
        return wear**self.power + 2 * (wear**self.power - self.knee).clip(0)

    def life_h(self, cycle: Cycle) -> float:
        """Of a stack that is like the design, in hours under load."""
        wear = np.linspace(0, 1, 1001)
        per_h = self.wear(cycle.profile(10 * (cycle.run_h + 1)))[-1] / (10 * cycle.run_h)
        return float(np.interp(1, self.loss(wear), wear) / per_h)

    def log(self, cycle: Cycle, hours: int, rng: np.random.Generator) -> pd.DataFrame:
        profile = cycle.profile(hours)
        load, rows = profile["Current (A)"].to_numpy() / RATED_A, len(profile)
        lost = 0.1 * FRESH_V * self.loss(self.wear(profile) * rng.lognormal(0, self.scatter))
        volts = FRESH_V + 0.1 * (1 - load) - 0.03 * np.log(load + 1e-3) - lost * (1 + load) / 2
        volts += lfilter([1], [1, -0.995], rng.normal(0, 3e-5, rows)) + rng.normal(0, 3e-4, rows)
        return profile.assign(**{"Stack voltage (V)": CELLS * volts * (load > 0)})


def simulated_tests(hours: int = 600, seed: int = 0) -> dict[str, pd.DataFrame]:
    rng, design = np.random.default_rng(seed), Wear()
    return {name: design.log(cycle, hours, rng) for name, cycle in TESTS.items()}
