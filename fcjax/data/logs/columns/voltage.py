"""Chooses the stack's voltage, and the numbered voltages that are its cells."""

import re
from collections.abc import Sequence

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns import physics
from fcjax.data.logs.columns.candidates import Candidates, Check
from fcjax.data.logs.grammar.names import Meaning, Rank, squash
from fcjax.data.logs.grammar.units import split_unit
from fcjax.errors import UserError, listing

_MIN_PLAUSIBLE_VOLTS = 0.01

_MAX_FUEL_CELL_VOLTS = 1.5
_MAX_SPREAD = 1.5  # of the best cell over the worst, where only their likeness shows them as cells

CellSeries = list[str]  # columns whose names differ only in their last number


def choose_voltage(found: Candidates, asked: str | None) -> tuple[str | None, list[str]]:
    """The stack's column, or None where the cells have to be added up; and the cells."""
    series = cell_series(found)
    added = total(found, _joined(found, series))
    for name in found.of("voltage"):
        _scale_voltage(found, name, added)
    voltage = asked or _beside_cells(found, added)
    if not voltage:
        cells = cells_to_add(found, series)
        if len(total(found, cells)) or (cells and not found.of("voltage")):
            return None, cells
        series = [members for members in series if members]
        voltage = found.settle("voltage", found.of("voltage"), _voltage_checks(found, np.empty(0)))
    return voltage, _cells_beside(found, series, voltage) if voltage else []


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


def cell_series(found: Candidates) -> list[CellSeries]:
    """Groups the numbered voltages by name, without those too high to be one cell's."""
    by_stem: dict[str, CellSeries] = {}
    for name in found.of("cell"):
        if found.table.forms[name] != "text":
            stem = re.sub(r"\d+(?=\D*$)", "#", squash(split_unit(name)[0]))
            by_stem.setdefault(stem, []).append(name)
    for series in by_stem.values():
        _scale_cells(found, series)
        for name in [name for name in series if _cell_volts(found, name) > physics.MAX_CELL_VOLTS]:
            _count_as_voltages(found, series, [name])
        if len(series) > 2:
            top = max(series, key=lambda name: _cell_volts(found, name))
            others = [name for name in series if name != top]
            if len(_live(found, others)) > 1 and physics.equal(found[top], total(found, others)):
                _count_as_voltages(found, series, [top])
    # One numbered input beside other voltages is as likely to be anything.
    voltages = found.of("voltage")
    for series in by_stem.values():
        is_alone = len(series) == 1 == len(by_stem) and not _says_cell(found, series)
        if is_alone and voltages and min(map(found.rank, voltages)) > Rank.PLAIN:
            _count_as_voltages(found, series, list(series))
    return [series for series in by_stem.values() if series]


def total(found: Candidates, cells: Sequence[str]) -> Floats:
    """The sum of the live cells on each row, or empty where their rows do not match."""
    columns = [found[name] for name in _live(found, cells)]
    return np.sum(columns, axis=0) if len(set(map(len, columns))) == 1 else np.empty(0)


def _joined(found: Candidates, all_series: Sequence[CellSeries]) -> list[str]:
    members = {name for series in all_series for name in series}
    return [name for name in found.meanings if name in members]


def _cells_beside(found: Candidates, all_series: list[CellSeries], stack: str) -> list[str]:
    """The cells that add up to the column `stack`; failing that, those that are named as cells."""
    for cells in (_joined(found, all_series), *all_series):
        if physics.equal(total(found, cells), found[stack]):
            return cells
    return _joined(found, [s for s in all_series if _says_cell(found, s)] or all_series)


def cells_to_add(found: Candidates, all_series: list[CellSeries]) -> list[str]:
    """The one series of like cells whose sum is the stack's voltage, where no column holds that."""
    live = [series for series in all_series if _live(found, series)] or all_series
    several = [series for series in live if len(series) > 1] or live
    likely = [series for series in several if _says_cell(found, series)] or several
    if not likely:
        return []
    cells = likely[0]
    volts = [_cell_volts(found, name) for name in _live(found, cells)] or [1.0]
    lone_alike = [s for s in live if s not in several and _is_like(_cell_volts(found, s[0]), volts)]
    if rivals := [*likely[1:], *lone_alike]:
        raise UserError(
            f"{found.table.label} has no stack voltage, and the columns like "
            f"{listing(series[0] for series in [cells, *rivals])} may not all be cells of one "
            "stack. Name a column in data.voltage, or give one stack's cells like names."
        )
    unlike = max(volts) > _MAX_SPREAD * min(volts)
    two_stacks = len(volts) == 2 and min(volts) > _MAX_FUEL_CELL_VOLTS
    if not _says_cell(found, cells) and (unlike or two_stacks):
        _count_as_voltages(found, cells, list(cells))
    return cells


def _cell_volts(found: Candidates, name: str) -> float:
    return physics.level(found[name], physics.LIVE_CELL_VOLTS)


def _live(found: Candidates, names: Sequence[str]) -> list[str]:
    return [name for name in names if _cell_volts(found, name)]


def _says_cell(found: Candidates, series: CellSeries) -> bool:
    return found.rank(series[0]) == Rank.STACK


def _is_like(volts: float, cells: Sequence[float]) -> bool:
    return 0.9 * min(cells) < volts < 1.1 * max(cells)


def _count_as_voltages(found: Candidates, series: CellSeries, names: Sequence[str]) -> None:
    for name in names:
        series.remove(name)
        found.meanings[name] = Meaning("voltage", Rank.QUALIFIED)


def _scale_cells(found: Candidates, series: CellSeries) -> None:
    """Mends swapped leads, and takes cells that read some hundreds with no unit for millivolts."""
    live = _live(found, series)
    usual = np.median([_cell_volts(found, name) for name in live]) if live else 0.0
    are_cells = _says_cell(found, series) or len(series) > 2
    in_millivolts = are_cells and 100 < usual < 1e3 * physics.MAX_CELL_VOLTS
    sign = -1 if live and all(physics.is_reversed(found[name]) for name in live) else 1
    for name in series:
        found.scales[name] *= sign * (1e-3 if in_millivolts and not found.stated_size(name) else 1)
