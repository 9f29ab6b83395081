"""National Instruments' TDMS files, through npTDMS. Groups hold channels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.channel_groups import Channel, Waveform, group_openers
from fcjax.data.logs.formats.libraries import damage_reported, require
from fcjax.data.logs.formats.table import Opener, check_fits_memory, chosen_sheets
from fcjax.data.logs.grammar.names import meaning_of
from fcjax.data.logs.grammar.units import seconds_per
from fcjax.data.logs.settings import LogSettings

_UNSET_BEFORE = np.datetime64("1971-01-01")  # a relative waveform starts in 1904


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
