"""What each change that was made on purpose did to the level and to the rate."""

from dataclasses import dataclass

import numpy as np

from fcjax.ageing.events import Events
from fcjax.ageing.foresight import first_enough, narrowing
from fcjax.ageing.posterior import Fit
from fcjax.ageing.result import Estimate, Rate
from fcjax.ageing.terms import Design

# In standard errors. It is more than one look would need, since a user asks again every week.
CLEARLY, FOR_POWER = 2.6, 0.84  # the second gives a chance of 80 %
WORTH_KNOWING = 0.25  # of the rate: a test should be able to show a change of this share


@dataclass(frozen=True)
class ChangeEffect:
    time_h: float  # on the log's clock
    step: Estimate  # a loss is positive
    before: Rate  # since the change before it, or the start
    after: Rate  # until the next, or the end
    differ: bool
    more_h: float | None  # until it can be told; 0 if it can, and None if no longer test will tell


def effects_of(events: Events, fit: Fit) -> tuple[ChangeEffect, ...]:
    series, found = fit.series, []
    edges_h = np.array([series.points.hours[0], *series.changes_h, series.end_h])
    losses = Design(fit.shape, series.at(edges_h)).of("ageing") @ fit.draws
    rates = series.scale * np.diff(losses, axis=0) / np.maximum(np.diff(edges_h), 1e-9)[:, None]
    steps = series.scale * fit.draws[fit.design.terms == "change_steps"]
    for at, (load_h, time_h) in enumerate(events.changes):
        before, after = rates[at : at + 2]
        gap, error = abs(np.mean(after - before)), np.std(after - before)
        differ, sought = bool(gap > CLEARLY * error), WORTH_KNOWING * abs(before.mean())
        # The gap seen so far is partly chance, so less is counted on.
        needed = (CLEARLY + FOR_POWER) * error / (max(gap - error, sought) or 1e-100)
        more_h: float | None = 0.0 if differ or needed <= 1 else None
        if more_h is None and at == len(events.changes) - 1:
            hours = series.span_h * np.geomspace(0.01, 20, 14)
            more_h = first_enough(hours, 1 / narrowing(fit, hours, load_h - edges_h[0]), needed)
        found.append(
            ChangeEffect(
                time_h, Estimate.of(steps[at]), Rate.of(before), Rate.of(after), differ, more_h
            )
        )
    return tuple(found)
