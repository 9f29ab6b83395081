"""BioLogic's text exports from EC-Lab and BT-Lab. The second line counts the header's lines."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.delimited import split_line
from fcjax.data.logs.formats.layout import is_readings
from fcjax.data.logs.formats.table import RawTable
from fcjax.data.logs.formats.text_files import open_rows, open_text
from fcjax.data.logs.formats.text_streams import TextFile
from fcjax.data.logs.grammar.names import Meaning
from fcjax.data.logs.grammar.stamps import stamp_hours
from fcjax.data.logs.grammar.units import split_unit
from fcjax.data.logs.settings import LogSettings

# In order of preference. Ece is the counter electrode, and |Ewe| an amplitude.
_NAMES = {"time": ("time",), "voltage": ("Ecell", "Ewe"), "current": ("I",)}


def open_biologic(path: Path, label: str, settings: LogSettings) -> RawTable:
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
        for quantity, options in _NAMES.items()
        if (found := next((option for option in options if option in bare), None))
    }
    return _with_start_date(replace(table, declared=declared), preamble)


def _with_start_date(table: RawTable, preamble: list[str]) -> RawTable:
    """Adds the header's start. EC-Lab's dates are month first, unless that start shows not."""
    found = re.search(r"Acquisition started on\s*:\s*(.+)", "\n".join(preamble))
    started = found[1].strip() if found else ""
    rewritten = started and np.isnan(stamp_hours(pa.array([started]), "mdy")[0])
    return replace(table, started=started, date_order="" if rewritten else "mdy")
