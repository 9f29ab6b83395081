"""Devices and the compile cache. Nothing happens on import."""

import importlib
import json
import os
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import threadpoolctl
from jax.experimental import multihost_utils

from fcjax.errors import UserError
from fcjax.runtime.cores import usable_cores

T = TypeVar("T")

CACHE_BYTES = 2**30


def use_all_cores(devices: int | None = None) -> None:
    """Makes each core a JAX device, so that populations spread over them.

    Call it before any other JAX work. It also gives BLAS one thread.

    Args:
        devices: How many to make. Unset: one for each core, or the count that JAX was given.
    """
    by_flag = "device_count" in os.environ.get("XLA_FLAGS", "")
    if devices or not (by_flag or jax.config.values["jax_num_cpu_devices"] > 0):
        try:
            jax.config.update("jax_num_cpu_devices", devices or usable_cores())
        except RuntimeError:
            raise UserError(
                "JAX has been used already, so its number of devices is fixed. Call use_all_cores "
                "first or, for a config file that uses JAX, give runtime.devices as a flag."
            ) from None
    # Each device calls SciPy's LAPACK, whose own threads would then fight over the same cores.
    importlib.import_module("scipy.linalg")
    threadpoolctl.threadpool_limits(1, "blas")


def use_compile_cache() -> None:
    """Keeps compiled code between runs, in a folder that only this user can write to."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fcjax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What is in it gets run, so it must be ours alone.
        if hasattr(os, "getuid") and folder.stat().st_uid != os.getuid():
            return
        folder.chmod(0o700)
        # JAX's own limit reads every entry at each write, which soon takes longer than compiling.
        entries = sorted(folder.glob("*-cache"), key=lambda entry: -entry.stat().st_mtime)
        sizes = np.cumsum([entry.stat().st_size for entry in entries])
        for entry in entries[np.searchsorted(sizes, CACHE_BYTES) :]:
            entry.unlink(missing_ok=True)
    except (OSError, RuntimeError):
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def describe() -> dict[str, str | int]:
    """The backend, and the kind and number of devices and processes, for summary.json."""
    return {
        "backend": jax.default_backend(),
        "device_kind": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
    }


def is_chief() -> bool:
    """Whether this process reads and writes the workdir."""
    return jax.process_index() == 0


def is_lost_process(error: Exception) -> bool:
    """Whether `error` may mean that another process of the cluster is lost, which ends the run."""
    return jax.process_count() > 1 and isinstance(error, jax.errors.JaxRuntimeError)


def from_chief(arrays: T) -> T:
    """The chief's copy of a tree of arrays that has the same shapes on every process."""
    if jax.process_count() == 1:
        return arrays
    return multihost_utils.broadcast_one_to_all(arrays)


def from_everyone(value: Any) -> list[Any]:
    """Each process's value, in their order. It travels as JSON."""
    if jax.process_count() == 1:
        return [value]
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(multihost_utils.process_allgather(np.array(len(text))).max())
    padded = np.pad(text, (0, longest - len(text)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
