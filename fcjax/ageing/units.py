"""Rates in the units in which engineers quote them."""

from fcjax.record import Record, one_of

TO_MICRO = {"µ": 1.0, "u": 1.0, "m": 1e3, "": 1e6, "k": 1e9}


def cell_uv_factor(record: Record) -> float | None:
    """What turns the target's unit into µV per cell, where the record says enough."""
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
    """A change of the target, without its sign."""
    if factor := cell_uv_factor(record):
        return f"{abs(change) * factor / 1e3:.3g} mV per cell"
    return f"{abs(change):.3g} {record.unit}".strip()
