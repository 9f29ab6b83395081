"""One forecaster out of several."""

from collections.abc import Mapping
from typing import Any

from fcjax.errors import UserError
from fcjax.forecast.fit import compiled
from fcjax.models.protocol import Forecaster, Hyperparameters, Levels, State
from fcjax.preparation import History


def blend(
    models: Mapping[str, Forecaster], weights: Mapping[str, float] | None = None
) -> Forecaster:
    """The weighted mean of the models' medians, with the mean spread of those that give one.

    Args:
        models: The members, by name. A member's hyperparameter becomes `name.hyperparameter`.
        weights: One for each member, of any positive sum. They are equal by default.

    Returns:
        A Forecaster, whose underlying level is that of the first member that has one.

    >>> from fcjax import build
    >>> list(blend({"a": build("lstm"), "b": build("drift")}).defaults)
    ['a.learning_rate', 'a.dropout']
    """
    shares = weights or dict.fromkeys(models, 1.0)
    if not models or shares.keys() != models.keys() or min(shares.values()) <= 0:
        raise UserError(f"A blend needs a positive weight for each of its models: {list(models)}.")

    def prefixed(part: str) -> dict[str, Any]:
        parts = {name: getattr(model, part) for name, model in models.items()}
        return {f"{name}.{key}": value for name in parts for key, value in parts[name].items()}

    def fit(key: Any, chosen: Hyperparameters, history: History) -> State:
        def own(prefix: str) -> Hyperparameters:
            return {k.removeprefix(prefix): v for k, v in chosen.items() if k.startswith(prefix)}

        return {name: model.fit(key, own(f"{name}."), history) for name, model in models.items()}

    def mean(parts: dict[str, Any]) -> Any:
        return sum(shares[name] * parts[name] for name in parts) / sum(shares[k] for k in parts)

    def predict(key: Any, state: State, history: History, future: Any) -> Any:
        points, spreads = dict[str, Any](), dict[str, Any]()
        for name, model in models.items():
            own = compiled(model.predict, model.traceable)
            rows = model.rows(own(key, state[name], history, future), len(future))
            points[name], offsets = model.summarise(rows)
            spreads |= {} if offsets is None else {name: offsets}
        return mean(points) + (mean(spreads) if spreads else 0.0)

    deep = next((name for name, model in models.items() if model.levels), None)
    levels = models[deep].levels if deep else None
    if deep and levels:  # compiled here, since another member may not be traceable
        levels = Levels(*(compiled(function, models[deep].traceable) for function in levels))
    return Forecaster(
        fit,
        predict,
        prefixed("defaults"),
        prefixed("space"),
        uses_sensors=any(model.uses_sensors for model in models.values()),
        traceable=all(model.traceable for model in models.values()),
        trains=any(model.trains for model in models.values()),
        gives_quantiles=True,
        gives_life=any(model.gives_life for model in models.values()),
        levels=levels
        and levels._replace(begin=lambda k, s, *rest: levels.begin(k, s[deep], *rest)),
    )
