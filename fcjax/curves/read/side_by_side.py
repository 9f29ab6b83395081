"""Tables with a column of voltage for each age, which the column's name gives."""

import re
from dataclasses import replace

import pandas as pd

from fcjax.curves.read.sheets import hours_in_name
from fcjax.logs.formats.table import RawTable
from fcjax.logs.formats.typed_files import open_frame
from fcjax.logs.grammar.names import meaning_of
from fcjax.logs.grammar.units import split_unit
from fcjax.logs.settings import LogSettings
from fcjax.logs.sweeps.resistance import resistance_column


def side_by_side(
    table: RawTable, rows: pd.DataFrame, settings: LogSettings
) -> dict[float, RawTable]:
    """For each age that the names give, a table of its own columns and the shared ones."""
    aged = {name: found for name in table.units if (found := hours_in_name(name))}
    ages_h = sorted({age_h for age_h, _ in aged.values()})
    tables = {}
    for age_h in ages_h if len(ages_h) > 1 else ():
        own = {name: rest for name, (hours, rest) in aged.items() if hours == age_h}
        shared = {name: name for name in table.units if name not in aged}
        names = {n: _header(t, table.units[n], n in own) for n, t in {**shared, **own}.items()}
        frame = rows[list(names)].rename(columns=names)
        tables[age_h] = replace(open_frame(frame, settings), label=table.label)
    return tables


def _header(text: str, unit: str, is_aged: bool) -> str:
    """A name with its unit. One that held nothing but an age is a voltage's."""
    name, own_unit = split_unit(re.sub(r"(?i)\b(at|after)\b|\(\s*\)|@", "", text).strip(" _"))
    unit = own_unit or unit
    if is_aged and not meaning_of(name, unit).quantity and not resistance_column([text]):
        name = "Voltage"
    return f"{name.strip(' _-,')} ({unit})" if unit else name
