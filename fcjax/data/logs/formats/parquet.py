"""Parquet files, read a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fcjax.data.logs.formats.layout import UNNAMED, column_names
from fcjax.data.logs.formats.table import RawTable
from fcjax.data.logs.formats.typed_files import block_rows, typed_table
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError


def open_parquet(path: Path, label: str, settings: LogSettings) -> RawTable:
    def batches() -> Iterator[Sequence[pa.Array]]:
        try:
            with pq.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(block_rows(len(names))):
                    batch.validate(full=True)
                    yield batch.columns
        except (OSError, ValueError, pa.ArrowException) as error:
            raise UserError(f"{label} is damaged: {error}. Export it again.") from error

    try:
        with pq.ParquetFile(path) as file:
            names, rows = file.schema_arrow.names, file.metadata.num_rows
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UserError(f"{label} is not a Parquet file: {error}. Export it again.") from error
    units = dict.fromkeys(column_names([n.replace("__index_level_", UNNAMED) for n in names]), "")
    return typed_table(label, path.stat().st_size, units, batches, rows, settings)
