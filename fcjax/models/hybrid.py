"""The default for a prognosis: the pretrained and state-space models, each where it is strong.

The state-space model knows how recoveries work. The pretrained one knows how ageing bends.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fcjax.models.pretrained import pretrained
from fcjax.models.pretrained.beat import belief_in
from fcjax.models.protocol import QUANTILES, Forecaster, Hyperparameters, State
from fcjax.models.statespace import state_space
from fcjax.models.statespace.posterior import CANDIDATES, DEFAULTS
from fcjax.preparation import History
from fcjax.record import Floats

# The state-space model's share of a forecast, without recoveries and with sure ones.
SHARES = (0.2, 0.5)


def hybrid(
    step_h: float = 1.0,
    paths: int = 1000,
    candidates: int = CANDIDATES,
    trust: float = DEFAULTS["trust"],
    level_change: float = DEFAULTS["level_change"],
    slope_change: float = DEFAULTS["slope_change"],
    passing_time: float = DEFAULTS["passing_time"],
    rate_change: float = 0.0,
    s: float = 1.0,
) -> Forecaster:
    """It takes both models' settings. `rate_change` adds to the change that the network expects."""
    own = (trust, level_change, slope_change, passing_time, rate_change)
    filtered, network = state_space(step_h, paths, candidates, *own), pretrained(s)

    def fit(key: Any, chosen: Hyperparameters, history: History) -> State:
        return {**filtered.fit(key, chosen, history), **network.fit(key, chosen, history)}

    def predict(key: Any, state: State, history: History, coming: Any) -> Floats:
        share = np.interp(belief_in(history, coming), (0, 1), SHARES)
        with ThreadPoolExecutor(1) as beside:  # so that the two also compile side by side
            learnt = beside.submit(network.predict, key, state, history, coming)
            sampled = np.sort(filtered.predict(key, state, history, coming), axis=0)
        return share * np.quantile(sampled, QUANTILES, axis=0) + (1 - share) * learnt.result()

    return Forecaster(
        fit,
        predict,
        {**filtered.defaults, **network.defaults},
        filtered.space,
        traceable=False,
        trains=False,
        gives_quantiles=True,
        gives_life=True,
        label="Hybrid model",
    )
