"""Optuna driving PyTorch: TPE, the median pruner, and one worker for each core."""

import time
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.pytorch import search_trainer


def worker(
    work: dict, journal: str, seconds: float, seed: int, ready: Any
) -> list[tuple[float, float, dict]]:
    """(seconds, loss, values) of each trial that this worker trained to the end."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    train, finished = search_trainer(work), []
    every = len(work["offsets"]) // 5

    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("learning_rate", 1e-4, 0.1, log=True)
        for step, loss in train(rate, trial.suggest_float("dropout", 0.0, 0.8), every):
            trial.report(loss, step)
            if step < 5 * every and trial.should_prune():
                raise optuna.TrialPruned
        finished.append((time.perf_counter() - began, loss, trial.params))
        return loss

    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(journal)),
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.MedianPruner(),
        study_name="lstm",
        load_if_exists=True,
    )
    next(train(0.01, 0.5))  # warms up
    ready.wait(timeout=600)
    began = time.perf_counter()
    study.optimize(objective, timeout=seconds)
    return finished
