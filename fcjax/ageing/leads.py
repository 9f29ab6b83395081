"""Which other signals changed at the same time as the level or the rate did.

Each signal is searched for its one clearest step or bend, with no knowledge of that time.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fcjax.blocks.arrays import Floats
from fcjax.data.record import Record

BLOCKS, FEWEST_BLOCKS = 200, 16
EDGE = 3  # the fewest blocks on each side of a change
CLEAR = 7.0  # standard errors; high, since the onset and the noise's memory are fitted too
SAME_NOISE = 0.9  # a signal whose moves correlate more with health's is health by another name
# How far apart two onsets may be and still be the same, as shares of the record.
NEAR_A_STEP, NEAR_A_BEND = 0.015, 0.04
BY_CHANCE = 0.1


def _less_fit(columns: Floats, terms: Floats) -> Floats:
    return columns - terms @ np.linalg.lstsq(terms, columns)[0]


def _onset(signal: Floats, place: Floats) -> float | None:
    """The `place` of a signal's clearest step or bend in a line with AR(1) noise, if any."""
    onsets = place[EDGE:-EDGE]
    since = place[:, None] - onsets
    events, line = np.hstack([since >= 0, since.clip(0)]), np.vander(place, 2)
    memory = 0.0
    for _ in range(3):  # Cochrane-Orcutt: the event and the noise's memory are fitted in turn
        values, shapes, terms = (x[1:] - memory * x[:-1] for x in (signal, events, line))
        values, shapes = _less_fit(values, terms), _less_fit(shapes, terms)
        explained = (values @ shapes) ** 2 / (shapes**2).sum(axis=0)
        best = int(explained.argmax())
        left = _less_fit(signal, np.column_stack([line, events[:, best]]))
        lagged = left[1:] @ left[:-1] / (left @ left + 1e-12)
        # With a slope and an event taken out, a short record's memory reads too low.
        memory = float(np.clip(lagged + 8 / len(signal), 0, 1))
    noise = max(values @ values - explained[best], 1e-9) / (len(signal) - 5)
    # A smooth swing, such as a season's, has no onset.
    is_bend = best >= len(onsets)
    is_smooth = is_bend and np.sum(_less_fit(signal, np.vander(place, 4)) ** 2) < left @ left
    if is_smooth or explained[best] < CLEAR**2 * noise:
        return None
    return float(onsets[best % len(onsets)])


def signal_onsets(past: Record) -> dict[str, float]:
    """For each sensor that clearly changed: when, as a share of the hours under load."""
    table, onsets = pd.DataFrame(dict(past.sensors)), {}
    health, place = pd.Series(past.values), pd.Series(past.operating_h / past.load_h.sum())
    for name, column in table.items():
        column = column[np.isfinite(column + health)]
        moves = column.diff().dropna()
        is_counter = (moves > 0).all()
        if len(column) < FEWEST_BLOCKS or is_counter or not moves.std():
            continue
        # By rank, so that the change itself does not count for more than any other move.
        ranks = moves.rank(), health[column.index].diff().dropna().rank()
        if ranks[1].std() and abs(ranks[0].corr(ranks[1])) > SAME_NOISE:
            continue
        block = np.arange(len(column)) * min(BLOCKS, len(column)) // len(column)
        signal = ((column - column.mean()) / column.std()).groupby(block).median().to_numpy()
        onset = _onset(signal, place[column.index].groupby(block).first().to_numpy())
        if onset is not None:
            onsets[str(name)] = onset
    return onsets


def changed_near(
    past: Record, onsets: Mapping[str, float], time_h: float, near: float
) -> tuple[str, ...]:
    """The signals that changed within the share `near` of the record from `time_h`.

    Where so many signals changed that chance would put as many there, it names none.
    """
    place = np.interp(time_h, past.time_h, past.operating_h) / past.load_h.sum()
    names = tuple(name for name, onset in onsets.items() if abs(onset - place) <= near)
    return names if names and bdtrc(len(names) - 1, len(onsets), 2 * near) < BY_CHANCE else ()
