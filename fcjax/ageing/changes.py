"""What each change that was made on purpose did to the level and to the rate."""

from dataclasses import dataclass

import numpy as np

from fcjax.ageing.events import Events
from fcjax.ageing.foresight import first_enough, narrowing
from fcjax.ageing.posterior import Fit
from fcjax.ageing.result import Estimate, Rate
from fcjax.ageing.terms import Design
from fcjax.record import Floats

# In standard errors. It is more than one look would need, since a user asks again every week.
CLEARLY, FOR_POWER = 2.6, 0.84  # the second gives a chance of 80 %
WORTH_KNOWING = 0.25  # of the rate: a test should be able to show a change of this share
TOGETHER = 0.02  # of the record: changes this close have no rate between them, and act as one


@dataclass(frozen=True)
class ChangeEffect:
    time_h: float  # on the log's clock
    together_h: tuple[float, ...]  # the changes, itself included, whose joint effect this is
    step: Estimate  # a loss is positive
    before: Rate  # since the change before it, or the start
    after: Rate  # until the next, or the end
    differ: bool
    more_h: float | None  # until it can be told; 0 if it can, and None if no longer test will tell


def _differ(before: Floats, after: Floats) -> bool:
    return bool(abs(np.mean(after - before)) > CLEARLY * np.std(after - before))


def _rates_between(fit: Fit, groups: list[np.ndarray]) -> tuple[Floats, Floats]:
    """The hours at which each group of changes begins and ends, and draws of the rates between."""
    series = fit.series
    ends_h = [hours for group in groups for hours in series.changes_h[group[[0, -1]]]]
    edges_h = np.array([series.points.hours[0], *ends_h, series.end_h])
    losses = series.scale * Design(fit.shape, series.at(edges_h)).of("ageing") @ fit.draws
    return edges_h, np.diff(losses, axis=0) / np.maximum(np.diff(edges_h), 1e-9)[:, None]


def effects_of(events: Events, fit: Fit) -> tuple[ChangeEffect, ...]:
    series, found = fit.series, list[ChangeEffect]()
    apart = np.flatnonzero(np.diff(series.changes_h, prepend=-np.inf) > TOGETHER * series.span_h)
    groups = np.split(np.arange(len(series.changes_h)), apart)[1:]
    edges_h, rates = _rates_between(fit, groups)
    # Where too few hours lie between two changes to say which one moved the rate, both did.
    for at in reversed(range(len(groups) - 1)):
        first, between, last = rates[2 * at : 2 * at + 5 : 2]
        if _differ(first, last) and not (_differ(first, between) or _differ(between, last)):
            groups[at : at + 2] = [np.concatenate(groups[at : at + 2])]
            edges_h, rates = _rates_between(fit, groups)
    steps = series.scale * fit.draws[fit.design.terms == "change_steps"]
    for at, group in enumerate(groups):
        before, after, load_h = rates[2 * at], rates[2 * at + 2], edges_h[2 * at + 2]
        gap, error = abs(np.mean(after - before)), np.std(after - before)
        differ, sought = _differ(before, after), WORTH_KNOWING * abs(before.mean())
        # The gap seen so far is partly chance, so less is counted on.
        needed = (CLEARLY + FOR_POWER) * error / (max(gap - error, sought) or 1e-100)
        more_h: float | None = 0.0 if differ or needed <= 1 else None
        if more_h is None and at == len(groups) - 1:
            hours = series.span_h * np.geomspace(0.01, 20, 14)
            more_h = first_enough(hours, 1 / narrowing(fit, hours, load_h - edges_h[0]), needed)
        times_h = tuple(events.changes[each][1] for each in group)
        sizes = Estimate.of(steps[group].sum(axis=0)), Rate.of(before), Rate.of(after)
        found += [ChangeEffect(time_h, times_h, *sizes, differ, more_h) for time_h in times_h]
    return tuple(found)
