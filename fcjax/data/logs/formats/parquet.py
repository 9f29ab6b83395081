"""Parquet files, read a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fcjax.data.logs.formats.layout import UNNAMED, column_names
from fcjax.data.logs.formats.libraries import damage_reported
from fcjax.data.logs.formats.table import RawTable
from fcjax.data.logs.formats.typed_files import block_rows, typed_table
from fcjax.data.logs.settings import LogSettings


def open_parquet(path: Path, label: str, settings: LogSettings) -> RawTable:
    def batches() -> Iterator[Sequence[pa.Array]]:
        with damage_reported(label), pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(block_rows(len(names))):
                batch.validate(full=True)
                yield batch.columns

    with damage_reported(label), pq.ParquetFile(path) as file:
        names, rows = file.schema_arrow.names, file.metadata.num_rows
    units = dict.fromkeys(column_names([n.replace("__index_level_", UNNAMED) for n in names]), "")
    return typed_table(label, path.stat().st_size, units, batches, rows, settings)
