"""Reads the stacks that changed, over the cores and over a cluster."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import joblib
import numpy as np

from fcjax.config.settings import Settings
from fcjax.runtime.devices import from_everyone, usable_cores
from fcjax.runtime.progress import Progress
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.identity import Identity, identity_of, short_hash
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.source import Inputs, place_of
from fcjax.studies.stacks.stack import (
    Stack,
    end_with_parent,
    read_numbered,
)

# Fewer stacks than this are read sooner than workers would start.
LEAST_FOR_WORKERS = 48
# Each process of a cluster reads this many, and then hands them over to be stored.
STACKS_PER_ROUND = 500
RATED = "data.reference_current"


def read_stacks(stacks: list[Stack], workdir: Path | None, progress: Progress) -> list[dict]:
    """Stacks whose load varies freely are read again at the fleet's one rated point."""
    cache = Cache(workdir, stacks, Stack.dependencies)
    _read({index: stacks[index] for index in cache.waiting}, cache, progress)
    read = {index: one for index, one in enumerate(cache.results) if one.get("current")}
    by_area = all(one["area_cm2"] for one in read.values())
    areas = {index: one["area_cm2"] if by_area else 1.0 for index, one in read.items()}
    own = {index: one["own_current"] or one["current"] for index, one in read.items()}
    free = [at for at in read if read[at]["free_load"] and not stacks[at].settings[RATED]]
    if free:
        # The others cannot be moved, so if there are any, the point is theirs.
        loads = [own[at] / areas[at] for at in (read.keys() - free or free)]
        rated = np.quantile(loads, 0.5, method="lower")
        wanted = {at: float(f"{rated * areas[at]:.6g}") for at in free}
        again = {
            at: replace(stacks[at], settings=stacks[at].settings | {RATED: current})
            for at, current in wanted.items()
            if current != read[at]["current"]
        }
        _read(again, cache, progress, {at: {"own_current": own[at]} for at in again})
    return cache.results


def _read(
    stacks: dict[int, Stack], cache: Cache, progress: Progress, notes: dict[int, dict] | None = None
) -> None:
    """With `notes` to add, these are second readings, and one that fails leaves the first."""
    waiting, stored = list(stacks), set()
    ours = waiting[jax.process_index() :: jax.process_count()]

    def store(index: int, reading: dict) -> None:
        if index not in stored and not (notes and "error" in reading):
            cache.add(index, reading | (notes or {}).get(index, {}), failed="error" in reading)
        stored.add(index)

    pool = joblib.Parallel(
        usable_cores() if len(ours) >= LEAST_FOR_WORKERS else 1,
        return_as="generator_unordered",
        initializer=end_with_parent,
        initargs=(os.getpid(),),
    )
    for start in range(0, len(waiting[:: jax.process_count()]), STACKS_PER_ROUND):
        batch = ours[start : start + STACKS_PER_ROUND]
        for index, reading in pool(joblib.delayed(read_numbered)(i, stacks[i]) for i in batch):
            store(index, reading)
            progress("Reading stacks", len(stored.intersection(ours)), len(ours))
        for theirs in from_everyone([(index, cache.results[index]) for index in batch]):
            for index, reading in theirs:
                store(index, reading)


def identity_by_place(settings: Settings, data: Inputs) -> Identity:
    """A fleet's logs grow, so it is known by where they are and not by what they hold."""
    return identity_of(settings, data=short_hash({"place": place_of(settings.data.path or data)}))


def planned_over(
    settings: Settings, data: Inputs, stacks: list[Stack], execute: Callable[[Path | None], Any]
) -> PlannedRun:
    files = [str(file) for stack in stacks for file in stack.files]
    return PlannedRun(settings, identity_by_place(settings, data), files, execute)
