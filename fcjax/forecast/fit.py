"""Many fits of one forecaster, as one population across the devices."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from fcjax.data.prepare import prepare
from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.forecast.issue import Fitted, fit_at, keys
from fcjax.models.protocol import Forecaster, Hyperparameters
from fcjax.parallel import PopulationMap, member, shapes, stack

# Fits in one call. Each brings its own history, so this bounds their memory.
CAPACITY = 256


@dataclass(frozen=True, eq=False)
class FitJob:
    record: Record
    origin_h: float
    plan: Plan = None
    hyperparameters: Hyperparameters = field(default_factory=dict)
    inputs: Sequence[str] = ()
    seed: int = 0


@functools.lru_cache(maxsize=16)
def _population(forecaster: Forecaster, capacity: int, devices: tuple) -> PopulationMap:
    def fit(job: Any, _: None) -> Any:
        seed, hyperparameters, history = job
        return forecaster.fit(keys(seed)[0], hyperparameters, history)

    return PopulationMap(fit, capacity, forecaster.working_bytes, devices)


def fit_together(
    forecaster: Forecaster, jobs: Sequence[FitJob], devices: Sequence[Any] | None = None
) -> list[Fitted]:
    """What `fit_at` gives for each job. Jobs of one shape share a compiled call."""
    if len(jobs) == 1 or not forecaster.traceable:
        return [
            fit_at(
                forecaster,
                job.record,
                job.origin_h,
                job.plan,
                hyperparameters=job.hyperparameters,
                inputs=job.inputs,
                seed=job.seed,
            )
            for job in jobs
        ]
    groups = defaultdict(list)
    for index, job in enumerate(jobs):
        inputs = job.inputs if forecaster.uses_sensors else ()
        prepared = prepare(job.record, job.origin_h, job.plan, inputs=inputs)
        chosen = {**forecaster.defaults, **job.hyperparameters}
        arrays = (np.uint32(job.seed), jax.tree.map(np.float32, chosen), prepared.history)
        groups[shapes(arrays)].append((index, chosen, prepared.scaling, arrays))
    fitted = {}
    for group in groups.values():
        capacity = min(CAPACITY, 1 << (len(group) - 1).bit_length())
        population = _population(forecaster, capacity, tuple(devices or jax.local_devices()))
        for first in range(0, len(group), CAPACITY):
            batch = group[first : first + CAPACITY]
            states = population(stack([arrays for *_, arrays in batch]))
            for place, (index, chosen, scaling, _) in enumerate(batch):
                state = member(states, place)
                fitted[index] = Fitted(forecaster, chosen, state, scaling, jobs[index].seed)
    return [fitted[index] for index in range(len(jobs))]
