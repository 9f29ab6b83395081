"""A race with Optuna where tuning matters: six dimensions, for a network trained on many cells.

The network reads a cell's recent loss of capacity and its age, and gives the loss to come. Of the
first half of the cells, three in four train it and the rest score it. The other half tests it.
"""

import contextlib
import time
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.processes import in_processes, optuna_trace

ANTS, GENERATIONS = 20, 400
SECONDS, STEPS, BATCH, DRAWS = 120.0, 500, 64, 61
# Each one's two ends, and whether it is logarithmic.
SIDES = {
    "learning_rate": (1e-4, 0.1, True),
    "weight_decay": (1e-3, 10.0, True),
    "dropout": (0.0, 0.6, False),
    "noise": (1e-3, 1.0, True),
    "width": (4, 64, False),
    "window": (2, 32, False),
}
WIDEST, LONGEST = SIDES["width"][1], SIDES["window"][1]
STRIDE, LEADS = 6, np.arange(30, 301, 30)  # in rows
# Both frameworks must give this candidate one loss. At high learning rates rounding grows too fast.
CALM = dict(zip(SIDES, (3e-4, 1.0, 0.2, 0.1, 24, 12), strict=True))
AGREEMENT = 1e-3


def _examples(cells: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The age and the changes since earlier rows, nearest first; and the changes to come."""
    inputs, targets, back = [], [], STRIDE * np.arange(1, LONGEST + 1)
    for values in cells:
        now = np.arange(back[-1], len(values) - LEADS[-1], 20)[:, None]
        inputs.append(np.hstack([now / 1000, values[now - back] - values[now]]))
        targets.append(values[now + LEADS] - values[now])
    return np.vstack(inputs), np.vstack(targets)


def work_of(path: str, seed: int) -> dict:
    """The data, first weights and random draws that both sides use."""
    cells = [rows.to_numpy() for _, rows in pd.read_csv(path).groupby("unit")["Capacity (Ah)"]]
    own, rng = cells[::2], np.random.default_rng(seed)
    parts = [cell for at, cell in enumerate(own) if at % 4], own[::4], cells[1::2]
    examples = list(map(_examples, parts))
    spread, unit = examples[0][0].std(axis=0), float(examples[0][1].std())
    training, validation, test = (
        (np.float32(x / spread), np.float32(y / unit)) for x, y in examples
    )
    shapes = (LONGEST + 1, WIDEST), (WIDEST, WIDEST), (WIDEST, len(LEADS))
    return {
        "inputs": training[0],
        "targets": training[1],
        "validation": validation,
        "test": test,
        "unit": 1e3 * unit,  # mAh
        "layers": [rng.standard_normal(shape, np.float32) for shape in shapes],
        "batches": rng.integers(len(training[0]), size=(STEPS, BATCH)),
        "uniform": rng.random((DRAWS, BATCH, WIDEST), np.float32),
        "normal": rng.standard_normal((DRAWS, BATCH, LONGEST + 1), np.float32),
        "sides": SIDES,
    }


def _population(work: dict, capacity: int, scored_on: str) -> Any:
    """Gives the errors of candidates. A size masks the largest network, so it compiles once."""
    import jax.numpy as jnp
    import optax
    from jax.nn import relu

    import fcjax
    from fcjax.forecast.training import train

    def score(values: dict, shared: dict) -> Any:
        width, window, rate = values["width"], values["window"], values["dropout"]
        units, read = jnp.arange(WIDEST) < width, jnp.arange(LONGEST + 1) <= window
        # A unit whose weights start at zero passes nothing on and gets no gradient.
        first, second, last = shared["layers"]
        layers = [
            first * read[:, None] * units / (window + 1) ** 0.5,
            second * units[:, None] * units / width**0.5,
            last * units[:, None] / width**0.5,
        ]

        def error(layers: list, rows: Any, measured: Any, keep: Any) -> Any:
            hidden = relu(relu((rows * read) @ layers[0]) @ layers[1]) * keep
            return jnp.abs(hidden @ layers[2] - measured).mean()

        def loss(layers: list, draw: tuple) -> Any:
            batch, at = draw
            rows = shared["inputs"][batch] + values["noise"] * shared["normal"][at]
            keep = (shared["uniform"][at] >= rate) / (1 - rate)
            return error(layers, rows, shared["targets"][batch], keep)

        def schedule(step: Any) -> Any:
            return values["learning_rate"] * (1 - step / STEPS)

        optimiser = optax.adamw(schedule, weight_decay=values["weight_decay"])
        draws = shared["batches"], jnp.arange(STEPS) % DRAWS
        trained = train(loss, layers, draws, optimiser, values["effort"]).parameters
        return error(trained, *shared[scored_on], 1.0) * shared["unit"]

    population = fcjax.PopulationMap(score, capacity, 2**20)
    shared = {name: part for name, part in work.items() if name != "sides"}

    def errors(values: dict | list[dict], effort: float = 1.0) -> np.ndarray:
        columns = pd.DataFrame(values).assign(effort=effort).astype("float32")
        return population({name: column.to_numpy() for name, column in columns.items()}, shared)

    return errors


def search_trace(work: dict, seconds: float, seed: int) -> list[tuple[float, float, dict]]:
    """(seconds, best loss, values) after each generation of a frugal ENSACO, compiling too."""
    import fcjax

    fcjax.use_all_cores()
    errors, trace = _population(work, ANTS, "validation"), []
    space = {
        name: fcjax.Dimension(
            low, high, "integer" if isinstance(low, int) else "log" if log else "linear"
        )
        for name, (low, high, log) in SIDES.items()
    }

    def note(*_: Any) -> None:
        if (took := time.perf_counter() - began) > seconds:
            raise TimeoutError
        trace.append((took, search.best_loss, search.best))

    began = time.perf_counter()
    search = fcjax.Search(space, "ensaco", ANTS, GENERATIONS, seed, True, True, callback=note)
    with contextlib.suppress(TimeoutError):
        search.run(lambda request: errors(*request))
    return trace


def scores(work: dict, candidates: list[dict], scored_on: str) -> np.ndarray:
    return _population(work, len(candidates), scored_on)(candidates)


def peer_score(work: dict, candidate: dict) -> float:
    from benchmarks.pytorch import masked_network_trainer

    return next(masked_network_trainer(work)(candidate, STEPS))[1]


def race(path: str, seed: int, seconds: float = SECONDS) -> dict[str, float]:
    """Each side's seconds to the worse of their final losses, and its errors in mAh."""
    work = work_of(path, seed)
    [[calm]] = in_processes("fleet_tuning.scores", [(work, [CALM], "validation")])
    [theirs] = in_processes("fleet_tuning.peer_score", [(work, CALM)])
    if not (difference := abs(theirs / calm - 1)) < AGREEMENT:
        raise SystemExit(f"fleet-tuning: PyTorch's loss differs from ours by {difference:.1e}.")
    [ours] = in_processes("fleet_tuning.search_trace", [(work, seconds, seed)])
    traces = {"fcjax": ours, "peer": optuna_trace("network", work, seconds, seed)}
    bests = [min(trace, key=lambda point: point[1]) for trace in traces.values()]
    [tested] = in_processes("fleet_tuning.scores", [(work, [best[2] for best in bests], "test")])
    row, goal = {"loss_difference": float(difference)}, max(best[1] for best in bests)
    for (side, trace), best, error in zip(traces.items(), bests, tested, strict=True):
        row[f"{side}_s"] = next(took for took, loss, _ in trace if loss <= goal)
        row |= {f"{side}_loss": best[1], f"{side}_test_error": float(error)}
    return row
