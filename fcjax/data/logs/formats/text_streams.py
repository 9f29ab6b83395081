"""A text file, plain or gzipped, as whole lines a few megabytes at a time."""

import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from fcjax.data.logs.formats.delimited import split_line
from fcjax.data.logs.formats.table import SAMPLE_ROWS, NotALogError
from fcjax.data.logs.limits import MAX_LINE_CHARACTERS, MAX_PREAMBLE_LINES
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

BLOCK_CHARACTERS = 8_000_000
_HEAD_CHARACTERS = 2 * MAX_LINE_CHARACTERS
_HEAD_LINES = MAX_PREAMBLE_LINES + SAMPLE_ROWS
_ENCODING_BYTES = 65_536
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]|\x00{2,}")


class Chunk(NamedTuple):
    text: str  # ends with a newline
    share_done: float
    cut_short: bool  # whether a last, unfinished line was left out
    position: int | None  # from which `TextFile.chunks` gives it again; None in a packed file


@contextmanager
def bytes_of(path: Path, label: str) -> Iterator[tuple[Any, io.BufferedReader]]:
    """The unpacked bytes, and the file itself, whose position measures progress."""
    try:
        with path.open("rb") as file:
            yield (gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file), file
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(f"{label} cannot be read: {error}. Copy or export it again.") from error


class TextFile:
    def __init__(self, path: Path, label: str, settings: LogSettings) -> None:
        self.path, self.label, self.size_bytes = path, label, path.stat().st_size
        self._encoding = settings.encoding or self._find_encoding()

    @contextmanager
    def _text(self) -> Iterator[tuple[io.TextIOWrapper, io.BufferedReader]]:
        """The text, with each line end as a newline; and the file, to measure progress by."""
        with bytes_of(self.path, self.label) as (stream, file):
            yield io.TextIOWrapper(stream, self._encoding, errors="replace"), file

    def first_lines(self) -> list[str]:
        with self._text() as (text, _):
            head = text.read(_HEAD_CHARACTERS).lstrip("\ufeff")
        self._check_is_text(head[:_ENCODING_BYTES])
        lines = head.split("\n", _HEAD_LINES)[:_HEAD_LINES]
        self._check_length(max(lines, key=len))
        return lines

    def whole_text(self) -> str:
        self.first_lines()  # refuses a binary file
        with self._text() as (text, _):
            return text.read().lstrip("\ufeff")

    def chunks(self, separator: str, skipped_lines: int = 0, position: int = 0) -> Iterator[Chunk]:
        with self._text() as (text, file):
            text.seek(position)
            for _ in range(skipped_lines):
                text.readline()
            while True:
                start = text.tell() if text.buffer is file else None
                if not (most := text.read(BLOCK_CHARACTERS)):
                    return
                self._check_length(rest := text.readline(MAX_LINE_CHARACTERS))
                chunk = Chunk(most + rest, file.tell() / max(self.size_bytes, 1), False, start)
                if not chunk.text.endswith("\n"):  # the end, even if a logger writes on
                    yield _with_whole_lines(chunk, separator)
                    return
                yield chunk

    def _find_encoding(self) -> str:
        with bytes_of(self.path, self.label) as (stream, _):
            raw = stream.read(_ENCODING_BYTES) + stream.readline(MAX_LINE_CHARACTERS)
            raw += stream.read(len(raw) % 2)  # end on a whole character, in UTF-16 too
        # These options turn off the test for likeness to prose, which a table lacks.
        match = charset_normalizer.from_bytes(
            raw,
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            cp_isolation=_ENCODINGS,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            self._check_is_text(raw.decode("latin_1"))
            raise NotALogError(
                f"{self.label} is not text in UTF-8, UTF-16 or Windows-1252. If it is a log, set "
                "data.encoding, such as gb18030 or shift_jis."
            )
        return match.encoding

    def _check_is_text(self, head: str) -> None:
        """Refuses a binary file. A logger's text may have up to three control characters a line."""
        if len(_CONTROLS.findall(head)) > 3 * (head.count("\n") + head.count("\r")):
            raise NotALogError(
                f"{self.label} is a binary file, in a format that is not read. Export it as CSV "
                "from the program that wrote it."
            )

    def _check_length(self, line: str) -> None:
        if len(line) >= MAX_LINE_CHARACTERS:
            raise UserError(
                f"{self.label} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "A log has one line for each reading."
            )


def _with_whole_lines(chunk: Chunk, separator: str) -> Chunk:
    """Ends a file's last line with a newline, or drops that line if it was cut short."""
    text = chunk.text
    cut_short = _is_cut_short(text.rsplit("\n", 21)[-21:], separator)
    text = text[: text.rfind("\n") + 1] if cut_short else text + "\n"
    return chunk._replace(text=text, cut_short=cut_short)


def _is_cut_short(lines: list[str], separator: str) -> bool:
    """Whether the last line lacks fields or digits, as when a bench is still writing it."""
    *earlier, last = (split_line(line, separator) or [""] for line in lines)
    earlier = [row for row in earlier if any(row)]
    if not earlier or len(last) < min(map(len, earlier)):
        return bool(earlier)
    cells = [row[-1] for row in earlier if row[-1][-1:].isdigit()]
    # 3.3 is whole among 3.301 and 3.299, but 3.2 among 3.291 and 3.294 is not.
    begins_one = any(cell.startswith(last[-1]) for cell in cells)
    if not begins_one or len(last[-1]) >= min(map(len, cells)):
        return False
    try:
        *values, value = (float(cell.replace(",", ".")) for cell in (*cells, last[-1]))
    except ValueError:
        return True
    spread = max(values) - min(values)
    return not min(values) - spread <= value <= max(values) + spread
