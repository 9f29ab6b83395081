"""All that a fleet needs to know of one stack, as plain numbers that can be stored and sent."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import median_filter

from fcjax.prognosis.life import Threshold, at_present_rate
from fcjax.prognosis.status import Status
from fcjax.record import Floats

CURVE_POINTS = 192
# A crossing in hindsight is that of a running median over this share of the record.
LEVEL_SHARE = 0.02
# The spread of the log of a life, for what a record cannot show of its rate's future.
CHANGE = 0.5
WIDTH_90 = 3.29  # standard deviations


@dataclass(frozen=True)
class End:
    """One stack against one threshold, from its own record."""

    threshold: float
    loss_percent: float | None
    allowance: float  # the loss at which life ends, in the target's unit
    ended_h: float | None  # its age when it got there
    present_h: float | None  # left at the present rate; None where it is not ageing
    spread: float  # the standard deviation of the log of that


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
    age_h: float
    initial: float
    loss_percent: float | None
    irreversible: list[float]  # the rate and its 90 % interval
    reversible: list[float] | None
    cell_uv_factor: float | None
    findings: list[dict]
    # The loss so far, integrated over age, at `curve_ages(age_h)`. Any block's mean follows.
    integral: list[float]
    ends: list[End]

    @classmethod
    def from_plain(cls, fields: dict) -> "Member":
        return cls(**{**fields, "ends": [End(**end) for end in fields["ends"]]})

    @property
    def curve(self) -> tuple[Floats, Floats]:
        """Ages, and the mean loss around each."""
        ages = curve_ages(self.age_h)
        return (ages[1:] + ages[:-1]) / 2, np.diff(self.integral) / np.diff(ages)


def curve_ages(age_h: float) -> Floats:
    """Crowded at first, since a much younger stack is compared with that part alone."""
    return age_h * np.linspace(0, 1, CURVE_POINTS) ** 2


def member_of(name: str, group: str | None, status: Status, limits: list[Threshold]) -> Member:
    past, rates, initial = status.past, status.rates, status.initial.value
    read = np.isfinite(past.values)
    ages = past.age_offset_h + past.operating_h[read]
    loss = status.sign * (initial - past.values[read])
    # A table of check-ups ends with its last reading, and a log one row later.
    age_h = float(ages[-1] + min(past.load_h[-1], 1.0)) if read[-1] else status.age_h
    fine = np.union1d(ages, curve_ages(age_h))
    despiked = median_filter(loss, 5 if len(loss) > 100 else 1, mode="nearest")
    integral = cumulative_trapezoid(np.interp(fine, ages, despiked), fine, initial=0)
    level = median_filter(loss, 2 * int(LEVEL_SHARE * len(loss) / 2) + 1, mode="nearest")

    def end(limit: Threshold) -> End:
        allowance, rate = status.sign * (initial - limit.value), rates.present
        left_h = at_present_rate(status, limit.value, operating=True)
        # A dip that passed is no end, but a level that is past the limit now must have crossed it.
        crossed = np.flatnonzero(level >= allowance)
        over = left_h == 0 or (level[-3:] >= allowance).all()
        at = slice(max(crossed[0] - 1, 0), crossed[0] + 1) if len(crossed) else slice(-1, None)
        doubt = (rate.high - rate.low) / WIDTH_90 / rate.per_h if rate.per_h > 0 else 1.0
        return End(
            threshold=limit.value,
            loss_percent=limit.loss_percent,
            allowance=allowance,
            ended_h=float(np.interp(allowance, level[at], ages[at])) if over else None,
            present_h=left_h if np.isfinite(left_h) else None,
            spread=float(np.hypot(min(doubt, 1.5), CHANGE * min(1, left_h / age_h + 0.3) ** 0.5)),
        )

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
        age_h=age_h,
        initial=initial,
        loss_percent=status.loss_percent(rates.operating_now),
        irreversible=list(astuple(rates.irreversible)),
        reversible=list(astuple(rates.reversible)) if rates.reversible else None,
        cell_uv_factor=rates.cell_uv_factor,
        findings=list(map(vars, status.findings)),
        integral=np.interp(curve_ages(age_h), fine, integral).tolist(),
        ends=list(map(end, limits)),
    )
