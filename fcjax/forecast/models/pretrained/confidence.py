"""How far a history's recoveries foretell the coming ones."""

import jax
import jax.numpy as jnp
from jax import Array

from fcjax.forecast.preparation import History
from fcjax.runtime.compiling import stage

ON_TIME = 0.3  # of the usual spacing


def regularity(recovered: Array, valid: Array) -> Array:
    """About the share of the recoveries that came at the usual spacing; 0 with fewer than two."""
    rows = jnp.arange(len(recovered))
    previous = jnp.append(-1, jax.lax.cummax(jnp.where(recovered, rows, -1)))
    repeated = recovered & (previous[:-1] >= 0)
    gaps, count = jnp.where(repeated, rows - previous[:-1], len(rows)), repeated.sum()
    spacing = jnp.sort(gaps)[jnp.stack([jnp.maximum(count - 1, 0), count]) // 2].mean()
    on_time = repeated & (jnp.abs(gaps / spacing - 1) < ON_TIME - 1e-6)
    # A long wait before the first, or since the last, counts as recoveries that did not come.
    waits = jnp.stack([recovered.argmax() - valid.argmax(), len(rows) - previous[-1]]) / spacing
    return on_time.sum() / (count + jnp.maximum(waits - 1 - ON_TIME, 0).sum() + 0.5)


def recovery_confidence(history: History, future_recoveries: Array) -> Array:
    """How far to rely on the coming recoveries. Gains that were only detected may be chance.

    Args:
        history: From `prepare`.
        future_recoveries: 1 on each coming step that follows a recovery.

    Returns:
        1 for the user's own plan, and 0 without recoveries. For detected ones, about the share
        that came at their usual spacing.
    """
    return _confidence(history, future_recoveries)


@stage
def _confidence(history: History, future_recoveries: Array) -> Array:
    recovered = (history.recovery > 0) & history.valid
    planned = True if history.planned is None else history.planned[-1]
    found = regularity(recovered, history.valid)
    return jnp.where(planned, recovered.any() | future_recoveries.any(), found)
