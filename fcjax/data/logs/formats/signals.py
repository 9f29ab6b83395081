"""Channels that each have times of their own, as one table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from fcjax.data.logs.formats.layout import check_width, column_names
from fcjax.data.logs.formats.table import ArrowColumn, NotALogError, RawTable, whole
from fcjax.data.logs.formats.typed_files import open_columns
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import listing


class Signal(NamedTuple):
    name: str
    unit: str
    values: ArrowColumn
    keys: Sequence[ArrowColumn]  # its times, and whatever else places a reading
    group: str = ""  # tells it from others of its name


def open_signals(
    label: str,
    size_bytes: int,
    key_units: Mapping[str, str],
    signals: Sequence[Signal],
    settings: LogSettings,
) -> RawTable:
    """One table of all signals. Those with equal times share rows, and the others follow."""
    if not signals:
        raise NotALogError(f"{label} has no channel with readings and times.")
    check_width(label, len(signals))
    bases: list[Sequence[ArrowColumn]] = []
    places = []
    for signal in signals:
        same = (n for n, keys in enumerate(bases) if all(map(_same, keys, signal.keys)))
        places.append(next(same, len(bases)))
        if places[-1] == len(bases):
            bases.append(signal.keys)
    lengths = [len(keys[0]) for keys in bases]
    columns = [pa.chunked_array(map(whole, pieces)) for pieces in zip(*bases, strict=True)]
    blanks = {kind: pa.nulls(sum(lengths), kind) for kind in {s.values.type for s in signals}}
    for signal, place in zip(signals, places, strict=True):
        blank = blanks[signal.values.type]  # slices of it take no memory
        before, after = blank[: sum(lengths[:place])], blank[: sum(lengths[place + 1 :])]
        columns.append(pa.chunked_array([before, whole(signal.values), after]))
    counts = Counter(signal.name for signal in signals)
    names = [f"{s.group} {s.name}" if counts[s.name] > 1 else s.name for s in signals]
    units = [*key_units.values(), *(signal.unit for signal in signals)]
    named = dict(zip(column_names([*key_units, *names]), units, strict=True))
    table = open_columns(label, size_bytes, columns, named, settings)
    return replace(table, is_scattered=len(bases) > 1)


def not_read(label: str, channels: Sequence[str], why: str) -> tuple[str, ...]:
    """A note on the channels that were left out, if there are any."""
    return (f"Not read: {listing(channels, 6)} of {label}, as {why}.",) if channels else ()


def _same(first: ArrowColumn, second: ArrowColumn) -> bool:
    return first is second or (len(first) == len(second) and whole(first).equals(whole(second)))
