"""A linen or an nnx module as the same two pure functions."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array

from fcjax.errors import UserError

Values = Mapping[str, Any]


class Network(NamedTuple):
    init: Callable[[Array, Array, Values], Any]  # (key, inputs, traced values) gives parameters
    # (parameters, inputs, traced values, key) gives outputs. The key is None outside training.
    apply: Callable[[Any, Array, Values, Array | None], Array]
    traced: Values  # the names of those values, with their defaults


def _refuse_statistics(names: list[str]) -> None:
    if names:
        raise UserError(
            f"The module keeps {names[0]} beside its parameters, and the trainer updates only "
            "those. Use LayerNorm in place of BatchNorm."
        )


def network_of(module: Any, sizes: Values, traced: Values) -> Network:
    """The module with `sizes` as its fields or keywords.

    It is told of training by any keyword that it has: `train`, `training`, `deterministic`, `key`.
    """
    taken = inspect.signature(module.__call__).parameters

    def keywords(values: Values, key: Array | None) -> dict[str, Any]:
        trains = key is not None
        mode = {"train": trains, "training": trains, "deterministic": not trains, "key": key}
        offered = {**sizes, **{name: values[name] for name in traced}, **mode}
        return {name: value for name, value in offered.items() if name in taken}

    if isinstance(module, nn.Module):

        def with_fields(values: Values) -> Any:
            offered = {**sizes, **{name: values[name] for name in traced}}
            return module.clone(**{k: v for k, v in offered.items() if k in vars(module)})

        def init(key: Array, inputs: Array, values: Values) -> Any:
            rngs = {"params": key, "dropout": key}
            variables = with_fields(values).init(rngs, inputs, **keywords(values, None))
            _refuse_statistics([name for name in variables if name != "params"])
            return variables

        def apply(parameters: Any, inputs: Array, values: Values, key: Array | None) -> Array:
            rngs = {} if key is None else {"dropout": key}
            return with_fields(values).apply(parameters, inputs, rngs=rngs, **keywords(values, key))

        return Network(init, apply, traced)

    from flax import nnx  # slow to import

    if not isinstance(module, nnx.Module):
        raise UserError(f"from_module takes an instance of a linen or an nnx module, not {module}.")
    parts: Any = nnx.split(module, nnx.Param, nnx.BatchStat, nnx.RngKey, ...)
    graph, weights, statistics, seeds, rest = parts
    _refuse_statistics(["batch statistics"] if jax.tree.leaves(statistics) else [])
    leaves, structure = jax.tree.flatten(weights)  # a list, which a saved model can hold

    def apply_nnx(parameters: Any, inputs: Array, values: Values, key: Array | None) -> Array:
        keys = seeds
        if key is not None:
            keys = jax.tree.map(lambda own: jax.random.fold_in(key, jax.random.bits(own)), seeds)
        merged = nnx.merge(graph, jax.tree.unflatten(structure, parameters), keys, rest, copy=True)
        (merged.eval if key is None else merged.train)()
        return merged(inputs, **keywords(values, key))

    return Network(lambda *_: leaves, apply_nnx, traced)
