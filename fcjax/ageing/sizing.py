"""How many hours, stacks and recoveries a test that has not begun will take."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fcjax.ageing.foresight import first_enough, rate_error
from fcjax.ageing.result import Rates
from fcjax.blocks.robust import Z_90
from fcjax.errors import UserError

STACKS, LONGEST_H = (2, 3, 4, 6, 8, 12), 30_000.0


def size_test(
    rates: Rates,
    precision_percent: float | None = 10.0,
    difference_percent: float | None = None,
    scatter_percent: float = 10.0,
) -> pd.DataFrame:
    """The size of a new test on the rig that gave an earlier record, for stacks that age as fast.

    Args:
        rates: The earlier record's `degradation_rates`.
        precision_percent: Half the width wanted of a rate's 90 % interval.
        difference_percent: A gap between two designs' rates, to be shown with a chance of 80 %.
        scatter_percent: The standard deviation of the rate from one stack of a design to the next.

    Returns:
        A row for each `goal` and number of `stacks` of a design, with the `hours` under load and
        `recoveries` that each needs. They are NaN where no length of test will do.
    """
    fit, rate = rates.fit, rates.irreversible
    if rate.low <= 0 or rates.maybe_reversible:
        raise UserError(
            "The record does not show its irreversible rate yet, so no test can be sized by it. "
            "Give a longer log of the rig, with two recoveries or more."
        )
    spacing_h = fit.shape.spacing_h if fit.choice.recovers else np.inf
    shortest_h = 2.1 * spacing_h if fit.choice.recovers else fit.series.span_h / 10
    hours = np.geomspace(shortest_h, max(LONGEST_H, 2 * fit.series.span_h), 16)
    errors = np.array([rate_error(fit, each) for each in hours]) / rate.per_h
    # The record's own interval also allows for what a steady rate leaves out.
    errors *= max((rate.high - rate.low) / 2 / Z_90 / rate_error(fit, fit.series.span_h), 1.0)
    spread, goals = np.hypot(errors, scatter_percent / 100), []
    if share := (precision_percent or 0) / 100:
        goals.append(("one stack's rate", 1, share / (Z_90 * errors)))
        goals += [
            ("a design's rate", n, share * n**0.5 / stdtrit(n - 1, 0.95) / spread) for n in STACKS
        ]
    if gap := (difference_percent or 0) / 100:
        for n in STACKS:
            clear = stdtrit(2 * n - 2, [0.975, 0.8]).sum()
            goals.append(("two designs apart", n, gap * (n / 2) ** 0.5 / clear / spread))
    rows = [(goal, n, first_enough(hours, achieved, 1.0)) for goal, n, achieved in goals]
    table = pd.DataFrame(rows, columns=["goal", "stacks", "hours"]).astype({"hours": float})
    return table.assign(recoveries=table["hours"] // spacing_h)
