"""Search spaces: how a point of the unit cube becomes named values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Dimension:
    """A range with both ends included. A search space is a dict of them.

    Attributes:
        low: The least value.
        high: The greatest.
        kind: "linear", "log" or "integer".

    >>> Dimension(1, 100, "log").decode(0.5)
    10.0
    """

    low: float
    high: float
    kind: Literal["linear", "log", "integer"] = "linear"

    def __post_init__(self) -> None:
        if self.kind not in ("linear", "log", "integer"):
            raise ValueError(f"A dimension is linear, log or integer, not {self.kind!r}.")
        if not self.low <= self.high or (self.kind == "log" and self.low <= 0):
            raise ValueError(f"{self} needs low <= high, and low > 0 on a log scale.")

    def decode(self, unit: Any) -> Any:
        """Takes NumPy or JAX arrays. Each integer gets an equal share of [0, 1]."""
        if self.kind == "log":
            return self.low * (self.high / self.low) ** unit
        if self.kind == "integer":
            return (self.low + unit * (self.high - self.low + 1) // 1).clip(max=self.high)
        return self.low + unit * (self.high - self.low)


def decode(space: Mapping[str, Dimension], positions: Any) -> dict[str, Any]:
    """Named values for positions of shape [..., len(space)]."""
    positions = positions if hasattr(positions, "shape") else np.asarray(positions)
    return {
        name: side.decode(positions[..., axis]) for axis, (name, side) in enumerate(space.items())
    }
