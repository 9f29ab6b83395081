"""Cuts one table into the readings of each curve that it holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fcjax.curve import MIN_POINTS
from fcjax.curves.read import sheets
from fcjax.curves.read.side_by_side import side_by_side
from fcjax.errors import UserError
from fcjax.logs.columns.channels import CURRENT, VOLTAGE, fill_channels, join_channels
from fcjax.logs.columns.lookup import listing, unit_of
from fcjax.logs.columns.roles import Roles, choose_roles
from fcjax.logs.formats.table import ArrowColumn, NoColumnError, RawTable
from fcjax.logs.settings import LogSettings
from fcjax.logs.sweeps.points import AMPS, band_moves
from fcjax.logs.sweeps.resistance import resistance_column
from fcjax.logs.tally import Tally
from fcjax.logs.time.time_columns import choose_time, other_times
from fcjax.record import Floats

_PAUSE_H = 1.25  # on a running clock, a longer one ends a curve
_MAX_TURNS = 12
_COUNTER = re.compile(r"(?i)curve|kurve|pola|cycle|sweep|\brun|test|file")


@dataclass(frozen=True, eq=False)
class Pass:
    """One curve's readings, in the rows that `curve_of` takes."""

    readings: Floats
    table: str  # the label of its table
    label: str
    age_h: float  # as the table states it; else NaN
    clock_h: tuple[float, float]  # its first and last time on a running clock; else NaN
    dated: bool
    roles: Roles
    current_unit: str
    area_cm2: float | None
    resistance: tuple[str, str] | None  # the column's name and unit
    is_comparable: bool = True

    @property
    def turns_often(self) -> bool:
        amps = self.readings[AMPS, np.isfinite(self.readings[AMPS])]
        _, way = band_moves((amps * 6 / amps.max(initial=1e-9)).astype(np.int64))
        return bool(len(amps) > 100 and np.count_nonzero(np.diff(way)) > _MAX_TURNS)

    @property
    def holds_one_load(self) -> bool:
        amps = self.readings[AMPS]
        loaded = amps[amps > 0.02 * np.nanmax(amps, initial=0)]
        return not len(loaded) or np.mean(np.abs(loaded / np.median(loaded) - 1) < 0.05) > 0.6


def passes_in(
    table: RawTable, columns: dict[str, ArrowColumn], settings: LogSettings, stack: str | None
) -> list[Pass]:
    rows = sheets.as_frame(columns)
    if len(by_age := side_by_side(table, rows, settings)) > 1:
        return [
            replace(one, age_h=age_h)
            for age_h, own in by_age.items()
            for one in passes_in(own, own.columns(list(own.units)), settings, stack)
        ]
    age, stacks = (
        sheets.age_column(table, rows, settings),
        sheets.stacks_of(table, columns, settings),
    )
    chosen = sheets.choose_stack(table.label, list(stacks.dropna().unique()), stack)
    whole = _whole(
        table, columns, settings, [*filter(None, [age, stacks.name]), *other_times(table)]
    )
    ages_h = _stated_ages(table, rows, age, settings)
    clock_h, dated = _clock(table, columns, settings) if age is None else (ages_h * np.nan, False)
    kept = np.flatnonzero((stacks == chosen) & (np.isfinite(ages_h) | np.isnan(ages_h).all()))
    groups = [
        kept[part] for part in pd.Series(kept).groupby(ages_h[kept], dropna=False).indices.values()
    ]
    others = [name for name in table.units if name not in (age, stacks.name)]
    marks = rows[[n for n in others if whole.roles.role_of(n) in (None, "sensor")]]
    found = []
    for group in groups:
        for named, label, is_usual in _by_label(marks, group, whole.readings[AMPS]):
            for part in _by_pause(named, clock_h):
                times = np.sort(clock_h[part])
                found.append(
                    replace(
                        whole,
                        readings=whole.readings[:, part],
                        label=f"{table.label}{label}",
                        age_h=float(ages_h[part[0]]),
                        clock_h=(times[0], np.fmax.reduce(times)),
                        dated=dated,
                        is_comparable=is_usual,
                    )
                )
    return found


