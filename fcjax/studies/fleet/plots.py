"""The figures on a fleet."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.fleet.run import FleetResult

NAMED, LABELLED = 30, 12  # the most stacks that an axis names, and the most curves with a label


def _colour_stacks(axes: Axes, fleet: FleetResult) -> tuple[list[str], list[str]]:
    """Each stack's colour, and the legend's entries, which it adds: groups, stacks or states."""
    labels = [one.group or one.name for one in fleet.members]
    keys = sorted(set(labels))
    if len(keys) > len(style.COLOURS):
        labels = ["Running" if life.median_h else "Ended" for life in fleet.lives[0]]
        keys = ["Running", "Ended"]
    for key, colour in zip(keys, style.COLOURS, strict=False):
        axes.plot([], [], color=colour, label=style.label(key, 18))
    return [style.COLOURS[keys.index(label)] for label in labels], keys


def overlay(fleet: FleetResult, simulated: bool) -> Plot:
    members, few = fleet.members, len(fleet.members) <= NAMED

    def draw(axes: Axes) -> None:
        colours, in_legend = _colour_stacks(axes, fleet)
        curves = [np.column_stack(one.curve) * [1, 100 / one.allowance()] for one in members]
        axes.add_collection(LineCollection(curves, colors=colours, lw=0.8, rasterized=not few))
        for one, life, curve, colour in zip(members, fleet.lives[0], curves, colours, strict=True):
            if few and 0 < life.median_h < np.inf:
                ages_h = [one.age_h, one.age_h + life.median_h]
                axes.plot(ages_h, [curve[-1, 1], 100], ":", color=colour)
        for one, curve in zip(members[:LABELLED], curves, strict=False):
            if one.name not in in_legend:
                axes.annotate(style.label(one.name, 14), curve[-1], size="small", va="bottom")
        axes.axhline(100, color=style.MEASURED, ls="--", lw=0.8)
        axes.autoscale()
        style.loss_axes(axes, members[0].axis)

    caption = "Each stack's loss. A dotted line runs to its median life."
    return Plot("overlay", caption, draw, simulated, 4.2)


def rates(fleet: FleetResult, factor: float, unit: str, simulated: bool) -> Plot:
    found, names = fleet.rates, [one.name for one in fleet.members]
    count = len(names)

    def draw(axes: Axes) -> None:
        colours, _ = _colour_stacks(axes, fleet)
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
