"""The score that a search minimises: forecasts of a later slice of the training data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fcjax.data.prepare import MIN_TRAINING_ROWS, History, padded_length, prepare
from fcjax.data.record import Record
from fcjax.data.schedule import Plan
from fcjax.errors import UserError
from fcjax.evaluate import metrics
from fcjax.forecast.issue import keys
from fcjax.models.protocol import Forecaster, Hyperparameters
from fcjax.parallel import stack

VALIDATION_SHARE = 0.2
MIN_SEARCH_ROWS = MIN_TRAINING_ROWS + 4
# Forecasts scored at once, which bounds a candidate's memory.
ISSUE_CHUNK = 256


class Validation(NamedTuple):
    training: History
    histories: History  # [issues, rows]
    signals: Any  # [issues, horizon]
    measured: Any  # [issues, horizon] in each history's units; NaN where there is no reading
    scale: Any


def make_validation(
    forecaster: Forecaster,
    record: Record,
    origin_h: float,
    steps: int,
    plan: Plan = None,
    inputs: Sequence[str] = (),
) -> Validation:
    """Splits what precedes the origin. Forecasts are `steps` long, or half the past if less."""
    past = record.before(origin_h)
    readings = np.flatnonzero(np.isfinite(past.values))
    if len(readings) < MIN_SEARCH_ROWS:
        raise UserError(
            f"Too short a record: {len(readings)} steps have a reading before {origin_h:g} h, and "
            f"a search needs {MIN_SEARCH_ROWS}. Use a longer log or a smaller data.step_h."
        )
    most = min(len(readings) // 2, len(readings) - MIN_TRAINING_ROWS)
    steps = min(steps, most)
    held_out = min(most, round(VALIDATION_SHARE * len(readings)) + steps - 1)
    rows = readings[len(readings) - held_out : len(readings) - steps + 1]
    # Long forecasts overlap, and a model that reads its whole past is dear, so those get fewer.
    count = min(len(rows), max(4, round((256 if forecaster.context else 64) / steps**0.5)))
    rows = rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]

    inputs = inputs if forecaster.uses_sensors else ()
    training = prepare(past, past.time_h[rows[0]], plan, inputs=inputs)
    scaling, length = training.scaling, forecaster.context or padded_length(len(past))
    issues = [prepare(past, past.time_h[row], plan, scaling=scaling, length=length) for row in rows]
    measured = [
        (past.values[row : row + steps] - issue.centre) / scaling.scale
        for row, issue in zip(rows, issues, strict=True)
    ]
    return Validation(
        training=training.history,
        histories=stack([issue.history for issue in issues]),
        signals=np.stack([issue.schedule.signal(steps) for issue in issues]),
        measured=np.stack(measured, dtype=np.float32),
        scale=np.float32(scaling.scale),
    )


def validation_loss(
    forecaster: Forecaster, seed: Any, hyperparameters: Hyperparameters, validation: Validation
) -> jax.Array:
    """One candidate's RMSE against the unsmoothed record, in the target's unit."""
    fit_key, predict_key = keys(seed)
    state = forecaster.fit(fit_key, hyperparameters, validation.training)

    def forecast(issue: tuple[History, jax.Array]) -> jax.Array:
        paths = forecaster.predict(predict_key, state, *issue)
        return paths[0] if len(paths) == 1 else jnp.median(paths, axis=0)

    issues = (validation.histories, validation.signals)
    forecasts = jax.lax.map(forecast, issues, batch_size=ISSUE_CHUNK if forecaster.context else 4)
    return validation.scale * metrics.rmse(validation.measured, forecasts)