def _stated_ages(
    table: RawTable, rows: pd.DataFrame, age: str | None, settings: LogSettings
) -> Floats:
    return sheets.ages_in(table, rows, age, settings) if age else np.full(len(rows), np.nan)


def _whole(
    table: RawTable, columns: dict[str, ArrowColumn], settings: LogSettings, times: Sequence[str]
) -> Pass:
    settings = replace(settings, target="voltage", reference_current=None)
    roles = choose_roles(table, settings, times)
    if not (roles.voltage or roles.cells) or not (roles.current or roles.density or roles.power):
        raise NoColumnError(
            f"{table.label} needs a column of voltage and one of current for a curve. Its columns "
            f"are {listing(table.units, 30)}. Name them in data.voltage and data.current."
        )
    channels = join_channels([roles], settings)
    blank = np.full(len(columns[roles.names[0]]), np.nan)
    read = fill_channels(blank, columns, roles, channels, settings, Tally(), set())
    named = dict(zip(channels.names, read[VOLTAGE:], strict=True))
    titled = {f"{name} {table.units[name]}": name for name in roles.sensors}
    ohms = titled.get(resistance_column(titled) or "")
    area_cm2 = settings.area_cm2
    if not area_cm2 and roles.current and roles.density:
        area_cm2 = _area(read[CURRENT], named[roles.density])
    readings = [read[CURRENT], read[VOLTAGE], named.get(ohms or "", blank)]
    return Pass(
        np.array([*readings, *(named[name] for name in roles.cells)]),
        table.label,
        table.label,
        np.nan,
        (np.nan, np.nan),
        False,
        roles,
        channels.current_unit,
        area_cm2,
        (ohms, unit_of(table, ohms) or ohms) if ohms else None,
    )


def _area(amps: Floats, density: Floats) -> float | None:
    loaded = (density > 0.2 * np.nanmax(density, initial=0)) & (amps > 0)
    return float(f"{np.median(amps[loaded] / density[loaded]):.4g}") if loaded.any() else None


def _clock(
    table: RawTable, columns: dict[str, ArrowColumn], settings: LogSettings
) -> tuple[Floats, bool]:
    """Each row's time, and whether it is a date. A curve needs none, so none is no mistake."""
    try:
        time = choose_time(table, settings)
        hours = np.asarray(time.hours(columns))
        return hours * (1 if time.axis == "h" else np.nan), time.kind == "dates"
    except UserError:
        return np.full(len(next(iter(columns.values()))), np.nan), False


def _by_label(
    labels: pd.DataFrame, group: np.ndarray, amps: Floats
) -> list[tuple[np.ndarray, str, bool]]:
    """The rows of each curve, where a column numbers or marks them.

    Where most of the table has one mark, a second curve with another was taken some other way.
    """
    wide = 0.6 * (np.fmax.reduce(amps[group]) - np.fmin.reduce(amps[group]))
    best = [(group, "", True)]
    for name, column in labels.iloc[group].ffill().items():
        marks, values = pd.factorize(column, use_na_sentinel=False)
        in_runs = np.count_nonzero(np.diff(marks)) < len(values)
        if not len(best) < len(values) <= len(group) / MIN_POINTS:
            continue
        parts = [group[marks == mark] for mark in range(len(values))]
        spans = [np.fmax.reduce(amps[part]) - np.fmin.reduce(amps[part]) for part in parts]
        if (in_runs or _COUNTER.search(str(name))) and np.mean(np.array(spans) > wide) > 0.6:
            shown = [f"{value:g}" if isinstance(value, float) else value for value in values]
            usual = np.array([(labels[name] == value).mean() > 0.6 for value in values])
            usual |= ~usual.any() | (len(group) == len(labels))
            best = [
                (part, f", {name} {mark}", bool(is_usual))
                for part, mark, is_usual in zip(parts, shown, usual, strict=True)
            ]
    return best


def _by_pause(rows: np.ndarray, clock_h: Floats) -> list[np.ndarray]:
    if np.isnan(clock_h[rows]).all():
        return [rows]
    rows = rows[np.isfinite(clock_h[rows])]
    rows = rows[np.argsort(clock_h[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(clock_h[rows]) > _PAUSE_H) + 1)
