"""Remaining life: when the underlying level first crosses a threshold after the origin."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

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
    status: str  # what most paths say: "expected", "not reached" or "already past"
    at_present_rate_h: float | None  # were the rate never to change, however far that is
    samples_h: Floats = field(repr=False)  # one for each path; inf where not reached
    cell: str | None = None  # the cell that gets there first, for a threshold on any one cell
    p_reaches_target: float | None = None
    allowed_per_h: float | None = None  # the irreversible rate that just reaches the target

    def summary(self) -> dict[str, float | str | None]:
        return {name: value for name, value in vars(self).items() if name != "samples_h"}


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


def first_crossings(ahead_h: Floats, margins: Floats) -> Floats:
    """When each column of `margins` [times, paths] first falls to zero; inf if it never does."""
    crossed = margins <= 0
    at, paths = crossed.argmax(axis=0), np.arange(margins.shape[1])
    previous = np.maximum(at - 1, 0)
    above, below = margins[previous, paths], margins[at, paths]
    share = np.divide(above, above - below, out=np.zeros(len(paths)), where=above > below)
    hours = ahead_h[previous] + share * (ahead_h[at] - ahead_h[previous])
    return np.where(crossed.any(axis=0), hours, np.inf)


def never_recovers(status: Status) -> bool:
    """Whether reversible loss will go on building up, and so counts as ageing in operation."""
    schedule = status.schedule
    return status.rates.maybe_reversible and not (schedule.spacing_h or len(schedule.planned_h))


def _margin(status: Status, limit: float, operating: bool) -> tuple[float, float]:
    """What may yet be lost, and how fast it is going. The operating level ends in a trough."""
    rates = status.rates
    if operating and never_recovers(status):
        return status.sign * (rates.operating_now - limit), rates.overall.per_h
    trough = rates.deepest_reversible * operating
    return status.sign * (rates.recovered_now - limit) - trough, rates.present.per_h


def at_present_rate(status: Status, limit: float, operating: bool) -> float:
    """Hours under load to the limit; inf for a stack that is not ageing."""
    rates, (margin, per_h) = status.rates, _margin(status, limit, operating)
    now = status.sign * (rates.operating_now - limit)
    if operating and now <= 0:
        return 0.0
    if margin > 0:
        return margin / per_h if per_h > 0 else np.inf
    # The next trough is past the limit, but the level has yet to sink into it.
    sinking = per_h + (rates.reversible.per_h if rates.reversible else 0.0)
    return now / sinking if operating and sinking > 0 else 0.0


def life_from(threshold: Threshold, samples_h: Floats, present_h: float) -> Life:
    levels = [*np.quantile(samples_h, [0.05, 0.5, 0.95], method="inverted_cdf"), present_h]
    q05, q50, q95, present = (float(hours) if np.isfinite(hours) else None for hours in levels)
    return Life(
        loss_percent=threshold.loss_percent,
        threshold=threshold.value,
        q05_h=q05,
        q50_h=q50,
        q95_h=q95,
        p_not_reached=float(np.isinf(samples_h).mean()),
        status="not reached" if q50 is None else "already past" if q50 == 0 else "expected",
        at_present_rate_h=present,
        samples_h=samples_h,
    )


def against_target(life: Life, status: Status, target_h: float | None, operating: bool) -> Life:
    """The same life, with its chance of lasting to an age and the rate that this allows."""
    if target_h is None:
        return life
    if (needed_h := target_h - status.age_h) <= 0:
        past, rates = status.past, status.rates
        then = np.interp(target_h - past.age_offset_h, past.operating_h, rates.recovered_level)
        lasted = status.sign * (then - life.threshold) > rates.deepest_reversible * operating
        return replace(life, p_reaches_target=float(lasted or life.status != "already past"))
    allowed = max(_margin(status, life.threshold, operating)[0], 0.0) / needed_h
    chance = float(np.mean(life.samples_h > needed_h))
    return replace(life, p_reaches_target=chance, allowed_per_h=allowed)
