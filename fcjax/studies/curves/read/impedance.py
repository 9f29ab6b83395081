"""Reads the high-frequency resistances of a stack, from spectra or from a table of them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.curve import Curves
from fcjax.data.logs.formats.sources import LogSource, Tables, passed_over
from fcjax.data.logs.formats.table import NotALogError, RawTable
from fcjax.data.logs.grammar.labels import hours_in_name
from fcjax.data.logs.grammar.units import quantity_of, size_of
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.resistance import ohms_per
from fcjax.errors import UserError, listing
from fcjax.studies.curves.read import sheets, spectra
from fcjax.studies.curves.read.sheets import by_age, condition_in_names, numbers_in_names

_FEW_REPEATS = 5
_MAX_SPREAD = 0.2  # of the resistances at one age and current; a spectrum's points spread further


class Resistances(NamedTuple):
    """High-frequency resistances, as a file gives them."""

    age_h: Floats
    current: Floats  # NaN where the file does not say
    value: Floats
    unit: str
    source: str  # in words
    notes: tuple[str, ...] = ()  # on what was inferred, and the files that were not read


def read_resistances(source: LogSource, curves: Curves, stack: str | None = None) -> Resistances:
    """The high-frequency resistances of the stack of `curves`, from spectra or from a table."""
    offset_h = curves.age_offset_h  # which the ages in these files lack, as the curves' did
    stated = [replace(one, age_h=round(one.age_h - offset_h, 9)) for one in curves.curves]
    curves = replace(curves, curves=stated) if offset_h else curves
    tables = Tables(source, LogSettings())
    found: dict[str, pd.DataFrame] = {}
    try:
        for table, _ in tables:
            try:
                found[table.label] = pd.concat(_resistances(table, curves, stack))
            except NotALogError as refusal:
                tables.refusals.append(refusal)
    except UserError as error:
        raise UserError(str(error).replace("data.path", "polarisation.impedance")) from error
    notes = tables.notes + passed_over(tables.refusals)
    if not found:
        raise UserError(
            "polarisation.impedance needs columns such as 'Frequency (Hz)', 'Re Z (Ohm)' and "
            "'Im Z (Ohm)', or a modulus and a phase, or 'Age (h)' and 'HFR (mOhm)'. "
            f"{tables.refusals[-1] if tables.refusals else ''}"
        )
    if ageless := [label for label, rows in found.items() if rows["age_h"].isna().any()]:
        for label, age_h in zip(ageless, _ages_of_files(ageless, curves, notes), strict=True):
            found[label] = found[label].fillna({"age_h": age_h})
    rows = pd.concat(found.values())
    unit = next(filter(ohms_per, rows["unit"]), rows["unit"].iloc[0])
    for note in filter(None, rows["note"].unique()):
        labels = [label for label, own in found.items() if note in set(own["note"])]
        notes.append(f"In {listing(labels, 3)}, {note}.")
    values = rows["value"] * rows["unit"].map(
        {own: _unit_factor(own, unit) for own in set(rows["unit"])}
    )
    what = f"the {len(rows)} {' and '.join(rows['what'].unique())} in polarisation.impedance"
    age_h, current = rows[["age_h", "current"]].to_numpy(float).T
    return Resistances(age_h + offset_h, current, values.to_numpy(), unit, what, tuple(notes))


def _unit_factor(unit: str, other: str) -> float:
    own, common = ohms_per(unit), ohms_per(other)
    if own and common and own[1] != common[1]:
        raise UserError(f"polarisation.impedance mixes {unit} and {other}. Give all in one unit.")
    return own[0] / common[0] if own and common else 1.0


def _resistances(table: RawTable, curves: Curves, stack: str | None) -> Iterator[pd.DataFrame]:
    """A table's resistances, as rows of age_h, current, value, unit, what (the source), note."""
    columns, settings = sheets.read_whole(table), LogSettings()
    if columns is None:
        raise UserError(f"{table.label} is past the limit of {sheets.MAX_VALUES:,} values.")
    rows = sheets.as_frame(columns)
    if aged := by_age(table, rows, settings, of_curves=False):
        for age_h, own in aged.items():
            yield from (one.assign(age_h=age_h) for one in _resistances(own, curves, stack))
        return
    numbers = rows[[name for name, form in table.forms.items() if form == "number"]]
    numbers = numbers.where(numbers.abs() < 1e30)
    may_be_parts = [name for name in numbers if not quantity_of(table.unit_of(name))]
    spectrum = spectra.find_spectrum(numbers[may_be_parts])
    name = spectrum.first if spectrum else _resistance_column(table, numbers)
    parts = list(spectrum[:3]) if spectrum else [name]
    age = sheets.age_column(table, rows, settings, stands_still=bool(spectrum))
    ages_h = sheets.ages_in(table, rows, age, settings)
    stacks = sheets.stacks_of(table, columns, settings)
    usable = stacks == _own_stack(table.label, stacks, ages_h, curves, stack)
    usable &= numbers[parts].notna().all(axis=1) & (numbers[parts[0]] > 0)
    amps = _currents_of_rows(table, numbers.drop(columns=parts), curves)
    points = pd.DataFrame({"age_h": ages_h, "current": amps, "value": numbers[name]})[usable]
    if spectrum:
        points = pd.DataFrame(_crossings(spectrum, numbers[usable], points), columns=points.columns)
    if points.empty or (not spectrum and _are_points_of_a_spectrum(points)):
        raise _no_spectrum(table)
    note = ""
    if spectrum and not spectrum.is_named_so:
        note = "the shape shows {!r} as the frequency, and {!r} and {!r} as the ".format(*parts)
        note += " and ".join(spectrum.parts) + ("" if spectrum.radians_per else " parts")
    elif spectrum and (unread := _other_spectra(numbers, name)):
        note = (
            f"{name!r} is read, but not {listing(unread, 4)}; a name can give an age, as in 500 h"
        )
    what = "spectra" if spectrum else "resistances"
    yield points.assign(unit=table.unit_of(name) or name, what=what, note=note)


