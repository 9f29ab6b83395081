"""Search spaces: how a point of the unit cube becomes named values."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Dimension:
    """A range with both ends included, or a choice. A search space is a dict of them.

    Attributes:
        low: The least value.
        high: The greatest.
        kind: "linear", "log" or "integer".
        options: What each integer stands for. `Dimension.among` sets it.
        size: Makes it a vector of so many values, each in that range.

    >>> Dimension(1, 100, "log").decode(0.5)
    10.0
    """

    low: float
    high: float
    kind: Literal["linear", "log", "integer"] = "linear"
    options: tuple = ()
    size: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("linear", "log", "integer"):
            raise ValueError(f"A dimension is linear, log or integer, not {self.kind!r}.")
        if not self.low <= self.high or (self.kind == "log" and self.low <= 0):
            raise ValueError(f"{self} needs low <= high, and low > 0 on a log scale.")
        if self.is_discrete and (self.low % 1 or self.high % 1):
            raise ValueError(f"{self} needs whole numbers at both ends.")
        if self.size is not None and (self.size < 1 or not self.is_numeric):
            raise ValueError(f"{self} is a vector, so it needs one number or more.")

    @classmethod
    def among(cls, *options: Any) -> "Dimension":
        """A choice among numbers, words, or any other values that can be hashed.

        >>> Dimension.among("relu", "tanh").decode(0.9)
        'tanh'
        """
        distinct = tuple(dict.fromkeys(options))
        return cls(0, len(distinct) - 1, "integer", distinct)

    @property
    def is_discrete(self) -> bool:
        return self.kind == "integer"

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(option, Real) for option in self.options)

    def place(self, unit: Any) -> Any:
        """Equal for points that decode alike. Each integer gets an equal share of [0, 1]."""
        if not self.is_discrete:
            return unit
        unit = unit if hasattr(unit, "shape") else np.asarray(unit)
        return (unit * (self.high - self.low + 1)).astype(int).clip(max=int(self.high - self.low))

    def decode(self, unit: Any) -> Any:
        """Takes NumPy or JAX arrays."""
        if self.kind == "log":
            return self.low * (self.high / self.low) ** unit
        if not self.is_discrete:
            return self.low + unit * (self.high - self.low)
        place = self.place(unit)
        if not self.is_numeric:
            return np.fromiter(self.options, object)[np.asarray(place)]
        if self.options:
            return place.__array_namespace__().asarray(self.options)[place]
        return int(self.low) + place


def sides_of(space: Mapping[str, Dimension]) -> list[Dimension]:
    """The Dimension of each side of the unit cube. A vector has several sides."""
    return [side for side in space.values() for _ in range(side.size or 1)]


def by_name(space: Mapping[str, Dimension], positions: Any) -> dict[str, Any]:
    """Each Dimension's own coordinates, from positions of shape [..., sides]."""
    positions = positions if hasattr(positions, "shape") else np.asarray(positions)
    ends = np.cumsum([side.size or 1 for side in space.values()]).tolist()
    return {
        name: positions[..., slice(end - side.size, end) if side.size else end - 1]
        for (name, side), end in zip(space.items(), ends, strict=True)
    }


def decode(space: Mapping[str, Dimension], positions: Any) -> dict[str, Any]:
    """Named values for positions of shape [..., sides]."""
    return {name: space[name].decode(unit) for name, unit in by_name(space, positions).items()}


def as_python(value: Any) -> Any:
    """A NumPy scalar as a plain one. A vector stays an array."""
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
