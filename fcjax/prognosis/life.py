"""What ends a life, and what is reported of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fcjax.errors import UserError
from fcjax.prognosis.status import Calendar, Status, plausible
from fcjax.record import Floats, day_after
from fcjax.robust import LEVELS


@dataclass(frozen=True)
class Threshold:
    value: float
    loss_percent: float | None  # None where the initial value is zero


@dataclass(frozen=True, eq=False)
class Life:
    """Hours under load from the origin to one threshold. None stands for "not reached"."""

    loss_percent: float | None
    threshold: float
    q05_h: float | None
    q50_h: float | None
    q95_h: float | None
    p_not_reached: float
    status: str  # what most draws say: "expected", "not reached" or "already past"
    at_present_rate_h: float | None  # were the rate never to change, however far that is
    at_present_rate_interval: tuple[float | None, float | None]
    samples_h: Floats = field(repr=False)  # one for each draw; inf where not reached
    steady_h: Floats = field(repr=False)  # likewise, at the present rate
    cell: str | None = None  # the cell that gets there first, for a threshold on any one cell
    p_reaches_target: float | None = None
    allowed_per_h: float | None = None  # the irreversible rate that just reaches the target
    verdict: str | None = None  # on the target at the present rate: "met", "missed" or "open"
    more_h: float | None = None  # the hours of testing that an open verdict still needs
    dates: tuple[str | None, ...] | None = None  # the days of the three quantiles

    def summary(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("samples_h", "steady_h")}


def end_of_life(
    status: Status, loss_percent: Sequence[float], values: Sequence[float]
) -> tuple[Threshold, ...]:
    """Thresholds from losses, then from absolute values."""
    past, sign, initial = status.past, status.sign, status.initial.value
    if initial == 0 and len(loss_percent):
        raise UserError(
            f"The initial {past.target} is zero, so a loss in percent has no meaning. Set "
            "life.initial, or give life.threshold in place of life.loss_percent."
        )
    for loss in loss_percent:
        if not 0 < loss < (100 if sign > 0 else np.inf):
            raise UserError(
                f"life.loss_percent is {loss:g}. Give the loss in percent of the initial value, "
                "such as 10, or an absolute value as life.threshold."
            )
    for value in values:
        if not (sign * (initial - value) > 0 and np.isfinite(value)) or not (
            plausible(past, value, initial)
        ):
            raise UserError(
                f"life.threshold is {value:g}, but the {past.target} starts at {initial:.4g} "
                f"{past.unit} and {'falls' if sign > 0 else 'rises'} with age. Give it in that "
                "unit and for the whole stack, or use life.loss_percent or life.cell_threshold."
            )
    per_percent = sign * abs(initial) / 100
    return (
        *(Threshold(float(initial - loss * per_percent), float(loss)) for loss in loss_percent),
        *(Threshold(float(value), status.loss_percent(value)) for value in values),
    )


def _hours(draws_h: Floats) -> list[float | None]:
    found = np.quantile(draws_h, LEVELS, method="inverted_cdf")
    return [float(hours) if np.isfinite(hours) else None for hours in found]


def life_from(threshold: Threshold, samples_h: Floats, steady_h: Floats) -> Life:
    """`steady_h` are the same draws' lives at the present rate."""
    (q05, q50, q95), (low, present, high) = _hours(samples_h), _hours(steady_h)
    return Life(
        loss_percent=threshold.loss_percent,
        threshold=threshold.value,
        q05_h=q05,
        q50_h=q50,
        q95_h=q95,
        p_not_reached=float(np.isinf(samples_h).mean()),
        status="not reached" if q50 is None else "already past" if q50 == 0 else "expected",
        at_present_rate_h=present,
        at_present_rate_interval=(low, high),
        samples_h=samples_h,
        steady_h=steady_h,
    )


def dated(life: Life, calendar: Calendar | None) -> Life:
    if calendar is None:
        return life
    origin, clock_per_h = np.datetime64(calendar[0]), calendar[1]
    hours = np.array([life.q05_h, life.q50_h, life.q95_h], float)
    return replace(life, dates=tuple(day_after(origin, clock_per_h * each) for each in hours))
