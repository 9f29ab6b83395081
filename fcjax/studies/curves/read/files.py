"""Reads polarisation curves from files of their own: one for each curve, or a table of many."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from fcjax.data.curve import MIN_POINTS, Curve, Curves
from fcjax.data.logs.formats.sources import LogSource, Tables, passed_over
from fcjax.data.logs.formats.table import NotALogError
from fcjax.data.logs.grammar.labels import shared_name
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.points import CELLS, curve_of
from fcjax.errors import UserError, listing
from fcjax.studies.curves.read import sheets
from fcjax.studies.curves.read.ages import ages_of, axis_of, by_cycles_in_names, share_a_clock
from fcjax.studies.curves.read.cells import reconciled
from fcjax.studies.curves.read.passes import (
    MAX_CURVE_H,
    MAX_CURVES,
    Pass,
    passes_in,
    repeated_sweeps,
)

_MIN_SWEEPS = 3  # fewer in a row are repeats of one curve
_STACK_IN_NAME = re.compile(r"(?i)(?<![a-z])(?:fc|stack|mea)[ _-]?(?:\d{1,3}|[a-d])(?![a-z\d])")


def read_curve_files(
    source: LogSource, settings: LogSettings, ages_h: Sequence[float] = (), stack: str | None = None
) -> Curves | None:
    """The curves in files of their own. None where `source` is a log that has to be searched."""
    passes: list[Pass] = []
    paths: list[Path] = []
    tables, room = Tables(source, settings), sheets.MAX_VALUES
    for table, path in tables:
        if (columns := sheets.read_whole(table, room)) is None:
            return None
        room -= sum(map(len, columns.values()))
        try:
            found = passes_in(table, columns, settings, stack)
        except NotALogError as refusal:
            tables.refusals.append(refusal)
            continue
        found = [
            sweep
            for one in found
            for sweep in (repeated_sweeps(one) if _is_too_long(one) else []) or [one]
        ]
        if any(np.ptp(one.clock_h) > MAX_CURVE_H for one in found):
            return None
        passes += found
        paths += [path] if path else []
    if not passes:
        raise (tables.refusals or [UserError("data.path holds no table of readings.")])[-1]
    sweeps = repeated_sweeps(passes[0]) if len(passes) == 1 and len(ages_h) != 1 else []
    if len(sweeps) >= min(_MIN_SWEEPS, len(ages_h) or _MIN_SWEEPS):
        passes = sweeps
    if not len(ages_h) and _is_log(passes):
        return None
    passes = _of_one_stack(passes, stack)
    if not len(ages_h) and not share_a_clock(passes):
        passes = by_cycles_in_names(passes)
    notes = tables.notes + passed_over(tables.refusals)
    ages, on_ages = ages_of(passes, ages_h, settings.date_order)
    return _assembled(passes, ages, settings, paths, [*passes[0].roles.notes, *notes, *on_ages])


def _is_too_long(one: Pass) -> bool:
    return bool(np.ptp(one.clock_h) > MAX_CURVE_H or one.turns_often)


def _is_log(passes: Sequence[Pass]) -> bool:
    """Whether the passes are too many, or mostly cycle or hold their load, as a log's would."""
    running = share_a_clock(passes) and len(passes) > 1
    unlike = [one.turns_often or (running and one.holds_one_load) for one in passes]
    return bool(np.mean(unlike) > 0.5 or len(passes) > MAX_CURVES)


def _of_one_stack(passes: list[Pass], asked: str | None) -> list[Pass]:
    """The passes of the stack that is `asked` for, where the files' names show several."""
    named = [_STACK_IN_NAME.search(one.table) for one in passes]
    stacks = [found[0].upper() if found else "" for found in named]
    # In stack_0.csv, stack_100.csv and so on, the number is the age.
    files = {one.table for one, stack in zip(passes, stacks, strict=True) if stack}
    if not 1 < len(set(stacks) - {""}) < len(files):
        return passes
    chosen = sheets.choose_stack("By its files' names, data.path", sorted(set(stacks)), asked)
    return [one for one, stack in zip(passes, stacks, strict=True) if stack == chosen]


def _assembled(
    passes: list[Pass], ages_h: np.ndarray, settings: LogSettings, paths: list[Path], notes: list
) -> Curves:
    """The passes as Curves by rising age, without those that are excluded or too short."""
    first = passes[0]
    area_cm2 = next((one.area_cm2 for one in passes if one.area_cm2), None)
    if other := next((one for one in passes if one.current_unit != first.current_unit), None):
        raise UserError(
            f"{first.table} gives the current in {first.current_unit}, but {other.table} in "
            f"{other.current_unit}. Set data.area_cm2."
        )
    cell_names = max((one.roles.cells for one in passes), key=len)
    curves: list[Curve] = []
    short = []
    for index in np.argsort(ages_h, kind="stable"):
        one, age_h = passes[index], float(ages_h[index])
        if age_h >= (settings.end_h or np.inf) or settings.excludes(age_h):
            continue
        readings = one.readings
        if len(one.roles.cells) != len(cell_names):
            blank = np.full((len(cell_names), readings.shape[1]), np.nan)
            readings = np.vstack([readings[:CELLS], blank])
        if curve := curve_of(readings, age_h + (settings.age_offset_h or 0), one.label):
            curves.append(replace(curve, is_comparable=one.is_comparable))
        else:
            short.append(f"{one.label} at {age_h:g} {axis_of(passes, settings)}")
    if not curves:
        raise UserError(
            f"No curve has {MIN_POINTS} currents or more under load: {listing(short, 5)}. Check "
            "data.current and data.voltage."
            if short
            else "data.end_h and data.exclude_h leave no curve."
        )
    if short:
        notes.append(f"Left out for having under {MIN_POINTS} currents: {listing(short)}.")
    resistance = next((one.resistance for one in passes if one.resistance), ("", ""))
    found = Curves(
        curves,
        first.current_unit,
        cell_names,
        settings.cells,
        area_cm2,
        *resistance,
        name=shared_name([one.table for one in passes], paths, r"[\W_]+[^\W_]*$"),
        files=tuple(dict.fromkeys(map(str, paths))),
        notes=tuple(notes),
        axis=axis_of(passes, settings),
        age_offset_h=settings.age_offset_h or 0.0,
    )
    return reconciled(_without_reversed(found), first.roles.voltage or "voltage")


def _without_reversed(found: Curves) -> Curves:
    """Drops the curves whose voltage moves the wrong way with load, as faults of the bench."""
    sound = [found.sign * (c.voltage[0] - c.voltage[-1]) > 0 for c in found.curves]
    if not any(sound):
        raise UserError("The voltage does not change with the current. Check data.voltage.")
    if all(sound):
        return found
    odd = [curve.label for curve, kept in zip(found.curves, sound, strict=True) if not kept]
    note = f"Left out, as the voltage does not follow the load: {listing(odd)}."
    return replace(found, curves=list(compress(found.curves, sound)), notes=(*found.notes, note))
