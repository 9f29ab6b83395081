"""What every forecaster provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the registry imports this module, and must start fast
    from jaxtyping import Array, Float

    from fcjax.data.prepare import History
    from fcjax.space import Dimension

QUANTILES = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
MEDIAN = len(QUANTILES) // 2

Hyperparameters = Mapping[str, Any]
State = Any  # a tree of dicts whose leaves are arrays


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Two pure functions. A factory's arguments fix shapes; hyperparameters are traced.

    `fit(key, hyperparameters, history)` gives a state, and
    `predict(key, state, history, future_recoveries)` gives paths in the history's units.
    `future_recoveries` is 1 on each coming step that follows a recovery; its length is the
    horizon. A point forecaster returns one path.
    """

    fit: Callable[[Array, Hyperparameters, History], State]
    predict: Callable[[Array, State, History, Array], Float[Array, "paths horizon"]]
    defaults: Hyperparameters = field(default_factory=dict)
    space: Mapping[str, Dimension] = field(default_factory=dict)  # what a search may vary
    context: int | None = None  # the rows that `predict` reads; None for all
    uses_sensors: bool = False
    stoppable: bool = False  # `fit` takes the hyperparameter "effort", a share of its steps
    working_bytes: int = 2**24  # roughly what one fit holds; it sets how many run at once
    traceable: bool = True  # False for plain Python, which is then called with NumPy arrays
