"""Runs a function in fresh processes, so that no framework's threads or caches help another."""

import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# Short work is repeated to fill a round. Slow work gets only the rounds that fit.
LEAST_S, MOST_S = 1.0, 12.0


class Timed(NamedTuple):
    seconds: np.ndarray  # of each round
    losses: np.ndarray


def _call(name: str, arguments: tuple) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)


def in_processes(name: str, calls: list[tuple], threads: int | None = None) -> list[Any]:
    """`module.function(*arguments)` for each call, all at once."""
    limits = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, limits), ProcessPoolExecutor(len(calls), spawn) as pool:
        return list(pool.map(_call, [name] * len(calls), calls))


def timed(work: Callable[[], Any], rounds: int) -> Timed:
    seconds, start = [], time.perf_counter()
    while len(seconds) < rounds and time.perf_counter() - start < MOST_S:
        began, repeats = time.perf_counter(), 0
        while not repeats or (rounds > 1 and time.perf_counter() - began < LEAST_S):
            losses, repeats = np.asarray(work()), repeats + 1
        seconds.append((time.perf_counter() - began) / repeats)
    return Timed(np.array(seconds), losses)


def peer_on(processes: int, name: str, work: dict, candidates: np.ndarray, rounds: int) -> Timed:
    """A peer on every core: one process with threads, or a process for each core."""
    with multiprocessing.get_context("spawn").Manager() as manager:
        ready = manager.Barrier(processes)
        calls = [(work, share, rounds, ready) for share in np.array_split(candidates, processes)]
        parts = in_processes(name, calls, CORES // processes)
    seconds = list(map(max, zip(*(part.seconds for part in parts), strict=False)))
    return Timed(np.array(seconds), np.concatenate([part.losses for part in parts]))


def optuna_trace(name: str, work: dict, seconds: float, seed: int) -> list[tuple]:
    """(seconds, loss, values) of the finished trials of `tpe.name`, with a worker on each core."""
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Manager() as manager:
        ready = manager.Barrier(CORES)
        calls = [(work, f"{scratch}/log", seconds, seed * CORES + n, ready) for n in range(CORES)]
        points = (point for part in in_processes(f"tpe.{name}", calls, 1) for point in part)
        return sorted(points, key=lambda point: point[0])


def when_ready(work: Callable[[], Any], rounds: int, ready: Any) -> Timed:
    """Times a peer's share, once the other processes have warmed up too."""
    ready.wait(timeout=900)
    return timed(work, rounds)


def each_candidate(
    train: Callable[[np.ndarray], float], candidates: np.ndarray, rounds: int, ready: Any
) -> Timed:
    train(candidates[0])
    return when_ready(lambda: [train(candidate) for candidate in candidates], rounds, ready)
