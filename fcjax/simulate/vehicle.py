"""A simulated bus, logged once a minute while it runs, with its truth. All figures are made up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fcjax.blocks.arrays import Floats
from fcjax.simulate.cycle import AREA_CM2, polarisation

CELLS = 250


@dataclass(frozen=True)
class VehicleTruth:
    """What the simulated stack really did."""

    rate_uv_per_h: float  # per cell and hour under load, at 1 A/cm²
    cells: int = CELLS
    area_cm2: float = AREA_CM2

    def irreversible_per_h(self, current: Floats | float) -> Floats:
        """In V for the whole stack, at a current in A."""
        return 1e-6 * self.rate_uv_per_h * CELLS * (0.35 + 0.65 * np.asarray(current) / AREA_CM2)


def _followed(values: Floats, steps: float) -> Floats:
    kept = np.exp(-1 / steps)
    return values[0] + lfilter([1 - kept], [1, -kept], values - values[0])


def _wandering(rng: np.random.Generator, count: int, steps: float) -> Floats:
    """With a standard deviation of 1."""
    warm = round(5 * steps)
    return _followed(rng.normal(size=count + warm), steps)[warm:] / np.tanh(0.5 / steps) ** 0.5


def simulate_vehicle(
    days: int = 180,
    seed: int = 0,
    *,
    first_day: str = "2026-01-05",
    mean_current: float = 170.0,
    trips: int = 3,
    rate_uv_per_h: float = 5.0,
) -> tuple[pd.DataFrame, VehicleTruth]:
    """A simulated vehicle's log: a load that is never held, cold starts, weather and seasons.

    Args:
        days: On the calendar. It runs on about six of seven.
        seed: The source of its random numbers.
        first_day: As an ISO date, in the northern hemisphere.
        mean_current: In A. The limit is 450.
        trips: Each day, which share about ten hours.
        rate_uv_per_h: The irreversible loss per cell at 1 A/cm², which is 300 A.

    Returns:
        The log, and the truth with `cells`, `area_cm2` and `irreversible_per_h(current)`.
    """
    rng, truth = np.random.default_rng(seed), VehicleTruth(rate_uv_per_h)
    lengths = np.round(600 / trips * rng.uniform(0.7, 1.3, (days, trips))).astype(int)
    pauses = rng.integers(15, 200 // trips + 16, (days, trips))
    starts = 1440 * np.arange(days)[:, None] + 300 + np.cumsum(lengths + pauses, 1) - lengths
    lengths = (lengths * (rng.uniform(size=(days, 1)) < 6 / 7)).ravel()
    trip = np.repeat(np.arange(lengths.size), lengths)
    since = np.arange(len(trip)) - (np.cumsum(lengths) - lengths)[trip]
    stamps = pd.Timestamp(first_day) + pd.to_timedelta(starts.ravel()[trip] + since, "min")
    day, rows = trip // trips, len(trip)

    route = np.exp(0.1 * _wandering(rng, days, 2))[day]
    current = (mean_current * route * np.exp(0.45 * _wandering(rng, rows, 2) - 0.1)).clip(25, 450)
    outside = 10 - 9 * np.cos((stamps.day_of_year.to_numpy() - 20) / 58.1)
    outside += 3.5 * _wandering(rng, days, 3)[day] + 3 * np.sin((stamps.hour.to_numpy() - 9) / 3.8)
    coolant = 62 + 0.03 * _followed(current, 4) + 0.25 * outside
    coolant -= (coolant - np.where(trip % trips, 45, outside)) * np.exp(-since / 5)
    bar = (1.3 + current / 400) * (1 + 0.007 * _wandering(rng, days, 3)[day])
    cell = polarisation(current) + 0.045 * np.log(bar / 2) - 0.005 * (1 - np.exp(-since / 90))
    cell += 8e-4 * (coolant - 70) * (current / 300) ** 0.5 - 1e-5 * np.diff(current, prepend=0)
    cell += 4e-4 * _wandering(rng, days, 3)[day] + rng.normal(0, 6e-4, rows)
    volts = CELLS * cell - truth.irreversible_per_h(current) * np.arange(rows) / 60
    log = {
        "Timestamp": stamps,
        "Stack voltage (V)": volts.round(2),
        "Current (A)": (current + rng.normal(0, 0.3, rows)).round(1),
        "Coolant inlet temperature (°C)": (coolant + rng.normal(0, 0.1, rows)).round(1),
        "Air inlet pressure (bar)": (bar + rng.normal(0, 0.002, rows)).round(3),
    }
    return pd.DataFrame(log), truth