def _other_spectra(numbers: pd.DataFrame, read: str) -> list[str]:
    """The other columns named for the same part of an impedance as `read`, without admittances."""
    alike = [name for name in numbers if spectra.part_named(name) == spectra.part_named(read)]
    return [name for name in alike if name != read and not re.search(r"\bY\b", name)]


def _resistance_column(table: RawTable, numbers: pd.DataFrame) -> str:
    """The resistance in a table with no sweep of frequency, such as one frequency's real part."""
    named = {spectra.part_named(name): name for name in reversed(numbers.columns)}
    name = named.get("real") or sheets.resistance_among(table, numbers)
    if "frequency" in named:
        is_spectrum = numbers[named["frequency"]].nunique() > max(1, len(numbers) / 2)
        is_spectrum |= spectra.spans_decades(numbers[named["frequency"]].to_numpy())
    else:
        is_spectrum = bool({"imaginary", "phase"} & set(named))
    if not name or is_spectrum:
        raise _no_spectrum(table)
    return name


def _are_points_of_a_spectrum(points: pd.DataFrame) -> bool:
    """Whether the values at one age and current are too many and too spread to be repeats."""
    alike = points.groupby(["age_h", "current"], dropna=False)["value"]
    spread = (alike.quantile(0.9) - alike.quantile(0.1)) / alike.median()
    return bool(((alike.size() > _FEW_REPEATS) & (spread > _MAX_SPREAD)).mean() > 0.5)


def _no_spectrum(table: RawTable) -> NotALogError:
    return NotALogError(
        f"{table.label} shows no arc over a frequency that sweeps a decade or more. Its columns "
        f"are {listing(table.units, 20)}."
    )


def _crossings(
    spectrum: spectra.SpectrumColumns, rows: pd.DataFrame, points: pd.DataFrame
) -> Iterator[tuple[float, float, float]]:
    """The age, current and resistance of each spectrum."""
    frequency, impedance = rows[spectrum.frequency].to_numpy(float), spectrum.impedance(rows)
    for aged in points.groupby("age_h", dropna=False).indices.values():
        for own in (aged[part] for part in spectra.split_spectra(frequency[aged])):
            # One that lacks the upper frequencies has nothing near the crossing.
            is_whole = frequency[own].max() > np.median(frequency)
            if is_whole and spectra.spans_decades(frequency[own]):
                z, (age_h, current, _) = impedance[own], points.iloc[own].median()
                value = spectra.high_frequency_resistance(frequency[own], z.real, z.imag)
                yield age_h, current, value


def _currents_of_rows(table: RawTable, rows: pd.DataFrame, curves: Curves) -> Floats:
    quantity = "current" if curves.current_unit == "A" else "density"
    loads = [name for name in rows if table.meanings[name].quantity == quantity]
    if name := min(loads, key=lambda load: table.meanings[load].rank, default=None):
        return np.abs(rows[name].to_numpy(float)) * (size_of(quantity, table.unit_of(name)) or 1)
    return np.full(len(rows), np.nan)


def _own_stack(
    label: str, stacks: pd.Series, ages_h: Floats, curves: Curves, asked: str | None
) -> str:
    """The stack that is `asked` for, or named in the curves' files, or measured at their ages."""
    names = list(stacks.dropna().unique())
    words = re.sub(r"[\W_]+", " ", f" {curves.name} ").casefold()
    named = [name for name in names if re.sub(r"[\W_]+", " ", f" {name} ").casefold() in words]
    at_ages = [n for n in names if np.isin(curves.ages_h, ages_h[stacks == n]).all()]
    likely = next((fits[0] for fits in (named, at_ages) if len(fits) == 1), None)
    return sheets.choose_stack(label, names, asked or likely)


def _ages_of_files(labels: list[str], curves: Curves, notes: list[str]) -> list[float]:
    """Each file's age: from its name, or else that of the curve in the same place in order."""
    named = numbers_in_names(labels)
    if named and (np.isin(named, curves.ages_h).all() or all(map(hours_in_name, labels))):
        return named
    if len(labels) == len(curves) and not condition_in_names(labels):
        return curves.ages_h.tolist()
    raise UserError(
        f"No column says how old the stack was at each spectrum of {listing(labels, 5)}. Add a "
        "column 'Age (h)', put the age in each name, as in eis_500h.csv, or give one file for "
        f"each of the {len(curves)} curves. {' '.join(notes)}".strip()
    )
