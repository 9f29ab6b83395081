"""The figures on a campaign."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from fcjax.blocks.robust import Z_90
from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.duty.answers import Answers
from fcjax.studies.duty.sweeps import sweeps_about

NAMED, DRAWN = 14, 300  # the most tests that a legend names, and the most that are drawn


def stress_label(found: Answers, name: str) -> str:
    """A stress's name for an axis or a table. A temperature's says that it is in °C."""
    is_heat = any(s.name == name and s.kind == "temperature" for s in found.learnt.law.stresses)
    return name.partition(" (")[0].replace("_", " ").capitalize() + " (°C)" if is_heat else name


def paths(found: Answers, simulated: bool) -> Plot:
    learnt, named = found.learnt, len(found.learnt.trials) <= NAMED

    def draw(axes: Axes) -> None:
        scale, every = 100 * learnt.seen, math.ceil(len(learnt.trials) / DRAWN)
        for at, one in list(enumerate(learnt.trials))[::every]:
            measured = scale * learnt.campaign.loss[at, : len(one.age_h)]
            fitted = scale * learnt.fitted.loss[at, : len(one.age_h)]
            marker = "s" if named and at >= len(style.COLOURS) else "o"
            name = style.label(one.name, 18) if named else None
            look: dict = {"color": style.colour(at), "rasterized": not named}
            axes.plot(one.age_h, measured, marker, ms=3 if named else 1, label=name, **look)
            # Losses are counted from a first level that has an error too, hence the offset.
            path = np.mean(measured - fitted) + np.append(0, fitted)
            axes.plot([0, *one.age_h], path, lw=1 if named else 0.4, **look)
        style.loss_axes(axes, learnt.trials[0].axis, learnt.trials[0].sign)

    return Plot("tests", "Each test's lasting loss, and its fitted path.", draw, simulated, 3.6)


def life_against_stress(found: Answers, simulated: bool) -> Plot:
    sweeps, axis = sweeps_about(found), found.learnt.trials[0].axis
    rows = math.ceil(len(sweeps) / 2)

    def draw(*panels: Axes) -> None:
        for axes, sweep in zip(panels, sweeps, strict=True):
            axes.sharey(panels[0])
            low, middle, high = sweep.lives_h
            style.band(axes, sweep.values, low, high)
            axes.plot(sweep.values, middle, color=style.BLUE)
            foot = axes.get_xaxis_transform()
            axes.plot(sweep.tested, 0.04 + 0 * sweep.tested, "|", color="0.2", transform=foot)
            axes.axvline(sweep.own, color=style.VERMILION, ls="--", lw=0.9)
            axes.set(xlabel=style.label(stress_label(found, sweep.name), 30), yscale="log")
            decades = np.ptp(np.log10(axes.get_ylim()))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1,)))
            style.plain_log_ticks(axes.yaxis)
        axes.figure.supylabel(f"A new stack's life ({axis})", size="medium")

    caption = (
        f"Life under “{next(iter(found.duties))}” if one stress were changed, with its 90 % band. "
        "The dashed line is that duty, and the ticks are the tests."
    )
    return Plot(
        "stresses", caption, draw, simulated, 0.8 + 2.0 * rows, len(sweeps), min(len(sweeps), 2)
    )


def left_out(found: Answers, simulated: bool) -> Plot:
    """Each test's pace, over that which the other tests predict for it."""
    learnt, (log_ratio, spread) = found.learnt, found.learnt.left_out
    count, named = len(log_ratio), len(log_ratio) <= 2 * NAMED

    def draw(axes: Axes) -> None:
        names = [one.name for one in learnt.trials]
        places = style.ranked_axis(axes, found.test_paces.expected.mean(axis=0), names, named)
        ends = np.exp(np.outer([-Z_90, Z_90], spread).clip(-3, 3))
        axes.hlines(places, *ends, color=style.SKY, lw=6 if named else 1, label="Predicted, 90 %")
        measured = np.exp(log_ratio.clip(-3, 3))
        axes.plot(measured, places, "o", color="black", ms=4 if named else 1.5, label="Measured")
        axes.set(xlabel="Pace, over that which the other tests predict", xscale="log")
        least = min(ends.min() / 1.5, 0.5)
        axes.set_xticks([x for x in (0.1, 0.2, 0.5, 1, 2, 5, 10) if least <= x <= 1 / least])
        style.plain_log_ticks(axes.xaxis)

    within = int(learnt.foreseen.sum())
    caption = (
        f"Each test is left out in turn, with the harshest at the top. {within:,} of {count:,} lie "
        "within the interval that the others give."
    )
    return Plot("left_out", caption, draw, simulated, 1.8 + 0.2 * min(count, NAMED))
