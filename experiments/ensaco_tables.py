"""The ENSACO paper's experiments, with its own network, on stack power one step ahead.

    python experiments/ensaco_tables.py --data DIR

The untuned LSTM, PSO, ACO, ENSACO and random search, at 20 to 80 % training data and equal
evaluations; then the 80 % model of the first stack applied to the second. Each runs leak-free,
and under the paper's protocol, which smooths the whole record first and so leaks its future.
The fitness is the paper's: the plain RMSE on one slice.

For each seed of the weights, the network is trained on a grid of learning rates and dropouts.
Each search is then replayed many times on that grid, interpolated. `--full` has a finer grid and
more seeds. It also draws the paper's Figures 5 and 6, and gives its Tables 2 and 3.
"""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import jax
import loss_grid
import numpy as np
import pandas as pd
from common import (
    geometric_interval,
    median_and_range,
    output_folder,
    parser_for,
    stacks,
    store_for,
)
from jax.scipy.ndimage import map_coordinates
from loss_grid import Grid, Split, splits, under_protocol
from matplotlib.figure import Figure

import fcjax
import fcjax.runtime.devices

METHODS, PROTOCOLS = ("pso", "aco", "ensaco", "random"), ("paper", "leak-free")
GENERATIONS, REPLAYS, ANTS = 50, 100, (5, 20)
CASE = ["protocol", "share"]
UNIT_SQUARE = dict.fromkeys("xy", fcjax.Dimension(0, 1))


@functools.partial(jax.jit, static_argnums=(2, 3))
def replay(key: jax.Array, losses: jax.Array, method: str, ants: int) -> tuple:
    """Where each search ends, and its best loss by generation."""

    def loss(at: dict) -> jax.Array:
        places = [at[axis] * (size - 1) for axis, size in zip("xy", losses.shape, strict=True)]
        return map_coordinates(losses, places, order=1, mode="nearest")

    def search(key: jax.Array) -> tuple:
        found = fcjax.minimise(key, loss, UNIT_SQUARE, fcjax.SWARMS[method], ants, GENERATIONS)
        return jax.numpy.stack([found.values[axis] for axis in "xy"]), found.curve

    return jax.vmap(search)(jax.random.split(key, REPLAYS))


def searched(validation: Grid, test: Grid, searches: list[tuple[str, int]]) -> Iterator[dict]:
    """A row for each method, with its means over the replays and the first replay's choice."""
    split, seed, losses = test.split, test.seed, validation.fill()
    held = np.append(np.nan, split.record.values[:-1])
    yield {"method": "last value", "rmse": split.rmse(held)}
    untuned = split.model.defaults
    yield {"method": "untuned", "rmse": split.rmse(split.forecasts(seed, untuned)), **untuned}
    for method, ants in searches:
        ends, curves = jax.device_get(replay(jax.random.key(seed), losses, method, ants))
        sides = zip(split.model.space.items(), ends[0], strict=True)
        yield {
            "method": method,
            "ants": ants,
            "rmse": test.at(ends).mean(),
            "curve": curves.mean(axis=0),
            **{
                f"excess at {g}": 100 * (curves[:, g - 1].mean() / losses.min() - 1)
                for g in (25, 50)
            },
            **{name: side.decode(float(unit)) for (name, side), unit in sides},
        }


def gains_table(table: pd.DataFrame) -> pd.DataFrame:
    """ENSACO's RMSE over each other's: a geometric mean over shares, with seeds as the sample."""
    errors = table.pivot(index=[*CASE, "seed"], columns="method", values="rmse")
    logs = np.log(errors.rdiv(errors["ensaco"], axis=0)).drop(columns="ensaco")
    by_seed = logs.groupby(["protocol", "seed"]).mean()
    cells = by_seed.groupby("protocol").agg(lambda column: geometric_interval(column, 3))
    gains = 100 * (1 - np.exp(logs.filter(["untuned", "pso", "aco"]))).mean(axis=1)
    return cells.assign(**{"the paper's mean gain, %": gains.groupby("protocol").mean().round(1)})


def by_case(table: pd.DataFrame, name: str, digits: int) -> pd.DataFrame:
    table = table.dropna(subset=name)
    cells = table.groupby([*CASE, "method"])[name].agg(median_and_range, digits)
    return cells.unstack()[table["method"].unique()]


def chosen_in(case: pd.Series, split: Split) -> dict:
    return {name: case[name] for name in split.model.space}


