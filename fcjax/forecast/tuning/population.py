"""Trains the candidates of any number of searches as one population."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fcjax.errors import UserError
from fcjax.forecast.fit import specialised
from fcjax.forecast.protocol import Forecaster, Hyperparameters
from fcjax.forecast.tuning.search import Generation, Request, Search, answer
from fcjax.forecast.tuning.validation import Validation, validation_loss
from fcjax.runtime.population_map import PopulationMap, member, stack
from fcjax.swarms.space import as_python


@dataclass(frozen=True, eq=False)
class Tuning:
    """A search, what it is scored on, and the hyperparameters that it leaves alone.

    Attributes:
        search: Over some of the model's hyperparameters and sizes.
        validation: From `make_validation`.
        fixed: Changes to the defaults of the others.
    """

    search: Search
    validation: Validation
    fixed: Hyperparameters = field(default_factory=dict)


class Population:
    """Scores candidates for tunings whose validations have one shape.

    All candidates of a search share its seed, so they differ by their hyperparameters alone. It
    compiles once, or once for each combination of sizes, integers and choices.

    Args:
        forecaster: The model. One in plain Python has its candidates trained in turn.
        tunings: The searches, which `generations()` runs together.
        devices: Where to train them. Unset: everywhere.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        tunings: Sequence[Tuning],
        devices: Sequence[Any] | None = None,
    ) -> None:
        for tuning in tunings:
            forecaster.check({*tuning.search.space, *tuning.fixed} - {*forecaster.sizes})
        self.forecaster, self.tunings, self._devices = forecaster, tunings, devices
        self._validations = stack([tuning.validation for tuning in tunings])
        self._scorer = functools.lru_cache(maxsize=64)(self._new_scorer)

    def _new_scorer(self, static: tuple) -> Callable[[Any], np.ndarray]:
        try:
            model = specialised(self.forecaster, static)
        except UserError:  # sizes that do not go together
            return lambda candidates: np.full(len(candidates[0]), np.inf)
        rows = self._validations.histories.values.shape[-1]
        if (model.context or 0) > rows:
            raise UserError(f"Validate with the largest model: {dict(static)} reads more rows.")

        def loss(candidate: Any, validations: Validation) -> Any:
            which, seed, hyperparameters = candidate
            return validation_loss(model, seed, hyperparameters, member(validations, which))

        def alone(candidate: Any) -> float:
            try:
                return loss(candidate, self._validations)
            except (ArithmeticError, np.linalg.LinAlgError):  # how plain Python diverges
                return np.inf

        if not model.traceable:
            return lambda many: np.array([alone(member(many, at)) for at in range(len(many[0]))])
        capacity = sum(tuning.search.size for tuning in self.tunings)
        mapped = PopulationMap(loss, capacity, model.working_bytes, self._devices)
        return lambda candidates: mapped(candidates, self._validations)

    def _candidate(self, which: int, values: dict[str, Any], effort: float) -> tuple[tuple, tuple]:
        """What has to be compiled in, and the rest as arrays."""
        tuning, model = self.tunings[which], self.forecaster
        chosen = {**model.defaults, **tuning.fixed, **values, "effort": effort}
        static = {name: value for name, value in chosen.items() if model.is_static(name, value)}
        traced = {name: np.float32(value) for name, value in chosen.items() if name not in static}
        arrays = np.int32(which), np.uint32(tuning.search.seed), traced
        return tuple(sorted(static.items())), arrays

    def losses(self, requests: dict[int, Request]) -> dict[int, np.ndarray]:
        """Answers each tuning's request, by its index. Like candidates share one compiled call."""
        groups, found = defaultdict[tuple, dict](dict), {}
        for which, (columns, effort) in requests.items():
            rows = list(zip(*columns.values(), strict=True))
            found[which] = np.empty(len(rows), np.float32)
            for place, row in enumerate(rows):
                values = dict(zip(columns, map(as_python, row), strict=True))
                static, arrays = self._candidate(which, values, effort)
                groups[static][which, place] = arrays
        for static, group in groups.items():
            losses = self._scorer(static)(stack(list(group.values())))
            for (which, place), loss in zip(group, losses, strict=True):
                found[which][place] = loss
        return found

    def generations(self) -> Iterator[None]:
        """Advances every unfinished search in step, and yields after each generation."""
        searches = dict(enumerate(tuning.search for tuning in self.tunings))
        while live := {i: s for i, s in searches.items() if s.done < s.generations}:
            began = time.perf_counter()
            self._finish({which: search.generation() for which, search in live.items()})
            for search in live.values():
                search.state["seconds"] += (time.perf_counter() - began) / len(live)
            yield

    def _finish(self, running: dict[int, Generation]) -> None:
        asked = {which: next(generation, None) for which, generation in running.items()}
        while requests := {which: ask for which, ask in asked.items() if ask is not None}:
            losses = self.losses(requests)
            asked = {which: answer(running[which], losses[which]) for which in requests}
