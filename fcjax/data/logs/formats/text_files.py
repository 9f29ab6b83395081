"""Delimited text: any such file, or the rows that a vendor's reader picks out of one."""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fcjax.data.logs.formats.delimited import SEPARATORS, SPACES, BlockParser, split_line
from fcjax.data.logs.formats.layout import (
    Layout,
    check_width,
    column_names,
    find_layout,
    is_readings,
    notation_of,
)
from fcjax.data.logs.formats.table import (
    SAMPLE_ROWS,
    STAMP_FORMS,
    Block,
    Blocks,
    NotALogError,
    RawTable,
)
from fcjax.data.logs.formats.text_streams import Chunk, TextFile
from fcjax.data.logs.settings import LogSettings

# From the lines of one chunk to the rows among them. It keeps its place from chunk to chunk.
RowPicker = Callable[[list[str]], Iterator[str]]

_OPEN_QUOTE = re.compile(r'(?:^|[,;\t|]) ?"[^"]*$')


class _Place(NamedTuple):
    position: int
    parser: BlockParser  # with what it had learnt by then


def open_text(path: Path, label: str, settings: LogSettings) -> RawTable:
    file = TextFile(path, label, settings)
    lines, numbers = _unwrapped(file.first_lines())
    separator = _separator_of(lines)
    layout = find_layout(label, (split_line(line, separator) for line in lines), settings)
    header, first_line = lines[layout.header_row], numbers[layout.first_row]

    def chunks(position: int = 0) -> Iterator[Chunk]:
        return file.chunks(separator, 0 if position else first_line, position)

    return _table(file, separator, header, layout, chunks, settings)


def open_rows(
    file: TextFile,
    separator: str,
    header: Sequence[str],
    units: Sequence[str],
    new_picker: Callable[[], RowPicker],
    settings: LogSettings,
    skipped_lines: int = 0,
) -> RawTable:
    """A table whose header is known, and whose rows lie among other lines."""

    def chunks() -> Iterator[Chunk]:
        pick = new_picker()
        for chunk in file.chunks(separator, skipped_lines):
            rows = pick(chunk.text.split("\n")[:-1])
            # A picker has to have seen all the lines before.
            yield chunk._replace(text="".join(f"{row}\n" for row in rows), position=None)

    check_width(file.label, len(header))
    lines = (line for chunk in chunks() for line in chunk.text.split("\n", SAMPLE_ROWS)[:-1])
    rows = [split_line(line, separator) for line in islice(lines, SAMPLE_ROWS)]
    if not rows:
        raise NotALogError(f"{file.label} has no rows of readings.")
    names = column_names(header)
    cells = {name: ["".join(row[i : i + 1]) for row in rows] for i, name in enumerate(names)}
    layout = Layout(0, 0, {name: "".join(units[i : i + 1]) for i, name in enumerate(names)}, cells)
    return _table(file, separator, separator.join(header), layout, chunks, settings)


def _table(
    file: TextFile,
    separator: str,
    header: str,
    layout: Layout,
    chunks: Callable[..., Iterator[Chunk]],
    settings: LogSettings,
) -> RawTable:
    notation = notation_of(file.label, layout.units, layout.cells, settings)

    def read(wanted: Sequence[str], raw: Collection[str], start: _Place | None) -> Blocks:
        parser = start.parser if start else BlockParser(separator, header, notation, wanted, raw)
        for chunk in chunks(start.position) if start else chunks():
            place = _Place(chunk.position, copy.copy(parser)) if chunk.position else None
            for columns, broken in parser.parse(chunk.text):
                broken += chunk.cut_short
                yield Block(columns, chunk.share_done, broken, parser.missing, place)
                place = None

    sample = {name: pa.array(cells, pa.string()) for name, cells in layout.cells.items()}
    for name, form in notation.forms.items():
        if form not in STAMP_FORMS:
            sample[name] = notation.numbers(name, sample[name])
    units = layout.units | notation.units
    return RawTable(file.label, file.size_bytes, units, notation.forms, read, sample)


def _unwrapped(lines: list[str]) -> tuple[list[str], list[int]]:
    """Joins a header whose quoted names hold line breaks. Also each line's number in the file."""
    joined, numbers, at = [], [], 0
    while at < len(lines):
        end = at + 1
        if lines[at].count('"') % 2 and _OPEN_QUOTE.search(lines[at]):
            for later, line in enumerate(takewhile(_is_mostly_words, lines[at + 1 :]), at + 2):
                if line.count('"') % 2:
                    end = later
                    break
        joined.append(" ".join(lines[at:end]))
        numbers.append(at)
        at = end
    return joined, numbers


def _is_mostly_words(line: str) -> bool:
    return 2 * sum(map(str.isdigit, line[:200])) <= len(line[:200])


def _separator_of(lines: Sequence[str]) -> str:
    """The first separator that splits enough of the lines into readings."""
    filled = [line for line in lines if line.strip()]
    probe = filled[:: 1 + len(filled) // 60] + filled[-5:]
    # Tabs that each stand beside a comma or a semicolon only pad the fields.
    tabs = [re.sub(r"[,;] *\t+|\t+ *[,;]", "", line.strip()) for line in probe if "\t" in line]
    separators = (
        SEPARATORS[1:] if tabs and not any("\t" in line for line in tabs[-5:]) else SEPARATORS
    )
    fits = {s: sum(is_readings(split_line(line, s)) for line in probe) for s in separators}
    # Rows under a header of their own are the log, even where the preamble has more numbers.
    # A date and its time are two values when split at spaces, so spaces come last.
    for separator in separators[:-1]:
        if 2 * fits[separator] > max(fits.values()) or _ends_in_a_table(filled, separator):
            return separator
    return SPACES


def _ends_in_a_table(lines: Sequence[str], separator: str) -> bool:
    """Whether `separator` splits the last lines into readings under a header that is as wide."""
    rows = (split_line(line, separator) for line in reversed(lines))
    last_two = list(islice(rows, 2))
    if len(last_two) < 2 or not all(map(is_readings, last_two)):
        return False
    header = next((row for row in rows if not is_readings(row)), [])
    return len(header) >= max(2, sum(map(bool, last_two[1])))
