"""Finds where a logger went on repeating its last reading."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.findings import Finding
from fcjax.logs.log import Log

_BEFORE_STEPS = 48
_MIN_BEFORE = 12
# A steady, coarse reading flickers between two values, and so repeats at least half the time.
_MAX_REPEAT_SHARE = 0.3
_LOG_ODDS = 25.0  # against so many repeats by chance


def find_frozen(
    log: Log, steps: NDArray[np.int64], known_until: int
) -> tuple[NDArray[np.int64], list[Finding]]:
    """Those of the `steps` under load in which readings that had been lively stood still."""
    table = log.reduced.repeats
    table = table[np.isin(table["step"], steps)]
    step = table["step"].to_numpy()
    is_known = step < known_until
    whole = _frozen(table, "row", is_known)
    frozen = whole | _frozen(table, "target", is_known)
    findings = [
        _finding(log, step[start:end], bool(whole[start:end].any()), end == is_known.sum())
        for start, end in _runs(frozen & is_known)
    ]
    # The step in which it thaws still holds stale readings.
    thaws = np.append(False, frozen[:-1]) & (table["target"] > 0.1 * table["rows"]).to_numpy()
    return step[frozen | thaws], findings[-3:]


def _runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _frozen(table: pd.DataFrame, what: str, is_known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    rows, repeats = table["rows"].to_numpy(), table[what].to_numpy()
    again = table[f"{what}_again"].to_numpy()
    frozen = np.zeros(len(rows), bool)
    for start, end in _runs(repeats == rows):
        before = slice(max(start - _BEFORE_STEPS, 0), start)
        live = ~frozen[before]
        # A logger may write each reading many times, so steps are compared as well as rows.
        log_odds = np.maximum(
            _surprise(repeats[before][live][:-1], rows[before][live][:-1]) * rows[start:end],
            _surprise(again[before][live], np.ones(live.sum())),
        )
        certain = np.cumsum(log_odds) > _LOG_ODDS
        known = is_known[start:end]
        frozen[start:end] = certain | (known & certain[known].any())
    return frozen


def _surprise(repeats: np.ndarray, counts: np.ndarray) -> float:
    """How unlikely one more repeat is, as a logarithm; zero where repeats are ordinary."""
    share = (repeats.sum() + 1) / (counts.sum() + 2)
    return float(-np.log(share)) if share < _MAX_REPEAT_SHARE and counts.sum() >= _MIN_BEFORE else 0


def _finding(log: Log, steps: NDArray[np.int64], whole: bool, ongoing: bool) -> Finding:
    channels, start_h = log.channels, float(steps[0] * log.step_h)
    column = channels.names[0] if channels.target == "voltage" else channels.target
    named = not whole and any(column == c.name for c in log.columns)
    until = "to the end" if ongoing else f"to {(steps[-1] + 1) * log.step_h:,.6g} h"
    return Finding(
        "logger_frozen",
        start_h,
        column if named else None,
        f"{'The logger' if whole else column} repeats one reading from {start_h:,.6g} h {until}. "
        f"Those {len(steps) * log.step_h:,.5g} h count as hours under load, and have no value.",
    )
