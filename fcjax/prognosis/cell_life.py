"""Life until any one cell reaches a voltage."""

from dataclasses import replace

import numpy as np

from fcjax.direction import health_sign
from fcjax.errors import UserError
from fcjax.forecast.fit import Fitted
from fcjax.prepare import fit_scaling, hold_gaps
from fcjax.prognosis.life import Life, Threshold, against_target, life_from
from fcjax.prognosis.projection import project
from fcjax.prognosis.status import Status, status_at
from fcjax.record import Floats, Record

CANDIDATES = 3  # the cells that a straight line takes there first, beside any that is failing
MOST_CELL_V = 3.0
RECENT_SHARE = 0.03  # of the record, over which a failing cell's pace is read


def cell_lives(
    status: Status, limit_v: float, target_h: float | None, fitted: Fitted, least_h: float
) -> tuple[Life, Life]:
    """At the operating and at the recovered level. Each path ends with its first cell."""
    past, threshold = status.past, Threshold(limit_v, None)
    cells = {name: v for name, v in past.cell_voltages.items() if np.isfinite(v).sum() >= 4}
    if not cells:
        raise UserError(
            "life.cell_threshold needs a column for each cell's voltage, and the log has none. "
            "Give the stack's as life.threshold."
        )
    first_v = np.median([hold_gaps(volts)[:5] for volts in cells.values()])
    ends = {name: _cell_record(status, volts) for name, volts in cells.items()}
    sign = health_sign(next(iter(ends.values())))
    if not (sign * (first_v - limit_v) > 0 and abs(limit_v) < MOST_CELL_V):
        raise UserError(
            f"life.cell_threshold is {limit_v:g}, but the cells start at {first_v:.3g} V and "
            f"{'fall' if sign > 0 else 'rise'} with age. Give one cell's voltage, in V."
        )

    def straight_line_h(name: str) -> float:
        margin = sign * (np.median(hold_gaps(cells[name])[-3:]) - limit_v)
        return margin / max(status.rates.cell_uv_per_h.get(name, 0.0), 1e-3)

    failing = {found.subject for found in status.findings if found.kind == "cell_failing"}
    found: tuple[list, list] = [], []
    for name in {*sorted(cells, key=straight_line_h)[:CANDIDATES], *(cells.keys() & failing)}:
        own = status_at(ends[name], status.schedule.as_of_h, status.schedule.past_h.tolist())
        own = replace(own, schedule=status.schedule)
        scaled = replace(fitted, scaling=fit_scaling(own.past, list(fitted.scaling.sensors)))
        ahead = project(own, [threshold], scaled, least_h=least_h)
        for level, (life,) in zip(found, (ahead.life, ahead.life_recovered), strict=True):
            if name in failing:
                samples_h, present_h = _runaway(own, limit_v, len(life.samples_h))
                present_h = min(present_h, _or_never(life.at_present_rate_h))
                life = life_from(threshold, np.minimum(samples_h, life.samples_h), present_h)
            level.append((replace(life, cell=name), own))

    def first(level: list, operating: bool) -> Life:
        life, own = min(level, key=lambda pair: (np.median(pair[0].samples_h), pair[0].cell))
        samples_h = np.min([each.samples_h for each, _ in level], axis=0)
        present_h = min(_or_never(each.at_present_rate_h) for each, _ in level)
        joint = replace(life_from(threshold, samples_h, present_h), cell=life.cell)
        return against_target(joint, own, target_h, operating)

    return first(found[0], True), first(found[1], False)


def _or_never(hours: float | None) -> float:
    return np.inf if hours is None else hours


def _cell_record(status: Status, volts: Floats) -> Record:
    alone = {"target": "voltage", "unit": "V", "cells": 1, "cell_voltages": {}, "doubts": {}}
    return replace(status.past, values=volts, **alone)  # type: ignore[arg-type]


def _runaway(cell: Status, limit_v: float, paths: int) -> tuple[Floats, float]:
    """A failing cell outruns any model of steady ageing. Its pace may hold, or go on growing."""
    rows = np.flatnonzero(np.isfinite(cell.past.values))
    width = max(int(RECENT_SHARE * len(rows)), 2)
    hours, health = cell.past.operating_h[rows], cell.sign * cell.past.values[rows]
    earlier, pace = (
        -np.polyfit(hours[:end][-width:], health[:end][-width:], 1)[0] for end in (-width, None)
    )
    margin = max(health[-1] - cell.sign * limit_v, 0.0)
    if margin == 0 or pace <= 0:
        return np.full(paths, np.inf if margin else 0.0), np.inf if margin else 0.0
    growth = np.log(pace / np.clip(earlier, pace / 10, pace)) / (hours[-1] - hours[-1 - width])
    rng = np.random.default_rng(0)
    growth = growth * rng.uniform(0, 2, paths) + 1e-12
    return np.log1p(margin * growth / (pace * rng.lognormal(0, 0.3, paths))) / growth, margin / pace