def transfer_table(table: pd.DataFrame, tests: dict, second: fcjax.Record) -> pd.DataFrame:
    rows = []
    for _, case in table.query("method == 'ensaco' and share == 0.8").iterrows():
        split, other = tests[case["protocol"], 0.8], under_protocol(second, case["protocol"])
        forecasts = split.forecasts(case["seed"], chosen_in(case, split), other)[1:]
        scores = {
            "rmse": fcjax.rmse(other.values[1:], forecasts),
            "mape_percent": fcjax.mape_percent(other.values[1:], forecasts),
            "last value's rmse": fcjax.rmse(other.values[1:], other.values[:-1]),
        }
        rows.append({"protocol": case["protocol"], **scores})
    return pd.DataFrame(rows).groupby("protocol").agg(lambda column: median_and_range(column, 3))


def draw(table: pd.DataFrame, tests: dict, stem: Path) -> None:
    forecasts, convergence = (Figure((10, 7), layout="constrained") for _ in range(2))
    panels = (figure.subplots(2, 2).flat for figure in (forecasts, convergence))
    for power, loss, (case, rows) in zip(*panels, table.groupby(CASE), strict=False):
        split, title = tests[case], f"{case[1]:.0%}"
        record = split.record
        power.plot(record.time_h, record.values, color="0.6", lw=1, label="measured")
        for _, row in rows.query("seed == 0 and method not in ('random', 'last value')").iterrows():
            ahead = split.forecasts(0, chosen_in(row, split))[split.rows]
            power.plot(record.time_h[split.rows], ahead, lw=0.5, label=row["method"])
        power.set(title=title, xlabel="Time (h)", ylabel="Power (W)")
        for method, curves in rows.dropna(subset="curve").groupby("method")["curve"]:
            loss.plot(np.arange(GENERATIONS) + 1, np.median(list(curves), axis=0), label=method)
        loss.set(title=title, xlabel="Generation", ylabel="Validation RMSE (W)")
    for number, figure, about in ((5, forecasts, "seed 0"), (6, convergence, "medians over seeds")):
        figure.axes[0].legend()
        figure.suptitle(f"{stem.name}: {about}")
        figure.savefig(f"{stem}, figure {number}.png")


def main() -> None:
    parser = parser_for("ensaco_tables", __doc__)
    parser.add_argument("--seeds", type=int, help="of the weights. Unset: 8, or 20 with --full")
    arguments = parser.parse_args()
    fcjax.runtime.devices.use_compile_cache()
    (name, first), (_, second) = ((n, r) for n, (r, _) in stacks(arguments, "power").items())
    shape, seeds = ((31, 13), 20) if arguments.full else ((13, 5), 8)
    model, methods, colonies = fcjax.build("paper_lstm"), METHODS, ANTS
    cases = list(itertools.product(PROTOCOLS, (0.2, 0.4, 0.6, 0.8)))
    if arguments.quick:
        model, methods, colonies = fcjax.build("paper_lstm", hidden=4, steps=5), ["ensaco"], [5]
        shape, seeds, cases = (2, 2), 2, [("paper", 0.8)]
    folder, seeds = output_folder(arguments), arguments.seeds or seeds
    store = store_for(folder, loss_grid.__file__, first, shape, model.sizes)
    parts, rows = {case: splits(model, first, *case) for case in cases}, []
    for seed, (protocol, share) in itertools.product(range(seeds), cases):
        grids = (
            Grid(split, seed, shape, store / f"{protocol} {share} {seed} {part}.npy")
            for part, split in zip(("validation", "test"), parts[protocol, share], strict=True)
        )
        found = searched(*grids, list(itertools.product(methods, colonies)))
        rows += [{"protocol": protocol, "share": share, "seed": seed, **row} for row in found]
    every, tests = pd.DataFrame(rows), {case: test for case, (_, test) in parts.items()}
    every.drop(columns="curve").to_csv(folder / "scores.csv", index=False)

    print(f"{name}. {seeds} seeds, {REPLAYS} replays each, on {shape[0]} × {shape[1]} nodes.")
    results = {}
    for ants in colonies:
        table = every[every["ants"].fillna(ants) == ants]
        excess = table.dropna(subset="curve").groupby(["protocol", "method"])
        results |= {
            f"test RMSE in W, {ants} ants": by_case(table, "rmse", 3),
            f"ENSACO's RMSE over each other's, {ants} ants": gains_table(table),
            f"validation loss in percent above the least, {ants} ants": excess[
                ["excess at 25", "excess at 50"]
            ]
            .median()
            .round(1),
        }
    results |= {
        "learning rates": by_case(table, "learning_rate", 4),
        "dropout rates": by_case(table, "dropout", 2),
        "applied to the second record": transfer_table(table, tests, second),
    }
    for protocol, own in table.groupby("protocol"):
        draw(own, tests, folder / f"{name}, {protocol}")
    for title, result in results.items():
        result.to_csv(folder / f"{title}.csv")
        print(f"\n{title}\n{result.to_string()}")


if __name__ == "__main__":
    main()
