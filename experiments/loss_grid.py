"""The errors of the ENSACO paper's network on a grid of its two hyperparameters."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np
from scipy.ndimage import map_coordinates

import fcjax
from fcjax.forecast.tuning.sensors import rank_sensors
from fcjax.forecast.tuning.validation import VALIDATION_SHARE
from fcjax.papers.ensaco.model import next_readings
from fcjax.runtime.workdir import replacing

compiled = functools.cache(jax.jit)


def under_protocol(record: fcjax.Record, protocol: str) -> fcjax.Record:
    """Either way it is derived no further, so it stays as it was known."""
    if protocol == "leak-free":
        return dataclasses.replace(record)
    sensors = {name: fcjax.smooth(column, 11, 2) for name, column in record.sensors.items()}
    return dataclasses.replace(record, values=fcjax.smooth(record.values, 11, 2), sensors=sensors)


class Split:
    """Trains on the rows before `first`, and forecasts each later one up to `last`."""

    def __init__(
        self, model: fcjax.Forecaster, record: fcjax.Record, inputs: list, first: int, last: int
    ) -> None:
        self.model, self.record, self.rows = model, record, slice(first, last)
        self.training = fcjax.prepare(record, record.time_h[first], (), inputs=inputs, length=first)
        self._read = functools.cache(
            lambda one: fcjax.prepare(
                one, one.end_h, (), scaling=self.training.scaling, length=len(one)
            )
        )

    def forecasts(self, seed: int, values: dict, record: fcjax.Record | None = None) -> np.ndarray:
        """One for each row of the record, or of another, from the rows before it."""
        chosen = {name: np.float32(value) for name, value in values.items()}
        state = compiled(self.model.fit)(jax.random.key(seed), chosen, self.training.history)
        whole = self._read(record or self.record)
        return np.append(np.nan, whole.to_unit(compiled(next_readings)(state, whole.history))[:-1])

    def rmse(self, forecasts: np.ndarray) -> float:
        return float(fcjax.rmse(self.record.values[self.rows], forecasts[self.rows]))


def splits(
    model: fcjax.Forecaster, whole: fcjax.Record, protocol: str, share: float
) -> tuple[Split, Split]:
    """For a search, a later slice of the training data; and for the test, all that follows it."""
    origin_h = whole.time_h[round(share * len(whole))]
    record = under_protocol(whole.as_of(origin_h), protocol)
    past = record.before(origin_h)
    inputs, rows = list(rank_sensors(past).query("kept").index), len(past)
    return (
        Split(model, record, inputs, round((1 - VALIDATION_SHARE) * rows), rows),
        Split(model, record, inputs, rows, len(record)),
    )


class Grid:
    """A split's RMSE for one seed. Each node is trained when first needed, and kept in `path`."""

    def __init__(self, split: Split, seed: int, shape: tuple[int, int], path: Path) -> None:
        self.split, self.seed, self.path = split, seed, path
        self.errors = np.load(path) if path.exists() else np.full(shape, np.nan)
        self._spans = np.array(shape) - 1

    def fill(self, nodes: np.ndarray | None = None) -> np.ndarray:
        space = self.split.model.space
        for node in np.ndindex(self.errors.shape) if nodes is None else map(tuple, nodes):
            if np.isnan(self.errors[node]):
                units = zip(space, node / self._spans, strict=True)
                values = {name: space[name].decode(unit) for name, unit in units}
                error = self.split.rmse(self.split.forecasts(self.seed, values))
                self.errors[node] = np.nan_to_num(error, nan=np.inf)
        with replacing(self.path) as draft, draft.open("wb") as file:
            np.save(file, self.errors)
        return self.errors

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Bilinear between the nodes, at [points, 2] of the unit square."""
        places = positions.astype(float) * self._spans
        for sides in np.ndindex(2, 2):
            self.fill(np.where(sides, np.ceil(places), np.floor(places)).astype(int))
        return map_coordinates(np.nan_to_num(self.errors), places.T, order=1, mode="nearest")
