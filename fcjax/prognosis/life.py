"""What ends a life, and what is reported of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fcjax.errors import UserError
from fcjax.prognosis.status import Status, plausible
from fcjax.record import Floats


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
    found = np.quantile(draws_h, [0.05, 0.5, 0.95], method="inverted_cdf")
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


def against_target(life: Life, status: Status, target_h: float | None, operating: bool) -> Life:
    """The same life, with its chance of lasting to an age and the rate that this allows."""
    if target_h is None:
        return life
    past, now = status.past, status.rates.posterior
    spacing_h = status.schedule.spacing_h or now.since_h
    trough = operating * np.interp(spacing_h, now.build_up_h, now.build_up)
    if (needed_h := target_h - status.age_h) <= 0:
        ages_h = np.append(0, past.age_offset_h + past.operating_h)
        then = np.interp(
            target_h, ages_h, np.append(status.initial.value, status.rates.recovered_level)
        )
        lasted = status.sign * (then - life.threshold) > trough
        return replace(life, p_reaches_target=float(lasted or life.status != "already past"))
    margin = status.sign * (status.rates.recovered_now - life.threshold) - trough
    chance = float(np.mean(life.samples_h > needed_h))
    return replace(life, p_reaches_target=chance, allowed_per_h=max(margin, 0.0) / needed_h)
