"""National Instruments' TDMS files, through npTDMS. Groups hold channels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.errors import UserError
from fcjax.logs.formats.layout import column_names
from fcjax.logs.formats.signals import Signal, library, open_signals
from fcjax.logs.formats.table import Opener, RawTable, check_fits_memory
from fcjax.logs.formats.typed_files import open_columns
from fcjax.logs.grammar.names import meaning_of
from fcjax.logs.grammar.units import split_unit
from fcjax.logs.settings import LogSettings

_UNSET_BEFORE = np.datetime64("1971-01-01")  # a relative waveform starts in 1904


def group_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
    """Groups with the same channels are parts of the log. Others hold channels of one table."""
    with library("nptdms", "tdms", label) as nptdms, path.open("rb") as stream:
        file = nptdms.TdmsFile.open(stream)
        groups = {g.name: [c for c in g.channels() if len(c)] for g in file.groups()}
        if settings.sheet and settings.sheet not in groups:
            raise UserError(f"data.sheet is {settings.sheet!r}, but {label} has {list(groups)}.")
        groups = {n: g for n, g in groups.items() if g and settings.sheet in (None, n)}
        check_fits_memory(label, sum(len(channel) for g in groups.values() for channel in g))
        signals = {name: _signals(name, channels) for name, channels in groups.items()}
    size = path.stat().st_size // max(len(groups), 1)
    headers = {tuple(signal.name for signal in group) for group in signals.values()}
    timed = [signal for group in signals.values() for signal in group if signal.keys]
    if len(headers) > 1 and len({signal.keys[0].type for signal in timed}) == 1:
        yield partial(_open_timed, label, path.stat().st_size, timed, settings)
        return
    for name, group in signals.items():
        group_label = label if len(groups) == 1 else f"{label}, sheet {name}"
        opener = _open_timed if any(signal.keys for signal in group) else _open_plain
        yield partial(opener, group_label, size, group, settings)


def _signals(group: str, channels: list[Any]) -> list[Signal]:
    """Their times come from the group's channel of times, or else from their waveform."""
    read = [(c, Signal(c.name, _unit(c), _array(c[:]), [], group)) for c in channels]
    clocks = [signal for _, signal in read if _is_clock(signal)]
    if clocks:
        clock = max(clocks, key=lambda signal: pa.types.is_timestamp(signal.values.type))
        if (times := _times(clock)) is None:
            return [signal for _, signal in read]  # the general rules for time will judge
        others = [s for _, s in read if not _is_clock(s) and 2 * len(s.values) > len(times)]
        return [
            s._replace(values=s.values[: len(times)], keys=[times[: len(s.values)]]) for s in others
        ]
    return [
        s._replace(keys=_waveform(c) if "wf_increment" in c.properties else []) for c, s in read
    ]


def _unit(channel: Any) -> str:
    properties = channel.properties
    return str(properties.get("unit_string") or properties.get("NI_UnitDescription") or "")


def _array(values: Any) -> pa.Array:
    if values.dtype.kind == "M":
        return pa.array(values.astype("datetime64[us]")).cast(pa.timestamp("us", "UTC"))
    return pa.array(values.astype(float) if values.dtype.kind in "biuf" else values.astype(str))


def _is_clock(signal: Signal) -> bool:
    named = meaning_of(signal.name, signal.unit)
    return pa.types.is_timestamp(signal.values.type) or (
        named.quantity == "time" and named.rank < 2
    )


def _times(clock: Signal) -> pa.Array | None:
    in_seconds = (clock.unit or split_unit(clock.name)[1]) == "s" and clock.values.type == "double"
    return clock.values if in_seconds or pa.types.is_timestamp(clock.values.type) else None


def _waveform(channel: Any) -> list[pa.Array]:
    properties = channel.properties
    seconds = properties.get("wf_start_offset", 0) + properties["wf_increment"] * np.arange(
        len(channel), dtype=float
    )
    start = properties.get("wf_start_time")
    if not isinstance(start, np.datetime64) or start < _UNSET_BEFORE:
        return [pa.array(seconds)]
    return [_array(start + np.round(seconds * 1e6).astype("timedelta64[us]"))]


def _open_timed(label: str, size: int, signals: list[Signal], settings: LogSettings) -> RawTable:
    timed = [signal for signal in signals if signal.keys]
    timed = [signal for signal in timed if signal.keys[0].type == timed[0].keys[0].type]
    unit = "" if pa.types.is_timestamp(timed[0].keys[0].type) else "s"
    return open_signals(label, size, {"Time": unit}, timed, settings)


def _open_plain(label: str, size: int, signals: list[Signal], settings: LogSettings) -> RawTable:
    longest = max(len(signal.values) for signal in signals)
    signals = [signal for signal in signals if 2 * len(signal.values) > longest]
    rows = min(len(signal.values) for signal in signals)
    names = column_names([signal.name for signal in signals])
    units = dict(zip(names, (signal.unit for signal in signals), strict=True))
    return open_columns(label, size, [signal.values[:rows] for signal in signals], units, settings)
