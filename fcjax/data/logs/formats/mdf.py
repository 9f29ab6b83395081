"""ASAM MDF files, versions 2 to 4, through asammdf. Each channel group has its own times."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.formats.libraries import read_apart, require
from fcjax.data.logs.formats.signals import Signal, not_read, open_signals
from fcjax.data.logs.formats.table import RawTable, check_fits_memory
from fcjax.data.logs.grammar.names import Rank, meaning_of
from fcjax.data.logs.grammar.units import seconds_per
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

_SYNC_TIME = 1  # the other kinds of master are an angle, a distance and an index


def open_mdf(path: Path, label: str, settings: LogSettings) -> RawTable:
    require("asammdf", "mdf", label)
    signals, untimed, started = read_apart("asammdf", _read_mdf, path, label)
    if untimed and not signals:
        raise UserError(
            f"{label} records its channels against a distance, an angle or an index, and has no "
            "channel of time. Export it with one."
        )
    table = open_signals(label, path.stat().st_size, {"Time": "s"}, signals, settings)
    notes = not_read(label, untimed, "they are recorded against something other than time")
    return replace(table, started=started, notes=notes)


def _read_mdf(path: Path, label: str) -> tuple[list[Signal], list[str], str]:
    """The channels, the names of those with no times, and the date on which recording began."""
    import asammdf

    signals, untimed, values = [], [], 0
    with asammdf.MDF(path) as file:
        started = file.header.start_time.isoformat()
        clocks: dict[int, tuple[str, Floats] | None] = {}
        for found in file.iter_channels(raw=False):
            if found.samples.ndim != 1 or found.samples.dtype.kind not in "biuf" or not len(found):
                continue
            if (index := found.group_index) not in clocks:
                clocks[index] = _clock_of(file, index)
            if not (clock := clocks[index]):
                untimed.append(found.name)
            elif found.name != clock[0]:
                found.timestamps = clock[1]
                found = found.validate(copy=False)  # without the samples that are marked invalid
                check_fits_memory(label, values := values + len(found))
                samples = pa.array(found.samples.astype(float))
                times = pa.array(found.timestamps.astype(float))
                source = getattr(file.groups[index].channel_group, "acq_name", "") or ""
                if len(samples):
                    signals.append(Signal(found.name, found.unit, samples, [times], source))
    return signals, untimed, started


def _clock_of(file: Any, index: int) -> tuple[str, Floats] | None:
    """A group's time channel and its seconds. It is the master, unless that is not a time."""
    channels, master = file.groups[index].channels, file.masters_db.get(index)
    if master is not None:
        unit = file.get_channel_unit(group=index, index=master)
        size = seconds_per(unit)
        # Before version 4, only its unit tells.
        if getattr(channels[master], "sync_type", int(bool(size or not unit))) == _SYNC_TIME:
            return channels[master].name, file.get_master(index) * (size or 1.0)
    for place, channel in enumerate(channels):
        unit = file.get_channel_unit(group=index, index=place)
        quantity, rank = meaning_of(channel.name, unit)
        if place != master and quantity == "time" and rank <= Rank.PLAIN and seconds_per(unit):
            found = file.get(group=index, index=place, ignore_invalidation_bits=True)
            return channel.name, found.samples.astype(float) * seconds_per(unit)
    return None
