"""Which numbered voltages are the cells of one stack."""

import re
from collections.abc import Sequence

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.candidates import Candidates
from fcjax.data.logs.columns.physics import (
    LIVE_CELL_VOLTS,
    MAX_CELL_VOLTS,
    equal,
    is_reversed,
    level,
)
from fcjax.data.logs.grammar.names import Meaning, Rank, squash
from fcjax.data.logs.grammar.units import split_unit
from fcjax.errors import UserError, listing

_MAX_FUEL_CELL_VOLTS = 1.5
_MAX_SPREAD = 1.5  # of the best cell over the worst, where only their likeness shows them as cells

CellSeries = list[str]  # columns whose names differ only in their last number


def cell_series(found: Candidates) -> list[CellSeries]:
    """Groups the numbered voltages by name, without those too high to be one cell's."""
    by_stem: dict[str, CellSeries] = {}
    for name in found.of("cell"):
        if found.table.forms[name] != "text":
            stem = re.sub(r"\d+(?=\D*$)", "#", squash(split_unit(name)[0]))
            by_stem.setdefault(stem, []).append(name)
    for series in by_stem.values():
        _scale_cells(found, series)
        for name in [name for name in series if _cell_volts(found, name) > MAX_CELL_VOLTS]:
            _count_as_voltages(found, series, [name])
        if len(series) > 2:
            top = max(series, key=lambda name: _cell_volts(found, name))
            others = [name for name in series if name != top]
            if len(_live(found, others)) > 1 and equal(found[top], total(found, others)):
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


def joined(found: Candidates, all_series: Sequence[CellSeries]) -> list[str]:
    members = {name for series in all_series for name in series}
    return [name for name in found.meanings if name in members]


def cells_beside(found: Candidates, all_series: list[CellSeries], stack: str) -> list[str]:
    """The cells that add up to the column `stack`; failing that, those that are named as cells."""
    for cells in (joined(found, all_series), *all_series):
        if equal(total(found, cells), found[stack]):
            return cells
    return joined(found, [s for s in all_series if _says_cell(found, s)] or all_series)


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
    return level(found[name], LIVE_CELL_VOLTS)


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
    in_millivolts = are_cells and 100 < usual < 1e3 * MAX_CELL_VOLTS
    sign = -1 if live and all(is_reversed(found[name]) for name in live) else 1
    for name in series:
        found.scales[name] *= sign * (1e-3 if in_millivolts and not found.stated_size(name) else 1)
