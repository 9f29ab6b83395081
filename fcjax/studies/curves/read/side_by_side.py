"""Tables whose curves or spectra stand side by side, each in columns of its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fcjax.data.curve import MIN_POINTS
from fcjax.data.logs.formats.table import STAMP_FORMS, RawTable
from fcjax.data.logs.formats.typed_files import open_frame
from fcjax.data.logs.grammar.labels import cycles_in_name, hours_in_name
from fcjax.data.logs.grammar.names import meaning_of
from fcjax.data.logs.grammar.units import quantity_of, split_unit
from fcjax.data.logs.grammar.words import ELECTRICAL
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.resistance import resistance_column
from fcjax.studies.curves.read.sheets import condition_in_names

_MAX_LEVEL_RATIO = 2.0  # between the voltages of two curves of one stack


def by_age(
    table: RawTable, rows: pd.DataFrame, settings: LogSettings, of_curves: bool = True
) -> dict[float, RawTable]:
    """For each age that the names give, a table of its own columns and the shared ones."""
    aged = {n: found for n in table.units if (found := cycles_in_name(n) or hours_in_name(n))}
    ages_h = sorted({age_h for age_h, _ in aged.values()})
    tables = {}
    for age_h in ages_h if len(ages_h) > 1 else ():
        names = {
            name: _clean_header(name, table.units[name]) for name in table.units if name not in aged
        }
        for name, (hours, rest) in aged.items():
            if hours == age_h:
                names[name] = _clean_header(rest, table.units[name], "Voltage" if of_curves else "")
        tables[age_h] = _table_of(rows, names, table.label, settings)
    return tables


def by_column(table: RawTable, rows: pd.DataFrame, settings: LogSettings) -> list[RawTable]:
    """A table for each of several like voltages, unless they are the cells of one stack."""
    quantities = {name: _quantity(table, name) for name in table.units if rows[name].count()}
    volts, densities, currents = (
        [name for name, own in quantities.items() if own == quantity]
        for quantity in ("voltage", "density", "current")
    )
    loads = max(currents, densities, key=len)
    is_timed = (
        any(form in STAMP_FORMS for form in table.forms.values()) or "time" in quantities.values()
    )
    if len(volts) < 2 or len(loads) not in (1, len(volts)) or is_timed or settings.voltage:
        return []
    if len(loads) == 1:  # which the cells of a stack share too
        first, *others = {meaning_of(name, table.units[name]) for name in volts}
        if others or (first.quantity == "cell" and not condition_in_names(volts)):
            return []
    # A voltage goes with the load whose name is most like its own, or else by their order.
    named = [
        max(loads, key=lambda load: len(_words_of_name(load) & _words_of_name(name)))
        for name in volts
    ]
    pairs = list(zip(named if set(named) == set(loads) else loads, volts, strict=True))
    if not (_are_alike(volts) and _are_alike(loads) and _are_curves(rows, pairs)):
        return []
    title = "Current" if loads is currents else "Current density"
    is_named = not any(re.search(r"[#.]\d+$", name) for name in volts)  # as repeats of a name end
    tables = []
    for number, (load, voltage) in enumerate(pairs, 1):
        names = {load: _titled(title, table, load), voltage: _titled("Voltage", table, voltage)}
        label = f"{table.label}, {voltage if is_named else f'curve {number}'}"
        tables.append(_table_of(rows, names, label, settings))
    return tables


def _quantity(table: RawTable, name: str) -> str:
    if table.forms[name] != "number":
        return ""
    meant = quantity_of(table.unit_of(name)) or meaning_of(name).quantity
    return "voltage" if meant == "cell" else meant


def _words_of_name(name: str) -> set[str]:
    return {word.text for word in ELECTRICAL.words_in(split_unit(name)[0])}


def _are_alike(names: Sequence[str]) -> bool:
    """Whether all names mean one place, unlike `Stack voltage` and `Load voltage`."""
    places = {"stack", "cell", "load", "output", "mean", "setpoint", "applied"}
    kinds = ({word.kind for word in ELECTRICAL.words_in(name)} & places for name in names)
    return len(set(map(frozenset, kinds))) == 1


def _are_curves(rows: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether each voltage follows its load, all in one direction and at about one level."""
    points = [rows[list(pair)].dropna().abs() for pair in pairs]
    if min(own.nunique().min() for own in points) < MIN_POINTS:
        return False
    slopes = np.array([own.rank().corr().iloc[0, 1] for own in points])
    levels = [own.iloc[:, 1].median() for own in points]
    one_way = (slopes > 0.7).all() or (slopes < -0.7).all()
    return bool(one_way and max(levels) < _MAX_LEVEL_RATIO * min(levels))


def _titled(title: str, table: RawTable, name: str) -> str:
    unit = table.unit_of(name)
    return f"{title} ({unit})" if quantity_of(unit) else title


def _table_of(
    rows: pd.DataFrame, names: Mapping[str, str], label: str, settings: LogSettings
) -> RawTable:
    return replace(open_frame(rows[list(names)].rename(columns=names), settings), label=label)


def _clean_header(text: str, unit: str, default: str = "") -> str:
    """A name with its unit, after its age was cut out. `default` replaces one that says nothing."""
    name, own_unit = split_unit(re.sub(r"(?i)\b(at|after)\b|\(\s*\)|@", "", text).strip(" _"))
    unit = own_unit or unit
    if default and not meaning_of(name, unit).quantity and not resistance_column([text]):
        name = default
    return f"{name.strip(' _-,')} ({unit})" if unit else name
