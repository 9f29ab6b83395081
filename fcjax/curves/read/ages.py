"""How old the stack was at each curve of a set of files."""

from collections.abc import Sequence

import numpy as np

from fcjax.curves.read.passes import Pass
from fcjax.curves.read.sheets import numbers_in_names
from fcjax.errors import UserError
from fcjax.logs.columns.lookup import listing
from fcjax.record import Floats


def share_a_clock(passes: Sequence[Pass]) -> bool:
    """Whether their times lie on one clock, and do not each start again."""
    spans = np.array(sorted(one.clock_h for one in passes))
    alike = len({one.dated for one in passes}) == 1
    return bool(alike and np.isfinite(spans).all() and (spans[1:, 0] > spans[:-1, 1]).all())


def ages_of(passes: Sequence[Pass], given_h: Sequence[float]) -> tuple[Floats, list[str]]:
    """Each pass's age, and notes on how it was found."""
    tables = list(dict.fromkeys(one.table for one in passes))
    if len(given_h):
        return _given(passes, tables, np.array(given_h, float))
    stated = np.array([one.age_h for one in passes])
    if np.isfinite(stated).all():
        return stated, []
    if len(passes) == 1:
        return np.zeros(1), ["The curve's age is taken as 0 h; polarisation.ages_h changes that."]
    if share_a_clock(passes):
        starts = np.array([one.clock_h[0] for one in passes])
        if not passes[0].dated:
            return starts, []
        return starts - starts.min(), [
            "Ages are calendar hours since the first curve, stops included. For hours under load, "
            "set polarisation.ages_h."
        ]
    names = tables if len(tables) > 1 else [one.label for one in passes]
    raise UserError(
        f"No column says how old the stack was at each of the {len(names)} curves, "
        f"{listing(names, 20)}. Give their ages in that order.{_proposal(names)}"
    )


def _given(passes: Sequence[Pass], tables: list[str], given_h: Floats) -> tuple[Floats, list[str]]:
    if not (np.isfinite(given_h) & (given_h >= 0)).all():
        raise UserError("polarisation.ages_h must be hours of zero or more.")
    if len(given_h) not in (len(passes), len(tables)):
        names = tables if len(tables) > 1 else [one.label for one in passes]
        raise UserError(
            f"polarisation.ages_h has {len(given_h)} ages, but there are {len(names)} curves: "
            f"{listing(names, 20)}. Give one age for each, in that order, or narrow data.path."
            f"{_proposal(names)}"
        )
    if len(given_h) != len(tables):
        return given_h, []
    notes, named = [], numbers_in_names(tables)
    if named and sorted(named) == sorted(given_h) and named != list(given_h):
        raise UserError(
            "polarisation.ages_h has the numbers in the files' names, but in another order than "
            f"the files: {listing(tables, 20)}.{_proposal(tables)}"
        )
    if (np.diff(given_h) < 0).any() and named != list(given_h):
        pairs = ", ".join(f"{name} {age:g} h" for name, age in zip(tables, given_h, strict=True))
        notes.append(f"The ages do not rise with the files' order. Check them: {pairs}.")
    return given_h[[tables.index(one.table) for one in passes]], notes


def _proposal(names: Sequence[str]) -> str:
    numbers = numbers_in_names(names)
    if numbers is None:
        return " Set polarisation.ages_h, in hours with commas between."
    ages = ",".join(f"{number:.10g}" for number in numbers)
    return f" If the numbers in their names are hours, set polarisation.ages_h={ages}"
