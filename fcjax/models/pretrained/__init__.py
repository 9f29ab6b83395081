"""A Transformer that was trained on simulated ageing alone, and needs no fitting."""

from typing import Any

import numpy as np

from fcjax.errors import UserError
from fcjax.models.pretrained.beat import belief_in
from fcjax.models.pretrained.views import Series, bands
from fcjax.models.protocol import Forecaster, Hyperparameters, State
from fcjax.preparation import History
from fcjax.record import Floats


def predict(key: Any, state: State, history: History, future_recoveries: Any) -> Floats:
    """With the recoveries and without them, each as far as they are to be believed."""
    series, coming = Series.of(history), np.asarray(future_recoveries)
    ahead, belief = np.arange(1.0, len(coming) + 1), belief_in(history, coming)
    found = sum(
        share * bands(shown, ahead, shown.since(told * coming), told, float(state["s"]))
        for shown, told, share in ((series, True, belief), (series.unmarked(), False, 1 - belief))
        if share > 0
    )
    return np.sort(series.sign * found, axis=0)


def pretrained(s: float = 1.0) -> Forecaster:
    """`s` is the attention kept for what came before the latest recovery."""
    if not 0 <= s <= 1:
        raise UserError(f"The pretrained model's s is {s}. Make it from 0 to 1.")

    def fit(key: Any, hyperparameters: Hyperparameters, history: History) -> State:
        return {"s": np.asarray(hyperparameters.get("s", s), np.float32)}

    return Forecaster(
        fit,
        predict,
        {"s": s},
        traceable=False,
        trains=False,
        gives_quantiles=True,
        label="Pretrained Transformer",
    )
