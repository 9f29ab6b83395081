"""What makes two runs, or two pieces of work, the same."""

import dataclasses
import functools
import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fcjax.config.catalogue import setting_named
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.forecast.registry import OURS, build, code_version, stored_sizes
from fcjax.runtime.workdir import plain
from fcjax.studies.common.source import LoadedData

Identity = dict[str, Any]

# Where things are, and what runs them, changes no result.
_PLACES = (
    *("runtime.", "data.path", "model.path", "model.weights"),
    *("sweep.records", "benchmark.records", "fleet.", "finetune."),
    "data.changes",  # a test's list of them grows with its log
    # A new question to the same tests reuses their workdir, and their readings.
    *("duty.profiles", "duty.table", "duty.hotter_k", "duty.starts_times", "duty.rated_current"),
)


def settings_that_matter(settings: Settings) -> dict[str, Any]:
    return plain({key: value for key, value in settings.items() if not key.startswith(_PLACES)})


def identity_of(settings: Settings, **contents: Any) -> Identity:
    """The settings that differ from their defaults, so that a release may add new ones."""
    chosen = {
        key: value
        for key, value in settings.items()
        if not key.startswith(_PLACES) and (key == "preset" or value != setting_named(key).default)
    }
    if (name := settings.model.name) not in OURS:
        parts = build(name).fit, build(name).predict, build(name)
        chosen["model code"] = _code_digest(*parts, *filter(None, [code_version(name)]))
    if path := settings.model.weights:
        chosen["model.weights"] = stored_sizes(build("pretrained", weights=path))["weights"]
    return plain({**chosen, **contents})


def _code_digest(*parts: Any) -> str:
    """Of a user's own model: its functions' files, their code, and the values that they hold."""
    texts = [repr(parts)]
    for function in filter(inspect.isfunction, parts):
        code = function.__code__
        texts += [repr((code.co_code, code.co_consts, code.co_names))]
        texts += [repr(cell.cell_contents) for cell in function.__closure__ or ()]
        if Path(code.co_filename).is_file():
            texts.append(repr(Path(code.co_filename).read_bytes()))
    return short_hash({"code": re.sub(r" at 0x\w+[^>]*", "", "".join(texts))})


def _as_json(value: Any) -> Any:
    if isinstance(value, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(value)
        rows = pd.util.hash_pandas_object(frame, categorize=False).to_numpy()
        return repr([*frame.index.names, *frame.columns]), rows
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if dataclasses.is_dataclass(value):  # the order of a record's sensors counts
        return {k: [*v.items()] if isinstance(v, Mapping) else v for k, v in vars(value).items()}
    if hasattr(value, "__array__"):
        return np.asarray(value)
    return None if callable(value) else repr(value)


def digest(value: Any) -> str:
    """A hash of plain data, arrays, tables, and every field of a dataclass such as a Record."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_as_json).encode()).hexdigest()


def short_hash(identity: Identity) -> str:
    return digest(identity)[:10]


def input_digest(source: LoadedData) -> str:
    """A hash of the files, table or Record as given, which no change to our code can alter."""
    hashes = []
    for path in source.files:
        with Path(path).open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes or (source.origin if source.log else source.content))


def fingerprint(record: Record) -> str:
    """Names a run's data, whatever its files' names and form. Workdirs store it, so it is fixed."""
    hashed = hashlib.sha256(repr((record.unit, record.cells, record.simulated)).encode())
    columns = {**record.sensors, **record.cell_voltages}
    hashed.update(repr(list(columns)).encode())
    for array in (record.time_h, record.values, record.load_h, record.rests_h, *columns.values()):
        # Rounded, since the order of a sum may change its last bits.
        hashed.update(array.astype("float32").tobytes())
    return hashed.hexdigest()


@functools.cache
def package_digest() -> str:
    """A hash of our code and of what it has learnt, on which every stored result depends."""
    files = sorted(Path(__file__).parents[2].rglob("*.*"))
    texts = [file.read_bytes() for file in files if file.suffix in (".py", ".npz", ".json")]
    return hashlib.sha256(b"".join(texts)).hexdigest()
