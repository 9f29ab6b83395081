"""Reads impedance spectra, and takes each one's high-frequency resistance."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.curve import Curves
from fcjax.curves.read import sheets
from fcjax.errors import UserError
from fcjax.logs.columns.lookup import listing, meanings_in, unit_of
from fcjax.logs.formats.table import NotALogError, RawTable
from fcjax.logs.grammar.names import size_of
from fcjax.logs.settings import LogSettings
from fcjax.logs.sweeps.resistance import resistance_column
from fcjax.logs.time.parts import LogSource
from fcjax.record import Floats

_COLUMNS = {
    "frequency": r"freq|^f\b|hz",
    "imaginary": r"^-? ?(z ?(''|\"|′′|im|i\b|2\b)|im ?z?\b|imag)",
    "real": r"^(z ?('|′|re|r\b|1\b)|re ?z?\b|real)",
}


class Resistances(NamedTuple):
    """High-frequency resistances, as a file gives them."""

    age_h: Floats
    current: Floats  # NaN where the file does not say
    value: Floats
    unit: str
    source: str  # in words


def high_frequency_resistance(frequency: Floats, real: Floats, imaginary: Floats) -> float:
    """Where a spectrum first crosses the real axis, coming from its highest frequency.

    One that starts on its arc has no crossing, and gives the real part at that frequency. Either
    sign of the imaginary part will do.

    Args:
        frequency: In any order.
        real: The impedance's real part.
        imaginary: Its imaginary part.

    Returns:
        The resistance, in the unit of `real`.

    Example:
        >>> high_frequency_resistance(np.array([1e4, 1e3, 1]), np.r_[4.0, 5, 9], np.r_[1.0, -1, -3])
        4.5
    """
    order = np.argsort(frequency)[::-1]
    real, imaginary = real[order], imaginary[order]
    on_arc = real > real.min() + 0.3 * np.ptp(real)
    arc = imaginary * np.sign(imaginary[on_arc].sum() or 1.0)
    first = int(np.argmax(arc >= 0))
    if not first:
        return float(real[0])
    return float(np.interp(0, arc[first - 1 : first + 1], real[first - 1 : first + 1]))


def read_resistances(source: LogSource, curves: Curves, stack: str | None = None) -> Resistances:
    """From spectra, or a table of resistances, taken on the stack of `curves`."""
    refusals: list[NotALogError] = []
    try:
        tables = [table for table, _ in sheets.tables_in(source, LogSettings(), refusals)]
    except UserError as error:
        raise UserError(str(error).replace("data.path", "polarisation.impedance")) from error
    usable = [table for table in tables if _value_column(table)]
    if not usable:
        columns = f" The columns are {listing(tables[0].units, 20)}." if tables else ""
        raise UserError(
            "polarisation.impedance needs columns of frequency and of the real and imaginary "
            f"parts, such as 'Frequency (Hz)', 'Re Z (Ohm)' and 'Im Z (Ohm)'.{columns}"
        )
    found = [pd.DataFrame(_resistances(table, curves, stack)) for table in usable]
    if any(rows.empty for rows in found):
        raise UserError("polarisation.impedance holds a table with no readable spectrum.")
    if any(rows[0].isna().any() for rows in found):
        ages_h = _ages_of_files([table.label for table in usable], curves)
        found = [rows.fillna({0: age_h}) for rows, age_h in zip(found, ages_h, strict=True)]
    age_h, current, value = pd.concat(found).to_numpy(float).T
    name = _value_column(usable[0]) or ""
    what = "spectra" if "real" in _parts(usable[0]) else "resistances"
    source = f"the {len(value)} {what} in polarisation.impedance"
    return Resistances(age_h, current, value, unit_of(usable[0], name) or name, source)


def _parts(table: RawTable) -> dict[str, str]:
    """The columns of a spectrum, if the table has them all."""
    found: dict[str, str] = {}
    for name in table.units:
        plain = re.sub(r"[_(\[]", " ", unicodedata.normalize("NFKC", name).casefold())
        part = next((part for part, form in _COLUMNS.items() if re.search(form, plain)), "")
        found.setdefault(part, name)
    return found if set(_COLUMNS) <= set(found) else {}


def _value_column(table: RawTable) -> str | None:
    return _parts(table).get("real") or resistance_column(table.units)


def _resistances(table: RawTable, curves: Curves, stack: str | None) -> Iterator[tuple[float, ...]]:
    columns = sheets.read_whole(table)
    if columns is None:
        raise UserError(f"{table.label} is past the limit of {sheets.MAX_VALUES:,} values.")
    rows, parts, settings = sheets.as_frame(columns), _parts(table), LogSettings()
    age = sheets.age_column(table, rows, settings, stands_still=bool(parts))
    ages_h = sheets.ages_in(table, rows, age, settings) if age else np.full(len(rows), np.nan)
    stacks = sheets.stacks_of(table, columns, settings)
    own = (stacks == _own_stack(table.label, stacks, ages_h, curves, stack)).to_numpy()
    known = [_value_column(table), *(parts[part] for part in _COLUMNS if parts)]
    own = own & rows[known].notna().all(axis=1).to_numpy()
    rows, ages_h, amps = rows[own], ages_h[own], _current(table, rows, curves)[own]
    if not parts or not len(rows):
        yield from zip(ages_h, amps, rows[known[0]], strict=True)
        return
    frequency, imaginary, real = (rows[parts[part]].to_numpy(float) for part in _COLUMNS)
    way = np.sign(np.diff(frequency))
    restarts = (way == -np.sign(way.sum())) | (np.abs(np.diff(ages_h)) > 0)
    for part in np.split(np.arange(len(rows)), np.flatnonzero(restarts) + 1):
        if len(part) > 2:
            value = high_frequency_resistance(frequency[part], real[part], imaginary[part])
            yield ages_h[part[0]], np.median(amps[part]), value


def _current(table: RawTable, rows: pd.DataFrame, curves: Curves) -> Floats:
    quantity = "current" if curves.current_unit == "A" else "density"
    ranks = {n: meant.rank for n, meant in meanings_in(table).items() if meant.quantity == quantity}
    if name := min(ranks, key=ranks.__getitem__, default=None):
        return np.abs(rows[name].to_numpy(float)) * (size_of(quantity, unit_of(table, name)) or 1)
    return np.full(len(rows), np.nan)


def _own_stack(
    label: str, stacks: pd.Series, ages_h: Floats, curves: Curves, asked: str | None
) -> str:
    """The one that is asked for, or named in the curves' files, or was measured at their ages."""
    names = list(stacks.dropna().unique())
    words = re.sub(r"[\W_]+", " ", f" {curves.name} ").casefold()
    named = [name for name in names if re.sub(r"[\W_]+", " ", f" {name} ").casefold() in words]
    at_ages = [n for n in names if np.isin(curves.ages_h, ages_h[stacks == n]).all()]
    likely = next((fits[0] for fits in (named, at_ages) if len(fits) == 1), None)
    return sheets.choose_stack(label, names, asked or likely)


def _ages_of_files(labels: list[str], curves: Curves) -> list[float]:
    named = sheets.numbers_in_names(labels)
    if named and (np.isin(named, curves.ages_h).all() or all(map(sheets.hours_in_name, labels))):
        return named
    if len(labels) == len(curves):
        return curves.ages_h.tolist()
    raise UserError(
        f"No column says how old the stack was at each spectrum of {listing(labels, 5)}. Add a "
        "column 'Age (h)', put the age in each name, as in eis_500h.csv, or give one file for "
        f"each of the {len(curves)} curves."
    )
