"""Delimited text, plain or gzipped, read a few megabytes at a time."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import pyarrow as pa

from fcjax.data.logs.formats.delimited import SEPARATORS, SPACES, BlockParser, split_line
from fcjax.data.logs.formats.layout import find_layout, is_readings
from fcjax.data.logs.formats.numbers import parse_numbers
from fcjax.data.logs.formats.table import SAMPLE_ROWS, STAMP_FORMS, Block, NotALogError, Table
from fcjax.data.logs.limits import MAX_LINE_CHARACTERS, MAX_PREAMBLE_LINES
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

BLOCK_CHARACTERS = 8_000_000
_HEAD_CHARACTERS = 2 * MAX_LINE_CHARACTERS
_ENCODING_BYTES = 65_536
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def open_text(path: Path, label: str, settings: LogSettings) -> Table:
    encoding = settings.encoding or _encoding_of(path, label)
    with _text_of(path, label, encoding) as (text, _):
        head = text.read(_HEAD_CHARACTERS).lstrip("\ufeff")
    lines = head.split("\n", MAX_PREAMBLE_LINES + SAMPLE_ROWS)[: MAX_PREAMBLE_LINES + SAMPLE_ROWS]
    _check_length(label, max(lines, key=len))
    separator = _separator_of(lines)
    layout = find_layout(label, (split_line(line, separator) for line in lines), settings)
    forms, marks = layout.forms(), layout.marks(label, settings)
    header, first_row = lines[layout.header_row], layout.first_row

    def read(wanted: Sequence[str]) -> Iterator[Block]:
        parser = BlockParser(separator, header, forms, marks, wanted)
        with _text_of(path, label, encoding) as (text, file):
            for _ in islice(text, first_row):
                pass
            for chunk, cut_short in _whole_lines(text, label, separator):
                share_done = file.tell() / max(size, 1)
                for columns, broken in parser.parse(chunk):
                    yield Block(columns, share_done, broken + cut_short)

    size = path.stat().st_size
    sample = {name: pa.array(cells, pa.string()) for name, cells in layout.cells.items()}
    for name in sample:
        if forms[name] not in STAMP_FORMS:
            sample[name] = parse_numbers(sample[name], marks[name])
    return Table(label, size, layout.units, forms, read, sample)


@contextmanager
def _bytes_of(path: Path, label: str) -> Iterator[tuple[Any, io.BufferedReader]]:
    """The unpacked bytes, and the file itself, whose position measures progress."""
    try:
        with path.open("rb") as file:
            yield (gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file), file
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(f"{label} cannot be read: {error}. Copy or export it again.") from error


@contextmanager
def _text_of(path: Path, label: str, encoding: str) -> Iterator[tuple[TextIO, io.BufferedReader]]:
    with _bytes_of(path, label) as (stream, file):
        yield io.TextIOWrapper(stream, encoding, errors="replace"), file


def _encoding_of(path: Path, label: str) -> str:
    with _bytes_of(path, label) as (stream, _):
        raw = stream.read(_ENCODING_BYTES) + stream.readline(MAX_LINE_CHARACTERS)
        raw += stream.read(len(raw) % 2)  # end on a whole character, in UTF-16 too
    # The library ranks by likeness to prose, which a table lacks. So take the strictest that fits.
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=10.0)
    if not matches:
        raise NotALogError(
            f"{label} is not text in UTF-8, UTF-16 or Windows-1252. If it is a log, set "
            "data.encoding, such as gb18030 or shift_jis."
        )
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _check_length(label: str, line: str) -> None:
    if len(line) >= MAX_LINE_CHARACTERS:
        raise UserError(
            f"{label} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "A log has one line for each reading."
        )


def _separator_of(lines: Sequence[str]) -> str:
    filled = [line for line in lines if line.strip()]
    probe = filled[:: 1 + len(filled) // 60] + filled[-5:]
    fits = {s: sum(is_readings(split_line(line, s)) for line in probe) for s in SEPARATORS}
    # A date and its time are two values when split at spaces, so spaces come last.
    return next(s for s in SEPARATORS if s == SPACES or 2 * fits[s] > max(fits.values()))


def _whole_lines(text: TextIO, label: str, separator: str) -> Iterator[tuple[str, bool]]:
    """Chunks that end with a line, and whether a last, unfinished line was left out."""
    while chunk := text.read(BLOCK_CHARACTERS):
        rest = text.readline(MAX_LINE_CHARACTERS)
        _check_length(label, rest)
        chunk += rest
        if chunk.endswith("\n"):
            yield chunk, False
            continue
        # With no line end, the bench may be in the middle of the last number.
        *earlier, last = chunk.rsplit("\n", 21)[-21:]
        lengths = [len(row[-1]) for line in earlier if (row := split_line(line, separator))]
        if sum(map(len, split_line(last, separator)[-1:])) < min(lengths, default=0):
            yield chunk[: len(chunk) - len(last)], True
        else:
            yield chunk + "\n", False
