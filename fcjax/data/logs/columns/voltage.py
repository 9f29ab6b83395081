"""Chooses the stack's voltage and its cells."""

from collections.abc import Sequence

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns import physics
from fcjax.data.logs.columns.candidates import Candidates, Check
from fcjax.data.logs.columns.cells import (
    cell_series,
    cells_beside,
    cells_to_add,
    joined,
    total,
)
from fcjax.data.logs.grammar.names import Rank
from fcjax.errors import UserError

_MIN_PLAUSIBLE_VOLTS = 0.01


def choose_voltage(found: Candidates, asked: str | None) -> tuple[str | None, list[str]]:
    """The stack's column, or None where the cells have to be added up; and the cells."""
    series = cell_series(found)
    added = total(found, joined(found, series))
    for name in found.of("voltage"):
        _scale_voltage(found, name, added)
    voltage = asked or _beside_cells(found, added)
    if not voltage:
        cells = cells_to_add(found, series)
        if len(total(found, cells)) or (cells and not found.of("voltage")):
            return None, cells
        series = [members for members in series if members]
        voltage = found.settle("voltage", found.of("voltage"), _voltage_checks(found, np.empty(0)))
    return voltage, cells_beside(found, series, voltage) if voltage else []


def check_size(found: Candidates, name: str) -> None:
    """Refuses a voltage that no cell or stack gives."""
    volts = np.abs(found[name])
    usual, live = physics.level(volts), volts[volts > physics.LIVE_CELL_VOLTS]
    too_low = 0 < usual < _MIN_PLAUSIBLE_VOLTS and not len(live) and abs(found.scales[name]) < 1
    if too_low or (len(live) and live.min() > physics.MAX_STACK_VOLTS):
        raise UserError(
            f"Column {name!r} of {found.table.label} reads {usual:.4g} V by its unit, "
            f"{found.table.unit_of(name) or 'V'}, which no stack gives. Set data.decimal to comma "
            "or point, whichever marks the decimals; or mend the unit in the header; or name the "
            "right column in data.voltage."
        )


def _scale_voltage(found: Candidates, name: str, added: Floats) -> None:
    """Mends swapped leads, and takes a column with no unit for millivolts if its size says so."""
    if physics.is_reversed(found[name]):
        found.scales[name] *= -1
    too_high = physics.MAX_STACK_VOLTS < physics.level(found[name]) < 1e3 * physics.MAX_STACK_VOLTS
    if not found.stated_size(name) and (too_high or physics.equal(found[name] / 1e3, added)):
        found.scales[name] *= 1e-3


def _beside_cells(found: Candidates, added: Floats) -> str | None:
    """The stack's voltage column, given the cells' sum `added`. None if the cells show none."""
    if not physics.level(added):
        return None
    names = [name for name in found.of("voltage") if np.isfinite(found[name]).any()]
    shares = {name: physics.ratio(found[name], added) for name in names}
    adding_up = [name for name in names if physics.equal(found[name], added)]
    best = found.best(names)
    if best and (found.rank(best[0]) <= Rank.PLAIN or _claims_more(found, best, shares)):
        chosen = found.settle("voltage", names, _voltage_checks(found, added))
        if (
            chosen
            and found.rank(chosen) > Rank.STACK
            and _ignores_load(found, found[chosen], added)
        ):
            raise UserError(
                f"In {found.table.label}, the cells answer to the load but {chosen!r} does not. "
                "Name the stack's column in data.voltage, or set data.voltage=none to add up the "
                "cells."
            )
        return chosen
    if adding_up:
        return next((name for name in adding_up if found.rank(name) == Rank.OUTPUT), None)
    # The cells may be a few of many. The stack's voltage is then higher, and moves as they do.
    above = [n for n in names if shares[n] > 1 and physics.move_together(found[n], added)]
    return found.settle("voltage", above, _voltage_checks(found, added))


def _claims_more(found: Candidates, best: Sequence[str], shares: dict[str, float]) -> bool:
    """Whether the `best` columns are named for a stack, and one reads at least the cells' sum."""
    named_for_it = found.rank(best[0]) == Rank.OF_STACK
    return named_for_it and not all(shares[name] < 1 - physics.SAME_SHARE for name in best)


def _loads(found: Candidates) -> list[Floats]:
    return [found[name] for name in found.best(found.of("current") or found.of("density"))]


def _responds_to_load(found: Candidates, volts: Floats) -> bool | None:
    return physics.best_verdict([physics.responds(volts, load) for load in _loads(found)])


def _ignores_load(found: Candidates, volts: Floats, added: Floats) -> bool:
    return _responds_to_load(found, volts) is False and bool(_responds_to_load(found, added))


def _voltage_checks(found: Candidates, added: Floats) -> list[Check]:
    powers = [name for name in found.of("power") if found.rank(name) <= Rank.OF_STACK]
    currents = found.best(found.of("current"))

    def is_a_stacks(name: str) -> bool | None:
        """Rules out a shunt's small voltage, and a transducer's, which is proportional to load."""
        if physics.level(found[name]) < physics.MIN_STACK_VOLTS:
            return False
        verdict = _responds_to_load(found, found[name])
        return verdict and not any(physics.proportional(found[name], i) for i in _loads(found))

    def gives_the_power(name: str) -> bool | None:
        products = [physics.product(found[name], found[current]) for current in currents]
        return physics.best_verdict([physics.equal(w, found[p]) for w in products for p in powers])

    return [lambda name: physics.equal(found[name], added), gives_the_power, is_a_stacks]
