"""Skill and win rate over records, with bootstrap intervals, as fev-bench defines them."""

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats

RESAMPLES = 2000
INTERVAL = (0.025, 0.975)
# Of fewer, even the whole range holds the median of such records with a chance of under 95 %.
FEWEST_RECORDS = 6
# So that one failed or trivial record cannot decide a geometric mean.
RATIO_LIMITS = (0.01, 100.0)
ROUNDING = 1e-6  # errors that differ by a smaller share are equal, in single precision


def ratios(errors: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Each of [records, models] over the reference's. Equal errors give 1, even 0 or infinity."""
    own = errors[reference]
    tied = np.isclose(errors, own.to_numpy()[:, None], ROUNDING, 0)
    return errors.div(own, axis=0).mask(tied, 1.0).clip(*RATIO_LIMITS)


def _wins(errors: Floats) -> Floats:
    """The share of the other models that each beats on each record. A tie counts half."""
    own, other = errors[:, :, None], errors[:, None]
    won = np.where(np.isclose(own, other, ROUNDING, 0), 0.5, own < other)
    return (won.sum(axis=2) - 0.5) / (errors.shape[1] - 1)


def standings(errors: pd.DataFrame, reference: str, seed: int = 0) -> pd.DataFrame:
    """A row for each model, best first, from errors as [records, models].

    Skill is 1 less the geometric mean of the ratios to the reference's error. The intervals
    resample whole records, the same ones for every model. Too few records give none.
    """
    count = len(errors)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    shares = np.vstack([np.ones(count), draws]) / count
    found = {
        "skill": 1 - np.exp(shares @ np.log(ratios(errors, reference).to_numpy())),
        "win_rate": shares @ _wins(errors.to_numpy()),
    }
    table, enough = pd.DataFrame(index=errors.columns), count >= FEWEST_RECORDS
    for name, values in found.items():
        low, high = np.quantile(values[1:], INTERVAL, axis=0) if enough else (np.nan, np.nan)
        table = table.assign(**{name: values[0], f"{name}_low": low, f"{name}_high": high})
    return table.sort_values("skill", ascending=False, kind="stable")
