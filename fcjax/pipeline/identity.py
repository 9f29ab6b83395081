"""What makes two runs the same run."""

import functools
import hashlib
import inspect
import json
import re
from pathlib import Path
from typing import Any

from fcjax.config import Settings
from fcjax.config.schema import setting_named
from fcjax.models.registry import OURS, build
from fcjax.pipeline.source import AS_FORMAT_1
from fcjax.workdir import plain

# Where things are, and what runs them, changes no result.
_PLACES = (
    "runtime.",
    "data.path",
    "model.path",
    "sweep.records",
    "benchmark.records",
    "fleet.",
    AS_FORMAT_1,
)


def identity_of(settings: Settings, **contents: Any) -> dict[str, Any]:
    """The settings that differ from their defaults, so that a release may add new ones."""
    chosen = {
        key: value
        for key, value in settings.items()
        if not key.startswith(_PLACES) and (key == "preset" or value != setting_named(key).default)
    }
    if (name := settings["model.name"]) not in OURS:
        chosen["model code"] = _digest_of(build(name).fit, build(name).predict, build(name))
    return plain({**chosen, **contents})


def _digest_of(*parts: Any) -> str:
    """Of a user's own model: its functions' files, their code, and the values that they hold."""
    texts = [repr(parts)]
    for function in filter(inspect.isfunction, parts):
        code = function.__code__
        texts += [repr((code.co_code, code.co_consts, code.co_names))]
        texts += [repr(cell.cell_contents) for cell in function.__closure__ or ()]
        if Path(code.co_filename).is_file():
            texts.append(repr(Path(code.co_filename).read_bytes()))
    return short_hash({"code": re.sub(r" at 0x\w+[^>]*", "", "".join(texts))})


@functools.cache
def package_digest() -> str:
    files = sorted(f for f in Path(__file__).parents[1].rglob("*") if f.suffix in (".py", ".npz"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def short_hash(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
