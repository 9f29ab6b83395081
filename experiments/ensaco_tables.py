"""The ENSACO paper's experiments, on stack power one step ahead.

    python experiments/ensaco_tables.py --data DIR

The untuned LSTM, PSO, ACO, ENSACO and random search, at 20 to 80 % training data and equal
evaluations; then the 80 % model of the first stack applied to the second. Each runs leak-free,
and under the paper's protocol, which smooths the whole record first and so leaks its future.
The fitness is the paper's: the plain RMSE on one slice, with every candidate trained in full.
It also draws the paper's Figures 5 and 6, and gives its Tables 2 and 3.
"""

import dataclasses
from pathlib import Path

import pandas as pd
from common import median_and_range, output_folder, parser_for, stacks
from matplotlib.figure import Figure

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


def chosen_table(table: pd.DataFrame, name: str, digits: int) -> pd.DataFrame:
    tuned = table.dropna(subset=f"best.{name}")
    keys = ["record", "forecast.train_fraction", "method"]
    return tuned.groupby(keys)[f"best.{name}"].agg(median_and_range, digits).unstack()


def draw_convergence(table: pd.DataFrame, curves: pd.DataFrame, path: Path) -> None:
    shares = curves.join(table, on="case", how="inner").groupby("forecast.train_fraction")
    figure = Figure((9, 6), layout="constrained")
    for axes, (share, rows) in zip(figure.subplots(2, 2).flat, shares, strict=False):
        for method, own in rows.groupby("method"):
            axes.plot(own.groupby("generation")["loss"].median(), label=method)
        axes.set(title=f"{share:.0%}", xlabel="Generation", ylabel="Validation RMSE (W)")
    figure.axes[0].legend()
    figure.suptitle(f"{path.stem}: medians over seeds")
    figure.savefig(path)


def chosen_in(case: pd.Series) -> dict:
    best = {f"model.{name}": case[f"best.{name}"] for name in ("learning_rate", "dropout")}
    return {key: value for key, value in best.items() if pd.notna(value)} | {"seed": case["seed"]}


def draw_forecasts(table: pd.DataFrame, record: fcjax.Record, model: dict, path: Path) -> None:
    shares = table[table["seed"] == 0].groupby("forecast.train_fraction")
    figure = Figure((10, 7), layout="constrained")
    for axes, (share, cases) in zip(figure.subplots(2, 2).flat, shares, strict=False):
        axes.plot(record.time_h, record.values, color="0.6", lw=1, label="measured")
        for _, case in cases[cases["method"] != "random"].iterrows():
            settings = {**model, **chosen_in(case), "forecast.train_fraction": share}
            forecast = fcjax.run(record, "lstm", settings).outcome.evaluation.forecasts
            axes.plot(forecast["time_h"], forecast["forecast"], lw=0.5, label=case["method"])
        axes.set(title=f"{share:.0%}", xlabel="Time (h)", ylabel="Power (W)")
    figure.axes[0].legend()
    figure.suptitle(f"{path.stem}: one step ahead, seed 0")
    figure.savefig(path)


def transfer_table(table: pd.DataFrame, pair: list, settings: dict, folder: Path) -> pd.DataFrame:
    (first, first_plan), (second, second_plan) = pair
    chosen = table[(table["method"] == "ensaco") & (table["forecast.train_fraction"] == 0.8)]
    rows = []
    for _, case in chosen.iterrows():
        trained = fcjax.run(
            under_protocol(first, case["record"]),
            "lstm",
            {**settings, **chosen_in(case), "data.recoveries": first_plan},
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
        rows.append(
            {"protocol": case["record"], **scores, "persistence": applied["baseline"]["rmse"]}
        )
    return pd.DataFrame(rows).groupby("protocol").agg(lambda x: median_and_range(x, 4))


def main() -> None:
    arguments = parser_for("ensaco_tables", __doc__).parse_args()
    fcjax.use_all_cores()
    records, folder = stacks(arguments, "power"), output_folder(arguments)
    first, plan = next(iter(records.values()))
    ants, generations, seeds = (20, 50, 10) if arguments.full else (5, 50, 3)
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
        "search.caution": 0,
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
        "learning rates": chosen_table(table, "learning_rate", 4),
        "dropout rates": chosen_table(table, "dropout", 2),
        "applied to the second record": transfer_table(
            table, list(records.values()), model, folder
        ),
    }
    for protocol, cases in table[table["method"] != "last value"].groupby("record"):
        stem = folder / f"{next(iter(records))}, {protocol}"
        draw_forecasts(cases, protocols[protocol], model, Path(f"{stem}, figure 5.png"))
        draw_convergence(cases, sweep.convergence, Path(f"{stem}, figure 6.png"))
    for title, result in results.items():
        result.to_csv(folder / f"{title.replace(' ', '_')}.csv")
        print(f"\n{title}\n{result.to_string()}")


if __name__ == "__main__":
    main()
