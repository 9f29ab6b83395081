"""Reads a setting's value, typed on a command line or given in Python.

Each reader returns the value in its one stored form, or raises ValueError with what it expects.
"""

import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeVar

T = TypeVar("T")
Reader = Callable[[Any], T]


def text(value: Any) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def one_of(*choices: str) -> Reader[str]:
    def read(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return str(value).lower()

    return read


def yes_or_no(value: Any) -> bool:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if str(value).lower() not in words:
        raise ValueError("true or false")
    return words[str(value).lower()]


def number(
    wanted: str = "a number", holds: Callable[[float], bool] = lambda _: True
) -> Reader[float]:
    def read(value: Any) -> float:
        try:
            parsed = float(value)
        except (TypeError, ValueError):
            raise ValueError(wanted) from None
        if not (math.isfinite(parsed) and holds(parsed)):
            raise ValueError(wanted)
        return parsed

    return read


def whole(low: int, high: int) -> Reader[int]:
    wanted = f"a whole number from {low} to {high:,}"
    read = number(wanted, lambda value: value.is_integer() and low <= value <= high)
    return lambda value: int(read(value))


positive = number("a number above 0", lambda value: value > 0)
non_negative = number("a number of 0 or more", lambda value: value >= 0)
share = number("a number from 0 to 1", lambda value: 0 <= value <= 1)


def as_list(value: Any) -> list:
    """One value stands for a list of one."""
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]


def several(read_one: Reader[T], separators: str = r"[,;\s]+") -> Reader[tuple[T, ...]]:
    """A list such as `49,186` or `[49, 186]`. `none` is the empty list."""

    def read(value: Any) -> tuple:
        if isinstance(value, str):
            bare = "" if value.strip().lower() == "none" else value.strip()
            bare = bare[1:-1] if bare[:1] + bare[-1:] in ("[]", "()") else bare
            value = [item.strip("'\"") for item in re.split(separators, bare) if item]
        try:
            return tuple(map(read_one, as_list(value)))
        except ValueError as error:
            raise ValueError(f"a list with commas between, each {error}") from None

    return read


def paths(value: Any) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else as_list(value)
    return tuple(text(item).strip() for item in items)


def percent(value: Any) -> float:
    read = number("a percentage above 0 and below 100", lambda parsed: 0 < parsed < 100)
    return read(value.removesuffix("%") if isinstance(value, str) else value)


def moments(value: Any) -> tuple[float | str, ...]:
    """Hours, or dates that come back in ISO form."""

    def read(item: Any) -> float | str:
        try:
            return number()(item if isinstance(item, numbers.Real) else str(item))
        except ValueError:
            pass
        try:
            return datetime.fromisoformat(str(item).strip()).isoformat()
        except ValueError:
            raise ValueError("a number of hours, or a date as in 2026-03-01 14:30") from None

    return several(read, r"\s*[,;]\s*")(value)


def cell_groups(value: Any) -> dict[str, list[str]]:
    """Such as `A=1,4,7;B=2-3`, or a dict."""
    wanted = "names with their cells, as in A=1,4,7;B=2,5,8"
    if isinstance(value, str):
        parts = [part.rpartition("=") for part in value.split(";") if part.strip()]
        value = {name.strip(): cells for name, _, cells in parts}
        if len(value) < len(parts):
            raise ValueError(f"{wanted}, each name once")
    groups = {str(name): names(cells) for name, cells in dict(value).items()}
    if not all(groups) or not all(groups.values()):
        raise ValueError(wanted)

    def each(cell: str) -> list[str]:
        ends = re.fullmatch(r"(\d{1,4})(?:\s*[-–]\s*(\d{1,4}))?", cell)
        first, last = sorted(map(int, ends.groups(ends[1]))) if ends else (0, -1)
        return list(map(str, range(first, last + 1))) or [cell]

    return {name: [one for cell in cells for one in each(cell)] for name, cells in groups.items()}


def details(value: Any) -> dict[str, str]:
    """Such as `Serial=1042;Protocol=FC-DLC`, or a dict."""
    if isinstance(value, Mapping):
        return {str(name): str(line) for name, line in value.items()}
    pairs = [part.partition("=") for part in str(value).split(";") if part.strip()]
    lines = {name.strip(): line.strip() for name, equals, line in pairs if equals and name.strip()}
    if len(lines) < len(pairs):
        raise ValueError("names with their text, each name once, as in Serial=1042;Protocol=FC-DLC")
    return lines


def spans(value: Any) -> tuple[tuple[float, float], ...]:
    """Pairs such as `0-24,400-450` or `[(0, 24), (400, 450)]`."""
    wanted = "spans of hours such as 0-24,400-450"
    if isinstance(value, str):
        value = re.sub(r"(?<=\d)\s*(-|–|:|\.\.)\s*|[\[\]()]", ",", value)
    elif any(isinstance(span, str) for span in as_list(value)):
        return spans(",".join(map(str, value)))
    else:
        value = [hour for span in as_list(value) for hour in as_list(span)]
    try:
        hours = several(number())(value)
        pairs = tuple(zip(hours[::2], hours[1::2], strict=True))
    except ValueError:
        raise ValueError(wanted) from None
    if any(start >= end for start, end in pairs):
        raise ValueError(f"{wanted}, each ending after it starts")
    return pairs


seed = whole(0, 2**32 - 1)
names = several(text, r"\s*,\s*")
hours = several(number("a number of hours"))


def axes(value: Any) -> dict[str, list]:
    if not isinstance(value, str):
        return {key: as_list(values) for key, values in dict(value).items()}
    pairs = [axis.partition("=") for axis in value.split(";") if axis.strip()]
    if not all(values for _, _, values in pairs):
        raise ValueError("settings and their values, such as 'model.s=0,0.3,1;model.window=24,48'")
    return {key.strip(): [each.strip() for each in values.split(",")] for key, _, values in pairs}
