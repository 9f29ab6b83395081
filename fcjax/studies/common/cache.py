"""Finished pieces of work, kept in the workdir so that a rerun does only what is left."""

import contextlib
import importlib.metadata
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fcjax.runtime.devices import from_everyone
from fcjax.runtime.workdir import CACHE, write_text
from fcjax.studies.common.identity import digest, package_digest

PACKAGES = ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "scipy", "pandas")


def library_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in PACKAGES}


def code_digest() -> str:
    """Of our code and weights, and of the libraries that compute with them."""
    return digest([package_digest(), library_versions()])


def _line(key: str, result: Any) -> str:
    return json.dumps([key, result]) + "\n"


class Cache:
    """A result for each piece of work. `needs` gives all that one depends on, besides our code.

    Where that cannot be known it gives None, and the piece is done anew by every run. The file
    has a line for each other. Opening it drops those that this run has no use for.
    """

    def __init__(self, workdir: Path | None, work: Sequence, needs: Callable[[Any], Any]) -> None:
        self._path = workdir and workdir / CACHE
        code, needed = code_digest(), (needs(each) if workdir else None for each in work)
        self._keys = ["" if each is None else digest([code, each]) for each in needed]
        stored: dict[str, Any] = {}
        if self._path and self._path.exists():
            for line in self._path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # a kill cut it short
                    stored.update([json.loads(line)])
            write_text(self._path, "".join(_line(k, stored[k]) for k in self._keys if k in stored))
        # In a cluster, only the first process has a workdir.
        self.results = from_everyone([stored.get(key) for key in self._keys])[0]
        self.waiting = [index for index, result in enumerate(self.results) if result is None]

    def add(self, index: int, result: Any, failed: bool) -> None:
        """Takes plain data. A failure is not stored, so that a rerun tries again."""
        self.results[index] = result
        if self._path and self._keys[index] and not failed:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(_line(self._keys[index], result))
