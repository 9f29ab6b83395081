"""Finds a table's columns by name and by meaning."""

from fcjax.data.logs.formats.table import NoColumnError, RawTable
from fcjax.data.logs.grammar.names import Meaning, meaning_of, squash
from fcjax.data.logs.grammar.units import split_unit
from fcjax.data.logs.settings import NO_COLUMN
from fcjax.errors import listing


def unit_of(table: RawTable, name: str) -> str:
    return table.units[name] or split_unit(name)[1]


def meanings_in(table: RawTable) -> dict[str, Meaning]:
    """Where a vendor's format fixes the column for a quantity, the other columns are no rivals."""
    fixed = {meaning.quantity for meaning in table.declared.values()} - {"time"}
    by_name = {name: meaning_of(name, unit) for name, unit in table.units.items()}
    open_ones = {name: Meaning("") if m.quantity in fixed else m for name, m in by_name.items()}
    return {name: table.declared.get(name, meaning) for name, meaning in open_ones.items()}


def says_none(setting: str | None) -> bool:
    return (setting or "").lower() == NO_COLUMN


def matching_columns(table: RawTable, asked: str) -> list[str]:
    """By the whole name, or without its unit, in any letter case."""
    for matches in (
        [name for name in table.units if name == asked.strip()],
        [name for name in table.units if squash(name) == squash(asked)],
        [name for name in table.units if squash(split_unit(name)[0]) == squash(asked)],
    ):
        if len(matches) == 1:
            break
    return matches


def named_column(table: RawTable, setting: str, asked: str) -> str:
    """The one column that a setting names."""
    if len(matches := matching_columns(table, asked)) == 1:
        return matches[0]
    raise NoColumnError(
        f"data.{setting} is {asked!r}, which is not the name of one column of {table.label}. "
        f"Its columns are {listing(matches or table.units, 30)}."
    )
