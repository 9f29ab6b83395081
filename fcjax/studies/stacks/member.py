"""All that a fleet needs to know of one stack, as plain numbers that can be stored and sent."""

import base64
import io
from dataclasses import astuple, dataclass

import numpy as np
from scipy.ndimage import median_filter

from fcjax.ageing.life.result import Threshold
from fcjax.ageing.paths import Paths
from fcjax.ageing.rates import MIN_SHIFT_SHARE
from fcjax.ageing.result import Posterior
from fcjax.ageing.series import LONGEST_DIP_H
from fcjax.ageing.status import Calendar, Status
from fcjax.blocks.arrays import Floats

CURVE_POINTS = 192


@dataclass(frozen=True)
class Member:
    name: str
    group: str | None
    target: str
    unit: str
    axis: str
    simulated: bool
    sign: float
    cells: int | None
    current: float | None
    area_cm2: float | None
    free_load: bool  # whether it can be read at any current
    calendar: Calendar | None
    clock_per_h: float
    highest_load: tuple[float, float] | None  # see `Status.highest_load`
    age_h: float
    initial: float
    loss_percent: float | None
    irreversible: list[float]  # the rate and its 90 % interval
    reversible: list[float] | None
    cell_uv_factor: float | None
    findings: list[dict]
    # The loss so far, integrated over age, at `curve_ages(age_h)`. Any block's mean follows.
    integral: list[float]
    ends: list[Threshold]
    packed: str  # what its lives follow from; see `unpacked`
    own_current: float | None = None  # its own reference, where it was read again at the fleet's

    @classmethod
    def from_plain(cls, fields: dict) -> "Member":
        return cls(**{**fields, "ends": [Threshold(**end) for end in fields["ends"]]})

    def allowance(self, which: int = 0) -> float:
        """The loss at which life ends by one of its thresholds, in the target's unit."""
        return self.sign * (self.initial - self.ends[which].value)

    def unpacked(self) -> tuple[Posterior, Paths, Floats, float, float]:
        """Its posterior and paths, the coming recoveries and their spacing, and hours logged."""
        with np.load(io.BytesIO(base64.b64decode(self.packed))) as arrays:
            values = iter(list(arrays.values()))
        now, paths = (kind._make(next(values) for _ in kind._fields) for kind in (Posterior, Paths))
        return now, paths, *values  # type: ignore[return-value]

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """Ages, and the mean loss around each."""
        ages = curve_ages(self.age_h)
        return (ages[1:] + ages[:-1]) / 2, np.diff(self.integral) / np.diff(ages)


def curve_ages(age_h: float) -> Floats:
    """Crowded at first, since a much younger stack is compared with that part alone."""
    return age_h * np.linspace(0, 1, CURVE_POINTS) ** 2


def _packed(status: Status) -> str:
    rates, file = status.rates, io.BytesIO()
    now = [np.asarray(each, np.float32) for each in rates.posterior]
    np.savez(file, *now, *rates.paths, *status.recoveries_ahead(), status.past.run_h)
    return base64.b64encode(file.getvalue()).decode()


def member_of(name: str, group: str | None, status: Status, limits: list[Threshold]) -> Member:
    past, rates, initial = status.past, status.rates, status.initial.value
    read = np.isfinite(past.values)
    ages = past.age_offset_h + past.operating_h[read]
    loss = status.sign * (initial - past.values[read])
    # A table of check-ups ends with its last reading, and a log one row later.
    age_h = float(ages[-1] + min(past.load_h[-1], 1.0)) if read[-1] else status.age_h
    # A dip that passed says nothing of how the stack ages.
    reach = min(int(LONGEST_DIP_H / np.median(np.diff(ages))), len(loss) // 4)
    deepest = median_filter(loss, 2 * reach + 1, mode="nearest") + status.trough
    deepest += MIN_SHIFT_SHARE * abs(initial)
    despiked = median_filter(loss, 5 if len(loss) > 100 else 1, mode="nearest").clip(max=deepest)
    fine = np.union1d(ages, curve_ages(age_h))
    middles = np.interp((fine[1:] + fine[:-1]) / 2, ages, despiked)
    integral = np.append(0, np.cumsum(middles * np.diff(fine)))

    return Member(
        name=name,
        group=group,
        target=past.target,
        unit=past.unit,
        axis=past.axis,
        simulated=past.simulated,
        sign=status.sign,
        cells=past.cells,
        current=past.reference_current,
        area_cm2=past.area_cm2,
        free_load=bool(past.other_loads),
        calendar=status.calendar,
        clock_per_h=status.clock_per_h,
        highest_load=status.highest_load,
        age_h=age_h,
        initial=initial,
        loss_percent=status.loss_percent(rates.operating_now),
        irreversible=list(astuple(rates.irreversible)),
        reversible=list(astuple(rates.reversible)) if rates.reversible else None,
        cell_uv_factor=rates.cell_uv_factor,
        findings=list(map(vars, status.findings)),
        integral=np.interp(curve_ages(age_h), fine, integral).tolist(),
        ends=limits,
        packed=_packed(status),
    )
