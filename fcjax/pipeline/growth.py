"""Whether a log is an earlier one that has grown, and the bookmark that spares reading it again."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from fcjax.errors import UserError
from fcjax.logs.bookmarks import Bookmarks
from fcjax.logs.file_marks import FileMark, begin_with
from fcjax.pipeline.identity import digest, fingerprint
from fcjax.pipeline.source import LoadedData
from fcjax.record import Record
from fcjax.workdir import replacing

# How much of a log was read, as it is stored: `last_h`, the time of its last reading; checksums
# of its `past`, which is all but its unfinished last hour, and of the `whole`; and its `files`.
Extent: TypeAlias = dict[str, Any]


def _last_h(source: LoadedData) -> float:
    content = source.content
    return float(content.time_h[-1] if isinstance(content, Record) else content.last_h)


def checksum(source: LoadedData, last_h: float = math.inf) -> str:
    """Of the readings before the hour, or a Record's row, that holds `last_h`."""
    content = source.content
    if isinstance(content, Record):
        return fingerprint(content if math.isinf(last_h) else content.before(last_h))
    sums = content.checksums
    assert sums is not None, "the log was read with no bookmarks"
    return digest(list(sums[sums.index + 1 <= last_h].items()))


def extent_of(source: LoadedData) -> Extent:
    last_h, past = _last_h(source), None
    with contextlib.suppress(UserError):  # without its last row, a Record may be too short
        past = checksum(source, last_h)
    files = source.bookmarks.marks_of(map(Path, source.files)) if source.bookmarks else []
    return {"last_h": last_h, "past": past, "whole": checksum(source), "files": files}


def _marks(extent: Extent | None) -> list[FileMark]:
    with contextlib.suppress(KeyError, TypeError):
        return [FileMark(*mark) for mark in (extent or {})["files"]]
    return []


def has_grown_from(source: LoadedData, extent: Extent) -> bool:
    """Or has stayed the same. Its bytes show that in any release, and its readings in any form."""
    marks = _marks(extent)
    if marks and begin_with(list(map(Path, source.files)), marks, last_may_grow=True):
        return True
    with contextlib.suppress(UserError, KeyError, TypeError):  # another log, or a damaged extent
        last_h = extent["last_h"]
        return _last_h(source) >= last_h and checksum(source, last_h) == extent["past"]
    return False


def bookmarks_in(paths: Iterable[Path], code: str, extents: Iterable[Extent | None]) -> Bookmarks:
    return Bookmarks(paths, code, [mark for extent in extents for mark in _marks(extent)])


def keep_bookmark(source: LoadedData, path: Path) -> None:
    if source.bookmarks and source.bookmarks.left:
        with replacing(path) as draft:
            source.bookmarks.save(draft)
