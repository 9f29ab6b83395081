"""What files of curves and of spectra share: small tables, with ages, stacks and conditions."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.health.condition_names import sensed_by
from fcjax.data.logs.columns.stacks import ONE_STACK, labels_of, names_a_device, stack_columns
from fcjax.data.logs.formats.table import STAMP_FORMS, ArrowColumn, RawTable
from fcjax.data.logs.grammar.labels import hours_in_name, without_dates
from fcjax.data.logs.grammar.units import condition_of, is_unit, plain_unit, quantity_of, size_of
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.resistance import resistance_column
from fcjax.data.logs.time.numeric_times import CYCLES
from fcjax.errors import UserError, listing

MAX_VALUES = 10_000_000
_AGE = re.compile(r"(?i)(?<![a-z])(age|age?ing|alter|life ?time)(?![a-z])|hours|stunden")
_CYCLES = re.compile(r"(?i)cycles|zyklen")

# A number; the word and the unit in brackets before it; and a unit right after it.
_NUMBER = re.compile(
    r"([^\W\d_]{0,30})[ _=-]?(?:[(\[]([^()\[\]]*)[)\]] ?)?(\d+(?:\.\d+)?)"
    r"(?= ?([^\W\d_]*|°\w|%)(?![^\W_]))?"
)
_UNKNOWN = "unknown"  # a number with a unit that is neither hours nor a condition's
_OTHER_CONDITION = re.compile(r"(?i)sto[ie]ch|lambda|flow")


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
    """The column of ages, if any. With `stands_still`, each age must span several rows."""
    names = [table.named_column("time", settings.time)] if settings.time else list(table.units)
    numbers = [name for name in names if table.forms[name] == "number"]
    most = max(len(rows) / 2, 1) if stands_still else len(rows)
    still = [name for name in numbers if 1 <= rows[name].nunique() <= most]
    named = [name for name in still if _AGE.search(name)]
    times = [name for name in names if table.meanings[name].quantity == "time"]
    long_times = [name for name in times if (size_of("time", table.unit_of(name)) or 0) >= 1]
    in_hours = [name for name in long_times if name in still]
    # A count that goes up by one numbers the curves, and a running clock says more than a count.
    timed = long_times or any(table.forms[name] in STAMP_FORMS for name in names)
    in_cycles = [
        name
        for name in still
        if table.meanings[name].quantity == CYCLES
        and not timed
        and (np.ptp(rows[name].dropna()) >= rows[name].nunique() or _CYCLES.search(name))
    ]
    return next(iter(still if settings.time else named or in_hours or in_cycles), None)


def counts_cycles(table: RawTable, name: str, settings: LogSettings) -> bool:
    if settings.time_unit:
        return plain_unit(settings.time_unit) == CYCLES
    return table.meanings[name].quantity == CYCLES or bool(_CYCLES.search(table.unit_of(name)))


def ages_in(table: RawTable, rows: pd.DataFrame, name: str | None, settings: LogSettings) -> Floats:
    """Each row's age in hours or cycles. Blanks take the age above, as spreadsheets leave them."""
    if not name:
        return np.full(len(rows), np.nan)
    if counts_cycles(table, name, settings):
        return rows[name].ffill().to_numpy(float)
    spelt = "h" if re.search("(?i)hours|stunden", name) else ""
    size = size_of("time", settings.time_unit or table.unit_of(name) or spelt)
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
    """Each row's stack, in a Series named for its column; "" throughout where no column says."""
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


def condition_named(name: str, unit: str = "") -> str:
    """The operating condition that a name or its unit stands for, or ""."""
    # T500 is as often a time.
    if sensed := sensed_by(name if len(name) > 1 else "", unit, any_place=True):
        return sensed.kind.split()[-1].replace("point", "humidity")
    return "flow" if _OTHER_CONDITION.search(name) else ""


def numbers_in_names(labels: Sequence[str]) -> list[float] | None:
    """Each label's likely age: its hours, or else a bare number in which the labels differ."""
    stated = [hours_in_name(label) for label in labels]
    if all(stated):
        return [found[0] for found in stated if found]
    bare = [numbers for numbers, what in _varying(labels) if not what]
    # A counter, as in curve1 to curve8, is no age.
    ages = [numbers for numbers in bare if np.ptp(numbers) >= len(numbers)]
    return max(ages, key=np.ptp) if ages else None


def condition_in_names(labels: Sequence[str]) -> str:
    """The operating condition in which the labels differ, such as "temperature", or ""."""
    return next((what for _, what in _varying(labels) if what not in ("", _UNKNOWN)), "")


def _varying(labels: Sequence[str]) -> list[tuple[list[float], str]]:
    """Each number in which the labels differ, last first, and what it measures ("" for age)."""
    found = [_NUMBER.findall(without_dates(label))[::-1] for label in labels]
    varying = []
    for place in zip(*found, strict=False):
        word, unit, _, suffix = place[-1]
        if len(set(numbers := [float(number) for _, _, number, _ in place])) > 1:
            is_other = word.startswith("cyc") or (unit and quantity_of(unit) != "voltage")
            what = _measured_by(suffix) or condition_named(word, unit)
            varying.append((numbers, what or (_UNKNOWN if is_other and unit != "h" else "")))
    return varying


def _measured_by(suffix: str) -> str:
    """What a unit after a number measures: "" for hours or for no unit."""
    if size_of("time", suffix) == 1:
        return ""
    if suffix == "k" or suffix.startswith("cyc") or size_of("time", suffix):  # 30k counts cycles
        return _UNKNOWN
    return condition_of(suffix) or quantity_of(suffix) or (_UNKNOWN if is_unit(suffix) else "")
