"""Text files that instruments' own programs write: Gamry, BioLogic and LabVIEW."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.delimited import split_line
from fcjax.data.logs.formats.layout import is_readings
from fcjax.data.logs.formats.table import NotALogError, RawTable
from fcjax.data.logs.formats.text_files import RowPicker, open_rows, open_text
from fcjax.data.logs.formats.text_streams import TextFile
from fcjax.data.logs.grammar.names import Meaning, Rank
from fcjax.data.logs.grammar.stamps import stamp_hours
from fcjax.data.logs.grammar.units import seconds_per, split_unit
from fcjax.data.logs.settings import LogSettings

# Vu, Sig and Ach are also in volts: the uncompensated drop, the signal and an auxiliary input.
_GAMRY_QUANTITIES = {"T": "time", "Time": "time", "Vf": "voltage", "Vdc": "voltage"}
_GAMRY_QUANTITIES |= {"Im": "current", "Idc": "current", "Pwr": "power"}
_GAMRY_TABLE = re.compile(r"^(\w+?)\d*\tTABLE.*\n\t(.*)\n\t(.*)", re.MULTILINE)
_OPEN_CIRCUIT = "OCVCURVE"

# In order of preference. Ece is the counter electrode, and |Ewe| an amplitude.
_BIOLOGIC_NAMES = {"time": ("time",), "voltage": ("Ecell", "Ewe"), "current": ("I",)}

_X = "X_Value"

Tags = dict[str, list[str]]  # a segment's tag has a cell for each column after the first


def open_gamry(path: Path, label: str, settings: LogSettings) -> RawTable:
    """A .DTA file's curves as one table, without the open-circuit delay, whose clock is its own.

    The file has tagged lines, and tables whose lines each start with a tab.
    """
    file = TextFile(path, label, settings)
    table = None
    tables = (found for chunk in file.chunks("\t") for found in _GAMRY_TABLE.finditer(chunk.text))
    for table in tables:
        if table[1] != _OPEN_CIRCUIT:
            break
    if not table:
        raise NotALogError(f"{label} is a Gamry file with no table of readings.")
    tag, names, units = table[1], table[2].split("\t"), table[3].split("\t")
    counts_rows = names[0] == "Pt"

    def new_picker() -> RowPicker:
        rows_in = -1  # lines since the tag of a table that is wanted

        def pick(lines: list[str]) -> Iterator[str]:
            nonlocal rows_in
            for line in lines:
                if line.strip() and not line.startswith("\t"):
                    rows_in = 0 if re.match(rf"{tag}\d*\tTABLE", line) else -1
                elif line.strip() and rows_in >= 0 and (rows_in := rows_in + 1) > 2:
                    yield line.split("\t", 1 + counts_rows)[-1]

        return pick

    units = ["" if unit == "#" else unit for unit in units[counts_rows:]]
    opened = open_rows(file, "\t", names[counts_rows:], units, new_picker, settings)
    declared = {n: Meaning(_GAMRY_QUANTITIES[n]) for n in opened.units if n in _GAMRY_QUANTITIES}
    tags = dict(re.findall(r"(?m)^(DATE|TIME)\tLABEL\t([^\t\n]+)", "\n".join(file.first_lines())))
    started = f"{tags['DATE']} {tags['TIME']}" if len(tags) == 2 else ""
    return replace(opened, declared=declared, started=started)


def open_biologic(path: Path, label: str, settings: LogSettings) -> RawTable:
    """An export from EC-Lab or BT-Lab, whose second line counts the header's lines."""
    file = TextFile(path, label, settings)
    counted = re.search(r"Nb header lines\s*:\s*(\d{1,6})", "\n".join(file.first_lines()[:3]))
    count = int(counted[1]) if counted else 0
    lines = (line for chunk in file.chunks("\t") for line in chunk.text.split("\n")[:-1])
    *preamble, header = list(islice(lines, count)) or [""]
    separator = max("\t;,", key=header.count)
    names = split_line(header.rstrip(f"{separator} "), separator)
    if is_readings(names) or not any(name.startswith("time/") for name in names):
        # It was edited, and the count no longer holds.
        return _with_start_date(open_text(path, label, settings), file.first_lines())
    table = open_rows(file, separator, names, [], lambda: partial(filter, None), settings, count)
    bare = {split_unit(name)[0]: name for name in reversed(list(table.units))}
    declared = {
        bare[found]: Meaning(quantity)
        for quantity, options in _BIOLOGIC_NAMES.items()
        if (found := next((option for option in options if option in bare), None))
    }
    return _with_start_date(replace(table, declared=declared), preamble)


def _with_start_date(table: RawTable, preamble: list[str]) -> RawTable:
    """Adds the header's start. EC-Lab's dates are month first, unless that start shows not."""
    found = re.search(r"Acquisition started on\s*:\s*(.+)", "\n".join(preamble))
    started = found[1].strip() if found else ""
    rewritten = started and np.isnan(stamp_hours(pa.array([started]), "mdy")[0])
    return replace(table, started=started, date_order="" if rewritten else "mdy")


def open_labview(path: Path, label: str, settings: LogSettings) -> RawTable:
    """An .lvm file: a header, and then segments that may each have a header of their own."""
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
