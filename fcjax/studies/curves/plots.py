"""The figures on polarisation curves."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from fcjax.data.loss_terms import PAST
from fcjax.data.quantities import figure, hours
from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.curves.analyse.analysis import Polarisation
from fcjax.studies.curves.analyse.forecast import path_through
from fcjax.studies.curves.analyse.levels import values_at
from fcjax.studies.curves.analyse.rates import Trend
from fcjax.studies.curves.analyse.split import Split

_MARKED_POINTS = 25  # a curve with more points is a plain line
_CELL_CURRENTS = 4  # the cells' rates are shown at this many currents, the highest


def current_text(found: Polarisation, current: float) -> str:
    return f"{current:.4g} {found.curves.current_unit}"


def power_unit(found: Polarisation) -> str:
    return "W" if found.curves.current_unit == "A" else "W/cm²"


def _current_axis(axes: Axes, found: Polarisation) -> None:
    axes.set(xlabel=style.load_label(found.curves.current_unit == "A"), xlim=(0, None))


def _age_colours(axes: Axes, found: Polarisation) -> ScalarMappable:
    """A map from a curve's age to its colour. It adds a colour bar if the ages differ."""
    ages_h = found.curves.ages_h
    span = Normalize(ages_h[0], max(ages_h[-1], ages_h[0] + 1))
    colours = ScalarMappable(span, style.AGE_COLOURS)
    if np.ptp(ages_h):
        axes.figure.colorbar(colours, ax=axes, label=f"Age ({found.curves.axis})", aspect=30)
    return colours


def overlay(found: Polarisation) -> Plot:
    ahead = found.forecast

    def draw(axes: Axes) -> None:
        colours = _age_colours(axes, found)
        for curve in (*found.curves.curves, *found.set_aside):
            shape = "-" if curve.is_comparable else ":"
            marker = "." if len(curve.current) <= _MARKED_POINTS else ""
            colour = colours.to_rgba(np.array(curve.age_h))
            axes.plot(curve.current, curve.voltage, ls=shape, marker=marker, color=colour, lw=1)
        if ahead:
            low, middle, high = ahead.quantiles
            style.band(axes, ahead.current, low, high, color=style.VERMILION, alpha=0.2)
            name = f"Forecast at {hours(ahead.age_h, found.curves.axis)}, with its 90 % band"
            axes.plot(ahead.current, middle, "--", color=style.VERMILION, label=name)
        axes.set(ylabel="Voltage (V)")
        _current_axis(axes, found)

    dotted = " The dotted ones are not fitted." if found.set_aside else ""
    return Plot("curves", f"The curves, by age.{dotted}", draw, found.curves.simulated, 4.2)


def loss_by_current(found: Polarisation) -> Plot:
    curves = found.curves
    # A first curve that stopped early would cut all the others short.
    top = np.median([curve.current[-1] for curve in curves.curves])
    first = next(curve for curve in curves.curves if curve.current[-1] >= 0.95 * top)

    def draw(axes: Axes) -> None:
        colours = _age_colours(axes, found)
        for curve in curves.curves:
            loss = curves.sign * (values_at(first, first.voltage, curve.current) - curve.voltage)
            colour = colours.to_rgba(np.array(curve.age_h))
            axes.plot(curve.current, 1e3 * loss / (curves.cells or 1), color=colour)
        unit = "mV per cell" if curves.cells else "mV"
        axes.set(ylabel=f"Loss ({unit})")
        _current_axis(axes, found)

    caption = (
        f"The loss since the curve at {hours(round(first.age_h), curves.axis)}. Activation loss is "
        "about level, ohmic loss grows in proportion to the current, and transport loss bends "
        "upward."
    )
    return Plot("curve_losses", caption, draw, curves.simulated)


