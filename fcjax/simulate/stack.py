"""A simulated stack at constant load, whose true ageing is known."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from fcjax.blocks.arrays import Floats
from fcjax.data.record import TIME_TOLERANCE, Record
from fcjax.errors import UserError

AGEING_KINDS = (
    "steady", "accelerating", "slowing", "knee", "steps", "wandering", "none", "improving",
)  # fmt: skip

NEW_CELL_V = 0.67
CURRENT_A = 70.0
AREA_CM2 = 100.0
WARM_UP_V, WARM_UP_H = 6e-3, 0.4
# Reversible loss: a part that settles within a day or so, and a part that keeps growing.
FAST_SHARE, FAST_H, SLOW_H = 0.5, 15.0, 400.0
FAULT_DEPTH_V, FAULT_LENGTH_H = 4e-3, 20.0
SENSOR_MEMORY_H, SENSOR_LAG_H = 8.0, 1.0
# Name: mean, standard deviation, and the cell's response to one standard deviation in units
# of its noise.
SENSORS = {
    "stack temperature": (55.0, 0.5, 1.6),
    "air humidity": (50.0, 1.5, 1.1),
    "air pressure": (1300.0, 3.0, 0.7),
    "coolant flow": (2.0, 0.02, 0.0),
    "hydrogen inlet temperature": (27.0, 0.8, 0.0),
    "room temperature": (21.0, 1.0, 0.0),
}


@dataclass(frozen=True, eq=False)
class Truth:
    """What the simulator knows, in the target's unit. A loss is positive."""

    initial: float
    irreversible_per_h: float  # the mean over the record
    reversible_per_h: float | None  # all that came back, over the hours up to the last recovery
    recoveries_h: Floats
    given_back: Floats
    operating_level: Floats  # [rows] without noise, sensor effects and passing faults
    recovered_level: Floats  # [rows] irreversible loss only
    cell_uv_per_h: dict[str, float]
    sensors_that_matter: tuple[str, ...]


def simulate_stack(
    hours: float = 1000,
    seed: int = 0,
    *,
    target: str = "voltage",
    step_h: float = 1.0,
    cells: int = 5,
    ageing: str = "steady",
    rate_uv_per_h: float = 25.0,
    change_h: float = 2000.0,
    spacing_h: float | None = 168.0,
    jitter: float = 0.04,
    reversible_mv: float = 6.0,
    noise_mv: float = 0.3,
    faults_per_1000_h: float = 3.0,
    warm_up: bool = True,
) -> tuple[Record, Truth]:
    """A simulated stack at constant load. Rates, losses and noise are per cell.

    Args:
        hours: The record's length.
        seed: Chooses the noise, the faults and the times of the recoveries.
        target: "voltage" or "power".
        step_h: The length of a row.
        cells: The number of cells.
        ageing: One of AGEING_KINDS.
        rate_uv_per_h: The irreversible rate at first.
        change_h: The time over which that rate changes.
        spacing_h: The time between recoveries. None means that there are none.
        jitter: The share of `spacing_h` by which a recovery may be early or late.
        reversible_mv: The reversible loss that builds up in a week.
        noise_mv: The size of the white noise, and of the sensors' effects.
        faults_per_1000_h: How often a transient dip comes.
        warm_up: Whether the first reading is low.

    Returns:
        The record, and its truth.

    >>> record, truth = simulate_stack(hours=400)
    >>> len(record), len(truth.recoveries_h)
    (400, 2)
    """
    _check(hours, target, step_h, cells, ageing, spacing_h)
    rng = np.random.default_rng(seed)
    time_h = step_h * np.arange(int(hours / step_h + TIME_TOLERANCE), dtype=float)
    recovery_rows = _recovery_rows(rng, len(time_h), step_h, spacing_h, jitter)
    irreversible = 1e-6 * rate_uv_per_h * _equivalent_age(rng, time_h, step_h, ageing, change_h)
    reversible, given_back = _reversible_loss(rng, time_h, recovery_rows, 1e-3 * reversible_mv)
    sensors, response = _sensors(rng, len(time_h), step_h)
    passing = 1e-3 * noise_mv * response - _faults(rng, time_h, faults_per_1000_h)
    if warm_up:
        passing -= WARM_UP_V * np.exp(-time_h / WARM_UP_H) * min(1.0, 1 / step_h)

    frailty = rng.lognormal(0, 0.15, cells)
    frailty /= frailty.mean()
    shared = NEW_CELL_V - reversible + passing + 1e-3 * noise_mv * rng.normal(size=len(time_h))
    own_noise = 0.5e-3 * noise_mv * rng.normal(size=(cells, len(time_h)))
    cell_voltages = shared - frailty[:, None] * irreversible + own_noise
    voltage = cell_voltages.sum(axis=0)
    current = CURRENT_A + 0.05 * noise_mv * rng.normal(size=len(time_h))

    is_power = target == "power"
    names = [f"U{cell + 1}" for cell in range(cells)]
    record = Record.from_values(
        voltage * current if is_power else voltage,
        step_h,
        target=target,
        unit="W" if is_power else "V",
        sensors={**({"voltage": voltage} if is_power else {}), "current": current, **sensors},
        cell_voltages=dict(zip(names, cell_voltages, strict=True)),
        starts_h=np.zeros(1),
        cells=cells,
        area_cm2=AREA_CM2,
        reference_current=CURRENT_A,
        name="simulated stack",
        simulated=True,
        electrolyser=False,
    )
    to_unit = cells * (CURRENT_A if is_power else 1.0)
    cell_rate = float(irreversible[-1] / time_h[-1])
    recoveries_h = time_h[recovery_rows]
    truth = Truth(
        initial=to_unit * NEW_CELL_V,
        irreversible_per_h=to_unit * cell_rate,
        reversible_per_h=(
            float(to_unit * given_back.sum() / recoveries_h[-1]) if len(recoveries_h) else None
        ),
        recoveries_h=recoveries_h,
        given_back=to_unit * given_back,
        operating_level=to_unit * (NEW_CELL_V - irreversible - reversible),
        recovered_level=to_unit * (NEW_CELL_V - irreversible),
        cell_uv_per_h=dict(zip(names, (1e6 * cell_rate * frailty).tolist(), strict=True)),
        sensors_that_matter=tuple(name for name, (_, _, effect) in SENSORS.items() if effect),
    )
    return record, truth


