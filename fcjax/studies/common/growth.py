"""Whether a log is an earlier one that has grown, and the bookmark that spares reading it again."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fcjax.data.logs.bookmarks import Bookmarks, FileMark, begin_with
from fcjax.data.logs.log import Log
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.runtime.workdir import replacing
from fcjax.studies.common.identity import digest, fingerprint
from fcjax.studies.common.source import LoadedData

# How much of a log was read, as it is stored: `last_h`, the time of its last reading; a checksum
# of its `past`, which is all but its unfinished last hour; its `files`; a `sample` of its steps;
# and a hash of its `place`.
Extent: TypeAlias = dict[str, Any]

SAMPLED_STEPS, _SAME_STEP_H = 48, 0.02
# Of the second difference from step to step. Another stack's noise alone would give 0.6.
_SHARE_OF_NOISE, _ROUNDING = 0.3, 1e-6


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


def _zero_h(content: Log | Record) -> float:
    """The hours from 1970 to a dated log's hour 0."""
    return 0.0 if content.began is None else float(content.began.astype("M8[s]").astype(int) / 3600)


def _steps(source: LoadedData) -> pd.Series:
    """The mean reading in each step, by its hour. No later reading changes one."""
    if isinstance(content := source.content, Record):
        return pd.Series(content.values, content.time_h + _zero_h(content)).dropna()
    holds = content.reduced.holds.dropna(subset="value")
    sums = (
        holds.assign(value=holds["value"] * holds["readings"])
        .groupby("step")[["value", "readings"]]
        .sum()
    )
    means = sums["value"] / sums["readings"]
    return means.set_axis(means.index * content.step_h + _zero_h(content))


def extent_of(source: LoadedData) -> Extent:
    last_h, past, steps = _last_h(source), None, _steps(source)
    with contextlib.suppress(UserError):  # without its last row, a Record may be too short
        past = checksum(source, last_h)
    files = source.bookmarks.marks_of(map(Path, source.files)) if source.bookmarks else []
    sample = steps.iloc[:: 1 + len(steps) // SAMPLED_STEPS]
    return {
        "last_h": last_h,
        "past": past,
        "files": files,
        "sample": [sample.index.tolist(), sample.tolist()],
        "place": digest(source.place),
    }


def about_log(source: LoadedData, record: Record) -> dict[str, Any]:
    """The fields of an Answer that describe its log."""
    unread = source.log.unread if source.log else ()
    data = checksum(source) if source.bookmarks or not source.log else fingerprint(record)
    return {"data": data, "end_h": record.end_h, "zero_h": _zero_h(record), "unread": unread}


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


def is_same_stack(source: LoadedData, extent: Extent) -> bool:
    """Whether the two logs share a file, or agree where both have readings, noise and all."""
    if has_grown_from(source, extent):
        return True
    known = {(mark.size, mark.checksums) for mark in _marks(extent)}
    marks = source.bookmarks.marks_of(map(Path, source.files)) if source.bookmarks else []
    if 2 * sum((mark.size, mark.checksums) in known for mark in marks) > min(
        len(known), len(marks)
    ):
        return True
    steps, (hours, then) = _steps(source), extent.get("sample", ([], []))
    now = steps.reindex(hours, method="nearest", tolerance=_SAME_STEP_H).to_numpy()
    differences = np.abs(now - then)[np.isfinite(now)]
    noise = steps.diff().diff().abs().median() + _ROUNDING * steps.abs().median()
    return bool(len(differences) and np.median(differences) < _SHARE_OF_NOISE * noise)


def bookmarks_in(paths: Iterable[Path], code: str, extents: Iterable[Extent | None]) -> Bookmarks:
    return Bookmarks(paths, code, [mark for extent in extents for mark in _marks(extent)])


def keep_bookmark(source: LoadedData, path: Path) -> None:
    """One that cannot be written costs only the time of a whole reading."""
    if source.bookmarks and source.bookmarks.left:
        with contextlib.suppress(OSError), replacing(path) as draft:
            source.bookmarks.save(draft)
