"""Remaining lives beside the true ones, for the records of a benchmark that reach their end."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fcjax.ageing.life.remaining import remaining_life
from fcjax.ageing.status import first_level
from fcjax.blocks.arrays import Floats
from fcjax.config.settings import Settings
from fcjax.data.direction import health_sign
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.fit import fit_at
from fcjax.forecast.registry import build
from fcjax.forecast.scoring.lives import LIFE_BASELINES, true_life
from fcjax.forecast.scoring.skill import standings
from fcjax.studies.common.record_list import Entry

PROGNOSIS, LIFE_REFERENCE = "prognosis", "line"
SHARES_OF_LIFE, FEWEST_READINGS = (0.4, 0.6, 0.8), 5
QUANTILES_H = ["q05_h", "q50_h", "q95_h"]


class Question(NamedTuple):
    """How long from an origin to a loss."""

    past: Record
    origin_h: float
    initial: float
    loss_percent: float
    true_h: float


def _losses(record: Record, initial: float, sign: float) -> tuple[Floats, Floats]:
    """Each reading's hours under load, and its loss in percent."""
    known = np.isfinite(record.values)
    return record.read_h[known], 100 * sign * (initial - record.values[known]) / abs(initial)


def _asked_at(whole: Record, origin_h: float, loss: float, given: float | None) -> Question | None:
    if np.isfinite(whole.values[whole.time_h < origin_h]).sum() < FEWEST_READINGS:
        return None
    try:
        known = whole.as_of(origin_h)
    except UserError:  # the log gave no record yet
        return None
    past = known.before(origin_h)
    if not (initial := given or first_level(past).value):
        return None
    left_h = true_life(*_losses(known, initial, health_sign(whole)), loss) - past.run_h
    return Question(past, origin_h, initial, loss, left_h) if 0 < left_h < np.inf else None


def questions(entry: Entry, settings: Settings) -> Iterator[Question]:
    whole, given = entry.record, settings.life.initial
    for loss in entry.loss_percent or (10,):
        initial = given or first_level(whole).value
        life_h = true_life(*_losses(whole, initial, health_sign(whole)), loss) if initial else 0.0
        if life_h < np.inf:
            rows = np.searchsorted(whole.operating_h, life_h * np.array(SHARES_OF_LIFE))
            origins_h = whole.time_h[np.unique(rows.clip(max=len(whole) - 1))].tolist()
            yield from filter(None, (_asked_at(whole, at, loss, given) for at in origins_h))


def _answer(question: Question, entry: Entry, name: str, seed: int) -> dict[str, Any]:
    past, origin_h, initial, loss, _ = question
    if name in LIFE_BASELINES:
        end_h = LIFE_BASELINES[name](*_losses(past, initial, health_sign(past)), loss)
        return {"q50_h": max(end_h - past.run_h, 0.0)}
    fitted = None
    if name != PROGNOSIS:
        fitted = fit_at(build(name, past.step_h), past, origin_h, entry.plan, seed=seed)
    options: dict = {"loss_percent": [loss], "initial": initial, "fitted": fitted}
    [life] = remaining_life(past, origin_h, entry.plan, **options).life
    low, _, high = found = [np.inf if (h := vars(life)[key]) is None else h for key in QUANTILES_H]
    return {**dict(zip(QUANTILES_H, found, strict=True)), "covered": low <= question.true_h <= high}


def answers(
    asked: Callable[[], list[Question]], entry: Entry, name: str, seed: int
) -> Iterator[dict[str, Any]]:
    """From a baseline, the prognosis, or a model that has `levels`. A failure stops no other."""
    for question in asked():
        try:
            found = {**_answer(question, entry, name, seed), "error": None}
        except Exception as error:
            found = {"error": repr(error)}
        about = {key: getattr(question, key) for key in ("loss_percent", "origin_h", "true_h")}
        yield {"record": entry.name, "device": entry.device, "model": name, **about, **found}


def lives_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A life that failed, or that was said never to end, is infinitely wrong."""
    keys = ["record", "device", "model", "loss_percent", "origin_h"]
    numbers = ["true_h", *QUANTILES_H, "covered"]
    lives = pd.DataFrame(rows, columns=[*keys, *numbers, "error"])
    lives = lives.astype(dict.fromkeys(numbers, float))
    lives.loc[lives["error"].notna(), "covered"] = 0.0
    return lives.assign(relative_error=(lives["q50_h"] / lives["true_h"] - 1).abs().fillna(np.inf))


def life_standings(lives: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A row for each method, best first, by its median error on each record."""
    errors = lives.groupby(["record", "model"])["relative_error"].median().unstack()
    by_model = lives.groupby("model")
    table = standings(errors, LIFE_REFERENCE, seed).assign(
        median_error=by_model["relative_error"].median(),
        coverage=by_model["covered"].mean(),
        failed=by_model["error"].count(),
    )
    return table.rename_axis("model").reset_index()
