"""How old the stack was at each curve of a set of files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.grammar.labels import cycles_in_name, hours_by_dates, hours_in_name
from fcjax.data.logs.grammar.units import plain_unit
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.points import curve_of
from fcjax.data.logs.time.numeric_times import CYCLES
from fcjax.errors import UserError, listing
from fcjax.studies.curves.read.passes import Pass
from fcjax.studies.curves.read.sheets import condition_in_names, numbers_in_names


def share_a_clock(passes: Sequence[Pass]) -> bool:
    """Whether the passes follow one another on one clock, and do not each start again."""
    spans = np.array(sorted(one.clock_h for one in passes))
    alike = len({one.dated for one in passes}) == 1
    return bool(alike and np.isfinite(spans).all() and (spans[1:, 0] > spans[:-1, 1]).all())


def axis_of(passes: Sequence[Pass], settings: LogSettings) -> str:
    counted = {one.in_cycles for one in passes if one.age_h > 0}
    if len(counted) > 1:
        raise UserError("Some curves give their age in hours, and some in cycles. Keep one kind.")
    return CYCLES if True in counted or plain_unit(settings.time_unit or "") == CYCLES else "h"


def by_cycles_in_names(passes: list[Pass]) -> list[Pass]:
    """The passes aged by their files' names, if each gives a count of cycles or a fresh stack."""
    found = [cycles_in_name(one.table) for one in passes]
    fresh = [(hours_in_name(one.table) or (1, ""))[0] == 0 for one in passes]
    named = all(count or is_new for count, is_new in zip(found, fresh, strict=True))
    if not (named and any(found)) or any(np.isfinite(one.age_h) for one in passes):
        return passes
    pairs = zip(passes, found, strict=True)
    return [replace(one, age_h=count[0] if count else 0.0, in_cycles=True) for one, count in pairs]


def ages_of(
    passes: Sequence[Pass], given_h: Sequence[float], date_order: str | None
) -> tuple[Floats, list[str]]:
    """Each pass's age, and notes on how it was found."""
    tables = list(dict.fromkeys(one.table for one in passes))
    if len(given_h):
        return _given_ages(passes, tables, np.array(given_h, float))
    stated = np.array([one.age_h for one in passes])
    if np.isfinite(stated).all():
        return stated, []
    if len(passes) == 1:
        return np.zeros(1), ["The curve's age is taken as 0 h; polarisation.ages_h changes that."]
    names = _names_to_show(passes)
    starts = [one.clock_h[0] for one in passes] if share_a_clock(passes) else None
    if starts and not passes[0].dated:
        return np.array(starts), []
    if not starts and (condition := condition_in_names(names)) and not numbers_in_names(names):
        raise UserError(
            f"The {len(names)} curves differ in {condition}, and nothing says that they differ in "
            f"age: {listing(names, 20)}. Ageing shows in curves at one {condition}, taken at "
            "several ages. Keep those, and give their ages in a column or in polarisation.ages_h."
        )
    if not starts and len(tables) == len(passes) and not all(map(hours_in_name, names)):
        starts = hours_by_dates(names, date_order)
    if starts and np.ptp(starts):
        return np.array(starts) - min(starts), [
            "Ages are calendar hours since the first curve, stops included. For hours under load, "
            "set polarisation.ages_h."
        ]
    raise UserError(
        f"No column says how old the stack was at each of the {len(names)} curves, "
        f"{listing(names, 20)}. Give their ages in that order.{_proposal(passes)}"
    )


def _names_to_show(passes: Sequence[Pass]) -> list[str]:
    tables = list(dict.fromkeys(one.table for one in passes))
    return tables if len(tables) > 1 else [one.label for one in passes]


def _given_ages(
    passes: Sequence[Pass], tables: list[str], given_h: Floats
) -> tuple[Floats, list[str]]:
    """Each pass's age from `polarisation.ages_h`, given by pass or by table; and any warning."""
    if not (np.isfinite(given_h) & (given_h >= 0)).all():
        raise UserError("polarisation.ages_h must be hours of zero or more.")
    if len(given_h) not in (len(passes), len(tables)):
        names = _names_to_show(passes)
        raise UserError(
            f"polarisation.ages_h has {len(given_h)} ages, but there are {len(names)} curves: "
            f"{listing(names, 20)}. Give one age for each, in that order, or narrow data.path."
            f"{_proposal(passes)}"
        )
    if len(given_h) != len(tables):
        return given_h, []
    notes, named = [], numbers_in_names(tables)
    if named and sorted(named) == sorted(given_h) and named != list(given_h):
        raise UserError(
            "polarisation.ages_h has the numbers in the files' names, but in another order than "
            f"the files: {listing(tables, 20)}.{_proposal(passes)}"
        )
    if (np.diff(given_h) < 0).any() and named != list(given_h):
        pairs = ", ".join(f"{name} {age:g} h" for name, age in zip(tables, given_h, strict=True))
        notes.append(f"The ages do not rise with the files' order. Check them: {pairs}.")
    return given_h[[tables.index(one.table) for one in passes]], notes


def _proposal(passes: Sequence[Pass]) -> str:
    """A sentence for an error on how to set the ages, from the names' numbers if they fit."""
    names = _names_to_show(passes)
    numbers = numbers_in_names(names)
    if numbers is None:
        return (
            " Set polarisation.ages_h, in hours with commas between, or in cycles with "
            "data.time_unit=cycles."
        )
    ends = [names[np.argmin(numbers)], names[np.argmax(numbers)]]
    first, last = (next(one for one in passes if end in (one.table, one.label)) for end in ends)
    if min(numbers) > 0 and not all(map(hours_in_name, names)) and _improves(first, last):
        return (
            " The stack does better as the numbers in their names rise, so those look like a "
            "condition and not an age. If the curves do differ in age, set polarisation.ages_h."
        )
    ages = ",".join(f"{number:.10g}" for number in numbers)
    return f" If the numbers in their names are hours, set polarisation.ages_h={ages}"


def _improves(first: Pass, last: Pass) -> bool:
    """Whether a fuel cell's voltage rises from `first` to `last`, or an electrolyser's falls."""
    before, after = (curve_of(one.readings, 0.0, "") for one in (first, last))
    if not before or not after:
        return False
    current = min(before.current[-1], after.current[-1])
    volts = [np.interp(current, curve.current, curve.voltage) for curve in (before, after)]
    return bool((volts[1] - volts[0]) * (before.voltage[0] - before.voltage[-1]) > 0)
