"""The default for a prognosis: the pretrained and state-space models, each where it is strong.

The state-space model knows how recoveries work. The pretrained one knows how ageing bends.
"""

from dataclasses import replace
from typing import Any

from jax import Array

from fcjax.forecast.models.blend import blend
from fcjax.forecast.models.pretrained import pretrained
from fcjax.forecast.models.pretrained.confidence import recovery_confidence
from fcjax.forecast.models.pretrained.weights import SHIPPED, load_weights
from fcjax.forecast.models.statespace import state_space
from fcjax.forecast.models.statespace.posterior import CANDIDATES, DEFAULTS
from fcjax.forecast.preparation import History
from fcjax.forecast.protocol import Forecaster

# The state-space model's share of a forecast, without recoveries and with sure ones. The first
# hedges against the network's simulated prior, which fine-tuned weights no longer rest on.
SHARES, SHARES_IF_TUNED = (0.2, 0.5), (0.0, 0.5)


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
    weights: Any = SHIPPED,
) -> Forecaster:
    """A blend of `state_space` and `pretrained`, with the settings of both."""
    own = (trust, level_change, slope_change, passing_time, rate_change)
    weights = load_weights(weights)
    least, most = SHARES_IF_TUNED if weights.seen else SHARES

    def shares(history: History, future_recoveries: Array) -> dict[str, Array]:
        share = least + (most - least) * recovery_confidence(history, future_recoveries)
        return {"state_space": share, "pretrained": 1 - share}

    members = {
        "state_space": state_space(step_h, paths, candidates, *own),
        "pretrained": pretrained(s, weights),
    }
    mixed = blend(members, shares, prefixed=False)
    return replace(mixed, label="Hybrid model")
