"""Everything that can be said at one origin about a stack's future."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from fcjax.ageing.life.crossing import Recoveries
from fcjax.ageing.life.prospects import Prospects
from fcjax.ageing.life.remaining import EndOfLife, RemainingLife, lives_at
from fcjax.ageing.life.result import Life
from fcjax.ageing.status import Status
from fcjax.blocks.arrays import Floats
from fcjax.data.quantities import is_output
from fcjax.data.schedule import Plan, Schedule
from fcjax.errors import UserError
from fcjax.forecast.calibrate import Calibration
from fcjax.forecast.fit import Fitted
from fcjax.studies.prognosis.evidence import AlphaLambda, alpha_lambda, weekly_statuses
from fcjax.studies.prognosis.planning import Planning, replanned, scenario, twice_as_often


@dataclass(frozen=True, eq=False)
class Fan:
    """The underlying levels far ahead, without noise or transient dips."""

    time_h: Floats  # on the log's clock, if the stack keeps its duty
    ahead_h: Floats  # hours under load after the origin
    recovered: Floats  # [len(QUANTILES), times]
    operating: Floats


@dataclass(frozen=True, eq=False)
class Outlook:
    """In the target's unit. Lives are hours under load after the origin.

    What only the page shows is worked out when it is first asked for.
    """

    status: Status
    end: EndOfLife
    life: tuple[Life, ...]  # at the operating level, one for each threshold
    life_recovered: tuple[Life, ...]
    prospects: Prospects
    notes: tuple[str, ...]
    other: tuple[str, Schedule] | None  # a schedule to compare with, and its label

    @property
    def reach_h(self) -> float:
        return self.prospects.reach_h

    @functools.cached_property
    def fan(self) -> Fan:
        """Past most lives, but not so far that the record would vanish beside it."""
        past, schedule, record_h = self.status.past, self.status.schedule, self.prospects.record_h
        both = (*self.life, *self.life_recovered)
        far_h = [min(life.q95_h or np.inf, 2 * life.q50_h) for life in both if life.q50_h]
        until_h = max(record_h / 2, 1.1 * max(far_h, default=3 * record_h))
        ahead_h, bands = self.prospects.fan(float(f"{until_h:.2g}"))
        clock_h = schedule.as_of_h + ahead_h * self.status.clock_per_h
        return Fan(clock_h, ahead_h, *bands.clip(0 if is_output(past) else -np.inf))

    def planning(self, fitted: Fitted, calibration: Calibration, steps: int) -> Planning | None:
        """None without recoveries to learn from or to move."""
        if self.other is None:
            return None
        status, (label, other) = self.status, self.other
        present = tuple(life for life in self.life if life.cell is None)
        ahead = replace(self.prospects, recoveries=Recoveries(*status.recoveries_ahead(other)))
        changed = tuple(ahead.lives(one.limit)[1] for one in present)
        common = (fitted, status.past, steps, calibration)
        return Planning(
            scenario("Present schedule", status.schedule, present, *common),
            scenario(label, other, changed, *common),
        )

    @functools.cached_property
    def weekly(self) -> list[Status]:
        return weekly_statuses(self.status)

    @functools.cached_property
    def alpha_lambda(self) -> AlphaLambda | None:
        """None where the past shows too little loss."""
        return alpha_lambda(self.status, self.weekly)


def outlook(
    status: Status,
    steps: int,
    end: EndOfLife,
    alternative_plan: Plan = None,
    fitted: Fitted | None = None,
) -> Outlook:
    """Remaining life, a comparison of schedules and the evidence.

    `alternative_plan` holds the hours of the recoveries to compare with the present schedule.
    Without it, the comparison is with recovering twice as often.
    """
    schedule, least_h = status.schedule, steps * status.past.load_h.mean()
    found = lives_at(status, end, fitted, least_h)
    if alternative_plan is None:
        label, other = "Recovering twice as often", twice_as_often(schedule)
    else:
        label, other = "Alternative plan", replanned(schedule, np.asarray(alternative_plan, float))
        if not status.rates.recoveries:
            raise UserError(
                "The record shows no recovery, so what those of life.other_recoveries would give "
                "back is unknown. Unset it, or give the past ones in data.recoveries."
            )
    compared = (label, other) if other and status.rates.recoveries else None
    notes = _notes(status, found)
    return Outlook(status, end, found.life, found.life_recovered, found.prospects, notes, compared)


def _prior_note(status: Status) -> str:
    prior = status.priors.paths
    assert prior
    return (
        f"How ageing may go on comes from the prior “{prior.name}”, which was learnt from "
        f"{prior.units:,} records. life.prior chooses another."
    )


def _notes(status: Status, found: RemainingLife) -> tuple[str, ...]:
    schedule, past, initial = status.schedule, status.past, status.initial
    notes = [
        f"The initial value is {initial.value:.5g} {past.unit}".rstrip() + f": {initial.source}.",
        f"The search for end of life looked {found.reach_h:,.0f} {past.axis} under load ahead.",
        _prior_note(status),
    ]
    if (lengths := max((life.q50_h or 0 for life in found.life), default=0) / past.run_h) > 1:
        notes.append(
            f"The answer lies {lengths:.1f} record lengths past the origin. A way of ageing that "
            "the record has not shown yet cannot be foreseen from it."
        )
    if status.calendar:
        basis = "the mean of up to a year" if past.in_a_cycle else "as in a usual week"
        notes.append(f"Dates assume {24 / status.clock_per_h:.3g} h under load a day, {basis}.")
        if (days := past.stood_h // 24) > 1:
            notes[-1] += f" They count from the log's end, after {days:,.0f} days at rest."
    if past.in_a_cycle and not status.rates.recoveries:
        notes.append("Stops are assumed to go on giving back the reversible loss, as they have.")
    elif not status.rates.recoveries:
        notes.append("The record shows no recovery, so what one would give back is unknown.")
    elif schedule.spacing_h is not None:
        after = "After the planned ones, recoveries" if len(schedule.planned_h) else "Recoveries"
        notes.append(f"{after} are assumed to go on every {schedule.spacing_h:.3g} {past.axis}.")
    elif len(schedule.past_h):
        notes.append("One full recovery gives no spacing, so no more are assumed.")
    else:
        notes.append("Stops are assumed to go on giving back a part of the reversible loss.")
    return tuple(notes)
