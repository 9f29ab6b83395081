"""How well a longer test, or another on the same rig, would know its rate."""

from dataclasses import replace

import numpy as np

from fcjax.ageing.choices import DRIFT_STEPS, MOST_GROUPS
from fcjax.ageing.posterior import Fit
from fcjax.ageing.priors import resized
from fcjax.blocks.arrays import Floats
from fcjax.blocks.regression import WIDE, Covariance, Regression
from fcjax.data.loss_terms import Design, Points, Shift

POINTS = 400


def rate_error(fit: Fit, hours: float, change_h: float | None = None) -> float:
    """The standard error of a steady rate after so many hours; or of its change at `change_h`.

    The test has the record's noise, reversible loss and spacing of recoveries.
    """
    series, spacing_h = fit.series, max(fit.shape.spacing_h, hours / POINTS * 4)
    at_h = np.linspace(0, hours, int(np.clip(hours / series.gap_h, 4, POINTS)))
    began_h = np.arange(0, hours, spacing_h if fit.choice.recovers else 2 * hours)
    points = Points(at_h, np.searchsorted(began_h, at_h, "right") - 1)
    groups = np.eye(MOST_GROUPS)[np.arange(len(began_h)) * MOST_GROUPS // len(began_h)]
    seasons = fit.shape.seasons
    if seasons:
        seasons = at_h, at_h * np.ptp(seasons[1]) / np.ptp(seasons[0]), seasons[2]
    shape = replace(
        fit.shape,
        break_in_h=None,
        starts=None,
        surplus=None,
        nudges=None,
        first_h=0.0,
        span_h=hours,
        began_h=began_h,
        kept=np.zeros(len(began_h) - 1),
        path_h=None,
        shifts=(),
        changes_h=np.array([change_h] if change_h else []),
        seasons=seasons,
        drift=tuple(
            Shift(h, hours / DRIFT_STEPS) for h in np.arange(0, hours, hours / DRIFT_STEPS)
        ),
        groups=groups if fit.choice.recovers else None,
    )
    design, gap = Design(shape, points), at_h[1] / series.gap_h
    ones = np.ones(len(at_h))
    noise = Covariance.of(fit.noise, gap * ones[1:], gap * ones, np.diff(points.stretch) > 0, ones)
    # What the record only fails to rule out, a longer one will. What it shows goes on.
    longer = max(hours / series.span_h, 1.0)
    sizes = {term: max(fit.likeliest[term], size / longer) for term, size in fit.sizes.items()}
    sizes |= dict.fromkeys(("level", "slope", "change_rates"), 100 * WIDE)
    sizes["drift"] = sizes.get("drift", 0.0) * np.sqrt(hours / series.span_h)
    scales = resized(np.zeros(len(design.terms)), design.terms, sizes)
    found = Regression(design.columns, 0 * ones, noise).solve(scales, fit.spread)
    [variance] = found.covariance.diagonal()[
        design.terms == ("change_rates" if change_h else "slope")
    ]
    return float(series.scale * fit.spread * np.sqrt(variance) / hours)


def narrowing(fit: Fit, more_h: Floats, change_h: float | None = None) -> Floats:
    """The share of the present error that is left after each of `more_h`."""
    errors = [rate_error(fit, fit.series.span_h + hours, change_h) for hours in (0, *more_h)]
    return np.minimum.accumulate(errors)[1:] / errors[0]


def first_enough(hours: Floats, achieved: Floats, needed: float) -> float | None:
    """The hours, to two figures, at which what is `achieved` reaches what is `needed`."""
    achieved = np.maximum.accumulate(achieved)
    if not achieved[-1] >= needed:
        return None
    at = slice(max((first := int(np.argmax(achieved >= needed))) - 1, 0), first + 1)
    return float(f"{np.exp(np.interp(needed, achieved[at], np.log(hours[at]))):.2g}")
