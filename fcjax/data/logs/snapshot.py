"""The reader's objects as plain data: a tree that JSON holds, and numbered arrays.

Nothing that is stored can name a function, or have code run. An object comes back as an
instance of one of the reader's own classes, with its fields set.
"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_OUR_MODULES = ("fcjax.data.logs.", "fcjax.data.curve.")
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}


def flatten(root: Any, given: Sequence[Any]) -> tuple[Any, list[np.ndarray]]:
    """`root` as a JSON tree and its arrays. Objects in `given` are stored as references only."""
    arrays: list[np.ndarray] = []
    numbers = {id(each): number for number, each in enumerate(given)}

    def flat(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if id(value) in numbers:
            return ["known", numbers[id(value)]]
        if isinstance(value, np.generic):
            return ["scalar", flat(np.array(value))]
        if kind is np.ndarray:
            arrays.append(value)
            return ["array", len(arrays) - 1]
        if kind is pd.Series:
            return ["series", flat(value.to_numpy()), flat(value.index.to_numpy())]
        if kind is pd.DataFrame:
            return ["table", flat({name: column.to_numpy() for name, column in value.items()})]
        if kind in _SEQUENCES.values():
            return [kind.__name__, *map(flat, value)]
        if kind in _MAPPINGS.values():
            return [kind.__name__, *map(flat, value.items())]
        if not f"{kind.__module__}.".startswith(_OUR_MODULES):
            raise TypeError(f"A {kind.__name__} cannot be stored.")
        if isinstance(value, tuple):
            return ["named", kind.__module__, kind.__name__, flat(tuple(value))]
        numbers[id(value)] = len(numbers)  # several objects may share this one
        return ["object", kind.__module__, kind.__name__, flat(vars(value))]

    return flat(root), arrays


def _our_class(module: str, name: str) -> type:
    kind = getattr(sys.modules[module], name)
    if not (isinstance(kind, type) and f"{kind.__module__}.".startswith(_OUR_MODULES)):
        raise ValueError(f"{module}.{name} is none of the reader's classes.")
    return kind


def rebuild(tree: Any, arrays: Mapping[str, np.ndarray], given: Sequence[Any]) -> Any:
    """The inverse of `flatten`, with the same `given`. An array's key is its number, as text."""
    known = list(given)

    def built(node: Any) -> Any:
        match node:
            case ["known", number]:
                return known[number]
            case ["scalar", array]:
                return built(array)[()]
            case ["array", number]:
                return arrays[str(number)]
            case ["series", values, index]:
                return pd.Series(built(values), built(index))
            case ["table", columns]:
                return pd.DataFrame(built(columns), copy=False)
            case ["named", module, name, items]:
                return tuple.__new__(_our_class(module, name), built(items))
            case ["object", module, name, fields]:
                made: Any = object.__new__(_our_class(module, name))
                known.append(made)
                vars(made).update(built(fields))
                return made
            case [kind, *items] if kind in _MAPPINGS:
                return _MAPPINGS[kind](dict(map(built, items)))
            case [kind, *items]:
                return _SEQUENCES[kind](map(built, items))
        return node

    return built(tree)
