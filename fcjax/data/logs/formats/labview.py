"""LabVIEW measurement files (.lvm): a file header, then segments that may each have a header."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.table import NotALogError, RawTable
from fcjax.data.logs.formats.text_files import open_rows
from fcjax.data.logs.formats.text_streams import TextFile
from fcjax.data.logs.grammar.names import Meaning, Rank
from fcjax.data.logs.grammar.stamps import stamp_hours
from fcjax.data.logs.grammar.units import seconds_per
from fcjax.data.logs.settings import LogSettings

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
    y_units = ["", *tags.get("Y_Unit_Label", []), *[""] * len(names)][: len(names)]
    if _has_several_paces(tags):  # each channel is given an X of its own
        names, y_units = ([c for y in row[1:] for c in (row[0], y)] for row in (names, y_units))
    # A loop that writes single readings leaves Delta_X at 1, whatever its pace.
    unpaced = (
        _tag_text(tags, "X_Columns"),
        _tag_number(tags, "Delta_X"),
        _tag_number(tags, "Samples"),
    )
    x_unit = "" if unpaced == ("No", 1, 1) else _tag_text(tags, "X_Unit_Label") or "s"
    header = names
    if (dimension := _tag_text(tags, "X_Dimension")) not in ("Time", ""):
        header = [dimension if name == _X else name for name in names]
        x_unit = _tag_text(tags, "X_Unit_Label")
    units = [x_unit if name == _X else unit for name, unit in zip(names, y_units, strict=True)]
    table = open_rows(
        file, separator, header, units, lambda: _LabviewRows(separator, names), settings
    )
    declared = {name: Meaning("time", Rank.PLAIN) for name in table.units if name.startswith(_X)}
    return replace(table, declared=declared, started=_segment_start(tags))


def _has_several_paces(tags: Tags) -> bool:
    """Whether the file has no column of X, and its channels differ in Delta_X."""
    deltas = {_float(cell) for cell in tags.get("Delta_X", []) if cell.strip()}
    return _tag_text(tags, "X_Columns") == "No" and len(deltas) > 1


class _LabviewRows:
    """Picks the rows of all segments, and gives each its time since the first."""

    def __init__(self, separator: str, names: list[str]) -> None:
        self._separator, self._width = separator, len(names)
        self._x_columns = [index for index, name in enumerate(names) if name == _X]
        self._tags: Tags = {}
        self._in_rows = False
        self._first_start = self._last = np.nan  # in the unit of X, as is the offset
        self._row, self._offset = 0, 0.0

    def __call__(self, lines: list[str]) -> Iterator[str]:
        for line in lines:
            cells = line.split(self._separator)
            if cells[0][:1].isalpha() or cells[0].startswith("***"):
                self._tags[cells[0]] = cells[1:]
                self._in_rows = cells[0] == _X or (self._in_rows and cells[0] == "NaN")
                self._in_rows |= cells[0] == "***End_Special***" and self._row > 0
                self._row = 0 if cells[0] == _X else self._row
            elif self._in_rows and any(cells):
                yield self._separator.join(self._timed((cells + [""] * self._width)[: self._width]))

    def _timed(self, cells: list[str]) -> list[str]:
        """The row with its X filled in from X0 and Delta_X, and shifted by its segment's offset."""
        if self._row == 0:
            self._is_counted = not cells[0].strip()
            self._paces = [
                (_tag_number(self._tags, "X0", place), _tag_number(self._tags, "Delta_X", place))
                for place in range(len(self._x_columns))
            ]
        if self._is_counted:
            own = [x0 + self._row * delta for x0, delta in self._paces]
            if len(own) > 1 and _tag_text(self._tags, "X_Columns") == "No":
                cells = [cell for y in cells[1 : 1 + len(own)] for cell in ("", y)]
        else:
            own = [_float(cells[index]) for index in self._x_columns]
        if self._row == 0:
            self._begin_segment(own[0])
        self._row, self._last = self._row + 1, own[0] + self._offset
        if self._is_counted or self._offset:
            for index, x in zip(self._x_columns, own, strict=True):
                cells[index] = f"{x + self._offset:.17e}"
        return cells

    def _begin_segment(self, own: float) -> None:
        """Sets the offset of a segment whose X starts again, from the segment's date and time."""
        per_hour = 3600 / (seconds_per(_tag_text(self._tags, "X_Unit_Label")) or 1)
        start = per_hour * stamp_hours(pa.array([_segment_start(self._tags)]), "ymd")[0]
        if np.isnan(self._first_start):
            self._first_start = start - own
        elif own + self._offset <= self._last and np.isfinite(start):
            self._offset = round(start - self._first_start - own, 6)


def _tag_text(tags: Tags, tag: str) -> str:
    return next(iter(tags.get(tag, [])), "").strip()


def _tag_number(tags: Tags, tag: str, channel: int = 0) -> float:
    cell = "".join(tags.get(tag, [])[channel : channel + 1]).strip()
    return _float(cell or ("0" if tag == "X0" else ""))


def _float(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _segment_start(tags: Tags) -> str:
    return f"{_tag_text(tags, 'Date')} {_tag_text(tags, 'Time')[:15]}".strip()
