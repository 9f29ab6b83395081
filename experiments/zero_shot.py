"""The pretrained model: whether its recovery mask helps, and its speed beside Chronos-2.

    python experiments/zero_shot.py --data DIR

The network was trained with s drawn for each record, so the same weights serve for every s. Both
sides of the race forecast 168 h from the same prepared history, loaded and warm, in turns.
"""

import importlib.util
import time
from collections.abc import Iterator

import jax
import numpy as np
from common import output_folder, parser_for, stacks

import fcjax
from fcjax import runtime
from fcjax.evaluate.peers import peer

MASKS = (0.0, 0.2, 1.0)
ORIGINS_H, STEPS, ROUNDS = range(300, 851, 50), 168, 10


def mask_rows(groups: dict[str, dict], origins_h: list[int]) -> Iterator[str]:
    yield f"| Records | {' | '.join(f'CRPS at s = {s:g}, mV' for s in MASKS)} |"
    yield "|---" * (1 + len(MASKS)) + "|"
    models = {f"{s:g}": fcjax.build("pretrained", s=s) for s in MASKS}
    for name, group in groups.items():
        records, plans = ({key: pair[part] for key, pair in group.items()} for part in (0, 1))
        table = fcjax.backtest(records, models, origins_h, STEPS, recoveries=plans).table()
        cells = (f"{1e3 * table['crps_median'][model]:.2f}" for model in models)
        yield f"| {name} | {' | '.join(cells)} |"


def speed_rows(record: fcjax.Record, plan: tuple, rounds: int) -> Iterator[str]:
    known, key = fcjax.prepare(record, ORIGINS_H[-1], plan), jax.random.key(0)
    models = {name: fcjax.build(name) for name in ("pretrained", "hybrid")}
    if importlib.util.find_spec("chronos"):
        models["chronos_2"] = peer("chronos_2")
    seconds: dict[str, list] = {name: [] for name in models}
    states = {name: model.fit(key, {}, known.history) for name, model in models.items()}
    for _ in range(1 + rounds):
        for name, model in models.items():
            began = np.array([time.perf_counter(), time.process_time()])
            model.predict(key, states[name], known.history, known.schedule.signal(STEPS))
            seconds[name].append(np.array([time.perf_counter(), time.process_time()]) - began)
    yield "| Model | Wall, ms | CPU, ms |\n|---|---|---|"
    for name, times in seconds.items():
        yield "| {} | {:.1f} | {:.1f} |".format(name, *1e3 * np.median(times[1:], axis=0))


def main() -> None:
    parser = parser_for("zero_shot", __doc__)
    parser.add_argument("--only", choices=("mask", "speed"))
    arguments = parser.parse_args()
    runtime.use_compile_cache()
    given, lines = stacks(arguments), []
    groups = {name: {name: pair} for name, pair in given.items()}
    if not arguments.quick:
        made = [fcjax.simulate_stack(1020, seed) for seed in range(50 if arguments.full else 5)]
        groups[f"{len(made)} simulated stacks"] = {
            str(seed): (record, truth.recoveries_h) for seed, (record, truth) in enumerate(made)
        }
    if arguments.only != "speed":
        lines += [*mask_rows(groups, list(ORIGINS_H[: 1 if arguments.quick else None])), ""]
    if arguments.only != "mask":
        lines += speed_rows(*next(iter(given.values())), 1 if arguments.quick else ROUNDS)
    text = "\n".join(lines)
    (output_folder(arguments) / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
