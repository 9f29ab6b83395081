"""The figures on a campaign."""

import itertools

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from fcjax.blocks.robust import Z_90
from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.duty.answers import Answers
from fcjax.studies.duty.sweeps import sweeps_about

NAMED, DRAWN = 14, 300  # with more tests, none is named; and only some are drawn


def stress_label(found: Answers, name: str) -> str:
    is_heat = any(s.name == name and s.kind == "temperature" for s in found.learnt.law.stresses)
    return name.partition(" (")[0].replace("_", " ").capitalize() + " (°C)" if is_heat else name


def paths(found: Answers, simulated: bool) -> Plot:
    learnt, named = found.learnt, len(found.learnt.trials) <= NAMED

    def draw(canvas: Figure) -> None:
        axes, looks = canvas.subplots(), itertools.product("os", style.COLOURS)
        measured, fitted = (
            100 * learnt.seen * x for x in (learnt.campaign.loss, learnt.fitted.loss)
        )
        for at, one in list(enumerate(learnt.trials))[:: -(-len(learnt.trials) // DRAWN)]:
            marker, colour = next(looks) if named else ("o", style.COLOURS[at % len(style.COLOURS)])
            own, name = slice(len(one.age_h)), style.label(one.name, 18) if named else None
            look: dict = {"color": colour, "rasterized": not named}
            axes.plot(one.age_h, measured[at, own], marker, ms=1 + 2 * named, label=name, **look)
            start = np.mean(
                measured[at, own] - fitted[at, own]
            )  # the first level has its error too
            axes.plot(
                [0, *one.age_h], start + np.append(0, fitted[at, own]), lw=0.4 + 0.6 * named, **look
            )
        axis = learnt.trials[0].axis
        axes.set(xlabel=f"Age under load ({axis})", ylabel="Loss (% of that at end of life)")
        axes.invert_yaxis()
        style.legend_below(canvas)

    return Plot("tests", "Each test's lasting loss, and its fitted path.", draw, simulated, 4.2)


def life_against_stress(found: Answers, simulated: bool) -> Plot:
    sweeps, axis = sweeps_about(found), found.learnt.trials[0].axis
    rows = -(-len(sweeps) // 2)

    def draw(canvas: Figure) -> None:
        for place, sweep in enumerate(sweeps, 1):
            first = canvas.axes[0] if canvas.axes else None
            axes = canvas.add_subplot(rows, min(len(sweeps), 2), place, sharey=first)
            low, middle, high = sweep.lives_h
            axes.fill_between(sweep.values, low, high, color=style.BLUE, alpha=0.15, lw=0)
            axes.plot(sweep.values, middle, color=style.BLUE)
            foot = axes.get_xaxis_transform()
            axes.plot(sweep.tested, 0.04 + 0 * sweep.tested, "|", color="0.2", transform=foot)
            axes.axvline(sweep.own, color=style.VERMILION, ls="--", lw=0.9)
            axes.set(xlabel=style.label(stress_label(found, sweep.name), 30), yscale="log")
            decades = np.ptp(np.log10(axes.get_ylim()))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1,)))
            style.plain_log_ticks(axes.yaxis)
        canvas.supylabel(f"A new stack's life ({axis})", size="medium")

    caption = (
        f"Life under “{next(iter(found.duties))}” if one stress were changed, with its 90 % band. "
        "The dashed line is that duty, and the ticks are the tests."
    )
    return Plot("stresses", caption, draw, simulated, 0.8 + 2.0 * rows)


def left_out(found: Answers, simulated: bool) -> Plot:
    learnt, (off, doubt) = found.learnt, found.learnt.left_out
    count, named = len(off), len(off) <= 2 * NAMED

    def draw(canvas: Figure) -> None:
        axes = canvas.subplots()
        places = np.argsort(np.argsort(found.test_paces.expected.mean(axis=0)))
        ends = np.exp(np.outer([-Z_90, Z_90], doubt).clip(-3, 3))
        axes.hlines(places, *ends, color=style.SKY, lw=6 if named else 1, label="Predicted, 90 %")
        measured = np.exp(off.clip(-3, 3))
        axes.plot(measured, places, "o", color="black", ms=4 if named else 1.5, label="Measured")
        names = [style.label(one.name, 18) for one in learnt.trials]
        axes.set_yticks(*((places, names) if named else ([],)))
        axes.set(xlabel="Pace, over that which the other tests predict", xscale="log")
        least = min(ends.min() / 1.5, 0.5)
        axes.set_xticks([x for x in (0.1, 0.2, 0.5, 1, 2, 5, 10) if x >= least <= 1 / x])
        style.plain_log_ticks(axes.xaxis)
        style.legend_below(canvas)

    within = int(learnt.foreseen.sum())
    caption = (
        f"Each test is left out in turn, with the harshest at the top. {within:,} of {count:,} lie "
        "within the interval that the others give."
    )
    return Plot("left_out", caption, draw, simulated, 1.8 + 0.2 * min(count, NAMED))
