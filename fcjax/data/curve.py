"""Polarisation curves: voltage against current, at several ages of one stack."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.record import one_of

MIN_POINTS = 3


@dataclass(frozen=True, eq=False)
class Curve:
    """One polarisation curve, as settled points under load.

    Args:
        age_h: The stack's age when the curve was taken.
        current: Rising and above zero, in the `current_unit` of its `Curves`.
        voltage: The stack's voltage at each current.
        cell_voltages: [cells, points], or empty.
        resistance: The high-frequency resistance at each current, or empty.
        open_circuit: The voltage from the moment that the load came off, or empty.
        label: Where the curve came from.
        is_comparable: False for one taken another way than the rest. It is shown, but not fitted.
    """

    age_h: float
    current: Floats
    voltage: Floats
    cell_voltages: Floats = field(default_factory=lambda: np.empty((0, 0)))
    resistance: Floats = field(default_factory=lambda: np.empty(0))
    open_circuit: Floats = field(default_factory=lambda: np.empty(0))
    label: str = ""
    is_comparable: bool = True


@dataclass(frozen=True, eq=False)
class Curves:
    """One stack's polarisation curves.

    Args:
        curves: By rising age.
        current_unit: A, or A/cm² where the area is unknown.
        cell_names: The columns behind each curve's `cell_voltages`.
        cells: How many cells the voltage spans, if known.
        area_cm2: A cell's active area, if known.
        resistance_name: The column behind each curve's `resistance`.
        resistance_unit: Its unit, as in the file.
        name: What to call the stack.
        files: The files that were read.
        notes: What was inferred, and what was set aside.
        simulated: Whether the stack is not a real one.
        axis: What their ages count: "h" or "cycles".
        age_offset_h: What was added to the ages that the files give.
    """

    curves: Sequence[Curve]
    current_unit: str = "A"
    cell_names: tuple[str, ...] = ()
    cells: int | None = None
    area_cm2: float | None = None
    resistance_name: str = "resistance"
    resistance_unit: str = "Ω"
    name: str = "curves"
    files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    simulated: bool = False
    axis: str = "h"
    age_offset_h: float = 0.0

    def __len__(self) -> int:
        return len(self.curves)

    def comparable(self) -> "Curves":
        return replace(self, curves=[curve for curve in self.curves if curve.is_comparable])

    @property
    def ages_h(self) -> Floats:
        return np.array([curve.age_h for curve in self.curves], float)

    @property
    def per(self) -> str:
        """What a rate is for."""
        return one_of(self.axis)

    @property
    def sign(self) -> float:
        """1 for a fuel cell; -1 for an electrolyser, whose voltage rises with load and age."""
        falls = [curve.voltage[0] - curve.voltage[-1] for curve in self.curves]
        return 1.0 if np.median(falls) >= 0 else -1.0

    @property
    def amperes_per_unit(self) -> float | None:
        return 1.0 if self.current_unit == "A" else self.area_cm2

    @property
    def open_circuit_v(self) -> Floats:
        """Each after as long a wait as the shortest, since the voltage climbs for minutes."""
        waits = [curve.open_circuit for curve in self.curves]
        rows = min((len(wait) for wait in waits if len(wait)), default=0)
        settled = slice(rows // 2, rows)
        return np.array([np.median(wait[settled]) if len(wait) else np.nan for wait in waits])
