"""The swarms by name. A new one takes one line."""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeAlias

from fcjax.errors import UserError
from fcjax.swarms.ants import aco, ensaco
from fcjax.swarms.particles import pso
from fcjax.swarms.protocol import Swarm
from fcjax.swarms.uniform import random_search

# A swarm's name; a function like `pso`, of (size, dimensions, generations); or a Swarm.
Method: TypeAlias = str | Callable[..., Swarm] | Swarm

SWARMS: dict[str, Callable[..., Swarm]] = {
    "ensaco": ensaco,
    "aco": aco,
    "pso": pso,
    "random": random_search,
}


def _factory(method: str | Callable[..., Swarm]) -> Callable[..., Swarm]:
    if isinstance(method, str) and method not in SWARMS:
        raise UserError(f"search.method is one of {', '.join(SWARMS)}; not {method!r}.")
    return SWARMS[method] if isinstance(method, str) else method


def constants_of(method: Method) -> list[str]:
    """The names of a swarm's constants."""
    if isinstance(method, Swarm):
        return []
    return list(inspect.signature(_factory(method)).parameters)[3:]


def make_swarm(
    method: Method, sizes: tuple[int, int, int], constants: Mapping[str, float]
) -> Swarm:
    """The swarm for `sizes`, which are those of its population, its cube and its generations."""
    known = constants_of(method)
    for name in constants.keys() - known:
        raise UserError(
            f"The {getattr(method, '__name__', method)} search has no constant {name}. It has: "
            f"{', '.join(known) or 'none'}."
        )
    return method if isinstance(method, Swarm) else _factory(method)(*sizes, **constants)
