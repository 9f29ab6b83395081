"""The default search's one-step error on stack power, as a multiple of the last value's.

    python experiments/main_job.py --data DIR

The fitness was designed with other seeds, on these records.
"""

from pathlib import Path

import pandas as pd
from common import median_and_range, output_folder, parser_for

import fcjax

SHARES = {"FC1_hourly": (0.2, 0.4, 0.6, 0.8), "FC2_hourly": (0.5, 0.8), "FC1_Ageing_part3": (0.8,)}


def main() -> None:
    arguments = parser_for("main_job", __doc__).parse_args()
    fcjax.use_all_cores()
    seeds = range(10, 10 + (1 if arguments.quick else 10 if arguments.full else 3))
    small = (
        {"model.steps": 10, "search.ants": 2, "search.generations": 2} if arguments.quick else {}
    )
    rows, folder = [], output_folder(arguments)
    for name, shares in ({"simulated": (0.8,)} if arguments.quick else SHARES).items():
        path = None if arguments.quick else Path(arguments.data) / "phm2014" / f"{name}.csv"
        for share, seed in ((share, seed) for share in shares for seed in seeds):
            settings = {**small, "forecast.train_fraction": share, "seed": seed}
            if not (done := folder / f"{name} {share} {seed}.txt").exists():
                found = fcjax.run(path, "ensaco", settings).summary
                done.write_text(str(found["scores"]["rmse"] / found["baseline"]["rmse"]))
            rows.append((name, share, seed, float(done.read_text())))
    table = pd.DataFrame(rows, columns=["record", "share", "seed", "ratio"])
    print(table.groupby(["record", "share"], sort=False)["ratio"].agg(median_and_range, 3))
    means = table[table["record"] != "FC1_Ageing_part3"].groupby("seed")["ratio"].mean()
    print(f"The mean over the whole records: {median_and_range(means, 3)}")


if __name__ == "__main__":
    main()
