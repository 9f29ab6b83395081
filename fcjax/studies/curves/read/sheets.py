"""Small tables, read whole: what files of curves and of impedance spectra have in common."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.lookup import meanings_in, named_column, unit_of
from fcjax.data.logs.columns.stacks import ONE_STACK, labels_of, names_a_device, stack_columns
from fcjax.data.logs.formats.table import STAMP_FORMS, ArrowColumn, RawTable
from fcjax.data.logs.grammar.names import size_of
from fcjax.data.logs.grammar.units import plain_unit
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.resistance import resistance_column
from fcjax.data.logs.time.numeric_times import CYCLES
from fcjax.errors import UserError, listing

MAX_VALUES = 10_000_000
_AGE = re.compile(r"(?i)(?<![a-z])(age|age?ing|alter|life ?time)(?![a-z])|hours|stunden")
_CYCLES = re.compile(r"(?i)cycles|zyklen")


def read_whole(table: RawTable, most_values: int = MAX_VALUES) -> dict[str, ArrowColumn] | None:
    """Every column, with text kept as text; or None for a table that is too large."""
    most = max(most_values // len(table.units), 1)
    text = [name for name, form in table.forms.items() if form == "text"]
    columns = table.columns(list(table.units), text, most)
    return columns if len(next(iter(columns.values()))) < most else None


def as_frame(columns: dict[str, ArrowColumn]) -> pd.DataFrame:
    frame = pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})
    return frame.mask(frame.eq("") | frame.eq(np.inf) | frame.eq(-np.inf))


def age_column(
    table: RawTable, rows: pd.DataFrame, settings: LogSettings, stands_still: bool = True
) -> str | None:
    """The column of ages, which in a table of curves or spectra stands still during each."""
    names = [named_column(table, "time", settings.time)] if settings.time else list(table.units)
    numbers = [name for name in names if table.forms[name] == "number"]
    most = max(len(rows) / 2, 1) if stands_still else len(rows)
    still = [name for name in numbers if 1 <= rows[name].nunique() <= most]
    named = [name for name in still if _AGE.search(name)]
    meanings = meanings_in(table)
    times = [name for name in names if meanings[name].quantity == "time"]
    long_times = [name for name in times if (size_of("time", unit_of(table, name)) or 0) >= 1]
    in_hours = [name for name in long_times if name in still]
    # A count that goes up by one numbers the curves, and a running clock says more than a count.
    timed = long_times or any(table.forms[name] in STAMP_FORMS for name in names)
    in_cycles = [
        name
        for name in still
        if meanings[name].quantity == CYCLES
        and not timed
        and (np.ptp(rows[name].dropna()) >= rows[name].nunique() or _CYCLES.search(name))
    ]
    return next(iter(still if settings.time else named or in_hours or in_cycles), None)


def counts_cycles(table: RawTable, name: str, settings: LogSettings) -> bool:
    if settings.time_unit:
        return plain_unit(settings.time_unit) == CYCLES
    return meanings_in(table)[name].quantity == CYCLES or bool(_CYCLES.search(unit_of(table, name)))


def ages_in(table: RawTable, rows: pd.DataFrame, name: str | None, settings: LogSettings) -> Floats:
    """In hours or cycles. A spreadsheet often gives the age on a curve's first row only."""
    if not name:
        return np.full(len(rows), np.nan)
    if counts_cycles(table, name, settings):
        return rows[name].ffill().to_numpy(float)
    spelt = "h" if re.search("(?i)hours|stunden", name) else ""
    size = size_of("time", settings.time_unit or unit_of(table, name) or spelt)
    if size is None:
        raise UserError(
            f"Column {name!r} of {table.label} does not say its unit of time. Set data.time_unit "
            "to h, d or cycles, or give the ages in polarisation.ages_h."
        )
    return rows[name].ffill().to_numpy(float) * size


def resistance_among(table: RawTable, names: Iterable[str]) -> str | None:
    """The column of high-frequency resistance, by its name or by the row of units."""
    titled = {f"{name} {table.units[name]}": name for name in names}
    return titled.get(resistance_column(titled) or "")


def stacks_of(table: RawTable, columns: dict[str, ArrowColumn], settings: LogSettings) -> pd.Series:
    """Each row's stack, named for its column; "" throughout where no column says."""
    found = stack_columns(table, settings)
    name = next((name for name in found if found[name] or names_a_device(name)), None)
    codes, labels = labels_of(columns[name]) if name else (np.empty(0, int), [])
    if not labels:
        return pd.Series("", range(len(next(iter(columns.values())))))
    return pd.Series(np.array(labels)[codes], name=name).mask(codes < 0).ffill()


def choose_stack(label: str, stacks: Sequence[str], asked: str | None) -> str:
    fits = [name for name in stacks if asked and name.casefold() == asked.casefold()]
    if fits or (len(stacks) == 1 and not (asked and stacks[0])):
        return (fits or stacks)[0]
    raise UserError(
        f"{label} holds the stacks {listing(stacks)}. Name one of them in polarisation.stack. "
        + ONE_STACK
    )
