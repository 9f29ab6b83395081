"""Trains the candidates of any number of searches as one population."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fcjax.models.protocol import Forecaster, Hyperparameters
from fcjax.parallel import PopulationMap, member, stack
from fcjax.tuning.search import Generation, Request, Search, answer
from fcjax.tuning.validation import Validation, validation_loss


@dataclass(frozen=True, eq=False)
class Tuning:
    """A search, what it is scored on, and the hyperparameters that it leaves alone.

    Attributes:
        search: Over some of the model's hyperparameters.
        validation: From `make_validation`.
        fixed: Changes to the defaults of the others.
    """

    search: Search
    validation: Validation
    fixed: Hyperparameters = field(default_factory=dict)


class Population:
    """Scores candidates for tunings whose validations have one shape. It compiles once.

    All candidates of a search share its seed, so they differ by their hyperparameters alone.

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
        def loss(candidate: Any, validations: Validation) -> Any:
            which, seed, hyperparameters = candidate
            return validation_loss(forecaster, seed, hyperparameters, member(validations, which))

        for tuning in tunings:
            forecaster.check([*tuning.search.space, *tuning.fixed])
        self.forecaster, self.tunings, self._loss = forecaster, tunings, loss
        self._validations = stack([tuning.validation for tuning in tunings])
        capacity = sum(tuning.search.size for tuning in tunings)
        self._map = PopulationMap(loss, capacity, forecaster.working_bytes, devices)

    def losses(self, requests: dict[int, Request]) -> dict[int, np.ndarray]:
        """Answers each tuning's request, by its index, in one compiled call."""
        counts = [len(next(iter(request.values.values()))) for request in requests.values()]

        def column(values: list[Any], dtype: type) -> np.ndarray:
            parts = [np.broadcast_to(value, n) for value, n in zip(values, counts, strict=True)]
            return np.concatenate(parts).astype(dtype)

        chosen = [
            {**self.forecaster.defaults, **self.tunings[which].fixed, **values, "effort": effort}
            for which, (values, effort) in requests.items()
        ]
        candidates = (
            column(list(requests), np.int32),
            column([self.tunings[which].search.seed for which in requests], np.uint32),
            {name: column([each[name] for each in chosen], np.float32) for name in chosen[0]},
        )
        if self.forecaster.traceable:
            losses = self._map(candidates, self._validations)
        else:
            losses = np.array([self._alone(member(candidates, at)) for at in range(sum(counts))])
        return dict(zip(requests, np.split(losses, np.cumsum(counts)[:-1]), strict=True))

    def _alone(self, candidate: Any) -> float:
        try:
            return self._loss(candidate, self._validations)
        except (ArithmeticError, np.linalg.LinAlgError):  # how plain Python diverges
            return np.inf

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
