"""Life until any one cell reaches a voltage."""

from dataclasses import replace

import numpy as np

from fcjax.ageing.life.prospects import Prospects, prospects_of
from fcjax.ageing.life.result import Life, Threshold, life_from
from fcjax.ageing.life.verdict import against_target
from fcjax.ageing.paths import AHEAD, DRAWS, Pace
from fcjax.ageing.status import Status
from fcjax.blocks.arrays import Floats
from fcjax.data.direction import health_sign
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.preparation import hold_gaps

CANDIDATES = 3  # the cells that a straight line takes there first, beside any that is failing
MOST_CELL_V = 3.0
RECENT_SHARE = 0.03  # of the record, over which a failing cell's pace is read


def cell_lives(
    status: Status, limit_v: float, target_h: float | None, least_h: float
) -> list[Life]:
    """By the recovered and by the operating level. Each draw ends with its first cell."""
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
    found = []
    for name in {*sorted(cells, key=straight_line_h)[:CANDIDATES], *(cells.keys() & failing)}:
        own = status.at(ends[name], status.schedule.as_of_h, status.schedule.past_h.tolist())
        own = replace(own, schedule=status.schedule)
        ahead = prospects_of(own, least_h)
        ways = [ahead, _runaway(own, ahead)] if name in failing else [ahead]
        found += [(name, own, way.lives(threshold)) for way in ways]

    def first(level: int) -> Life:
        name, own, _ = min(found, key=lambda each: (np.median(each[2][level].samples_h), each[0]))
        draws_h = [(pair[level].samples_h, pair[level].steady_h) for *_, pair in found]
        joint = replace(life_from(threshold, *np.min(draws_h, axis=0)), cell=name)
        return against_target(joint, own, target_h, bool(level))

    return [first(0), first(1)]


def _cell_record(status: Status, volts: Floats) -> Record:
    alone = {"target": "voltage", "unit": "V", "cells": 1, "cell_voltages": {}, "doubts": {}}
    alone["season"] = status.past.season * abs(np.nanmedian(volts) / status.initial.value)
    return replace(status.past, values=volts, **alone)  # type: ignore[arg-type]


def _runaway(cell: Status, usual: Prospects) -> Prospects:
    """A failing cell outruns any model of steady ageing. Its rate may hold, or go on growing."""
    rows = np.flatnonzero(np.isfinite(cell.past.values))
    width = max(int(RECENT_SHARE * len(rows)), 2)
    hours, health = cell.past.operating_h[rows], cell.sign * cell.past.values[rows]
    earlier, rate = (
        -np.polyfit(hours[:end][-width:], health[:end][-width:], 1)[0] for end in (-width, None)
    )
    rng, recent_h = np.random.default_rng(0), hours[-1] - hours[-1 - width]
    growth = np.log(rate / np.clip(earlier, rate / 10, rate)) / recent_h if rate > 0 else 0.0
    growth, ahead_h = growth * rng.uniform(0, 2, DRAWS) + 1e-12, recent_h * AHEAD
    now = usual.posterior._replace(
        level=np.full(DRAWS, cell.sign * health[-1]),
        rate=rate * rng.lognormal(0, 0.3, DRAWS),
        reversible=np.zeros(DRAWS),
        severity=np.zeros(DRAWS),
    )
    worth_h = np.expm1(np.minimum(np.outer(ahead_h, growth), 20)) / growth
    return replace(usual, posterior=now, pace=Pace(ahead_h, worth_h))
