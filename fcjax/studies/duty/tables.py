"""A campaign's tables, and its summary.json."""

from typing import Any

import numpy as np
import pandas as pd

from fcjax.blocks.robust import LEVELS
from fcjax.studies.common.study import marked
from fcjax.studies.duty.answers import Answers
from fcjax.studies.duty.lives import lives_under
from fcjax.studies.duty.run import DutyResult

LIVES = ["q05_h", "q50_h", "q95_h"]


def _duty_table(found: Answers) -> pd.DataFrame:
    lives = dict(zip(LIVES, found.lives_h, strict=True))
    return pd.DataFrame({"duty": list(found.duties), **lives, "at_steady_rate_h": found.steady_h})


def _test_table(found: Answers) -> pd.DataFrame:
    """A row for each test, with the life of a new stack at that test's duty."""
    trials, log_ratio = found.learnt.trials, found.learnt.left_out[0]
    lives_h = lives_under(found.learnt, found.test_paces, found.to_the_end)
    return pd.DataFrame(
        {
            "test": [one.name for one in trials],
            "age_h": [one.age_h[-1] for one in trials],
            **dict(zip(LIVES, lives_h, strict=True)),
            "pace_over_predicted": np.exp(log_ratio),
            "within_interval": found.learnt.foreseen,
        }
    )


def _stress_table(found: Answers) -> pd.DataFrame:
    rows = [
        [each.name, *each.quantiles[[1, 0, 2]], each.learnt, *(each.between or [np.nan] * 2)]
        for each in found.effects
    ]
    return pd.DataFrame(rows, columns=["stress", "effect", "low", "high", "learnt", "from", "to"])


def duty_tables(result: DutyResult) -> dict[str, pd.DataFrame]:
    found = result.answers
    pairs = pd.MultiIndex.from_product(
        [list(found.duties), [one.name for one in found.learnt.trials]], names=["duty", "test"]
    )
    factors = np.hstack([found.acceleration(duty) for duty in range(len(found.duties))])
    acceleration = pd.DataFrame(factors[[1, 0, 2]].T, pairs, ["factor", "low", "high"])
    tables = {
        "duty": _duty_table(found),
        "stresses": _stress_table(found),
        "tests": _test_table(found),
        "acceleration": acceleration.reset_index(),
    }
    return marked(tables, result.simulated)


def duty_summary(result: DutyResult) -> dict[str, Any]:
    found, learnt = result.answers, result.answers.learnt
    shares, bounds = found.shares.mean(axis=0), np.quantile(found.shares, LEVELS[::2], axis=0)
    duties = [
        row
        | {
            "shares": dict(zip(learnt.law.causes, shares[at], strict=True)),
            "share_intervals": dict(zip(learnt.law.causes, bounds[:, at].T, strict=True)),
            "next_test": found.next_tests[at]._asdict(),
        }
        for at, row in enumerate(_duty_table(found).to_dict("records"))
    ]
    stresses = [
        {
            "stress": each.name,
            "effect": each.quantiles[1],
            "interval": each.quantiles[::2],
            "between": each.between,
            "learnt": each.learnt,
        }
        for each in found.effects
    ]
    data = {key: getattr(learnt.trials[0], key) for key in ("target", "unit", "axis")}
    return {
        "data": data | {"simulated": result.simulated, "tests": len(learnt.trials)},
        "findings": list(map(vars, found.findings)),
        "duties": duties,
        "stresses": stresses,
        "loss_seen": learnt.seen,
        "scatter": learnt.usual_sizes.scatter,
        "diagnostics": learnt.fitted.diagnostics._asdict(),
        "errors": result.errors,
        "notes": result.notes,
    }
