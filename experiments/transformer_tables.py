"""The Transformer paper's Tables 1 and 2 and Figures 2, 3, 7 and 8, on both stacks.

    python experiments/transformer_tables.py --data DIR

One rolled forecast from each of 520, 620 and 720 h up to 1000 h, with the recovery times given.
No forecast sees its future. As in the paper, errors are against the record smoothed between
recoveries; the RMSE against the raw record is in the CSV files too. The paper's
model as written has ten seeds, and the others three. `--mask` runs only its s = 0 and s = 1.
"""

from dataclasses import replace
from pathlib import Path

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
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

import fcjax

END_H, ORIGINS_H, MASKS = 1000, (520, 620, 720), (0.0, 0.3, 0.6, 1.0)
DIP_H, BEFORE_DIP_H = (808, 824), (790, 806)  # FC1's sharp drop, and the hours before it
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
# label: (model, shape, hyperparameters)
ROWS = {
    **{f"As written, s = {s:g}": ("paper_transformer", {}, {"s": s}) for s in MASKS},
    **{f"Ours, s = {s:g}": ("transformer", {}, {"s": s}) for s in (0.0, 1.0)},
    "Ours, encoder off": ("transformer", {}, {"bound": 0.0}),
    "ESN": ("esn", {}, {}),
    "ESN, no signal": ("esn", {"signal": False}, {}),
    "Seq2seq": ("seq2seq", {}, {}),
    "Seq2seq, no signal": ("seq2seq", {"signal": False}, {}),
    "Trend alone": ("trend", {}, {}),
    "Drift": ("drift", {}, {}),
    "Last value": ("last_value", {}, {}),
}
# The paper's RMSE and MAE in mV and its MAPE in percent, on FC1, at each origin.
PAPER = {
    "As written, s = 0": [(6, 4, 0.1), (7, 5, 0.1), (8, 7, 0.2)],
    "As written, s = 0.3": [(20, 14, 0.4), (11, 8, 0.3), (13, 9, 0.3)],
    "As written, s = 0.6": [(37, 30, 0.9), (9, 7, 0.2), (23, 21, 0.7)],
    "As written, s = 1": [(26, 20, 0.6), (8, 6, 0.2), (17, 13, 0.4)],
    "ESN, no signal": [(36, 32, 1.0), (42, 37, 1.1), (17, 14, 0.4)],
    "Seq2seq, no signal": [(11, 8, 0.3), (9, 6, 0.2), (9, 6, 0.2)],
}
SCORES = ("rmse_mv", "mae_mv", "mape_percent")


