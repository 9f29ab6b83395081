"""Chooses the columns that hold voltage, current, power and the target, or says why it cannot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fcjax.data.logs.columns.names import meaning_of, size_of, squash
from fcjax.data.logs.columns.units import split_unit
from fcjax.data.logs.formats.layout import UNNAMED
from fcjax.data.logs.formats.table import STAMP_FORMS, NoColumnError, Table
from fcjax.data.logs.settings import NO_COLUMN, LogSettings
from fcjax.errors import UserError

MAX_CELL_VOLTS = 1.5
LIVE_CELL_VOLTS = 0.05  # a monitor's unused channels stay below this
_FIRST_ROWS = 10
_BASE_UNITS = {"voltage": "V", "cell": "V", "current": "A", "density": "A/cm²", "power": "W"}


@dataclass(frozen=True)
class Roles:
    """Column names by what they hold. None where the table has no such column."""

    voltage: str | None
    current: str | None
    density: str | None
    power: str | None
    cells: tuple[str, ...]
    target: str | None  # set only for a target other than the stack's voltage or power
    sensors: tuple[str, ...]
    scales: dict[str, float]  # to V, A, A/cm² and W
    notes: tuple[str, ...]

    def role_of(self, name: str) -> str | None:
        for role in ("voltage", "current", "density", "power"):
            if name == getattr(self, role):
                return role
        return "cell" if name in self.cells else "sensor" if name in self.sensors else None

    @property
    def names(self) -> list[str]:
        named = (self.voltage, self.current, self.density, self.power)
        return [name for name in (*named, *self.cells, *self.sensors) if name]


def unit_of(table: Table, name: str) -> str:
    return table.units[name] or split_unit(name)[1]


def listing(names: Iterable[str], limit: int = 12) -> str:
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def named_column(table: Table, setting: str, asked: str) -> str:
    """The column that a setting names, with or without its unit, in any letter case."""
    for matches in (
        [name for name in table.units if name == asked.strip()],
        [name for name in table.units if squash(name) == squash(asked)],
        [name for name in table.units if squash(split_unit(name)[0]) == squash(asked)],
    ):
        if len(matches) == 1:
            return matches[0]
    raise UserError(
        f"data.{setting} is {asked!r}, which is not the name of one column of {table.label}. "
        f"Its columns are {listing(matches or table.units, 30)}."
    )


def best_fits(table: Table, quantity: str, among: Sequence[str]) -> list[str]:
    meanings = {name: meaning_of(name, table.units[name]) for name in among}
    ranks = {name: m.rank for name, m in meanings.items() if m.quantity == quantity}
    return [name for name, rank in ranks.items() if rank == min(ranks.values())]


def choose_roles(table: Table, settings: LogSettings, times: Sequence[str]) -> Roles:
    free = [n for n, form in table.forms.items() if n not in times and form not in STAMP_FORMS]
    asked = {
        setting: named_column(table, setting, name)
        for setting, name in vars(settings).items()
        if (setting in ("voltage", "current") and name and name.lower() != NO_COLUMN)
        or (setting == "target" and name.lower() not in ("voltage", "power"))
    }
    for setting, name in asked.items():
        if name not in free:
            raise UserError(f"data.{setting} is {name!r}, but that column holds times.")
    free = [name for name in free if name not in (asked.get("voltage"), asked.get("current"))]
    numbered = [name for name in best_fits(table, "cell", free) if table.forms[name] != "text"]
    cells = numbered if _are_cells(table, numbered) else []
    voltage = asked.get("voltage") or _stack_voltage(table, free, numbered, cells, asked)
    current = density = power = None
    if (settings.current or "").lower() != NO_COLUMN:
        current = asked.get("current") or _only(table, "current", best_fits(table, "current", free))
        density = next(iter(best_fits(table, "density", free)), None)
        if current and size_of("density", unit_of(table, current)):
            current, density = None, current
    powers = best_fits(table, "power", free)
    if settings.target.lower() == "power" or len(powers) == 1:
        power = _only(table, "power", powers)
    chosen = {"voltage": voltage, "current": current, "density": density, "power": power}
    quantities = dict.fromkeys(cells, "cell") | {name: q for q, name in chosen.items() if name}
    target = asked.get("target")
    sensors = [
        name
        for name in free
        if name not in quantities
        and (name == target or not (table.forms[name] == "text" or name.startswith(UNNAMED)))
    ]
    return Roles(
        voltage,
        current,
        density,
        power,
        tuple(cells),
        None if target == voltage else target,
        tuple(sensors),
        {name: _scale(table, name, quantity) for name, quantity in quantities.items()},
        tuple(_notes(table, chosen, cells)),
    )


def _scale(table: Table, name: str, quantity: str) -> float:
    return size_of(quantity, unit_of(table, name)) or 1.0


def _are_cells(table: Table, numbered: Sequence[str]) -> bool:
    """Numbered voltages may be too high for single cells, as those of two stacks are."""
    first = [table.sample_numbers(n)[:_FIRST_ROWS] * _scale(table, n, "cell") for n in numbered]
    volts = np.concatenate([np.empty(0), *first])
    return not (volts > MAX_CELL_VOLTS).sum() > (volts > LIVE_CELL_VOLTS).sum() / 2


def _stack_voltage(
    table: Table, free: list[str], numbered: list[str], cells: list[str], asked: dict[str, str]
) -> str | None:
    fits = best_fits(table, "voltage", free)
    if cells:
        if not fits or meaning_of(fits[0], table.units[fits[0]]).rank or _is_blank(table, fits[0]):
            return None
    elif not fits:
        fits = numbered
    if fits or "target" in asked or best_fits(table, "power", free):
        return _only(table, "voltage", fits)
    raise NoColumnError(
        f"{table.label} has no column that is named like a voltage. Its columns are "
        f"{listing(table.units, 30)}. Name one in data.voltage."
    )


def _is_blank(table: Table, name: str) -> bool:
    return table.forms[name] != "number"


def _only(table: Table, quantity: str, fits: Sequence[str]) -> str | None:
    """The one column that fits. Several are one if they hold the same readings."""
    fits = [name for name in fits if not _is_blank(table, name)] or fits
    samples = [table.sample_numbers(name) * _scale(table, name, quantity) for name in fits]
    copies = all(np.allclose(s, samples[0], rtol=1e-6, equal_nan=True) for s in samples)
    if len(fits) > 1 and not (copies and np.any(np.abs(samples[0]) > 0)):
        setting = "target" if quantity == "power" else quantity
        raise UserError(
            f"Several columns of {table.label} may hold the stack's {quantity}: {listing(fits)}. "
            f"Name one in data.{setting}."
        )
    return fits[0] if fits else None


def _notes(table: Table, chosen: dict[str, str | None], cells: Sequence[str]) -> Iterable[str]:
    for quantity, name in chosen.items():
        if name and (quantity != "density" or not chosen["current"]):
            unit, base = unit_of(table, name), _BASE_UNITS[quantity]
            size = size_of(quantity, unit)
            how = f", converted from {unit} to {base}" if size else f", taken to be in {base}"
            title = "Current density" if quantity == "density" else quantity.capitalize()
            yield f"{title} is column {name!r}{'' if size == 1 else how}."
    if cells and not chosen["voltage"]:
        yield f"Voltage is the sum of the cell columns in use, from {cells[0]!r} to {cells[-1]!r}."
    if not chosen["current"] and not chosen["density"]:
        if chosen["power"] and (chosen["voltage"] or cells):
            yield "Current is power over voltage, as no column holds it."
        else:
            yield "No column holds the current, so the load is taken to be constant."
