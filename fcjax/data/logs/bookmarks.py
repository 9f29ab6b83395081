"""Lets a reading go on from where an earlier one of the same log had nearly ended.

A bookmark is all that the reader held just before its last block. Blocks end at the same rows
however far a file has grown since, so to go on from there gives exactly what a whole reading gives.
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from fcjax.data.logs.file_marks import FileMark, begin_with, mark_of
from fcjax.data.logs.snapshot import flatten, rebuild
from fcjax.data.logs.time.parts import LogPart


class Bookmarks:
    """Goes with one reading: the bookmarks that it may go on from, and the one that it leaves."""

    def __init__(self, stored: Iterable[Path], code: str, marks: Iterable[FileMark] = ()) -> None:
        """`code` is a hash of our own. `marks` spare the files that are untouched a checksum."""
        self._stored, self._code = list(stored), code
        self._marks = {mark.status: mark for mark in marks}
        self.left: IO[bytes] | None = None  # the new bookmark, until the run has a workdir

    def marks_of(self, paths: Iterable[Path]) -> list[FileMark]:
        return [mark_of(path, self._marks) for path in paths]

    def _choices(self, parts: Sequence[LogPart], given: Sequence[Any]) -> str:
        """A hash of all that was decided before the first block. More rows may decide otherwise."""
        tables = [(part.table.label, part.table.units, part.table.forms) for part in parts]
        read_as = [(replace(p.time, decoders=()), p.roles, p.labels, p.streams) for p in parts]
        return hashlib.sha256(repr((self._code, given, tables, read_as)).encode()).hexdigest()

    def leave(self, state: Any, parts: Sequence[LogPart], begun: bool, given: Sequence) -> None:
        """`state` has read all but the last of `parts`, and may have `begun` that one."""
        tree, arrays = flatten(state, [parts[-1].time, *given])
        about = {
            "parts": len(parts),
            "begun": begun,
            "choices": self._choices(parts, given),
            "files": self.marks_of(_files(parts, begun)),
        }
        named = {str(number): array for number, array in enumerate(arrays)}
        with contextlib.suppress(OSError):  # with no bookmark, the next reading only takes longer
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, file.close)
            np.savez(file, allow_pickle=False, about=_text(about), tree=_text(tree), **named)
            self.left = file

    def save(self, path: Path) -> None:
        """Writes the one that was `left`."""
        with path.open("wb") as file:
            if self.left:
                self.left.seek(0)
                shutil.copyfileobj(self.left, file)

    def find(self, parts: Sequence[LogPart], given: Sequence) -> Any:
        """The state that a reading of these parts left, or None."""
        for path in self._stored:
            # However a file is damaged, the remedy is the same: to read the whole log.
            with contextlib.suppress(Exception), path.open("rb") as file:
                if state := self._state_in(file, parts, given):
                    return state
        return None

    def _state_in(self, file: IO[bytes], parts: Sequence[LogPart], given: Sequence) -> Any:
        with np.load(file, allow_pickle=False) as stored:
            about = json.loads(stored["about"].item())
            parts, marks = parts[: about["parts"]], list(map(FileMark._make, about["files"]))
            if about["choices"] != self._choices(parts, given) or not begin_with(
                _files(parts, about["begun"]), marks, last_may_grow=about["begun"]
            ):
                return None
            return rebuild(json.loads(stored["tree"].item()), stored, [parts[-1].time, *given])


def _text(value: Any) -> np.ndarray:
    return np.array(json.dumps(value).encode())


def _files(parts: Sequence[LogPart], with_last: bool) -> list[Path]:
    return list(dict.fromkeys(p.path for p in (parts if with_last else parts[:-1]) if p.path))
