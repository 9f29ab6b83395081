"""A simulated raw bench log in which things happen, with its truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import newton
from simulated_programme import EVENTS, Programme, Rig

from fcjax.blocks.arrays import Floats
from fcjax.errors import UserError
from fcjax.simulate.stack import persistent

# Reversible loss has two parts: the share of each after 150 h, and its time constant.
REVERSIBLE_PARTS = ((0.55, 20.0), (0.45, 600.0))
RESTORING_H = 1.6  # a stop of this length gives back 63 %, and one of an hour 32 %
CELL_SPREAD_V, CELL_NOISE_V = 1.5e-3, 6e-4


@dataclass(frozen=True, eq=False)
class BenchTruth:
    """What the whole stack really did, in V at the last load and the first conditions.

    A loss is positive. Under power or voltage control, the load is the first current.
    """

    initial: float  # broken in, before any loss
    irreversible_per_h: float  # by running alone
    per_start: float
    reversible_per_h: float | None  # all that came back, over the hours up to the last rest
    overall_per_h: float  # the slope through the operating level
    recovered_now: float
    operating_now: float
    load_h: float
    current_a: float
    recoveries_h: Floats  # when load came back after each full rest
    failing_cells: tuple[str, ...]

    def life_h(self, loss_percent: float = 10) -> float:
        """The hours under load until running alone takes the recovered level that far."""
        lost = abs(self.initial - self.recovered_now)
        return (self.initial * loss_percent / 100 - lost) / self.irreversible_per_h


def new_cell_v(density: Floats | float, electrolyser: bool = False) -> Floats:
    """A broken-in cell's voltage at a current density in A/cm²."""
    activation = 0.027 * np.arcsinh(density / 4e-4)
    if electrolyser:
        return 1.42 + activation + 0.2 * density
    return 0.99 - activation - 0.085 * density - 0.015 * density**3


def loss_factor(load: Floats | float) -> Floats:
    """How much of the loss at the usual current shows at a share `load` of it."""
    return 0.5 + 0.5 * np.asarray(load)


