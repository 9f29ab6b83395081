"""How far a history's recoveries foretell the coming ones."""

import numpy as np

from fcjax.preparation import History

ON_TIME = 0.3  # of the usual spacing


def regularity(recovered: np.ndarray) -> float:
    """About the share of beats that the recoveries kept; 0 where too few show a beat."""
    rows = np.flatnonzero(recovered)
    if len(rows) < 2:
        return 0.0
    spacing = np.median(np.diff(rows))
    gaps, ends = np.diff(rows) / spacing, np.array([rows[0], len(recovered) - rows[-1]]) / spacing
    missed = np.maximum(ends - 1 - ON_TIME, 0).sum()
    return float((np.abs(gaps - 1) <= ON_TIME).sum() / (len(gaps) + missed + 0.5))


def belief_in(history: History, coming: np.ndarray) -> float:
    """1 for the user's own plan. Gains that were only detected may be chance."""
    recovered = np.asarray(history.recovery)[np.asarray(history.valid)] > 0
    if history.planned is None or history.planned[-1]:
        return float(recovered.any() or coming.any())
    return regularity(recovered)