def against_age(found: Polarisation) -> Plot:
    curves, ages_h = found.curves, found.curves.ages_h
    panels: list[tuple[str, str, Trend, float]] = [
        (f"At {current_text(found, rate.current)}", "V", rate.stack, curves.sign)
        for rate in found.rates[:10]
    ]
    panels.append(("At open circuit", "V", found.open_circuit, 1.0))
    power = "Peak power" if found.power_peaks else "Highest power"
    panels.append((power, power_unit(found), found.peak_power, 1.0))
    panels = [panel for panel in panels if np.isfinite(panel[2].values).any()]

    def draw(*grid: Axes) -> None:
        for axes, (title, unit, trend, sign) in zip(grid, panels, strict=True):
            known = np.isfinite(trend.values)
            ages, values = ages_h[known], trend.values[known]
            axes.plot(ages, values, "o", ms=4, color=style.BLUE)
            axes.plot(ages, values.mean() - sign * trend.per_h * (ages - ages.mean()), color="0.5")
            if path := path_through(curves, trend.values):
                shown = (along_h := path.age_h * PAST) >= ages[0]
                level = -curves.sign * np.median(path.loss, axis=1)
                axes.plot(along_h[shown], level[shown], color=style.BLUE, lw=1)
            axes.set(title=f"{title} ({unit})")
            axes.locator_params(nbins=4)
        axes.figure.supxlabel(f"Age ({curves.axis})", size="medium")

    caption = (
        "The voltage against age at each current, with its path. The grey line gives its mean rate."
    )
    if np.isfinite(found.open_circuit.values).any():
        caption += " Open circuit is read after the same wait in each curve, which is the shortest."
    height = 0.6 + 1.8 * math.ceil(len(panels) / 2)
    return Plot("curve_ageing", caption, draw, curves.simulated, height, len(panels), columns=2)


def cell_rates(found: Polarisation) -> Plot:
    names, rates = found.curves.cell_names, found.rates[-_CELL_CURRENTS:]

    def draw(axes: Axes) -> None:
        places = style.cell_axis(axes, names)
        for index, (rate, colour) in enumerate(zip(rates, style.COLOURS, strict=False)):
            middle, low, high = (
                1e6 * np.array([[t.per_h, t.low, t.high] for t in rate.cells.values()]).T
            )
            at = places + 0.5 * (index - (len(rates) - 1) / 2) / len(rates)
            axes.vlines(at, low, high, color=colour, lw=1, alpha=0.6)
            name = current_text(found, rate.current)
            axes.plot(at, middle, "os^D"[index], ms=4, color=colour, label=name)
        axes.set(ylabel=f"Rate of loss (µV/{found.curves.per})")

    caption = "Each cell's rate, with its 90 % interval."
    known = {name: t.per_h for name, t in rates[-1].cells.items() if np.isfinite(t.per_h)}
    if known:
        fastest = max(known, key=known.__getitem__)
        caption += (
            f" At {current_text(found, rates[-1].current)} the fastest to age is {fastest}, with "
            f"{figure(1e6 * known[fastest])} µV/{found.curves.per}."
        )
    return Plot("curve_cells", caption, draw, found.curves.simulated, 3.0)


def shares(found: Polarisation, split: Split) -> Plot:
    parts = [*split.terms.values(), *(part for part in split.parts if len(part.terms) > 1)]

    def draw(axes: Axes) -> None:
        for place, part in enumerate(parts):
            low, middle, high = 100 * np.array(part.share)
            colour = style.BLUE if part in split.parts else "0.7"
            axes.hlines(place, low, high, color=colour, lw=7, alpha=0.5)
            if part in split.parts:
                axes.plot(middle, place, "o", color=colour)
        names = [" and\n".join(part.terms).capitalize() for part in parts]
        axes.set_yticks(range(len(parts)), names)
        left, right = axes.get_xlim()
        axes.set(xlim=(min(left, 0), max(right, 100)), ylim=(len(parts) - 0.4, -0.6))
        axes.set(xlabel="Share of the loss (%)")

    caption = (
        f"Where the loss at {current_text(found, found.rated.current)} is, with 90 % intervals."
        + ("" if len(split.parts) == len(split.terms) else " Grey ones are too wide to quote.")
    )
    return Plot("curve_split", caption, draw, found.curves.simulated, 2.5)
