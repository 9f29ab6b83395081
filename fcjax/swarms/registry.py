"""The swarms by name. A new one takes one line."""

import inspect
from collections.abc import Callable

from fcjax.errors import UserError
from fcjax.swarms.ants import aco, ensaco
from fcjax.swarms.particles import pso
from fcjax.swarms.protocol import Swarm
from fcjax.swarms.uniform import random_search

SWARMS: dict[str, Callable[..., Swarm]] = {
    "ensaco": ensaco,
    "aco": aco,
    "pso": pso,
    "random": random_search,
}


def constants_of(method: str) -> list[str]:
    """The names of a swarm's constants."""
    if method not in SWARMS:
        raise UserError(f"search.method is one of {', '.join(SWARMS)}; not {method!r}.")
    return list(inspect.signature(SWARMS[method]).parameters)[3:]
