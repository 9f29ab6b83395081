"""The formats that are read. A file's first bytes choose its reader, whatever its name."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fcjax.data.logs.formats.biologic import open_biologic
from fcjax.data.logs.formats.gamry import open_gamry
from fcjax.data.logs.formats.labview import open_labview
from fcjax.data.logs.formats.matlab import matlab_openers
from fcjax.data.logs.formats.mdf import open_mdf
from fcjax.data.logs.formats.parquet import open_parquet
from fcjax.data.logs.formats.table import Opener, RawTable
from fcjax.data.logs.formats.tdms import tdms_openers
from fcjax.data.logs.formats.text_files import open_text
from fcjax.data.logs.formats.text_streams import bytes_of
from fcjax.data.logs.formats.workbooks import sheet_openers
from fcjax.data.logs.settings import LogSettings

Openers = Callable[[Path, str, LogSettings], Iterable[Opener]]


class Format(NamedTuple):
    signatures: tuple[bytes, ...]  # what a file may start with
    suffixes: str  # by which its files are found in a folder
    openers: Openers


def _one(open_table: Callable[[Path, str, LogSettings], RawTable]) -> Openers:
    return lambda path, label, settings: [partial(open_table, path, label, settings)]


FORMATS = (
    Format((b"EXPLAIN",), ".dta", _one(open_gamry)),
    Format((b"EC-Lab ASCII", b"BT-Lab ASCII"), ".mpt", _one(open_biologic)),
    Format((b"LabVIEW Measurement",), ".lvm", _one(open_labview)),
    Format((b"TDSm",), ".tdms", tdms_openers),
    Format((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"), ".mat", matlab_openers),
    Format((b"MDF     ", b"UnFinMF "), ".mf4 .mdf", _one(open_mdf)),
    Format((b"PAR1",), ".parquet .pq", _one(open_parquet)),
    Format((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), ".xlsx .xlsm .xlsb .xls .ods", sheet_openers),
    Format((b"",), ".csv .tsv .tab .txt .dat .log .asc .fcd .gz", _one(open_text)),
)
SUFFIXES = frozenset(suffix for known in FORMATS for suffix in known.suffixes.split())


def format_of(path: Path, label: str) -> Format:
    with bytes_of(path, label) as (stream, _):
        start = stream.read(64).removeprefix(b"\xef\xbb\xbf")
    return next(known for known in FORMATS if start.startswith(known.signatures))


def table_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
    """One call for each table in the file, so that one sheet's fault leaves the others."""
    return iter(format_of(path, label).openers(path, label, settings))
