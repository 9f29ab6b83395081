"""Finds the searches over a user's model that a sweep of release 0.3.0 stored.

Their folders were named for a hash that took in that release's code, and so cannot be worked out
again. A search is known by what it holds instead.
"""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fcjax.errors import UserError
from fcjax.forecast.tuning.resumable import repeats_exactly
from fcjax.forecast.tuning.search import Search, answer
from fcjax.runtime.checkpoint import load_newest_step
from fcjax.studies.common.job import Job


def _proposes_the_same(search: Search, stored: dict[str, Any]) -> bool:
    """Whether the swarm, told the stored losses, proposes the stored candidates. Nothing trains."""
    again, is_close = replace(search), functools.partial(np.allclose, atol=1e-5)
    for row in range(int(stored["swarm"]["generation"])):
        new, generation = ~stored["reused"][row], again.generation()
        in_full = stored["losses"][row, new & ~stored["pruned"][row]]
        request = next(generation, None)
        while request is not None:
            losses = stored["probes"][row, new] if request.effort < 1 else in_full
            request = answer(generation, losses)
        if not is_close(again.state["positions"][row], stored["positions"][row]):
            return False
    return jax.tree.all(jax.tree.map(is_close, again.state["swarm"], stored["swarm"]))


def folder_of_search(job: Job, folders: Iterable[Path]) -> Path | None:
    """The first of `folders` whose search has the job's candidates, and their very losses."""
    if not (tuning := job.tuning):
        return None
    for folder in folders:
        with contextlib.suppress(UserError):  # a search of another shape
            stored = load_newest_step(folder / "checkpoints", tuning.search.state)
            is_like = stored and _proposes_the_same(tuning.search, stored)
            if stored and is_like and repeats_exactly(job.forecaster, tuning, stored):
                return folder
    return None
