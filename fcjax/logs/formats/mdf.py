"""ASAM MDF files, versions 2 to 4, through asammdf. Each channel has its own times."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fcjax.logs.formats.signals import Signal, library, open_signals
from fcjax.logs.formats.table import RawTable, check_fits_memory
from fcjax.logs.settings import LogSettings


def open_mdf(path: Path, label: str, settings: LogSettings) -> RawTable:
    signals, values = [], 0
    with library("asammdf", "mdf", label) as asammdf, asammdf.MDF(path) as file:
        started = file.header.start_time.isoformat()
        for found in file.iter_channels(raw=False):
            found = found.validate(copy=False)  # without the samples that are marked invalid
            if found.samples.ndim == 1 and found.samples.dtype.kind in "biuf" and len(found):
                check_fits_memory(label, values := values + len(found))
                samples, times = (
                    pa.array(a.astype(float)) for a in (found.samples, found.timestamps)
                )
                group = file.groups[found.group_index].channel_group
                source = getattr(group, "acq_name", "") or ""
                signals.append(Signal(found.name, found.unit, samples, [times], source))
    table = open_signals(label, path.stat().st_size, {"Time": "s"}, signals, settings)
    return replace(table, started=started)
