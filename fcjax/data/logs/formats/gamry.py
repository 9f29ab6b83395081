"""Gamry .DTA files: tagged lines, and tables whose lines each start with a tab."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fcjax.data.logs.formats.table import NotALogError, RawTable
from fcjax.data.logs.formats.text_files import RowPicker, open_rows
from fcjax.data.logs.formats.text_streams import TextFile
from fcjax.data.logs.grammar.names import Meaning
from fcjax.data.logs.settings import LogSettings

# Vu, Sig and Ach are also in volts: the uncompensated drop, the signal and an auxiliary input.
_QUANTITIES = {"T": "time", "Time": "time", "Vf": "voltage", "Vdc": "voltage"}
_QUANTITIES |= {"Im": "current", "Idc": "current", "Pwr": "power"}
_TABLE = re.compile(r"^(\w+?)\d*\tTABLE.*\n\t(.*)\n\t(.*)", re.MULTILINE)
_OPEN_CIRCUIT = "OCVCURVE"


def open_gamry(path: Path, label: str, settings: LogSettings) -> RawTable:
    """The experiment's curves as one table, without an open-circuit delay before them."""
    file = TextFile(path, label, settings)
    table = None
    for table in (found for chunk in file.chunks("\t") for found in _TABLE.finditer(chunk.text)):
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
    declared = {name: Meaning(_QUANTITIES[name]) for name in opened.units if name in _QUANTITIES}
    tags = dict(re.findall(r"(?m)^(DATE|TIME)\tLABEL\t([^\t\n]+)", "\n".join(file.first_lines())))
    started = f"{tags['DATE']} {tags['TIME']}" if len(tags) == 2 else ""
    return replace(opened, declared=declared, started=started)
