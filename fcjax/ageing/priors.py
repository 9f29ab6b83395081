"""What is believed of each term's size before a record is read.

The numbers are standard deviations of coefficients, where the record's loss has one of 1.
"""

import itertools

import numpy as np

from fcjax.ageing.regression import WIDE
from fcjax.ageing.terms import Terms
from fcjax.record import Floats

# A term that is not named is WIDE. The last two are how well the search knows the share that a
# short stop leaves, and break-in's time constant.
USUAL = {"bends": 1.5, "reversible": 2.0, "severity": 0.15, "kept": 0.15, "break_in_time": 0.3}

# Changes of rate, if there are any. A rate that explains all of the record's spread is 3.5.
BENDS = (0.5, 1.5, 4.0, 12.0)
HOURS_PER_CHANGE, MOST_LIKELY_CHANGE = 12_000.0, 0.25
# The probability of each pair: how much more or less builds up in one stretch, and what one
# recovery leaves. Both are shares of the usual reversible loss.
UNEVEN_STRETCHES = {
    (0.0, 0.0): 0.55,
    (0.07, 0.0): 0.09,
    (0.12, 0.0): 0.1,
    (0.2, 0.0): 0.11,
    (0.4, 0.0): 0.04,
    (0.07, 0.06): 0.02,
    (0.2, 0.06): 0.03,
    (0.07, 0.17): 0.005,
    (0.2, 0.17): 0.015,
    (0.4, 0.17): 0.02,
    (0.4, 0.45): 0.02,
}


def scales_for(terms: Terms, **chosen: float) -> Floats:
    """Each coefficient's standard deviation."""
    scales = [(USUAL | chosen).get(name, WIDE) for name in terms]
    return np.repeat(scales, [columns.shape[1] for columns in terms.values()])


def priors_for(terms: Terms, span_h: float) -> list[tuple[Floats, float]]:
    """The priors to average over, each with its log probability."""
    changes = min(span_h / HOURS_PER_CHANGE, MOST_LIKELY_CHANGE)
    bends = {0.0: 1 - changes} | dict.fromkeys(BENDS, changes / len(BENDS))
    stretches = UNEVEN_STRETCHES if "severity" in terms else {(0.0, 0.0): 1.0}
    return [
        (
            scales_for(terms, bends=bend, severity=severity, leftover=leftover),
            float(np.log(bends[bend] * stretches[severity, leftover])),
        )
        for bend, (severity, leftover) in itertools.product(bends, stretches)
    ]
