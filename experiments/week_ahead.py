"""The week-ahead test: every fcjax model beside statsforecast and Chronos-2.

    python experiments/week_ahead.py --data DIR [--models state_space,auto_ets] [--full]

Twelve origins, 300, 350 … 850 h. Each forecast is fitted on what precedes its origin, is told
the recovery times and covers 168 h. Scores are means over origins, against the unsmoothed
record. The peers need `pip install -e .[peers]`. Results are kept for each method, record and
seed, and the table shows all that are there; delete a file to have it worked out again.
"""

import functools
import json
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from common import median_and_range, output_folder, parser_for, stacks

import fcjax
from fcjax import MODELS

ORIGINS_H = range(300, 851, 50)
STEPS = 168
UNSEEDED = ("last_value", "drift")
QUICK_MODELS = ("last_value", "drift", "state_space")


def hours_since(signal: np.ndarray) -> np.ndarray:
    rows = np.arange(len(signal))
    return rows - np.maximum.accumulate(rows * signal)


def statsforecast_quantiles(name: str, past: np.ndarray, signal: np.ndarray | None) -> np.ndarray:
    from statsforecast import models

    levels = [90, 80, 60, 40, 20]
    regressors = {}
    if signal is not None:
        since = hours_since(signal)
        inputs = np.column_stack([since, np.exp(-since / 24)])
        regressors = {"X": inputs[: len(past)], "X_future": inputs[len(past) :]}
    found = getattr(models, name)().forecast(y=past, h=STEPS, level=levels, **regressors)
    lower, upper = ([found[f"{side}-{level}"] for level in levels] for side in ("lo", "hi"))
    return np.array([*lower, found["mean"], *upper[::-1]])


@functools.cache
def _chronos() -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def chronos_quantiles(past: np.ndarray, signal: np.ndarray | None) -> np.ndarray:
    task: dict[str, Any] = {"target": past}
    if signal is not None:
        since = hours_since(signal)
        task["past_covariates"] = {"since_recovery": since[: len(past)]}
        task["future_covariates"] = {"since_recovery": since[len(past) :]}
    found, _ = _chronos().predict_quantiles(
        [task], prediction_length=STEPS, quantile_levels=fcjax.QUANTILES.tolist()
    )
    return np.asarray(found[0][0], float).T


# Name: the package that it needs, its quantiles, and whether it is told the recoveries.
PEERS: dict[str, tuple[str, Callable[[np.ndarray, np.ndarray | None], np.ndarray], bool]] = {
    "auto_ets": ("statsforecast", functools.partial(statsforecast_quantiles, "AutoETS"), False),
    "auto_theta": ("statsforecast", functools.partial(statsforecast_quantiles, "AutoTheta"), False),
    "auto_arima": ("statsforecast", functools.partial(statsforecast_quantiles, "AutoARIMA"), True),
    "chronos_2": ("chronos", chronos_quantiles, False),
    "chronos_2_recoveries": ("chronos", chronos_quantiles, True),
}


def forecaster(name: str) -> fcjax.Forecaster:
    if name not in PEERS:
        return fcjax.build(name)
    _, forecast, told = PEERS[name]

    def predict(key: Any, state: Any, history: fcjax.History, future: np.ndarray) -> np.ndarray:
        signal = np.append(history.recovery[history.valid], future) if told else None
        return forecast(history.values[history.valid].astype(float), signal)

    own_intervals = {"gives_quantiles": True, "calibrated": True}
    return fcjax.Forecaster(lambda *_: {}, predict, traceable=False, **own_intervals)


def score(
    name: str, seed: int, record: fcjax.Record, plan: Sequence[float], origins_h: Sequence[float]
) -> list[dict[str, float]]:
    models = {name: forecaster(name)}
    scores = fcjax.backtest(
        record, models, origins_h, STEPS, seeds=[seed], recoveries=plan
    ).scores()
    scores = scores.assign(rmse_mv=1e3 * scores["rmse"], crps_mv=1e3 * scores["crps"])
    return scores[scores["model"] == name].to_dict("records")


def table(folder: Path, records: Sequence[str]) -> str:
    columns = {"rmse_mv": ("RMSE, mV", 1), "crps_mv": ("CRPS, mV", 2), "coverage": ("coverage", 2)}
    heads = [f"{record} {title}" for record in records for title, _ in columns.values()]
    lines = [["Method", "Seeds", *heads], ["---"] * (2 + len(heads))]
    for name in [*PEERS, *MODELS]:
        runs = [
            [json.loads(path.read_text()) for path in folder.glob(f"{name}.{record}.*.json")]
            for record in records
        ]
        if all(runs):
            cells = []
            for seeds in runs:
                for column, (_, digits) in columns.items():
                    means = [np.mean([origin[column] for origin in seed]) for seed in seeds]
                    one = f"{means[0]:.{digits}f}"
                    cells.append(median_and_range(means, digits) if len(means) > 1 else one)
            lines.append([name, str(min(map(len, runs))), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = parser_for("week_ahead", __doc__)
    parser.add_argument("--models", help=f"some of {','.join([*MODELS, *PEERS])}")
    parser.add_argument("--seeds", type=int, help="default 3, or 10 with --full")
    arguments = parser.parse_args()
    default = QUICK_MODELS if arguments.quick else [*PEERS, *MODELS]
    names = arguments.models.split(",") if arguments.models else default
    if unknown := set(names) - {*MODELS, *PEERS}:
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    seeds = arguments.seeds or (1 if arguments.quick else 10 if arguments.full else 3)
    origins_h = ORIGINS_H[:1] if arguments.quick else ORIGINS_H
    records, folder = stacks(arguments), output_folder(arguments)
    for name in names:
        if name in PEERS and not find_spec(PEERS[name][0]):
            print(f"Leaving out {name}: it needs `pip install -e .[peers]`.")
            continue
        for label, (record, plan) in records.items():
            for seed in range(1 if name in PEERS or name in UNSEEDED else seeds):
                path = folder / f"{name}.{label}.{seed}.json"
                if not path.exists():
                    print(f"{name}, {label}, seed {seed}", flush=True)
                    partial = path.with_suffix(".partial")
                    partial.write_text(json.dumps(score(name, seed, record, plan, origins_h)))
                    partial.replace(path)
    text = table(folder, list(records))
    (folder / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
