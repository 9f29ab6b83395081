"""Binary files of channels, through other libraries: TDMS, MATLAB and ASAM MDF."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.formats.libraries import damage_reported, read_apart, require
from fcjax.data.logs.formats.signals import (
    Channel,
    Signal,
    Waveform,
    group_openers,
    not_read,
    open_signals,
)
from fcjax.data.logs.formats.table import (
    NotALogError,
    Opener,
    RawTable,
    check_fits_memory,
    chosen_sheets,
)
from fcjax.data.logs.grammar.names import Rank, meaning_of
from fcjax.data.logs.grammar.units import seconds_per
from fcjax.data.logs.limits import MAX_COLUMNS
from fcjax.data.logs.settings import LogSettings
from fcjax.errors import UserError

_UNSET_BEFORE = np.datetime64("1971-01-01")  # a relative waveform starts in 1904

_PLAIN_FIELDS = ("data", "value", "values", "signals")  # these take their struct's name
_LABEL_FIELDS = ("label", "name", "Name", "blockName")

_SYNC_TIME = 1  # the other kinds of master are an angle, a distance and an index


def tdms_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
    require("nptdms", "tdms", label)
    import nptdms

    with damage_reported(label), path.open("rb") as stream:
        file = nptdms.TdmsFile.open(stream)
        groups = {g.name: [c for c in g.channels() if len(c)] for g in file.groups()}
        groups = {n: groups[n] for n in chosen_sheets(label, groups, settings.sheet) if groups[n]}
        check_fits_memory(label, sum(len(channel) for g in groups.values() for channel in g))
        read = {name: list(map(_tdms_channel, channels)) for name, channels in groups.items()}
    return group_openers(label, path.stat().st_size, read, settings)


def _tdms_channel(channel: Any) -> Channel:
    properties, values = channel.properties, channel[:]
    unit = str(properties.get("unit_string") or properties.get("NI_UnitDescription") or "")
    if values.dtype.kind == "M":
        cells = _utc_stamps(values)
    else:
        cells = pa.array(values.astype(float if values.dtype.kind in "biuf" else str))
    return Channel(channel.name, unit, cells, _waveform(properties))


def _utc_stamps(values: np.ndarray) -> pa.Array:
    return pa.array(values.astype("datetime64[us]")).cast(pa.timestamp("us", "UTC"))


def _waveform(properties: dict[str, Any]) -> Waveform | None:
    """A TDMS channel's evenly spaced times. None if its x axis is missing, or is not a time."""
    increment, unit = float(properties.get("wf_increment", 0)), properties.get("wf_xunit_string")
    is_time = meaning_of(str(properties.get("wf_xname") or "Time")).quantity == "time"
    size = seconds_per(str(unit)) if unit else float(is_time)
    if not (size and 0 < increment < np.inf):
        return None
    start = properties.get("wf_start_time")
    is_dated = isinstance(start, np.datetime64) and start >= _UNSET_BEFORE
    return Waveform(
        float(properties.get("wf_start_offset", 0)) * size,
        increment * size,
        _utc_stamps(np.array([start]))[0] if is_dated else None,
        # A loop that writes single points leaves the increment at 1 s, whatever its pace.
        is_paced=(increment * size, properties.get("wf_samples")) != (1, 1),
    )


def matlab_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
    """A MATLAB file up to version 7. Its vectors are channels, and a struct is a group."""
    if not (groups := read_apart("scipy.io", _read_matlab, path, label)):
        return iter([partial(_refuse_matlab, label)])
    groups = {name: groups[name] for name in chosen_sheets(label, groups, settings.sheet)}
    check_fits_memory(label, sum(len(c.values) for group in groups.values() for c in group))
    return group_openers(label, path.stat().st_size, groups, settings)


def _read_matlab(path: Path, label: str) -> dict[str, list[Channel]]:
    import scipy.io

    groups: dict[str, list[Channel]] = {}
    if scipy.io.matlab.matfile_version(path)[0] < 2:  # version 7.3 is HDF5
        for group, channel in _field_channels(
            "variables", scipy.io.loadmat(path, simplify_cells=True)
        ):
            groups.setdefault(group, []).append(channel)
    return groups


def _refuse_matlab(label: str) -> RawTable:
    raise NotALogError(
        f"{label} is in MATLAB's version 7.3, or holds no vectors but only objects such as tables. "
        "Save vectors with -v7, or export it with writetable."
    )


def _field_channels(group: str, fields: Mapping[str, Any]) -> Iterator[tuple[str, Channel]]:
    """Each numeric vector among a struct's fields, at any depth, with its group's name."""
    for name, value in fields.items():
        name = group if name.lower() in _PLAIN_FIELDS and group != "variables" else name
        if isinstance(value, list | dict):  # an array of structs comes as a list
            structs = [value] if isinstance(value, dict) else value
            for number, struct in enumerate((s for s in structs if isinstance(s, dict)), 1):
                yield from _struct_channels(
                    group, f"{name} {number}" if len(structs) > 1 else name, struct
                )
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and name[:2] != "__":
            yield from ((group, channel) for channel in _array_channels(name, value, fields))


def _struct_channels(
    group: str, name: str, fields: Mapping[str, Any]
) -> Iterator[tuple[str, Channel]]:
    """A nested struct is a group. With a label and no time, as in Simulink, it joins `group`."""
    labels = [fields[key] for key in _LABEL_FIELDS if isinstance(fields.get(key), str)]
    found = list(_field_channels(next(iter(labels), name), fields))
    if not labels or any(channel.is_clock for _, channel in found):
        yield from found
    else:
        yield from ((group, channel) for _, channel in found)


def _array_channels(name: str, values: np.ndarray, beside: Mapping[str, Any]) -> Iterator[Channel]:
    """An array's vectors. A matrix takes its columns' names from a list `beside` it, if any."""
    if values.ndim == 2 and min(values.shape) <= MAX_COLUMNS:
        columns = values.T if len(values) >= values.shape[1] else values
        lists = (v for v in beside.values() if isinstance(v, np.ndarray) and v.ndim == 1)
        texts = (v for v in lists if len(v) == len(columns) and all(isinstance(n, str) for n in v))
        names = next(texts, [f"{name} {n}" for n in range(1, len(columns) + 1)])
        for own, column in zip(names, columns, strict=True):
            yield from _array_channels(own.strip(), column, {})
    elif values.ndim == 1 and values.dtype.kind == "c":
        yield from _array_channels(f"Re {name}", values.real, {})
        yield from _array_channels(f"Im {name}", values.imag, {})
    elif values.ndim == 1 and len(values):
        yield Channel(name, "", pa.array(values.astype(float)))


def open_mdf(path: Path, label: str, settings: LogSettings) -> RawTable:
    """An MDF file of version 2 to 4, in which each group of channels has its own times."""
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
