"""Life under a duty that nobody ran: simulated campaigns, and real ones of other devices.

    python experiments/duty.py --data DIR

A simulated campaign has six tests of a random design, and is asked about two random duties. The
real ones are in DIR/stresses. Every third group of like units is left out in turn ("between"), and
then the quarter that a regression expects to last longest ("milder").
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import output_folder, parser_for, summarised

import fcjax
from fcjax import runtime
from fcjax.simulate.campaign import TESTS, Cycle, Wear

LOSS_PERCENT = {"isu_ilcc": 20, "naumann": 3, "device_b": 6}
LIVES = ["q05_h", "q50_h", "q95_h"]


def scores(lives_h: np.ndarray, true_h: np.ndarray) -> dict[str, float]:
    low, middle, high = lives_h.T
    return {
        "coverage": np.mean((low <= true_h) & (true_h <= high)),
        "too short": np.mean(true_h < low),
        "median error": np.median(np.abs(middle / true_h - 1)),
        "median width": np.median(high / low) / 100,  # printed as a ratio
    }


def simulated(hours: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(1000 + seed)
    design = Wear.drawn(rng)
    logs = {name: design.log(cycle, hours, rng) for name, cycle in TESTS.items()}
    duties = [Cycle(*rng.uniform([60, 0, 0], [80, 0.5, 0.7]), rng.integers(2, 13)) for _ in "ab"]
    with tempfile.TemporaryDirectory() as folder:
        for number, duty in enumerate(duties):
            duty.profile(2 * duty.run_h + 2).to_csv(f"{folder}/{number}.csv", index=False)
        table = fcjax.run(logs, "duty", {"duty.profiles": folder}).tables["duty"]
    true_h = [design.life_h(duty) for duty in duties] / rng.lognormal(0, design.scatter, 2)
    return scores(table[LIVES].to_numpy(), true_h)


def first_crossing(rows: pd.DataFrame, level: float) -> float:
    hours, health = rows[["Time (h)", "Health"]].to_numpy().T
    at = np.argmax(health < level)
    return np.interp(level, health[[at, at - 1]], hours[[at, at - 1]]) if at else np.nan


def real(path: Path) -> dict[tuple[str, str], dict[str, float]]:
    log, percent = pd.read_csv(path), LOSS_PERCENT[path.stem]
    units = log.groupby("unit").first()
    stresses, groups = units.iloc[:, 3:], pd.factorize(units["group"])[0]
    true_h = log.groupby("unit")[["Time (h)", "Health"]].apply(first_crossing, 1 - percent / 100)
    ended, plain = true_h.notna().to_numpy(), stresses.assign(one=1).to_numpy()
    expected = plain @ np.linalg.lstsq(plain[ended], np.log(true_h[ended]))[0]
    milder = expected > np.quantile(expected, 0.75, method="lower") + 1e-3

    def predicted(left_out: np.ndarray) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as folder:
            stresses[left_out & ended].rename_axis("duty").to_csv(f"{folder}/duties.csv")
            settings = {"data.stack": "unit", "data.target": "Health", "life.initial": 1}
            settings |= {"life.loss_percent": percent, "duty.stresses": list(stresses)}
            known = log[log["unit"].isin(units.index[~left_out])]
            done = fcjax.run(known, "duty", settings | {"duty.table": f"{folder}/duties.csv"})
        return done.tables["duty"].set_index("duty")[LIVES]

    found = {}
    for test, folds in {"between": [groups % 3 == k for k in range(3)], "milder": [milder]}.items():
        lives_h = pd.concat(map(predicted, folds))
        found[path.stem, test] = scores(lives_h.to_numpy(), true_h[lives_h.index].to_numpy())
    return found


def main() -> None:
    arguments = parser_for("duty", __doc__).parse_args()
    runtime.use_compile_cache()
    folder, (count, hours) = output_folder(arguments), (1, 90) if arguments.quick else (100, 500)
    tables = [summarised(folder / "simulated.json", count, simulated, hours).rename("simulated")]
    if arguments.data and not arguments.quick:
        paths = [Path(arguments.data, "stresses", f"{name}.csv") for name in LOSS_PERCENT]
        tables.append(100 * pd.DataFrame({k: v for p in paths for k, v in real(p).items()}).T)
    text = "\n\n".join(table.round(1).to_string() for table in tables)
    (folder / "results.txt").write_text(text + "\n", "utf-8")
    print(text)


if __name__ == "__main__":
    main()
