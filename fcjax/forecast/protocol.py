"""What every forecaster provides, and what it says of itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fcjax.blocks.arrays import MEDIAN, QUANTILES
from fcjax.errors import UserError, suggestion

if TYPE_CHECKING:  # the registry imports this module, and must start fast
    from jaxtyping import Array

    from fcjax.data.record import Record
    from fcjax.forecast.preparation import History
    from fcjax.swarms.space import Dimension


# Fewer paths than this are an ensemble of point forecasts, not a distribution.
MIN_PATHS = 50

Hyperparameters = Mapping[str, Any]
State = Any  # a tree of dicts whose leaves are arrays


class Levels(NamedTuple):
    """Sample paths of the level that underlies the readings, which set the pace of its life.

    Attributes:
        begin: `(key, state, history, slopes)` gives where each path stands now. `slopes` are
            draws of the change per row that the recovered level should settle to.
        advance: `(key, paths, rows, recovery)` takes steps of `rows` each. It gives where the
            paths then stand, and their recovered and operating levels as [steps, 2, paths].
    """

    begin: Callable[[Array, State, History, Array], Any]
    advance: Callable[[Array, Any, Array, Array], tuple[Any, Array]]


@dataclass(frozen=True, eq=False)
class Forecaster:
    """Two pure functions, and what they can do. Shapes are fixed; hyperparameters are traced.

    Attributes:
        fit: `(key, hyperparameters, history)` gives a state. If that is a dict, its entry
            "losses" is taken out as the training curve.
        predict: `(key, state, history, future_recoveries)` gives a forecast [horizon], or sample
            paths [paths, horizon], in the history's units. `future_recoveries` is 1 on each
            coming step that follows a recovery, and its length is the horizon.
        defaults: Every hyperparameter, with its default value.
        space: The ranges of those that a search may vary. Integers and choices are not traced.
        context: The rows that `predict` reads; None for all.
        uses_sensors: True has a run choose sensors for it, False refuses any, and None takes
            those that it is given.
        stoppable: Whether `fit` takes the hyperparameter "effort", a share of its steps.
        working_bytes: Roughly what one fit holds. It sets how many run at once.
        traceable: False for plain Python, which is then called with NumPy arrays.
        compiles_itself: Whether `predict` calls `jit` on its own stages, which then outlast a
            change of shape in the others.
        uses_recoveries: False where it ignores them, so that none need be detected.
        trains: False where its state holds only its settings.
        fine_tuned: Whether it came with weights that the user trained.
        one_step: Whether it is meant to forecast one step, rather than a week.
        gives_quantiles: Whether several rows from `predict` are QUANTILES, not paths.
        calibrated: Whether its own intervals are to be taken as they are.
        trained_until_h: Gives the hour up to which the model came already trained on a record.
            No forecast of that record may start before it.
        levels: Its underlying level, where it has one.
        gives_life: Whether a run with it is a prognosis, as one with `levels` is.
        attention: `(state, history)` gives the weights [heads, window] on the newest rows.
        label: Its name in a report.
        sizes: The arguments of its factory, which a search may vary too. `build` sets them.
        factory: What makes it anew from them.
    """

    fit: Callable[[Array, Hyperparameters, History], State]
    predict: Callable[[Array, State, History, Array], Any]
    defaults: Hyperparameters = field(default_factory=dict)
    space: Mapping[str, Dimension] = field(default_factory=dict)
    context: int | None = None
    uses_sensors: bool | None = None
    stoppable: bool = False
    working_bytes: int = 2**24
    traceable: bool = True
    compiles_itself: bool = field(default=False, kw_only=True)
    uses_recoveries: bool = True
    trains: bool = True
    fine_tuned: bool = field(default=False, kw_only=True)
    one_step: bool = False
    gives_quantiles: bool = False
    calibrated: bool = False
    trained_until_h: Callable[[Record], float] = field(default=lambda _: -np.inf, kw_only=True)
    levels: Levels | None = None
    gives_life: bool = field(default=False, kw_only=True)
    attention: Callable[[State, History], Array] | None = field(default=None, kw_only=True)
    label: str = ""
    sizes: Mapping[str, Any] = field(default_factory=dict)
    factory: Callable[..., Forecaster] | None = field(default=None, repr=False)

    @property
    def needs_jit(self) -> bool:
        return self.traceable and not self.compiles_itself

    def resized(self, values: Mapping[str, Any]) -> Forecaster:
        """The same model, with whichever of its sizes are among `values`."""
        sizes = {name: values.get(name, size) for name, size in self.sizes.items()}
        return self.factory(**sizes) if self.factory and sizes != self.sizes else self

    def is_static(self, name: str, value: Any) -> bool:
        """Integers and choices may shape a network, so they reach `fit` as they are, untraced."""
        side = self.space.get(name)
        is_discrete = side.is_discrete if side else isinstance(self.defaults.get(name), int)
        is_size = name in self.sizes and not (name in self.space and name in self.defaults)
        return is_discrete or is_size or isinstance(value, str)

    def check(self, names: Iterable[str], inputs: Sequence[str] = (), others: bool = False) -> None:
        """Refuses a hyperparameter, a sensor or earlier stacks that the model would not read."""
        if others and not self.trains:
            raise UserError(
                "The model does not train, so it would ignore the other stacks. Fine-tune it on "
                "them, or choose a model that trains, such as transformer."
            )
        if len(inputs) and self.uses_sensors is False:
            raise UserError(
                f"The model reads no sensors, so it would ignore {', '.join(inputs)}. Leave "
                "`inputs` out, or choose a model that reads them, such as lstm."
            )
        known = list({**self.defaults, **self.space})
        for name in names:
            if name not in known and not (name == "effort" and self.stoppable):
                raise UserError(
                    f"The model has no hyperparameter {name!r}.{suggestion(name, known)} Its "
                    f"`defaults` list: {', '.join(known) or 'none'}. A size goes to `build`."
                )

    def rows(self, predicted: Any, steps: int) -> Any:
        """What `predict` gave, as [paths or quantiles, steps]. Any other shape is refused."""
        rows = predicted if hasattr(predicted, "shape") else np.asarray(predicted)
        rows = rows[None] if rows.ndim == 1 else rows
        count = len(QUANTILES) if self.gives_quantiles else "paths"
        if rows.shape[1:] != (steps,) or (self.gives_quantiles and len(rows) not in (1, count)):
            shape = list(np.shape(predicted))
            raise UserError(f"predict must give [{count}, {steps}], but gave {shape}.")
        return rows

    def summarise(self, rows: Any) -> tuple[Any, Any]:
        """The median of NumPy or JAX `rows`, and QUANTILES as offsets from it, or None."""
        from fcjax.blocks.kernels import path_quantiles  # it imports JAX

        xp = rows.__array_namespace__()
        if len(rows) >= (2 if self.gives_quantiles else MIN_PATHS):
            are_quantiles = self.gives_quantiles
            bands = xp.sort(rows, axis=0) if are_quantiles else path_quantiles(rows, QUANTILES)
            return bands[MEDIAN], bands - bands[MEDIAN]
        return rows[0] if len(rows) == 1 else xp.median(rows, axis=0), None
