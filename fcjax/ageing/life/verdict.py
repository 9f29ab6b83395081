"""Whether a stack meets a required life at its present rate, and how long until that is known."""

from dataclasses import replace

import numpy as np

from fcjax.ageing.foresight import first_enough, narrowing
from fcjax.ageing.life.result import Life
from fcjax.ageing.status import Status
from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import LEVELS

CLOSES = 0.8  # the chance with which an open verdict closes within `more_h`
SOONEST, TRIED = 0.05, 14  # as a share of the record; and how many lengths of test


def verdict_of(steady_h: Floats, needed_h: float) -> str:
    low, high = np.quantile(steady_h, [0.05, 0.95], method="inverted_cdf")
    return "met" if low >= needed_h else "missed" if high < needed_h else "open"


def _more_h(life: Life, status: Status, needed_h: float) -> float:
    """Each draw is taken for the truth in turn, and the estimate narrows in on it."""
    fit = status.rates.fit
    # As a rate, which is what a longer test measures: the share by which it is under the allowed.
    margin = 1 - needed_h / np.maximum(life.steady_h, 1e-6 * needed_h)
    low, middle, high = np.quantile(margin, LEVELS)
    more_h = np.geomspace(min(SOONEST * fit.series.span_h, needed_h), needed_h, TRIED)
    left = narrowing(fit, more_h)[:, None]
    later = middle + np.sqrt(1 - left**2) * (margin - middle)
    closed = (later > left * (middle - low)) | (later < -left * (high - middle))
    return first_enough(more_h, closed.mean(axis=1), CLOSES) or float(round(needed_h))


def _ended_h(life: Life, status: Status, operating: bool) -> float:
    """The age at which a stack that is past its threshold got there."""
    past, levels = status.past, status.rates.recovered_level
    ages_h = np.append(0, past.age_offset_h + past.operating_h)
    margins = status.sign * (np.append(status.initial.value, levels) - life.threshold)
    last = np.flatnonzero(margins > operating * status.trough).max(initial=0)
    around = slice(last, last + 2)
    by_the_level = np.interp(-operating * status.trough, -margins[around], ages_h[around])
    return min(float(by_the_level), life.ended_h if operating and life.ended_h else np.inf)


def against_target(life: Life, status: Status, target_h: float | None, operating: bool) -> Life:
    """The same life, with its verdict, its chance of lasting to an age, and the rate allowed."""
    if target_h is None:
        return life
    trough = operating * status.trough
    if (needed_h := target_h - status.age_h) <= 0:
        lasted = not life.already_past or _ended_h(life, status, operating) >= target_h
        verdict = "met" if lasted else "missed"
        return replace(life, p_reaches_target=float(lasted), verdict=verdict, more_h=0.0)
    margin = status.sign * (status.rates.recovered_now - life.threshold) - trough
    verdict = verdict_of(life.steady_h, needed_h)
    return replace(
        life,
        p_reaches_target=float(np.mean(life.samples_h > needed_h)),
        allowed_per_h=max(margin, 0.0) / needed_h,
        verdict=verdict,
        more_h=_more_h(life, status, needed_h) if verdict == "open" else 0.0,
    )
