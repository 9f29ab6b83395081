"""Tells whether files still begin with the bytes that they once had."""

import functools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_PIECE_BYTES = 1 << 23


class FileMark(NamedTuple):
    size: int
    status: str  # inode, size and times: a file whose status is unchanged is not opened
    checksums: str  # one for each piece


def _size_and_status(path: Path) -> tuple[int, str]:
    stat = path.stat()
    return stat.st_size, f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


# Cached, so that to check an old mark and make a new one is one pass over the file.
@functools.lru_cache(maxsize=65_536)
def _checksum(path: Path, status: str, start: int, length: int) -> str:
    with path.open("rb") as file:
        file.seek(start)
        return f"{zlib.crc32(file.read(length)):08x}"


def _checksums(path: Path, status: str, size: int) -> Iterator[str]:
    for start in range(0, size, _PIECE_BYTES):
        yield _checksum(path, status, start, min(_PIECE_BYTES, size - start))


def mark_of(path: Path, known: Mapping[str, FileMark]) -> FileMark:
    """The file's size and checksums, taken from `known` (by status) if the file is unchanged."""
    size, status = _size_and_status(path)
    return known.get(status) or FileMark(size, status, " ".join(_checksums(path, status, size)))


def begin_with(paths: Sequence[Path], marks: Sequence[FileMark], last_may_grow: bool) -> bool:
    """Whether each marked file still has its bytes, in order. Only the last may have grown."""

    def holds(path: Path, mark: FileMark, may_grow: bool) -> bool:
        size, status = _size_and_status(path)
        if size < mark.size or (size > mark.size and not may_grow):
            return False
        found = _checksums(path, status, mark.size)
        return status == mark.status or all(map(str.__eq__, found, mark.checksums.split()))

    may_grow = [False] * (len(marks) - 1) + [last_may_grow]
    return len(paths) >= len(marks) and all(map(holds, paths, marks, may_grow))
