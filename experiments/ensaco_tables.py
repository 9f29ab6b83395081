"""The ENSACO paper's experiments, on stack power one step ahead.

    python experiments/ensaco_tables.py --data DIR

The untuned LSTM, PSO, ACO, ENSACO and random search, at 20 to 80 % training data and equal
evaluations; then the 80 % model of the first stack applied to the second. Each runs leak-free,
and under the paper's protocol, which smooths the whole record first and so leaks its future.
"""

import dataclasses
from pathlib import Path

import pandas as pd
from common import median_and_range, output_folder, parser_for, stacks

import fcjax

METHODS = ("none", "pso", "aco", "ensaco", "random")
PROTOCOLS = ("leak-free", "paper")


def under_protocol(record: fcjax.Record, protocol: str) -> fcjax.Record:
    if protocol == "leak-free":
        return record
    sensors = {name: fcjax.smooth(column, 11, 2) for name, column in record.sensors.items()}
    return dataclasses.replace(record, values=fcjax.smooth(record.values, 11, 2), sensors=sensors)


def errors_table(table: pd.DataFrame) -> pd.DataFrame:
    keys = ["record", "forecast.train_fraction", "method"]
    cells = table.groupby(keys)["rmse"].agg(median_and_range, 3)
    return cells.unstack()[table["method"].unique()]


def gains_table(table: pd.DataFrame) -> pd.DataFrame:
    """The paper's headline: ENSACO's mean gain in percent over the other methods."""
    keys = ["record", "forecast.train_fraction", "method"]
    medians = table.groupby(keys)["rmse"].median().unstack()
    gains = (100 * (1 - medians.rdiv(medians["ensaco"], axis=0))).groupby("record").mean()
    gains["mean of the paper's three"] = gains[["untuned", "pso", "aco"]].mean(axis=1)
    return gains.drop(columns="ensaco").round(2)


def convergence_table(table: pd.DataFrame, curves: pd.DataFrame, shown: list[int]) -> pd.DataFrame:
    """The best validation loss, in percent above the best that any method found for that seed."""
    curves = curves.join(table, on="case")
    problem = ["record", "forecast.train_fraction", "seed"]
    curves["excess"] = 100 * (curves["loss"] / curves.groupby(problem)["loss"].transform("min") - 1)
    groups = curves[curves["generation"].isin(shown)].groupby(["record", "method", "generation"])
    return groups.agg(
        loss=("loss", "median"), excess=("excess", lambda x: median_and_range(x, 2))
    ).unstack()


def transfer_table(table: pd.DataFrame, pair: list, settings: dict, folder: Path) -> pd.DataFrame:
    (first, first_plan), (second, second_plan) = pair
    chosen = table[(table["method"] == "ensaco") & (table["forecast.train_fraction"] == 0.8)]
    rows = []
    for _, case in chosen.iterrows():
        best = {f"model.{name}": case[f"best.{name}"] for name in ("learning_rate", "dropout")}
        trained = fcjax.run(
            under_protocol(first, case["record"]),
            "lstm",
            {**settings, **best, "seed": case["seed"], "data.recoveries": first_plan},
            under=folder,
        )
        applied = fcjax.run(
            under_protocol(second, case["record"]),
            "apply",
            {
                "model.path": trained.workdir,
                "forecast.origin_h": 48,
                "data.recoveries": second_plan,
            },
        ).summary
        scores = {name: applied["scores"][name] for name in ("rmse", "mape_percent")}
        rows.append({"protocol": case["record"], **scores, "held": applied["baseline"]["rmse"]})
    return pd.DataFrame(rows).groupby("protocol").agg(lambda x: median_and_range(x, 4))


def main() -> None:
    arguments = parser_for("ensaco_tables", __doc__).parse_args()
    fcjax.use_all_cores()
    records, folder = stacks(arguments, "power"), output_folder(arguments)
    first, plan = next(iter(records.values()))
    ants, generations, seeds = (20, 50, 10) if arguments.full else (10, 50, 3)
    fractions, model = [0.2, 0.4, 0.6, 0.8], {}
    if arguments.quick:
        ants, generations, seeds, fractions, model = 2, 2, 1, [0.8], {"model.steps": 10}
    settings = {
        **model,
        "data.recoveries": plan,
        "forecast.horizon_h": 1,
        "search.ants": ants,
        "search.generations": generations,
        "search.frugal": False,
        "sweep.optimisers": METHODS,
        "sweep.seeds": range(seeds),
        "sweep.vary": {"forecast.train_fraction": fractions},
    }
    protocols = {protocol: under_protocol(first, protocol) for protocol in PROTOCOLS}
    sweep = fcjax.run(protocols, "sweep", settings, under=folder).outcome
    table = sweep.table[sweep.table["model.name"] != "drift"].copy()
    table["method"] = table["search.method"].replace("none", "untuned").fillna("last value")

    print(f"Records: {', '.join(records)}. Median (range) over {seeds} seeds.")
    results = {
        "test RMSE in W": errors_table(table),
        "gain of ENSACO in percent": gains_table(table),
        "best loss by generation": convergence_table(
            table, sweep.convergence, [10, 25, generations]
        ),
        "applied to the second record": transfer_table(
            table, list(records.values()), model, folder
        ),
    }
    for title, result in results.items():
        result.to_csv(folder / f"{title.replace(' ', '_')}.csv")
        print(f"\n{title}\n{result.to_string()}")


if __name__ == "__main__":
    main()