def _check(
    hours: float, target: str, step_h: float, cells: int, ageing: str, spacing_h: float | None
) -> None:
    if target not in ("voltage", "power"):
        raise UserError(
            f"The simulated stack has no target {target!r}. Use voltage or power, or set "
            "data.path to a log that has that column."
        )
    if ageing not in AGEING_KINDS:
        raise UserError(f"Unknown kind of ageing {ageing!r}. Use one of {', '.join(AGEING_KINDS)}.")
    if not (step_h > 0 and hours >= 2 * step_h and cells >= 1):
        raise UserError(
            f"Cannot simulate {cells} cells for {hours:g} h in steps of {step_h:g} h. Use at "
            "least one cell and two steps."
        )
    if spacing_h is not None and spacing_h <= 0:
        raise UserError("spacing_h must be positive. Use None for a stack that never recovers.")


def _recovery_rows(
    rng: np.random.Generator, rows: int, step_h: float, spacing_h: float | None, jitter: float
) -> np.ndarray:
    if spacing_h is None:
        return np.empty(0, int)
    due = np.arange(1, rows * step_h / spacing_h + 1)
    found = np.unique(np.round((due + jitter * rng.uniform(-1, 1, len(due))) * spacing_h / step_h))
    return found[(found > 0) & (found < rows)].astype(int)


def persistent(rng: np.random.Generator, rows: int, memory_rows: float) -> Floats:
    """A stationary first-order autoregression of unit variance."""
    keep = np.exp(-1 / memory_rows)
    shocks = rng.normal(size=rows)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return lfilter([1.0], [1.0, -keep], shocks)


def _equivalent_age(
    rng: np.random.Generator, time_h: Floats, step_h: float, ageing: str, change_h: float
) -> Floats:
    """The hours of steady ageing that would do the same irreversible damage."""
    phase = time_h / change_h
    match ageing:
        case "accelerating":
            return time_h * (1 + phase / 2)
        case "slowing":
            return 2 * change_h * (np.sqrt(1 + phase) - 1)
        case "knee":
            return time_h + 1.5 * np.maximum(time_h - change_h, 0)
        case "steps":  # half of the damage comes in sudden events
            events = rng.poisson(4 * step_h / change_h, len(time_h) - 1)
            return time_h / 2 + np.append(0, np.cumsum(rng.gamma(events, change_h / 8)))
        case "wandering":
            pace = np.exp(0.35 * persistent(rng, len(time_h), change_h / step_h))
            return step_h * (np.cumsum(pace) - pace)
        case "none":
            return np.zeros_like(time_h)
        case "improving":
            return -time_h
    return time_h


def _reversible_loss(
    rng: np.random.Generator, time_h: Floats, recovery_rows: np.ndarray, weekly_v: float
) -> tuple[Floats, Floats]:
    """The loss at each row, and what each recovery gave back."""

    def built_up(hours: Floats | float) -> Floats:
        slow = np.expm1(-hours / SLOW_H) / np.expm1(-168 / SLOW_H)
        return weekly_v * (-FAST_SHARE * np.expm1(-hours / FAST_H) + (1 - FAST_SHARE) * slow)

    starts_h = time_h[np.append(0, recovery_rows)]
    severity = rng.lognormal(0, 0.15, len(starts_h))
    stretch = np.searchsorted(starts_h, time_h, side="right") - 1
    loss = severity[stretch] * built_up(time_h - starts_h[stretch])
    return loss, severity[:-1] * built_up(np.diff(starts_h))


def _faults(rng: np.random.Generator, time_h: Floats, per_1000_h: float) -> Floats:
    """Dips that deepen and pass by themselves, as flooding does."""
    dips = np.zeros_like(time_h)
    for _ in range(rng.poisson(per_1000_h * time_h[-1] / 1000)):
        length_h = FAULT_LENGTH_H * rng.lognormal(0, 0.5)
        start_h = rng.uniform(0, time_h[-1])
        rows = slice(*np.searchsorted(time_h, [start_h, start_h + length_h]))
        shape = np.sin(np.pi * (time_h[rows] - start_h) / length_h) ** 2
        dips[rows] += FAULT_DEPTH_V * rng.lognormal(0, 0.6) * shape
    return dips


def _sensors(
    rng: np.random.Generator, rows: int, step_h: float
) -> tuple[dict[str, Floats], Floats]:
    """Their readings, and the cells' response, which lags so that a sensor gives warning."""
    lag = max(1, round(SENSOR_LAG_H / step_h))
    readings, response = {}, np.zeros(rows)
    for name, (mean, spread, effect) in SENSORS.items():
        swing = persistent(rng, rows + lag, SENSOR_MEMORY_H / step_h)
        readings[name] = mean + spread * swing[lag:]
        response += effect * swing[:-lag]
    return readings, response
