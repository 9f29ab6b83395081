"""When recoveries happened, and when the next ones are expected."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.record import TIME_TOLERANCE, Record
from fcjax.data.recoveries import detect_recoveries, without_trips

# Hours of the first reading after each recovery, past and planned. None: detect them.
Plan = Sequence[float] | None

WEEK_H = 168.0
# An overdue recovery is expected this share of a spacing from now.
OVERDUE_WAIT = 0.1


def recovery_spacing(hours: Floats) -> float | None:
    """The usual time between recoveries. A median, so one missed recovery does not move it.

    Args:
        hours: The times of the recoveries, in order.

    Returns:
        The spacing in hours; None with fewer than two recoveries.

    >>> recovery_spacing([100, 200, 400, 500])
    100.0
    """
    return float(np.median(np.diff(hours))) if len(hours) >= 2 else None


def duty(past: Record) -> float:
    """The share of clock steps in which the stack runs, in a typical week of its past."""
    span_h = past.end_h - past.time_h[0]
    period_h = min(max(WEEK_H, 24 * past.step_h), span_h)
    edges = past.end_h - period_h * np.arange(int(span_h / period_h + TIME_TOLERANCE) + 1)
    rows = -np.diff(past.row_at(edges))
    typical = np.median(rows[rows > 0])
    return float(min(1.0, typical / round(period_h / past.step_h)))


@dataclass(frozen=True, eq=False)
class Schedule:
    """Recoveries as they were known at `as_of_h`."""

    as_of_h: float
    step_h: float
    duty: float
    past_h: Floats
    planned_h: Floats
    spacing_h: float | None  # how they continue once the plan runs out
    given: bool
    last_full_h: float | None = None  # where trips came after it, the last full recovery

    def future_h(self, span_h: float) -> Floats:
        """The planned recoveries within `span_h` of now, then more at the usual spacing."""
        until_h = self.as_of_h + span_h
        hours = self.planned_h
        if self.spacing_h is not None:
            known = np.concatenate([self.past_h, self.planned_h])
            last = known[-1] if len(known) else self.as_of_h
            if self.last_full_h is not None and not len(self.planned_h):
                last = self.last_full_h
            first = last + self.spacing_h
            if first < self.as_of_h:
                first = self.as_of_h + max(OVERDUE_WAIT * self.spacing_h, self.step_h)
            hours = np.concatenate([hours, np.arange(first, until_h, self.spacing_h)])
        return hours[hours < until_h]

    def steps_ahead(self, time_h: Floats) -> np.ndarray:
        """The operating step on which each clock time falls, if the stack keeps its duty."""
        clock_steps = np.floor((time_h - self.as_of_h) / self.step_h + TIME_TOLERANCE)
        return np.floor(clock_steps * self.duty + TIME_TOLERANCE).astype(int)

    def signal(self, steps: int) -> np.ndarray:
        """1 at each of the next operating steps that follows a recovery, 0 elsewhere."""
        signal = np.zeros(steps, np.float32)
        ahead = self.steps_ahead(self.future_h((steps + 1) * self.step_h / self.duty))
        signal[ahead[ahead < steps]] = 1.0
        return signal


def schedule_of(past: Record, as_of_h: float, plan: Plan = None) -> Schedule:
    """The schedule from the user's plan or, without one, from what `past` shows."""
    hours = detect_recoveries(past) if plan is None else np.unique(np.asarray(plan, float))
    done = hours < as_of_h - TIME_TOLERANCE * past.step_h
    full_h = hours if plan is not None else without_trips(past, hours)
    spacing_h = recovery_spacing(full_h)
    return Schedule(
        as_of_h=as_of_h,
        step_h=past.step_h,
        duty=duty(past),
        past_h=hours[done],
        planned_h=hours[~done],
        spacing_h=None if spacing_h is None else max(spacing_h, past.step_h),
        given=plan is not None,
        last_full_h=float(full_h[-1]) if len(full_h) < len(hours) else None,
    )