def simulate_bench(
    *events: str, rig: Rig | None = None, seed: int = 0
) -> tuple[pd.DataFrame, BenchTruth]:
    """A simulated log of a durability test, as a bench would write it.

    Args:
        *events: What happens in it, from the keys of `EVENTS`. With none it is uneventful.
        rig: The bench, the stack, and the size and time of the events.
        seed: Chooses the noise.

    Returns:
        The log, and its truth.

    >>> log, truth = simulate_bench("trips", rig=Rig(hours=400))
    >>> len(log), truth.recoveries_h.round().tolist()
    (4000, [144.0, 288.0])
    """
    rig = rig or Rig()
    if unknown := set(events) - set(EVENTS):
        raise UserError(f"Unknown event {min(unknown)!r}. Use any of {', '.join(EVENTS)}.")
    if not (
        0 < 2 * rig.interval_h <= rig.hours and 0 <= rig.rest_h < rig.rest_every_h and rig.cells
    ):
        raise UserError("A rig needs a cell, two readings, and rests shorter than their spacing.")
    test, rng = Programme(rig), np.random.default_rng(seed)
    for event in events:
        EVENTS[event](test)
    running, rows = test.running, len(test.time_h)
    load_h = rig.interval_h * (np.cumsum(running) - running / 2)
    starts = np.cumsum(np.diff(running.astype(int), prepend=1) > 0)
    irreversible = test.rate_v_per_h * load_h + test.per_start_v * starts
    reversible, returns = _reversible_loss(test)
    aged = irreversible + test.break_in_v * np.exp(-load_h / test.break_in_h)

    kelvin = test.kelvin + 0.2 * persistent(rng, rows, 0.4 / rig.interval_h)
    helped = rig.mv_per_kelvin * kelvin + rig.mv_per_log_pressure * test.log_pressure
    helped = 1e-3 * (helped + rig.wander_mv * persistent(rng, rows, 6 / rig.interval_h))
    sign = -1.0 if test.electrolyser else 1.0

    def volts(load: Floats) -> Floats:
        fresh = new_cell_v(load * rig.current_density, test.electrolyser)
        return fresh + sign * (helped - reversible - aged * loss_factor(load))

    load = test.load
    if test.control != "current":
        held = new_cell_v(load * rig.current_density, test.electrolyser)
        exponent = test.control == "power"
        load = newton(lambda share: volts(share) * (share / test.load) ** exponent - held, load)
    cells = volts(load)[:, None] + CELL_NOISE_V * rng.normal(size=(rows, rig.cells))
    offsets = CELL_SPREAD_V * rng.normal(size=rig.cells)
    cells += offsets - offsets.mean()
    for cell, loss in test.cell_loss_v.items():
        cells[:, cell] -= sign * loss
    cells[~running] = 0.01
    amperes = rig.current_density * rig.area_cm2
    names = [f"Cell {cell + 1:02d} (V)" for cell in range(rig.cells)]
    log = pd.DataFrame(
        {
            "Time (h)": test.time_h,
            "Stack voltage (V)": cells.sum(axis=1),
            "Current (A)": amperes * load * running * (1 + 5e-4 * rng.normal(size=rows)),
            rig.temperature_column: 70 + kelvin + 0.04 * rng.normal(size=rows),
            rig.pressure_column: 220 * np.exp(test.log_pressure) + 0.25 * rng.normal(size=rows),
            **dict(zip(names, cells.T, strict=True)),
        }
    ).round(4)
    if test.frozen_from_h is not None:
        stuck = np.flatnonzero(running & (test.time_h < test.frozen_from_h))[-1]
        log.iloc[stuck:, 1:] = log.iloc[stuck, 1:].to_numpy(float)

    last = np.flatnonzero(running)[-1]
    last_load = float(np.median(test.load[running][-50:]))
    factor = rig.cells * float(loss_factor(last_load))
    initial = rig.cells * float(new_cell_v(last_load * rig.current_density, test.electrolyser))
    lost = factor * irreversible + rig.cells * reversible
    rests = returns[returns["length_h"] >= rig.rest_h - rig.interval_h]
    until = rests.index.max() if len(rests) else None
    return log, BenchTruth(
        initial=initial,
        irreversible_per_h=factor * test.rate_v_per_h,
        per_start=factor * test.per_start_v,
        reversible_per_h=until
        and rig.cells * returns["given_back"].loc[:until].sum() / load_h[until],
        overall_per_h=float(np.polyfit(load_h[running], lost[running], 1)[0]),
        recovered_now=initial - sign * factor * irreversible[last],
        operating_now=initial - sign * lost[last],
        load_h=rig.interval_h * float(running.sum()),
        current_a=amperes * last_load,
        recoveries_h=test.time_h[rests.index],
        failing_cells=tuple(names[cell] for cell in test.cell_loss_v),
    )


def _reversible_loss(test: Programme) -> tuple[Floats, pd.DataFrame]:
    """A cell's loss at each reading; and each stop's length and gain, by the reading after it."""
    shares, constants = np.array(REVERSIBLE_PARTS).T
    full = test.reversible_v * shares / -np.expm1(-150 / constants)
    interval_h, edges = test.rig.interval_h, np.flatnonzero(np.diff(test.running)) + 1
    loss, parts, returns = np.zeros(len(test.time_h)), np.zeros(len(full)), {}
    for first, end in zip([0, *edges], [*edges, len(loss)], strict=True):
        length_h = interval_h * (end - first)
        if test.running[first]:
            since_h = interval_h * (np.arange(end - first)[:, None] + 0.5)
            loss[first:end] = (full + (parts - full) * np.exp(-since_h / constants)).sum(axis=1)
            parts = full + (parts - full) * np.exp(-length_h / constants)
        elif end < len(loss):
            kept = np.exp(-((length_h / RESTORING_H) ** 2))
            returns[end] = (length_h, (1 - kept) * parts.sum())
            parts = kept * parts
    table = pd.DataFrame(list(returns.values()), list(returns), ["length_h", "given_back"], float)
    return loss, table.set_axis(table.index.astype(int))
