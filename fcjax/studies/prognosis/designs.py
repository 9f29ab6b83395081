"""Compares the designs of cell in one stack, as a fleet compares its groups of stacks."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fcjax.ageing.result import Rates
from fcjax.data.record import Record
from fcjax.errors import UserError, listing
from fcjax.studies.stacks.comparison import Comparison, compare_groups


def groups_of_cells(record: Record, groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each named cell's group, by its column. A cell goes by that name or by the number in it."""
    names = list(record.cell_voltages)
    if groups and not names:
        raise UserError("data.cell_groups needs a column for each cell, and the log has none.")
    # Of a name's numbers, the cell's is the one that differs from column to column.
    numbers = list(zip(*(map(int, re.findall(r"\d+", name)) for name in names), strict=False))
    own = next((each for each in numbers if len(set(each)) == len(names)), range(1, len(names) + 1))
    columns = dict(zip(map(str, own), names, strict=True))
    columns |= {re.sub(r"\s*[\[(].*", "", name): name for name in names}  # without the unit
    columns |= {name: name for name in names}
    found: dict[str, str] = {}
    for group, cells in groups.items():
        for cell in cells:
            if cell not in columns:
                raise UserError(
                    f"data.cell_groups puts cell {cell} in {group!r}, but the cells with readings "
                    f"are {listing(map(str, own), 12)}."
                )
            if found.setdefault(columns[cell], group) != group:
                raise UserError(
                    f"data.cell_groups puts cell {cell} in both {found[columns[cell]]!r} and "
                    f"{group!r}. Keep it in one."
                )
    return found


def compare_designs(rates: Rates, groups: Mapping[str, str]) -> list[Comparison]:
    """Compares the groups' rates in V/h per cell. The stack's own error is shared and cancels."""
    names = [name for name in groups if name in rates.cell_uv_per_h]
    per_h, errors = (
        1e-6 * np.array([each[name] for name in names])
        for each in (rates.cell_uv_per_h, rates.cell_errors)
    )
    return compare_groups([groups[name] for name in names], per_h, errors)
