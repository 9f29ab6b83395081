"""One search: a swarm, a space, and every candidate tried so far."""

import functools
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from fcjax.errors import UserError
from fcjax.runtime.compiling import stage
from fcjax.swarms.protocol import Swarm
from fcjax.swarms.registry import Method, make_swarm
from fcjax.swarms.space import Dimension, as_python, decode, sides_of

# A frugal search first trains a candidate for this share of its steps.
PROBE_EFFORT = 0.1
# It goes on unless it then trails every one of this many best candidates at the same point.
LEADERS = 5
# A frugal search rounds positions to this many parts of a range: a smaller move is not retrained.
GRID = 128
# A candidate's neighbours are this share of those that were trained in full, up to so many.
NEIGHBOURS, MOST_NEIGHBOURS = 1 / 8, 256


class Request(NamedTuple):
    """Candidates to train, each for `effort` of its steps. The answer is their losses."""

    values: dict[str, np.ndarray]
    effort: float


Generation = Generator[Request, np.ndarray, None]


def answer(generation: Generation, losses: np.ndarray) -> Request | None:
    """Hands a generation its losses. Gives its next request, or None once it is over."""
    try:
        return generation.send(losses)
    except StopIteration:
        return None


@functools.lru_cache(maxsize=32)
def _compiled(method: Method, sizes: tuple, double: bool, /, **constants: float) -> Swarm:
    precision = functools.partial(jax.enable_x64, double or jax.config.values["jax_enable_x64"])
    with precision():
        swarm = make_swarm(method, sizes, constants)

    def on_host(function: Callable) -> Callable:
        staged = stage(function)

        def call(*arguments: Any) -> Any:
            with precision():
                return jax.device_get(staged(*arguments))

        return call

    def key(seed: Any, generation: Any) -> jax.Array:
        # From the generation alone, so that a resumed search draws the same numbers.
        return jax.random.fold_in(jax.random.key(seed), generation + 1000)

    return Swarm(
        init=on_host(lambda seed: swarm.init(key(seed, -1))),
        ask=on_host(lambda seed, state: swarm.ask(key(seed, state["generation"]), state)),
        tell=on_host(swarm.tell),
    )


