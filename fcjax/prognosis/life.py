"""Remaining life: when the underlying level first crosses a threshold after the origin."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fcjax.data.direction import health_sign
from fcjax.data.record import TIME_TOLERANCE, Floats, Record
from fcjax.errors import UserError

INITIAL_FROM_H, INITIAL_TO_H = 1.0, 5.0


@dataclass(frozen=True)
class Initial:
    """The value from which loss is counted."""

    value: float
    window_h: tuple[float, float] | None  # its first and last row's times; None if it was given


@dataclass(frozen=True)
class Threshold:
    value: float
    loss_percent: float | None  # None only where the initial value is zero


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
    samples_h: Floats = field(repr=False)  # one for each path; inf where not reached

    def summary(self) -> dict[str, float | str | None]:
        return {name: value for name, value in vars(self).items() if name != "samples_h"}


def initial_value(past: Record, given: float | None = None) -> Initial:
    """The median of hours 1–5 under load, which leaves out the warm-up.

    Args:
        past: The record.
        given: A value to take in its place.

    Returns:
        The `value` from which loss is counted, and the `window_h` that it was read in.
    """
    if given is not None:
        if not np.isfinite(given):
            raise UserError(f"life.initial is {given}. Give a number, or leave it unset.")
        return Initial(float(given), None)
    rows = np.flatnonzero(np.isfinite(past.values))
    hours, slack = past.operating_h[rows], TIME_TOLERANCE * past.step_h
    # A record of minutes has no hour 1, so its first fifth stands for the warm-up.
    from_h = min(INITIAL_FROM_H, hours[-1] / 5)
    rows, hours = rows[hours >= from_h - slack], hours[hours >= from_h - slack]
    # Where a gap or a long step hides those hours, the window opens with the next reading.
    until_h = INITIAL_TO_H if hours[0] <= INITIAL_TO_H else hours[0] + INITIAL_TO_H - from_h
    rows = rows[hours <= until_h + slack]
    window_h = (float(past.time_h[rows[0]]), float(past.time_h[rows[-1]]))
    return Initial(float(np.median(past.values[rows])), window_h)


def end_of_life(
    past: Record, initial: float, loss_percent: Sequence[float], values: Sequence[float]
) -> tuple[Threshold, ...]:
    """Thresholds from losses, then from absolute values."""
    sign = health_sign(past)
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
    if not np.isfinite(values).all():
        raise UserError(f"life.threshold is {list(values)}. Give numbers in the target's unit.")
    per_percent = sign * abs(initial) / 100
    return (
        *(Threshold(float(initial - loss * per_percent), float(loss)) for loss in loss_percent),
        *(
            Threshold(float(value), float((initial - value) / per_percent) if initial else None)
            for value in values
        ),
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


def life_from(threshold: Threshold, samples_h: Floats) -> Life:
    levels = np.quantile(samples_h, [0.05, 0.5, 0.95], method="inverted_cdf")
    q05, q50, q95 = (float(hours) if np.isfinite(hours) else None for hours in levels)
    return Life(
        loss_percent=threshold.loss_percent,
        threshold=threshold.value,
        q05_h=q05,
        q50_h=q50,
        q95_h=q95,
        p_not_reached=float(np.isinf(samples_h).mean()),
        status="not reached" if q50 is None else "already past" if q50 == 0 else "expected",
        samples_h=samples_h,
    )
