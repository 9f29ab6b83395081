"""MATLAB files up to version 7, through SciPy. Vectors are channels, and a struct is a group."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fcjax.data.logs.formats.channel_groups import Channel, group_openers
from fcjax.data.logs.formats.libraries import read_apart
from fcjax.data.logs.formats.table import (
    NotALogError,
    Opener,
    RawTable,
    check_fits_memory,
    chosen_sheets,
)
from fcjax.data.logs.limits import MAX_COLUMNS
from fcjax.data.logs.settings import LogSettings

_PLAIN_FIELDS = ("data", "value", "values", "signals")  # these take their struct's name
_LABEL_FIELDS = ("label", "name", "Name", "blockName")


def matlab_openers(path: Path, label: str, settings: LogSettings) -> Iterator[Opener]:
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