def forecasts(
    record: fcjax.Record, plan: tuple, row: tuple, seeds: int, path: Path
) -> pd.DataFrame:
    if not path.exists():
        model, shape, hyperparameters = row
        # The paper scores point forecasts, so no hindcasts are spent on intervals.
        tested = fcjax.backtest(
            record,
            {"model": replace(fcjax.build(model, **shape), calibrated=True)},
            ORIGINS_H,
            END_H - min(ORIGINS_H),
            seeds=range(seeds),
            recoveries=plan,
            hyperparameters={"model": hyperparameters},
        ).forecasts
        tested.query(f"model == 'model' and time_h < {END_H}").to_csv(path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return pd.read_csv(path)


def score(run: pd.DataFrame, smoothed: np.ndarray) -> pd.Series:
    hours = run["time_h"].to_numpy(int)
    truth, forecast = smoothed[hours], run["forecast"].to_numpy()
    if np.isnan(forecast).any():  # it ran away, which counts against it
        return pd.Series({**dict.fromkeys((*SCORES, "raw_rmse_mv"), np.inf), "drop_mv": 0.0})
    before, during = (forecast[(hours >= a) & (hours < b)].mean() for a, b in (BEFORE_DIP_H, DIP_H))
    return pd.Series(
        {
            "rmse_mv": 1e3 * fcjax.rmse(truth, forecast),
            "mae_mv": 1e3 * fcjax.mae(truth, forecast),
            "mape_percent": fcjax.mape_percent(truth, forecast),
            "raw_rmse_mv": 1e3 * fcjax.rmse(run["measured"].to_numpy(), forecast),
            "drop_mv": 1e3 * (before - during),
        }
    )


def table(scores: pd.DataFrame, name: str, with_paper: bool) -> pd.DataFrame:
    digits = 2 if name == "mape_percent" else 1
    cells = scores[name].groupby(["label", "origin_h"], sort=False).agg(median_and_range, digits)
    cells = cells.unstack().loc[scores.index.unique("label")]
    if with_paper and name in SCORES:
        column = SCORES.index(name)
        cells["paper"] = pd.Series(
            {label: ", ".join(str(cell[column]) for cell in row) for label, row in PAPER.items()}
        )
    return cells.fillna("")


def mask_logs(scores: pd.DataFrame) -> pd.DataFrame:
    """[seeds, origins] the log RMSE ratio of s = 0 to s = 1, from the same weights and batches."""
    masked, unmasked = (scores["rmse_mv"][f"As written, s = {s}"].clip(upper=1e6) for s in (0, 1))
    return np.log(masked / unmasked).unstack("origin_h")


def paired_test(logs: pd.DataFrame) -> str:
    """For each column, and for their mean. The interval is a 95 % one, over the seeds."""
    lines = [
        f"{origin}: s = 0 is better for {(each < 0).sum()} of {len(each)} seeds, with "
        f"{geometric_interval(each)} times the RMSE; Wilcoxon's p = {wilcoxon(each).pvalue:.3f}"
        for origin, each in logs.assign(all=logs.mean(axis=1)).items()
    ]
    return "\n".join(lines)


def draw_record(record: fcjax.Record, smoothed: np.ndarray, plan: tuple, stem: Path) -> None:
    figure = Figure((9, 5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(record.time_h, record.values, lw=0.7, color=COLOURS[0])
    bottom.plot(record.time_h[1:], 1e3 * np.diff(record.values), lw=0.7, color=COLOURS[0])
    for hour in plan:
        top.axvline(hour, color="0.6", ls=":")
    top.set(ylabel="Voltage (V)", title=f"{stem.name}: voltage, recoveries and first difference")
    bottom.set(xlabel="Time (h)", ylabel="Change (mV)")
    figure.savefig(f"{stem}_figure_2.png")
    figure = Figure((9, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(record.time_h, record.values, lw=0.6, color="0.65", label="Measured")
    axes.plot(record.time_h, smoothed, color=COLOURS[0], label="Smoothed between recoveries")
    axes.set(xlabel="Time (h)", ylabel="Voltage (V)", title=stem.name)
    axes.legend()
    figure.savefig(f"{stem}_figure_3.png")


def draw_forecasts(runs: pd.DataFrame, labels: list, smoothed: np.ndarray, path: Path) -> None:
    figure = Figure((9, 8), layout="constrained")
    for axes, origin_h in zip(figure.subplots(3, sharex=True), ORIGINS_H, strict=True):
        axes.plot(np.arange(400, END_H), smoothed[400:END_H], color="0.3", lw=1, label="Smoothed")
        for label, colour in zip(labels, COLOURS, strict=False):
            chosen = runs[(runs["label"] == label) & (runs["origin_h"] == origin_h)]
            paths = chosen.pivot(index="time_h", columns="seed", values="forecast")
            axes.plot(paths.median(axis=1), color=colour, label=label)
            axes.fill_between(
                paths.index, paths.min(axis=1), paths.max(axis=1), color=colour, alpha=0.2
            )
        shown = np.quantile(smoothed[400:END_H], [0, 1]) + np.array([-0.05, 0.05])
        axes.set(ylabel="Voltage (V)", title=f"From {origin_h} h", ylim=shown)
    axes.set(xlabel="Time (h)")
    figure.axes[0].legend(fontsize="small")
    figure.suptitle(f"{path.stem}: median and range over seeds")
    figure.savefig(path)


def main() -> None:
    parser = parser_for("transformer_tables", __doc__)
    parser.add_argument("--mask", action="store_true", help="only the test of the mask")
    arguments = parser.parse_args()
    fcjax.use_all_cores()
    folder, records, rows = output_folder(arguments), stacks(arguments), ROWS
    seeds = 1 if arguments.quick else 40 if arguments.full else 10
    if arguments.mask:
        rows = {label: ROWS[label] for label in ("As written, s = 0", "As written, s = 1")}
    if arguments.quick:
        records = dict([records.popitem()])
        rows = {
            **{
                f"As written, s = {s}": ("paper_transformer", {"steps": 9}, {"s": s})
                for s in (0, 1)
            },
            "Drift": ROWS["Drift"],
        }
    by_stack = {}
    for name, (record, plan) in records.items():
        store = store_for(folder, __file__, record, plan)
        smoothed = fcjax.smooth_between(record.values, record.row_at(np.array(plan)))
        runs = pd.concat(
            forecasts(record, plan, row, count, store / f"{label}.csv").assign(label=label)
            for label, row in rows.items()
            for count in [seeds if row[0] == "paper_transformer" else max(1, 3 * seeds // 10)]
        )
        groups = runs.groupby(["label", "origin_h", "seed"], sort=False)
        scores = groups.apply(score, smoothed, include_groups=False)
        scores.to_csv(folder / f"{name}_scores.csv")
        for column in (*SCORES, *["drop_mv"] * (name == "FC1")):
            print(f"\n{name}, {column}: median (range) over seeds")
            print(table(scores, column, name == "FC1").to_string())
        print(paired_test(logs := mask_logs(scores)))
        by_stack[name] = logs.mean(axis=1)
        if name == "FC1":
            drop = smoothed[slice(*BEFORE_DIP_H)].mean() - smoothed[slice(*DIP_H)].mean()
            print(f"The measured drop is {1e3 * drop:.1f} mV.")
        draw_record(record, smoothed, plan, folder / name)
        masks = [label for label in rows if label.startswith("As written")]
        rivals = [
            label for label in (masks[0], "ESN, no signal", "Seq2seq, no signal") if label in rows
        ]
        draw_forecasts(runs, masks, smoothed, folder / f"{name}_figure_7.png")
        draw_forecasts(runs, rivals, smoothed, folder / f"{name}_figure_8.png")
    print(f"\nThe mask, over all origins\n{paired_test(pd.DataFrame(by_stack))}")


if __name__ == "__main__":
    main()