@dataclass(eq=False)
class Search:
    """A search for any objective. `run` it, and read `best`, `table()` and `curve()`.

    Attributes:
        space: A Dimension for each name.
        method: One of SWARMS by name, a function such as `pso`, or a Swarm.
        size: Candidates in each generation.
        generations: How many there are. Raise it and `run` again, to go on.
        seed: The source of the swarm's random numbers.
        frugal: Rounds positions to 1/128 of each range, and evaluates none twice. A space with
            integers or choices never has one configuration evaluated twice.
        prune: Stops hopeless candidates early; the model must be stoppable.
        constants: Changes to the swarm's own, such as `{"beta": 0.5}`.
        steady: Takes as `best` the candidate whose neighbours did best too. Where training is
            chaotic, the least loss is luck that the next fit will not have.
        double: Whether positions and losses are in double precision.
        callback: Is called after each generation, with its number and its candidates' losses.
        state: A tree of NumPy arrays, and all that a checkpoint needs to hold.
    """

    space: Mapping[str, Dimension]
    method: Method = "ensaco"
    size: int = 20
    generations: int = 50
    seed: int = 0
    frugal: bool = False
    prune: bool = False
    constants: Mapping[str, float] = field(default_factory=dict)
    steady: bool = False
    double: bool = True
    callback: Callable[[int, np.ndarray], Any] | None = None
    state: dict[str, Any] = field(init=False)
    resumed_from: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.state = self._first_state()

    def _first_state(self) -> dict[str, Any]:
        sides, table = len(sides_of(self.space)), (self.generations, self.size)
        sizes, floats = (self.size, sides, self.generations), float if self.double else np.float32
        self._swarm = _compiled(self.method, sizes, self.double, **self.constants)
        return {
            "swarm": self._swarm.init(np.uint32(self.seed)),
            "positions": np.zeros((*table, sides), floats),
            "losses": np.full(table, np.inf, floats),
            "probes": np.full(table, np.inf, floats),
            "pruned": np.zeros(table, bool),
            "reused": np.zeros(table, bool),
            "seconds": np.zeros(()),
        }

    @property
    def done(self) -> int:
        """Generations finished."""
        return int(self.state["swarm"]["generation"])

    def resume(self, state: dict[str, Any]) -> None:
        """Goes on from the state of this search, or of the same with fewer generations."""

        def padded(stored: Any, empty: Any) -> np.ndarray:
            if not np.ndim(stored):
                return np.array(stored)
            return np.concatenate([stored, empty[len(stored) :]])

        self.state = jax.tree.map(padded, state, self._first_state())
        self.resumed_from = self.done

    def _so_far(self, name: str) -> np.ndarray:
        rows = self.state[name][: self.done]
        return rows.reshape(self.done * self.size, *rows.shape[2:])

    def _train(self, positions: np.ndarray, effort: float) -> Generator[Request, Any, np.ndarray]:
        if not len(positions):
            return np.empty(0, np.float32)
        losses = yield Request(decode(self.space, positions.astype(float)), effort)
        if np.shape(losses) != (len(positions),):
            raise UserError(
                f"{len(positions)} candidates need a loss each, not {np.shape(losses)}."
            )
        return np.where(np.isfinite(losses), losses, np.inf)

    def _in_full(self) -> np.ndarray:
        """Which of the candidates so far were trained for all of their steps."""
        return ~self._so_far("pruned") & ~self._so_far("reused")

    def _hopeless(self, probes: np.ndarray) -> np.ndarray:
        """Which losses after a short training are worse than every leader's was at that point."""
        losses = self._so_far("losses")
        finished = np.isfinite(losses) & self._in_full()
        if finished.sum() < LEADERS:
            return np.zeros(len(probes), bool)
        leaders = np.argsort(losses[finished], kind="stable")[:LEADERS]
        # Never one that is ahead of the best: a stopped candidate cannot then be the winner.
        return probes > max(self._so_far("probes")[finished][leaders].max(), losses.min())

    def generation(self) -> Generation:
        """Runs one generation, yielding whenever it needs candidates trained."""
        if len(self.state["losses"]) < self.generations:
            self.resume(self.state)
        state, row, sides = self.state, self.done, sides_of(self.space)
        proposed = self._swarm.ask(np.uint32(self.seed), state["swarm"])
        if proposed.shape != (needed := (self.size, len(sides))):
            raise UserError(f"The Swarm gives positions of shape {proposed.shape}, not {needed}.")
        rounded = [self.frugal and not side.is_discrete for side in sides]
        positions = np.where(rounded, np.round(proposed * GRID) / GRID, proposed)
        here = np.arange(self.size) + row * self.size
        first_seen = here
        if self.frugal or any(side.is_discrete for side in sides):
            units = np.concatenate([self._so_far("positions"), positions], dtype=float).T
            tried = np.transpose([side.place(x) for side, x in zip(sides, units, strict=True)])
            _, first, same = np.unique(tried, axis=0, return_index=True, return_inverse=True)
            first_seen = first[same.ravel()][here]
        new = np.flatnonzero(first_seen == here)

        state["positions"][row], state["reused"][row] = positions, first_seen != here
        if self.prune:
            probes = yield from self._train(positions[new], PROBE_EFFORT)
            state["losses"][row, new] = state["probes"][row, new] = probes
            state["pruned"][row, new] = self._hopeless(probes)
            new = new[~state["pruned"][row, new]]
        state["losses"][row, new] = yield from self._train(positions[new], 1.0)
        for name in ("losses", "probes", "pruned"):
            state[name][row] = state[name].ravel()[first_seen]
        state["swarm"] = self._swarm.tell(state["swarm"], positions, state["losses"][row])
        if self.callback:
            self.callback(self.done, state["losses"][row].copy())

    def run(self, losses: Callable[[Request], Any]) -> None:
        """Runs to the end on any objective, JAX or not: `losses` gives one for each candidate."""
        while self.done < self.generations:
            generation = self.generation()
            request = next(generation, None)
            while request is not None:
                request = answer(generation, np.asarray(losses(request), float))

    def _chosen(self) -> tuple[np.ndarray, float]:
        """The best position and its loss; if `steady`, among those whose neighbours did best."""
        positions, losses = (self._so_far(n)[self._in_full()] for n in ("positions", "losses"))
        count = min(int(NEIGHBOURS * len(losses)), MOST_NEIGHBOURS)
        if self.steady and count > 1:
            from scipy.spatial import KDTree  # slow to import, and most runs have no search

            # Another choice is no neighbour, however near it lies in the cube.
            sides = zip(sides_of(self.space), positions.T, strict=True)
            points = np.transpose([side.place(x) if side.options else x for side, x in sides])
            around = losses[KDTree(points).query(points, count)[1]].mean(axis=1)
            if np.isfinite(around.min()):
                near_best = np.flatnonzero(around <= np.sort(around)[count // 4])
                chosen = near_best[losses[near_best].argmin()]
                return positions[chosen], float(losses[chosen])
        return self.state["swarm"]["best_position"], float(self.state["swarm"]["best_loss"])

    @property
    def best_loss(self) -> float:
        return self._chosen()[1]

    @property
    def best(self) -> dict[str, Any] | None:
        """The best candidate's values, or None if every one failed."""
        position, loss = self._chosen()
        values = decode(self.space, position.astype(float))
        return {name: as_python(value) for name, value in values.items()} if loss < np.inf else None

    def curve(self) -> np.ndarray:
        """The best loss after each generation."""
        return np.minimum.accumulate(self.state["losses"][: self.done].min(axis=1, initial=np.inf))

    def table(self) -> pd.DataFrame:
        """One row per candidate. A pruned one's loss is that of its short training."""
        values = decode(self.space, self._so_far("positions").astype(float))
        own = ("generation", "loss", "pruned", "reused")
        values = {f"{name}_value" if name in own else name: rows for name, rows in values.items()}
        return pd.DataFrame(
            {
                "generation": np.repeat(np.arange(1, self.done + 1), self.size),
                **{name: list(rows) if rows.ndim > 1 else rows for name, rows in values.items()},
                "loss": self._so_far("losses").astype(float),
                "pruned": self._so_far("pruned"),
                "reused": self._so_far("reused"),
            }
        )
