"""Inputs whose cells have types: workbooks, Parquet files and DataFrames."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from fcjax.data.logs.formats.layout import Layout, check_width, column_names, find_layout
from fcjax.data.logs.formats.numbers import parse_numbers
from fcjax.data.logs.formats.table import (
    SAMPLE_ROWS,
    STAMP_FORMS,
    Block,
    NotALogError,
    Table,
    form_of,
)
from fcjax.data.logs.limits import MAX_PREAMBLE_LINES, MAX_WORKBOOK_BYTES
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

BLOCK_VALUES = 1_500_000

Batches = Callable[[], Iterator[Sequence[pa.Array]]]


def read_sheets(path: Path, label: str, settings: LogSettings) -> dict[str, list[list[Any]]]:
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
            names = workbook.sheet_names
            if settings.sheet and settings.sheet not in names:
                raise UserError(f"data.sheet is {settings.sheet!r}, but {label} has {names}.")
            chosen = [settings.sheet] if settings.sheet else names
            return {name: workbook.get_sheet_by_name(name).to_python() for name in chosen}
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the Rust reader is not an Exception
        raise UserError(f"{label} is not a readable workbook: {error}. Save it again.") from error


def open_sheet(rows: list[list[Any]], label: str, size_bytes: int, settings: LogSettings) -> Table:
    head = rows[: MAX_PREAMBLE_LINES + SAMPLE_ROWS]
    layout = find_layout(label, ([str(cell).strip() for cell in row] for row in head), settings)
    columns = [_array_of(cells) for cells in zip(*rows[layout.first_row :], strict=True)]
    return _table(
        label, size_bytes, layout.units, lambda: iter([columns]), len(columns[0]), settings
    )


def open_parquet(path: Path, label: str, settings: LogSettings) -> Table:
    def batches() -> Iterator[Sequence[pa.Array]]:
        try:
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(_block_rows(len(names))):
                    batch.validate(full=True)
                    yield batch.columns
        except (OSError, ValueError, pa.ArrowException) as error:
            raise UserError(f"{label} is damaged: {error}. Export it again.") from error

    try:
        with pq.ParquetFile(path) as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UserError(f"{label} is not a Parquet file: {error}. Export it again.") from error
    units = dict.fromkeys(
        column_names([n.replace("__index_level_", "Unnamed: ") for n in names]), ""
    )
    return _table(label, path.stat().st_size, units, batches, rows, settings)


def open_frame(frame: pd.DataFrame, settings: LogSettings) -> Table:
    if any(frame.index.names) or frame.index.dtype.kind in "mM":
        taken = set(frame.index.names) & set(frame.columns)
        frame = frame if taken else frame.reset_index(names=frame.index.name or None)
    rows = _block_rows(frame.shape[1])

    def batches() -> Iterator[Sequence[pa.Array]]:
        for start in range(0, len(frame), rows):
            yield [_array_of(column) for _, column in frame.iloc[start : start + rows].items()]

    # Two levels of column names are a name and its unit.
    headers = [
        f"{name[0]} ({name[-1]})" if isinstance(name, tuple) and name[-1] else name
        for name in frame.columns
    ]
    names = column_names([str(name[0] if isinstance(name, tuple) else name) for name in headers])
    size = int(frame.memory_usage().sum())
    return _table("DataFrame", size, dict.fromkeys(names, ""), batches, len(frame), settings)


def _block_rows(columns: int) -> int:
    return max(SAMPLE_ROWS, BLOCK_VALUES // max(columns, 1))


def _array_of(cells: Any) -> pa.Array:
    """Typed where the cells share a type, else text."""
    if isinstance(cells, tuple):
        cells = [None if cell == "" else cell for cell in cells]
    try:
        # Arrow would cut a column of dates and datetimes down to dates.
        if isinstance(cells, pd.Series) and cells.dtype != object:
            array = pa.array(cells, from_pandas=True)
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return pa.array(cells, pa.float64(), from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array([_text_of(cell) for cell in cells], pa.string())


def _text_of(cell: Any) -> str:
    # In this form a true number cannot be taken for one with a thousands mark.
    return f"{cell:.17e}" if isinstance(cell, float) else str(cell).strip()


def _plain(column: pa.Array) -> pa.Array:
    """Float64, text or timestamps."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.dictionary_decode())
    if pa.types.is_timestamp(kind):
        return column
    if pa.types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    try:
        return column.cast(pa.float64(), safe=False) if numeric else column.cast(pa.string())
    except pa.ArrowException:
        return pa.nulls(len(column), pa.string())


def _table(
    label: str,
    size_bytes: int,
    units: dict[str, str],
    batches: Batches,
    rows: int,
    settings: LogSettings,
) -> Table:
    check_width(label, len(units))
    first = next(batches(), None)
    if not first or not len(first[0]):
        raise NotALogError(f"{label} has no rows of readings.")
    head = {name: column[:SAMPLE_ROWS] for name, column in zip(units, first, strict=False)}
    units = {n: "s" if pa.types.is_duration(head[n].type) else unit for n, unit in units.items()}
    head = {name: _plain(column) for name, column in head.items()}
    forms = {name: _form_of(column) for name, column in head.items()}
    written = {
        name: [cell for cell in _strings(column) if "e+" not in cell and "e-" not in cell]
        for name, column in head.items()
    }
    marks = Layout(0, 0, units, written).marks(label, settings)

    def convert(name: str, column: pa.Array) -> pa.Array:
        column = _plain(column)
        if forms[name] in STAMP_FORMS:
            return column.cast(pa.string()) if pa.types.is_floating(column.type) else column
        return parse_numbers(column, marks[name]) if pa.types.is_string(column.type) else column

    def read(wanted: Sequence[str]) -> Iterator[Block]:
        done = 0
        for batch in batches():
            done += len(batch[0])
            columns = dict(zip(units, batch, strict=False))
            yield Block(
                {name: convert(name, columns[name]) for name in wanted}, done / max(rows, 1)
            )

    sample = {name: convert(name, column) for name, column in head.items()}
    return Table(label, size_bytes, units, forms, read, sample)


def _strings(column: pa.Array) -> list[str]:
    if not pa.types.is_string(column.type):
        return []
    return [cell.strip() for cell in column.drop_null().to_pylist()]


def _form_of(column: pa.Array) -> str:
    if pa.types.is_timestamp(column.type):
        ticks = column.drop_null()
        midnights = pc.all(pc.equal(ticks, pc.floor_temporal(ticks, unit="day"))).as_py()
        return "date" if midnights else "datetime"
    if pa.types.is_string(column.type):
        return form_of(_strings(column))
    return "number" if column.null_count < len(column) else "empty"
