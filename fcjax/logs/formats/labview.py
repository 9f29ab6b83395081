"""LabVIEW measurement files (.lvm): a file header, then segments that may each have a header."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fcjax.logs.formats.table import NotALogError, RawTable
from fcjax.logs.formats.text_files import open_rows
from fcjax.logs.formats.text_streams import TextFile
from fcjax.logs.grammar.names import Meaning, Rank
from fcjax.logs.grammar.stamps import stamp_hours
from fcjax.logs.settings import LogSettings

_X = "X_Value"

Tags = dict[str, list[str]]  # a segment's tag has a cell for each column after the first


def open_labview(path: Path, label: str, settings: LogSettings) -> RawTable:
    file = TextFile(path, label, settings)
    lines = file.first_lines()
    separator = "," if any(line.startswith("Separator,") for line in lines[:20]) else "\t"
    tags: Tags = {}
    for line in lines:
        tag, *cells = line.split(separator)
        tags[tag] = cells
        if tag == _X:
            break
    else:
        raise NotALogError(f"{label} is a LabVIEW file with no {_X} line to name its channels.")
    names = [_X, *tags[_X]]
    while names[-1].strip() in ("", "Comment"):
        names.pop()
    # A loop that writes single readings leaves Delta_X at 1, whatever its pace.
    unpaced = (_first(tags, "X_Columns"), _number(tags, "Delta_X"), _number(tags, "Samples"))
    in_seconds = _first(tags, "X_Dimension") in ("Time", "") and unpaced != ("No", 1, 1)
    x_unit = (_first(tags, "X_Unit_Label") or "s") if in_seconds else ""
    y_units = ["", *tags.get("Y_Unit_Label", []), *[""] * len(names)]
    units = [x_unit if name == _X else unit for name, unit in zip(names, y_units, strict=False)]
    table = open_rows(file, separator, names, units, lambda: _Rows(separator, names), settings)
    declared = {name: Meaning("time", Rank.PLAIN) for name in table.units if name.startswith(_X)}
    return replace(table, declared=declared, started=_started(tags))


class _Rows:
    """Picks the rows of all segments, and gives each its time since the first."""

    def __init__(self, separator: str, names: list[str]) -> None:
        self._separator, self._width = separator, len(names)
        self._x_columns = [index for index, name in enumerate(names) if name == _X]
        self._tags: Tags = {}
        self._in_rows = False
        self._first_start_s = self._last_s = np.nan
        self._row, self._offset_s = 0, 0.0

    def __call__(self, lines: list[str]) -> Iterator[str]:
        for line in lines:
            cells = line.split(self._separator)
            if cells[0][:1].isalpha() or cells[0].startswith("***"):
                self._tags[cells[0]] = cells[1:]
                self._in_rows = cells[0] == _X or (self._in_rows and cells[0] == "NaN")
                self._in_rows |= cells[0] == "***End_Special***" and self._row > 0
                self._row *= cells[0] != _X
            elif self._in_rows and any(cells):
                yield self._separator.join(self._timed((cells + [""] * self._width)[: self._width]))

    def _timed(self, cells: list[str]) -> list[str]:
        if self._row == 0:
            self._x0, self._delta = _number(self._tags, "X0"), _number(self._tags, "Delta_X")
            self._is_counted = not cells[0].strip()
        own_s = self._x0 + self._row * self._delta if self._is_counted else _float(cells[0])
        if self._row == 0:
            self._begin_segment(own_s)
        self._row, self._last_s = self._row + 1, own_s + self._offset_s
        if self._is_counted or self._offset_s:
            for index in self._x_columns:
                seconds = _float(cells[index]) + self._offset_s if index else self._last_s
                cells[index] = f"{seconds:.17e}"
        return cells

    def _begin_segment(self, own_s: float) -> None:
        """Where X starts again, the segment's own date and time place it."""
        start_s = 3600 * stamp_hours(pa.array([_started(self._tags)]), "ymd")[0]
        if np.isnan(self._first_start_s):
            self._first_start_s = start_s - own_s
        elif own_s + self._offset_s <= self._last_s and np.isfinite(start_s):
            self._offset_s = round(start_s - self._first_start_s - own_s, 6)


def _first(tags: Tags, tag: str) -> str:
    return next(iter(tags.get(tag, [])), "").strip()


def _number(tags: Tags, tag: str) -> float:
    return _float(_first(tags, tag) or ("0" if tag == "X0" else ""))


def _float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _started(tags: Tags) -> str:
    return f"{_first(tags, 'Date')} {_first(tags, 'Time')[:15]}".strip()
