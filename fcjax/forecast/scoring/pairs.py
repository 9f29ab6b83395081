"""Tests of whether one model's errors are smaller than another's, for every pair of models."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr

from fcjax.blocks.arrays import Floats
from fcjax.forecast.scoring.skill import ratios, standings


def shared_hours(forecasts: pd.DataFrame) -> float:
    """The share of their hours that two forecasts have in common, summed over all pairs."""
    total = 0.0
    for _, own in forecasts.groupby(["record", "device"]):
        origins_h, horizons_h = (own[name].to_numpy() for name in ("origin_h", "horizon_h"))
        total += np.maximum(1 - np.abs(origins_h[:, None] - origins_h) / horizons_h, 0).sum()
    return total


def diebold_mariano(differences: Floats, shared: float) -> float:
    """The two-sided p of a zero mean, where differences correlate as far as their hours overlap.

    With no overlap, `shared` is their number, and this is Student's paired test.
    """
    independent = len(differences) ** 2 / shared
    if independent < 2 or not differences.any():
        return np.nan if independent < 2 else 1.0
    with np.errstate(divide="ignore"):
        score = abs(differences.mean()) / np.sqrt(differences.var() / (independent - 1))
    return float(2 * stdtr(independent - 1, -score))


def pairwise(
    by_record: pd.DataFrame, by_forecast: pd.DataFrame, order: Sequence[str], seed: int = 0
) -> pd.DataFrame:
    """A row for each model and each one after it in `order`. Both tables have a column for each.

    `p_records` is Wilcoxon's test over records, and speaks of other records like these.
    `p_forecasts` is Diebold and Mariano's over forecasts, and speaks of these records alone.
    Both test the logs of the errors' ratios.
    """
    from scipy.stats import wilcoxon  # slow to import

    shared, rows = shared_hours(by_forecast.index.to_frame(index=False)), []
    for model, other in itertools.combinations(order, 2):
        records, forecasts = (
            np.log(ratios(errors[[model, other]], other)[model].to_numpy())
            for errors in (by_record, by_forecast)
        )
        p_records = wilcoxon(records).pvalue if len(records) > 1 and records.any() else 1.0
        rows.append(
            {
                "model": model,
                "other": other,
                **standings(by_record[[model, other]], other, seed).loc[model],
                "p_records": p_records if len(records) > 1 else np.nan,
                "p_forecasts": diebold_mariano(forecasts, shared),
            }
        )
    return pd.DataFrame(rows)
