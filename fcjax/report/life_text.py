"""A life in words, for every page."""

import math
from collections.abc import Iterable

from fcjax.ageing.life.result import Life
from fcjax.data.quantities import chance, figure, quantity, rounded


def threshold_text(life: Life, unit: str, short: bool = False) -> str:
    """What ends a life, as in "10 % loss (2.97 V)". `short` leaves out the brackets."""
    text, detail = quantity(life.threshold, unit, 4), None
    if life.cell:
        text, detail = f"{figure(life.threshold)} V in one cell", life.cell
    elif life.loss_percent is not None:
        text, detail = f"{life.loss_percent:.3g} % loss", text
    return text if short or detail is None else f"{text} ({detail})"


def life_span(quantiles_h: Iterable[float | None], axis: str) -> str:
    """A median with its 90 % interval. None or infinity stands for "not reached"."""
    low, middle, high = (h if h is not None and math.isfinite(h) else None for h in quantiles_h)
    if low is None:
        return rounded(None, axis)
    upper = "or more" if high is None else f"to {rounded(high, axis)}"
    return f"{rounded(middle, axis)} (90 %: {rounded(low, axis)} {upper})"


def life_sentence(life: Life, unit: str, axis: str, reach_h: float | None = None) -> str:
    """When a life ends, or that it is past, or that it is not reached within `reach_h`."""
    subject = f"End of life at {threshold_text(life, unit)}"
    if life.already_past:
        came = f": it came at an age of {rounded(life.ended_h, axis)}" if life.ended_h else ""
        return f"{subject} is already past{came}."
    if life.q50_h is None:
        within = f" within {rounded(reach_h, axis)} more under load" if reach_h else ""
        odds = chance(life.p_not_reached)
        return f"{subject} is not reached{within}: the chance of that is {odds}."
    text = f"{subject} is expected in {life_span(life.quantiles_h, axis)} under load."
    if life.dates and life.dates[1]:
        first, day, last = life.dates
        text += f" That is about {day} ({first} to {last or 'later'})."
    return text
