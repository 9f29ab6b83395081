"""Finds the files that a path, a folder or a glob stands for, and opens them."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fcjax.data.logs.formats.table import Table
from fcjax.data.logs.formats.text_files import open_text
from fcjax.data.logs.formats.typed_files import open_parquet, open_sheet, read_sheets
from fcjax.data.logs.limits import MAX_FILES
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

WORKDIR_MARKER = "fcjax-run.json"
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat", ".log", ".asc", ".mpt", ".gz"}


def find_files(source: str | os.PathLike[str]) -> tuple[list[Path], list[str]]:
    """The files to read, in natural order, and notes on what was passed over."""
    path, notes = Path(os.path.expanduser(source)), []  # noqa: PTH111 (Path's raises on ~$name)
    try:
        if path.is_file():
            return [path], []
        if path.is_dir():
            files = _files_under(path)
            # Beside logs, a subfolder more likely holds copies or other tests than more parts.
            beside = [file for file in files if file.parent == path]
            if any(not re.match("(?i)readme|notes", file.name) for file in beside):
                if below := len(files) - len(beside):
                    notes.append(
                        f"{below} files in subfolders were not read; a glob with ** would."
                    )
                files = beside
        else:
            files = _files_matching(path)
    except OSError as error:
        raise UserError(f"data.path {str(source)!r} cannot be read: {error.strerror}.") from error
    if not files:
        raise UserError(
            f"data.path {str(source)!r} matches no log. Give a file, a glob, or a folder of CSV, "
            f"text, gzip, Excel or Parquet files. A folder that holds {WORKDIR_MARKER} is a "
            "workdir, and is never read."
        )
    return sorted(files, key=natural_order), notes


def natural_order(path: Path) -> list[list[str | int]]:
    """Sorts part2 before part10, and log.csv before log (2).csv."""
    return [
        [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]
        for name in (*map(str.lower, path.parent.parts), path.stem.lower(), path.suffix)
    ]


def table_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Callable[[], Table]]:
    """One call for each table in the file, so that one sheet's fault leaves the others."""
    if path.suffix.lower() in _WORKBOOKS:
        sheets = {name: rows for name, rows in read_sheets(path, label, settings).items() if rows}
        for name, rows in sheets.items():
            sheet_label = label if len(sheets) == 1 else f"{label}, sheet {name}"
            yield partial(
                open_sheet, rows, sheet_label, path.stat().st_size // len(sheets), settings
            )
    else:
        opener = open_parquet if path.suffix.lower() in _PARQUET else open_text
        yield partial(opener, path, label, settings)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))


def _is_log(path: Path) -> bool:
    known = path.suffix.lower() in _WORKBOOKS | _PARQUET | _TEXT
    return known and not _is_hidden(path.name) and path.is_file()


def _check_count(files: list[Path]) -> None:
    if len(files) > MAX_FILES:
        raise UserError(f"data.path matches more files than the limit of {MAX_FILES:,}. Narrow it.")


def _files_under(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        if WORKDIR_MARKER in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _is_hidden(name)]
        files += filter(_is_log, (Path(parent, name) for name in names))
        _check_count(files)
    return files


def _files_matching(pattern: Path) -> list[Path]:
    fixed = next((p for p in pattern.parents if p.is_dir()), Path())
    rest = str(pattern.relative_to(fixed))
    any_ending = pattern.suffix == "" or glob.has_magic(pattern.suffix)
    files: list[Path] = []
    # The fixed folders may have brackets in their names, which a glob would take for a set.
    for match in glob.iglob(rest, root_dir=fixed, recursive=True):  # noqa: PTH207
        path = fixed / match
        if any((fixed / folder / WORKDIR_MARKER).exists() for folder in Path(match).parents):
            continue
        if _is_log(path) if any_ending else path.is_file() and not _is_hidden(path.name):
            files.append(path)
            _check_count(files)
    return files
