"""What every form of input becomes: named columns, their first cells, and a way to read on."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.numbers import is_number
from fcjax.data.logs.time.stamps import stamp_form
from fcjax.data.record import Floats
from fcjax.errors import UserError

SAMPLE_ROWS = 300
STAMP_FORMS = ("datetime", "date", "clock")
BLANKS = ["", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "--"]


class NotALogError(UserError):
    """A file or sheet with no readings in it. Among several, it is passed over."""


class NoColumnError(NotALogError):
    """A table of readings with no time or no voltage, such as a list of events."""


class Block(NamedTuple):
    """Consecutive rows. Numbers are float64, and stamps are text or timestamps."""

    columns: Mapping[str, pa.Array | pa.ChunkedArray]
    share_done: float
    broken_lines: int = 0


@dataclass(frozen=True, eq=False)
class Table:
    label: str  # the file's name, and the sheet's
    size_bytes: int
    units: Mapping[str, str]  # by column, from a row of units; "" where there is none
    forms: Mapping[str, str]  # by column: number, empty, text or one of STAMP_FORMS
    read: Callable[[Sequence[str]], Iterator[Block]]  # the named columns, from the first row
    sample: dict[str, pa.Array] = field(default_factory=dict)  # the first rows, as in a Block

    def sample_numbers(self, name: str) -> Floats:
        if self.forms[name] in STAMP_FORMS:
            return np.empty(0)
        return as_floats(self.sample[name])


def as_floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    return np.asarray(column.to_numpy(zero_copy_only=False), float)


def form_of(cells: Sequence[str]) -> str:
    """What a column holds, going by its first cells. Error text among numbers is still numbers."""
    filled = [cell for cell in cells if cell not in BLANKS]
    spread = filled[:: 1 + len(filled) // 40]
    forms = Counter(stamp_form(cell) or ("number" if is_number(cell) else "") for cell in spread)
    del forms[""]
    if not forms:
        return "text" if filled else "empty"
    # Spreadsheets write midnight as a bare date.
    commonest = forms.most_common(1)[0][0]
    return "datetime" if commonest == "date" and forms["datetime"] else commonest
