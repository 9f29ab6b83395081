"""Ranks models by their scores."""

import numpy as np
import pandas as pd

from fcjax.forecast.registry import BASELINES
from fcjax.forecast.scoring.evaluation import FAILED


def ranking(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, from scores by `model`, `record`, `seed` and `origin_h`.

    Scores are averaged over origins and records, and have a median and range over seeds.
    `crps_ratio` is to the last value's, as a geometric mean over records, so it has no unit.
    A row with an `error` counts as infinitely wrong, unless no model has a score there.
    """
    failed = scores["error"].notna()
    scored = (scores["rmse"].notna() & ~failed).groupby([scores["record"], scores["origin_h"]])
    counted = {name: scores[name].mask(failed, FAILED[name]) for name in FAILED}
    scores = scores.assign(**counted, failed=failed)[scored.transform("any")]

    def mean(name: str, by: str) -> pd.Series:
        # NumPy's, since pandas' compensated sum makes NaN of two infinities.
        return scores.groupby(["model", by], sort=False)[name].agg(lambda x: np.mean(x.to_numpy()))

    def over_seeds(name: str) -> pd.DataFrame:
        by_model = mean(name, "seed").groupby("model", sort=False)
        return by_model.agg(["median", "min", "max"]).add_prefix(f"{name}_")

    crps = mean("crps", "record").unstack()
    with np.errstate(divide="ignore"):
        ratio = np.exp(np.log(crps / crps.reindex(BASELINES).iloc[0]).mean(axis=1))
    by_model = scores.groupby("model")
    return pd.concat(map(over_seeds, ("rmse", "crps")), axis=1).assign(
        crps_ratio=ratio, coverage=by_model["coverage"].mean(), failed=by_model["failed"].sum()
    )
