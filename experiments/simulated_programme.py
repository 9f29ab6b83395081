"""What a simulated bench does to its stack, and the events that can change that."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fcjax.blocks.arrays import Floats

CURVE_SHARES = (1.3, 1.6, 1.3, 1.0, 0.75, 0.5, 0.3, 0.15, 0.06, 0.02)  # of the usual current
RUNAWAY_H = 60.0


@dataclass(frozen=True)
class Rig:
    """A bench and its stack. Voltages are per cell, and losses are at `current_density`."""

    hours: float = 1000.0
    interval_h: float = 0.1
    cells: int = 8
    area_cm2: float = 250.0
    current_density: float = 0.9  # A/cm²
    rate_uv_per_h: float = 12.0
    rest_every_h: float = 144.0
    rest_h: float = 6.0
    reversible_mv: float = 8.0  # what builds up in 150 h
    wander_mv: float = 0.35
    mv_per_kelvin: float = 1.2
    mv_per_log_pressure: float = 55.0
    temperature_column: str = "Coolant inlet temperature (°C)"
    pressure_column: str = "Cathode inlet pressure (kPa)"
    event_size: float = 1.0  # scales every event
    event_at: float = 0.55  # the share of the test after which a sudden event comes


class Programme:
    """A value for each reading, or one for all. It starts as an uneventful test."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.size = rig, rig.event_size
        self.time_h = rig.interval_h * np.arange(round(rig.hours / rig.interval_h))
        self.progress = self.time_h / rig.hours
        self.to_rest_h = rig.rest_every_h - rig.rest_h - self.time_h % rig.rest_every_h
        self.running = self.to_rest_h > 1e-9
        self.load = np.ones(len(self.time_h))  # as a share of the usual current
        self.kelvin = np.zeros(len(self.time_h))
        self.log_pressure = np.zeros(len(self.time_h))
        self.cell_loss_v: dict[int, Floats] = {}
        self.control, self.electrolyser = "current", False
        self.rate_v_per_h = 1e-6 * rig.rate_uv_per_h
        self.reversible_v = 1e-3 * rig.reversible_mv
        self.break_in_v, self.break_in_h, self.per_start_v = 0.0, 30.0, 0.0
        self.frozen_from_h: float | None = None


def temperature_step(test: Programme) -> None:
    test.kelvin -= 7 * test.size * (test.progress > test.rig.event_at)


def temperature_drift(test: Programme) -> None:
    test.kelvin += 7 * test.size * test.progress


def pressure_drift(test: Programme) -> None:
    test.log_pressure -= 0.14 * test.size * test.progress


def break_in(test: Programme) -> None:
    test.break_in_v = 0.02 * test.size


def collapse(test: Programme) -> None:
    """A quarter of the cells reverse in the last three hours under load."""
    reversed_now = test.time_h > test.time_h[test.running][-1] - 3
    for cell in range(0, test.rig.cells, 4):
        test.cell_loss_v[cell] = 0.8 * reversed_now


def failing_cell(test: Programme) -> None:
    """The middle cell runs away, and has lost 0.2 V by the end."""
    growth = np.exp((test.time_h - test.rig.hours) / RUNAWAY_H)
    test.cell_loss_v[test.rig.cells // 2] = 0.2 * test.size * growth


def trips(test: Programme) -> None:
    """After the event's time, two one-hour stops between each two rests."""
    block_h = test.rig.rest_every_h - test.rig.rest_h
    for share in (0.3, 0.65):
        since_h = share * block_h - test.to_rest_h
        began_h = test.time_h - since_h
        test.running &= ~(
            (since_h >= 0) & (since_h < 1) & (began_h > test.rig.event_at * test.rig.hours)
        )
    test.reversible_v *= 2 * test.size


def frozen(test: Programme) -> None:
    test.frozen_from_h = 0.87 * test.rig.hours


def screening(test: Programme) -> None:
    """No rests. Give it a short rig."""
    test.running[:] = True


def phases(test: Programme) -> None:
    """Three loads in turn, the highest last."""
    test.load *= np.array([0.6, 1.0, 1.4])[(3 * test.progress).astype(int)]


def constant_power(test: Programme) -> None:
    test.control = "power"


def constant_voltage(test: Programme) -> None:
    test.control = "voltage"


def electrolyser(test: Programme) -> None:
    test.electrolyser, test.reversible_v = True, 0.0
    test.running[:] = True


def start_stop(test: Programme) -> None:
    """Each start does damage, and after the event's time they come four times as often."""
    period_h = np.where(test.progress < test.rig.event_at, 16, 4)
    test.running = (test.time_h + 1e-9) % period_h < period_h - 1
    test.per_start_v, test.reversible_v = 80e-6 * test.size, 0.0


def long_life(test: Programme) -> None:
    test.rate_v_per_h /= 6


def curves(test: Programme) -> None:
    """A polarisation curve ends an hour before each rest, with one reading at each load."""
    place = len(CURVE_SHARES) - np.round((test.to_rest_h - 1) / test.rig.interval_h).astype(int)
    during = (place >= 0) & (place < len(CURVE_SHARES))
    test.load[during] = np.take(CURVE_SHARES, place[during])


EVENTS: dict[str, Callable[[Programme], None]] = {
    event.__name__: event
    for event in (
        temperature_step, temperature_drift, pressure_drift, break_in, collapse, failing_cell,
        trips, frozen, screening, phases, constant_power, constant_voltage, electrolyser,
        start_stop, long_life, curves,
    )
}  # fmt: skip
