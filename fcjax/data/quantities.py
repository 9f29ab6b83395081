"""Numbers and users' text, made fit to show; and rates in the units that engineers quote."""

import math

from fcjax.data.record import Record, day_after, one_of

TO_MICRO = {"µ": 1.0, "u": 1.0, "m": 1e3, "": 1e6, "k": 1e9}


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, become visible escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def figure(value: float | None, digits: int = 3) -> str:
    """A number to `digits` significant figures, written out unless it is tiny."""
    if value is None or not math.isfinite(value):
        return "∞" if value == math.inf else "–"
    if value == 0 or abs(value) < 1e-5:
        return f"{value + 0:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def quantity(value: float | None, unit: str, digits: int = 3) -> str:
    """A figure with its unit, if it has one."""
    return f"{figure(value, digits)} {unit}".rstrip()


def chance(share: float) -> str:
    """A probability in percent. It is never shown as 0 or 100, since no forecast is certain."""
    return "over 99 %" if share > 0.99 else "under 1 %" if share < 0.01 else f"{100 * share:.0f} %"


def hours(value: float, axis: str = "h") -> str:
    """A time to at most three decimals, with the unit `axis`."""
    return f"{round(value, 3):,.10g} {axis}"


def rounded(life_h: float | None, axis: str) -> str:
    """A life to three significant figures. None or infinity is "not reached"."""
    if life_h is None or not math.isfinite(life_h):
        return "not reached"
    return hours(float(f"{life_h:.3g}"), axis)


def moment(record: Record, time_h: float) -> str:
    """An hour of the log's clock, and its day where the log has dates."""
    day = "" if record.began is None else f" ({day_after(record.began, time_h)})"
    return hours(round(time_h, 1), record.axis) + day


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def heading(kind: str) -> str:
    """A kind of finding as a heading: "rate_changed" gives "Rate changed:"."""
    return f"{kind.replace('_', ' ').capitalize()}:".replace("Break in", "Break-in")


def cell_uv_factor(record: Record) -> float | None:
    """The factor from the target's unit to µV per cell. None where the record cannot give it."""
    cells = record.cells or len(record.cell_voltages)
    micro = TO_MICRO.get(record.unit[:-1])
    if not cells or micro is None:
        return None
    if record.target == "voltage" and record.unit.endswith("V"):
        return micro / cells
    if record.target == "power" and record.unit.endswith("W") and record.reference_current:
        return micro / cells / abs(record.reference_current)
    return None


def quoted_unit(record: Record) -> tuple[float, str]:
    """The factor by which to quote a rate, and the unit that it then has."""
    if factor := cell_uv_factor(record):
        return factor, f"µV/{one_of(record.axis)} per cell"
    return 1000.0, f"{record.unit} per 1,000 {record.axis}".strip()


def is_electric(unit: str) -> bool:
    return unit.lstrip("mkµu") in ("V", "W", "A", "A/cm2", "A/cm²")


def is_output(record: Record) -> bool:
    """Whether the target is a cell's electrical output, which is known to have reversible loss."""
    return record.axis == "h" and is_electric(record.unit)


def quoted_size(record: Record, change: float) -> str:
    """The size of a change of the target, in mV per cell where possible, with its unit."""
    if factor := cell_uv_factor(record):
        return f"{abs(change) * factor / 1e3:.3g} mV per cell"
    return f"{abs(change):.3g} {record.unit}".strip()
