"""The figures on a fleet."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.fleet.run import FleetResult

NAMED = 30  # the most stacks that an axis names
MARKS = (style.VERMILION, style.BLUE, style.PURPLE)


def _colour_stacks(axes: Axes, fleet: FleetResult) -> list[str]:
    """Each stack's colour, by its group, its name or its state. It adds those to the legend."""
    labels = [one.group or one.name for one in fleet.members]
    keys = sorted(set(labels))
    if len(keys) > len(style.COLOURS):
        labels = ["Running" if life.median_h else "Ended" for life in fleet.lives[0]]
        keys = ["Running", "Ended"]
    for key, colour in zip(keys, style.COLOURS, strict=False):
        axes.plot([], [], color=colour, label=style.label(key, 18))
    return [style.COLOURS[keys.index(label)] for label in labels]


def overlay(fleet: FleetResult, marked: Sequence[int], simulated: bool) -> Plot:
    """Every stack's loss in grey, under that of the members whose numbers are `marked`."""
    members = fleet.members

    def draw(axes: Axes) -> None:
        curves = [np.column_stack(one.curve) * [1, 100 / one.allowance()] for one in members]
        for at, colour in zip(marked, MARKS, strict=False):
            one, left_h = members[at], fleet.lives[0][at].median_h
            axes.plot(*curves[at].T, color=colour, lw=1.2, label=style.label(one.name, 18))
            if 0 < left_h < np.inf:
                ages_h = [one.age_h, one.age_h + left_h]
                axes.plot(ages_h, [curves[at][-1, 1], 100], ":", color=colour)
        if rest := [curve for at, curve in enumerate(curves) if at not in marked]:
            look: dict = {"colors": style.MUTED, "lw": 0.7, "rasterized": len(rest) > NAMED}
            axes.add_collection(LineCollection(rest, zorder=1, label="Others", **look))
        axes.axhline(100, color=style.MEASURED, ls="--", lw=0.8, label="End of life")
        axes.autoscale()
        style.loss_axes(axes, members[0].axis, members[0].sign)

    caption = "The stacks to act on are in colour, with a dotted line to their expected end."
    return Plot("overlay", caption, draw, simulated, 3.2)


def rates(fleet: FleetResult, factor: float, unit: str, simulated: bool) -> Plot:
    found, names = fleet.rates, [one.name for one in fleet.members]
    count = len(names)

    def draw(axes: Axes) -> None:
        colours = _colour_stacks(axes, fleet)
        rows = style.ranked_axis(axes, found.per_h, names, count <= NAMED)
        axes.hlines(rows, factor * found.low, factor * found.high, colors=colours, lw=1.2)
        axes.scatter(factor * found.per_h, rows, c=colours, s=22 if count <= NAMED else 4)
        axes.set(xlabel=style.label(f"Irreversible rate ({unit})", 60), ylim=(-0.6, count - 0.4))

    caption = "Rates on one footing, with 90 % intervals."
    return Plot("rates", caption, draw, simulated, 2.0 + 0.16 * min(count, NAMED))


def population(fleet: FleetResult, simulated: bool) -> Plot:
    found, oldest_h = fleet.populations[0], max(one.age_h for one in fleet.members)

    def draw(axes: Axes) -> None:
        medians_h = found["lives_h"][1]
        top = 2 * np.max(medians_h, where=medians_h < np.inf, initial=oldest_h)
        low, middle, high = np.minimum(found["lives_h"], 2 * top)
        axes.fill_betweenx(100 * found["shares"], low, high, color=style.BLUE, alpha=0.15, lw=0)
        axes.plot(middle, 100 * found["shares"], color=style.BLUE)
        ages_h, shares = found["kaplan_meier"]
        steps = 100 * np.r_[0, shares, shares[-1] if len(shares) else 0]
        axes.step(np.r_[0, ages_h, oldest_h], steps, where="post", color=style.MEASURED)
        axes.set(xlabel=f"Age under load ({fleet.members[0].axis})", xlim=(0, top))
        axes.set_ylabel("Share that has ended (%)")

    caption = "The distribution of life, with its 90 % band. The steps are Kaplan-Meier's."
    return Plot("population", caption, draw, simulated)
