"""A simulated raw log of a 162-cell, 37 kW stack on a stop-and-rest cycle, with its truth.

The cycle follows the stability test of Jia et al. (doi:10.7641/CTA.2025.40411): each hour has
one start and stop, 27 load cycles, 21 minutes at idle and 18 at rated power, and the stack rests
for an hour after every four. The paper gives no currents or losses, so those are made up.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from fcjax.blocks.arrays import Floats
from fcjax.errors import UserError

CELLS = 162
AREA_CM2 = 300.0
RATED_A, IDLE_A = 350.0, 30.0
_CYCLED_A = (90.0, 240.0)
_HOURS_BETWEEN_RESTS = 4
_LONG_REST_H = 12
_SETTLING_S = 40.0
_REVERSIBLE_H = 60.0  # the time constant with which reversible loss builds up
_FAULTS_PER_H = 0.012

# Usual value, slow scatter, and volts per cell for one standard deviation of that scatter.
_SENSORS = {
    "Stack temperature (°C)": (72.0, 0.5, 3e-4),
    "Anode humidity (%)": (65.0, 1.5, 2e-4),
    "Oxygen partial pressure (kPa)": (42.0, 0.3, 2e-4),
    "Ambient temperature (°C)": (22.0, 1.0, 0.0),
    "Coolant conductivity (µS/cm)": (2.0, 0.1, 0.0),
    "Hydrogen supply pressure (bar)": (9.0, 0.1, 0.0),
}


@dataclass(frozen=True)
class CycleTruth:
    """What the simulated stack really did, at the reference current."""

    irreversible_per_h: float  # V for the whole stack, per hour under load
    initial: float  # V, settled, before any loss
    recoveries_h: tuple[float, ...]
    faults_h: tuple[float, ...]  # when each passing dip was deepest
    load_h: float
    sensors_that_matter: tuple[str, ...]
    reference_current: float = RATED_A
    cells: int = CELLS
    area_cm2: float = AREA_CM2


def polarisation(current: Floats | float) -> Floats:
    """A new cell's settled voltage: activation, ohmic and transport losses."""
    density = np.asarray(current) / AREA_CM2
    return 1.0 - 0.035 * np.log1p(density / 0.002) - 0.09 * density - 0.012 * density**3


def simulate_cycle(
    hours: int = 340,
    seed: int = 0,
    duty_drift: float = 0.0,
    *,
    irreversible_uv_per_h: float = 40.0,
    reversible_mv: float = 8.0,
    long_rest_every_h: int = 56,
    interval_s: float = 5.0,
) -> tuple[pd.DataFrame, CycleTruth]:
    """A simulated raw log of 162 cells on a stop-and-rest cycle.

    Args:
        hours: Those of the cycle, to which its rests are added.
        seed: Chooses the noise.
        duty_drift: Between -1 and 1: the share of the time at rated power that has moved to idle
            by the end. It raises the mean voltage, and leaves the true ageing as it is.
        irreversible_uv_per_h: Per cell, at the rated current.
        reversible_mv: Likewise.
        long_rest_every_h: The hours of the cycle between recoveries.
        interval_s: The time between rows.

    Returns:
        The log, and its truth.
    """
    if hours < 1 or not -1 < duty_drift < 1 or not 0 < interval_s <= 20 or long_rest_every_h < 1:
        raise UserError(
            "simulate_cycle needs hours and long_rest_every_h of 1 or more, duty_drift between "
            "-1 and 1, and interval_s above 0 and at most 20."
        )
    rng = np.random.default_rng(seed)
    run_hours, recoveries_h = _timetable(int(hours), long_rest_every_h)
    time_h = np.arange(round((run_hours[-1] + 1) * 3600 / interval_s)) * interval_s / 3600
    rated_min = 18 * (1 - duty_drift * time_h / time_h[-1])
    demand = _hourly_cycle(time_h % 1 * 60, rated_min) * np.isin(time_h // 1, run_hours)
    load_h = np.cumsum(demand > 0) * interval_s / 3600

    recovered = np.searchsorted(time_h, np.append(0.0, recoveries_h))
    fresh_h = load_h - load_h[recovered][np.searchsorted(recoveries_h, time_h, side="right")]
    loss = 1e-6 * irreversible_uv_per_h * load_h
    loss += 1e-3 * reversible_mv * -np.expm1(-fresh_h / _REVERSIBLE_H)
    faults_h = np.sort(rng.choice(run_hours, rng.poisson(_FAULTS_PER_H * hours)) + 0.7)
    for fault_h in faults_h:
        loss += rng.uniform(0.003, 0.008) * np.exp(-(((time_h - fault_h) / 0.6) ** 2))
    sensors = {}
    for name, (usual, scatter, effect) in _SENSORS.items():
        wander = _wander(rng, time_h)
        sensors[name] = usual + scatter * (wander + 0.3 * rng.standard_normal(len(time_h)))
        # The membrane follows its conditions an hour late, so they tell of what comes next.
        loss -= effect * np.interp(time_h - 1, time_h, wander)

    # After a step up in load the voltage undershoots, until the membrane has wetted.
    keep = np.exp(-interval_s / _SETTLING_S)
    unsettled = (demand - lfilter([1 - keep], [1, -keep], demand)) / RATED_A
    current = demand * (1 + 0.001 * rng.standard_normal(len(time_h)))
    cell = polarisation(current) - loss * (0.4 + 0.6 * demand / RATED_A) - 0.03 * unsettled
    voltage = CELLS * (cell + 0.001 * rng.standard_normal(len(time_h))) * (demand > 0)
    frame = pd.DataFrame(
        {
            "Time (h)": time_h,
            "Stack voltage (V)": voltage.round(2),
            "Current (A)": current.round(2),
            **{name: column.round(3) for name, column in sensors.items()},
        }
    )
    return frame, CycleTruth(
        irreversible_per_h=1e-6 * irreversible_uv_per_h * CELLS,
        initial=CELLS * float(polarisation(RATED_A)),
        recoveries_h=tuple(recoveries_h.tolist()),
        faults_h=tuple(faults_h.tolist()),
        load_h=float(load_h[-1]),
        sensors_that_matter=tuple(name for name, (*_, effect) in _SENSORS.items() if effect),
    )


def _timetable(hours: int, long_rest_every_h: int) -> tuple[Floats, Floats]:
    """The clock hours in which the cycle runs, and those that follow a long rest."""
    done = np.arange(hours)
    rest_h = np.where(done % long_rest_every_h, done % _HOURS_BETWEEN_RESTS == 0, _LONG_REST_H)
    rest_h[0] = 0
    run_hours = (done + np.cumsum(rest_h)).astype(float)
    return run_hours, run_hours[rest_h == _LONG_REST_H]


def _hourly_cycle(minute: Floats, rated_min: Floats) -> Floats:
    """The current: idle, 27 load cycles of 40 s, rated power, idle, and a 3-minute stop."""
    minute = minute + 1e-6
    cycled = np.where((minute - 2) * 60 % 40 < 20, *_CYCLED_A)
    phases = [minute < 2, minute < 20, minute < 20 + rated_min, minute < 57]
    return np.select(phases, [IDLE_A, cycled, RATED_A, IDLE_A], 0.0)


def _wander(rng: np.random.Generator, time_h: Floats) -> Floats:
    """Noise of unit size that keeps its value for a few hours."""
    keep = 0.7
    shocks = rng.standard_normal(int(time_h[-1]) + 2)
    hourly = lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks)
    return np.interp(time_h, np.arange(len(hourly)), hourly)
