"""Excel and OpenDocument workbooks. Each sheet is a table."""

import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from fcjax.data.logs.formats.layout import find_layout
from fcjax.data.logs.formats.table import SAMPLE_ROWS, Opener, RawTable, chosen_sheets
from fcjax.data.logs.formats.typed_files import array_of, typed_table
from fcjax.data.logs.limits import MAX_PREAMBLE_LINES, MAX_WORKBOOK_BYTES
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

SheetRows = list[list[Any]]


def sheet_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
    sheets = {name: rows for name, rows in read_sheets(path, label, settings).items() if rows}
    cells = {name: len(rows) * len(rows[0]) for name, rows in sheets.items()}
    for name, rows in sheets.items():
        size_bytes = path.stat().st_size * cells[name] // max(sum(cells.values()), 1)
        sheet_label = label if len(sheets) == 1 else f"{label}, sheet {name}"
        yield partial(_open_sheet, rows, sheet_label, size_bytes, settings)


def read_sheets(path: Path, label: str, settings: LogSettings) -> dict[str, SheetRows]:
    """The rows of each sheet, or of the one that `data.sheet` names."""
    try:
        size = path.stat().st_size
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise UserError(
                f"{label} unpacks to {size / 1e6:,.0f} MB, and the limit for a workbook is "
                f"{MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. Export it as CSV, which has no limit."
            )
        with CalamineWorkbook.from_path(path) as workbook:
            chosen = chosen_sheets(label, workbook.sheet_names, settings.sheet)
            return {name: workbook.get_sheet_by_name(name).to_python() for name in chosen}
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the Rust reader is not an Exception
        raise UserError(f"{label} is not a readable workbook: {error}. Save it again.") from error


def _open_sheet(rows: SheetRows, label: str, size_bytes: int, settings: LogSettings) -> RawTable:
    head = rows[: MAX_PREAMBLE_LINES + SAMPLE_ROWS]
    layout = find_layout(label, ([str(cell).strip() for cell in row] for row in head), settings)
    columns = [array_of(cells) for cells in zip(*rows[layout.first_row :], strict=True)]
    return typed_table(
        label, size_bytes, layout.units, lambda: iter([columns]), len(columns[0]), settings
    )
