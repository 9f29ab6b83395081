"""The default search's error on stack power, as a multiple of the last value's.

    python experiments/main_job.py --data DIR

It is scored one step ahead, and then over the next day's hours, beside a search for that horizon.
The fitness was designed with other seeds, on these records.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import median_and_range, output_folder, parser_for, store_for

import fcjax

SHARES = {"FC1_hourly": (0.2, 0.4, 0.6, 0.8), "FC2_hourly": (0.5, 0.8)}
DAY_AHEAD_SHARE = 0.8


def over_a_day(done: fcjax.Run, name: str) -> float:
    """The RMSE over all leads up to a day, from every hour on, as a share of the last value's."""
    squares = (done.tables["leads"][[name, "last_value"]] ** 2).mean()
    return float(np.sqrt(squares[name] / squares["last_value"]))


def ratios(path: Path | None, settings: dict, search: dict) -> dict[str, float]:
    done = fcjax.run(path, "ensaco", settings | search)
    held, untuned = done.summary["baseline"]["rmse"], done.summary["search"]["untuned_rmse"]
    found = {"one step": done.summary["scores"]["rmse"] / held, "one step, untuned": untuned / held}
    if settings["forecast.train_fraction"] == DAY_AHEAD_SHARE:
        for_a_day = fcjax.run(path, "ensaco", settings | search | {"forecast.horizon_h": 24})
        chosen = {
            f"model.{key}": value for key, value in for_a_day.summary["search"]["best"].items()
        }
        found |= {
            "a day, untuned": over_a_day(done, "untuned"),
            "a day, tuned for one step": over_a_day(done, "model"),
            "a day, tuned for it": over_a_day(fcjax.run(path, "lstm", settings | chosen), "model"),
        }
    return found


def main() -> None:
    arguments = parser_for("main_job", __doc__).parse_args()
    fcjax.use_all_cores()
    quick, folder, rows = arguments.quick, output_folder(arguments), []
    seeds = range(10, 10 + (1 if quick else 10 if arguments.full else 3))
    search, store = (
        {"search.ants": 2, "search.generations": 2} if quick else {},
        store_for(folder, __file__),
    )
    for name, shares in ({"simulated": (0.6,)} if quick else SHARES).items():
        path = None if quick else Path(arguments.data) / "phm2014" / f"{name}.csv"
        for share, seed in ((share, seed) for share in shares for seed in seeds):
            settings = {"forecast.train_fraction": share, "seed": seed}
            settings |= {"model.steps": 10} if quick else {}
            if not (done := store / f"{name} {share} {seed}.json").exists():
                done.write_text(json.dumps(ratios(path, settings, search)))
            rows.append(
                {"record": name, "share": share, "seed": seed, **json.loads(done.read_text())}
            )
    table = pd.DataFrame(rows).set_index(["record", "share", "seed"])
    table.to_csv(folder / "ratios.csv")
    print(table.groupby(["record", "share"], sort=False).agg(median_and_range, 3).T.to_string())
    means = table["one step"].groupby("seed").mean()
    print(f"One step ahead, the mean over those: {median_and_range(means, 3)}")


if __name__ == "__main__":
    main()
