"""Parses lines of text into columns with Arrow. Only a chunk with faults takes a slower path."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fcjax.data.logs.formats.layout import Notation, column_names
from fcjax.data.logs.formats.numbers import is_number
from fcjax.data.logs.formats.table import BLANKS, STAMP_FORMS, ArrowColumn

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)
_MAX_ERROR_WORDS = 200
_SPACE_BETWEEN_FIELDS = re.compile(r"\s+(?![\s(\[])")

Columns = dict[str, ArrowColumn]


def split_line(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return _SPACE_BETWEEN_FIELDS.split(" ".join(line.lstrip("# ").split()))
    cells = line.split(separator)
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


class BlockParser:
    """Parses one file's chunks in turn. `wanted` starts with the time column."""

    def __init__(
        self,
        separator: str,
        header: str,
        notation: Notation,
        wanted: Sequence[str],
        raw: Collection[str],
    ) -> None:
        self._separator, self._header, self._wanted = separator, header, wanted
        self._notation, forms, marks = notation, notation.forms, notation.marks
        self._names = list(forms)
        self._numbers = [n for n in wanted if forms[n] not in STAMP_FORMS and n not in raw]
        self._mark = max(".,", key=[marks[name] for name in self._numbers].count)
        # Both grow as the file is read, so that a fault met once does not slow later chunks.
        self._error_words = frozenset(BLANKS)
        other_mark = [name for name in self._numbers if marks[name] != self._mark]
        self._as_text = frozenset([*other_mark, *notation.units])

    @property
    def missing(self) -> frozenset[str]:
        """The wanted columns that the latest header lacks."""
        return frozenset(self._wanted) - set(self._names)

    def parse(self, text: str) -> Iterator[tuple[Columns, int]]:
        """Columns, and the number of lines that had the wrong number of fields."""
        if self._separator == SPACES:
            lines = pc.utf8_trim_whitespace(pa.array(text.split("\n")))
            text = "\n".join(pc.replace_substring_regex(lines, r"\s+", " ").to_pylist())
        try:
            yield self._parse_clean(text), 0
        except pa.ArrowInvalid:
            yield from self._parse_between_headers(text)

    def _parse_between_headers(self, text: str) -> Iterator[tuple[Columns, int]]:
        """Parses text that may repeat its header, perhaps with other columns, after a restart."""
        pieces, done, end = [], 0, 0
        for found in re.finditer(re.escape(self._wanted[0]), text):
            if found.start() < end:
                continue
            start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end()) + 1
            line = text[start : end - 1]
            names = column_names(split_line(line, self._separator))
            if self._wanted[0] not in names or len(set(names) & set(self._notation.forms)) < 2:
                continue
            pieces.append(text[done:start])
            done = end
            if names != column_names(split_line(self._header, self._separator)):
                yield self._parse_dirty("".join(pieces))
                pieces, self._header, self._names = [], line, names
        yield self._parse_dirty("".join(pieces) + text[done:])

    def _parse_dirty(self, text: str) -> tuple[Columns, int]:
        """Columns and the count of broken lines, by the fastest way that the text allows.

        First as it is, then with its lines evened out, and last as text. The last way remembers the
        error words that it meets, so that later chunks parse at once.
        """
        try:
            return self._parse_clean(text), 0
        except pa.ArrowInvalid:
            text, broken = self._even_lines(text)
        try:
            return self._parse_clean(text), broken
        except pa.ArrowInvalid:
            cells = self._read(text, floats=())
        columns = self._convert(cells)
        for name in set(self._numbers) - self._as_text:
            words = cells[name].filter(columns[name].is_null()).unique().drop_null().to_pylist()
            if len(self._error_words) + len(words) <= _MAX_ERROR_WORDS:
                self._error_words |= set(words)
            if not self._is_plain(cells[name]):
                self._as_text |= {name}
        return columns, broken

    def _is_plain(self, cells: pa.ChunkedArray) -> bool:
        """Whether Arrow can read these cells as numbers, given the error words met so far."""
        plain = pc.match_substring_regex(cells, rf"^ *[-+]?\d*[{self._mark}]?\d*([eE][-+]?\d+)? *$")
        known = pc.is_in(cells, pa.array(self._error_words))
        return pc.all(pc.or_(plain, known)).as_py() is not False

    def _parse_clean(self, text: str) -> Columns:
        cells = self._read(text, [name for name in self._numbers if name not in self._as_text])
        # A stray quote swallows the lines after it.
        if '"' in text and cells.num_rows < text.count("\n") and text.strip():
            raise pa.ArrowInvalid("fewer rows than lines")
        return self._convert(cells)

    def _read(self, text: str, floats: Sequence[str]) -> pa.Table:
        types = dict.fromkeys(self._wanted, pa.string()) | dict.fromkeys(floats, pa.float64())
        return arrow_csv.read_csv(
            pa.BufferReader(text.encode(errors="replace") or b"\n"),
            arrow_csv.ReadOptions(column_names=self._names, block_size=1 << 21),
            arrow_csv.ParseOptions(delimiter=self._separator),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=self._wanted,
                include_missing_columns=True,
                null_values=list(self._error_words),
                decimal_point=self._mark,
            ),
        )

    def _convert(self, cells: pa.Table) -> Columns:
        columns = {name: cells[name] for name in self._wanted}
        for name in self._numbers:
            if pa.types.is_string(columns[name].type):
                columns[name] = self._notation.numbers(name, columns[name])
        return columns

    def _even_lines(self, text: str) -> tuple[str, int]:
        """Pads or trims lines where that moves no reading, and leaves out the other odd ones."""
        width, separator = len(self._names), self._separator
        needed = max(
            (index + 1 for index, name in enumerate(self._names) if name in self._wanted), default=0
        )
        lines, broken = [], 0
        for line in text.split("\n"):
            if line.count(separator) == width - 1 and '"' not in line:
                lines.append(line)
                continue
            cells = split_line(line, separator)
            if len(cells) >= needed and not any(map(is_number, cells[width:])):
                cells = [cell.replace('"', "") for cell in cells[:width]]
                cells = [f'"{cell}"' if separator in cell else cell for cell in cells]
                lines.append(separator.join(cells + [""] * (width - len(cells))))
            elif any(cells):
                broken += 1
        return "".join(line + "\n" for line in lines), broken
