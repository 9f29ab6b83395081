"""Optuna driving PyTorch: TPE, the median pruner, and one worker for each core."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.pytorch import masked_network_trainer, search_trainer

REPORTS = 5  # to the pruner, in a whole training


def _trials(
    train: Callable[[dict], Iterator[tuple[int, float]]],
    sides: dict[str, tuple],
    journal: str,
    seconds: float,
    seed: int,
    ready: Any,
) -> list[tuple[float, float, dict]]:
    """(seconds, loss, values) of each trial that this worker trained to the end.

    A side is its two ends, and whether it is logarithmic. `train` reports REPORTS times.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    finished = []

    def objective(trial: optuna.Trial) -> float:
        for name, (low, high, log) in sides.items():
            suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            suggest(name, low, high, log=log)
        for number, (step, loss) in enumerate(train(trial.params), 1):
            trial.report(loss, step)
            if number < REPORTS and trial.should_prune():
                raise optuna.TrialPruned
        finished.append((time.perf_counter() - began, loss, trial.params))
        return loss

    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(journal)),
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.MedianPruner(),
        study_name="race",
        load_if_exists=True,
    )
    next(train({name: side[0] for name, side in sides.items()}))  # warms up
    ready.wait(timeout=600)
    began = time.perf_counter()
    study.optimize(objective, timeout=seconds)
    return finished


def lstm(work: dict, *running: Any) -> list[tuple[float, float, dict]]:
    train, every = search_trainer(work), len(work["offsets"]) // REPORTS
    sides = {"learning_rate": (1e-4, 0.1, True), "dropout": (0.0, 0.8, False)}
    return _trials(lambda at: train(at["learning_rate"], at["dropout"], every), sides, *running)


def network(work: dict, *running: Any) -> list[tuple[float, float, dict]]:
    train, every = masked_network_trainer(work), len(work["batches"]) // REPORTS
    return _trials(lambda at: train(at, every), work["sides"], *running)
