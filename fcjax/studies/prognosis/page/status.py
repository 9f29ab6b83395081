"""The section on how the test ran: conditions, cells and stops."""

import math
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.gridspec import GridSpec

from fcjax.ageing.status import Status
from fcjax.data.quantities import counted, figure, hours, units_of
from fcjax.data.record import YEAR_H, Record
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table

CONDITIONS_SHOWN, STOPS_SHOWN, MONTHS_SHOWN = 6, 12, 12


def _conditions_plot(past: Record) -> list[Plot]:
    """A panel for each operating condition, with those that changed on top."""
    changed = [found.subject for found in past.findings if found.kind == "condition_changed"]
    names = sorted(past.conditions, key=lambda name: name not in changed)
    names = [name for name in names if name in past.sensors][:CONDITIONS_SHOWN]
    if not names:
        return []

    def draw(*panels: Axes) -> None:
        for axes, name in zip(panels, names, strict=True):
            colour, note = (
                (style.VERMILION, ", which changed") if name in changed else (style.BLUE, "")
            )
            axes.plot(past.time_h, past.sensors[name], color=colour, lw=0.7)
            axes.set_title(style.label(name) + note, loc="left")
        style.time_axis(axes, past, panels[0])

    caption = "The operating conditions, as measured under load."
    return [Plot("conditions", caption, draw, past.simulated, 0.6 + 1.1 * len(names), len(names))]


def _cells_plot(past: Record) -> list[Plot]:
    """The median and the worst cell voltage over time, above the spread of all the cells."""
    if len(past.cell_voltages) < 2:
        return []
    volts = np.array(list(past.cell_voltages.values()))
    read = np.isfinite(volts).any(axis=0)
    low, middle, high = np.full((3, len(past)), np.nan)
    low[read], high[read] = np.nanmin(volts[:, read], axis=0), np.nanmax(volts[:, read], axis=0)
    middle[read] = np.nanmedian(volts[:, read], axis=0)
    worst, name = (high, "Highest cell") if past.electrolyser else (low, "Lowest cell")

    def draw(top: Axes, bottom: Axes) -> None:
        cast(GridSpec, top.get_gridspec()).set_height_ratios([2, 1])
        top.plot(past.time_h, middle, color=style.MEASURED, lw=0.7, label="Median cell")
        top.plot(past.time_h, worst, color=style.VERMILION, lw=0.7, label=name)
        top.set(ylabel="Cell voltage (V)")
        bottom.plot(past.time_h, 1e3 * (high - low), color=style.BLUE, lw=0.7)
        bottom.set(ylabel="Spread (mV)", ylim=(0, None))
        style.time_axis(bottom, past, top)

    caption = f"The {name.lower()} at each time, and the spread from the highest to the lowest."
    return [Plot("cell_spread", caption, draw, past.simulated, 3.8, panels=2)]


def _stops(status: Status) -> list[str | Table]:
    """The number of stops, and a table of the longest with the loss that each gave back."""
    past = status.past
    if len(past.starts_h) < 2:
        return []
    if past.in_a_cycle:
        run_h = figure(past.load_h.sum() / len(past.starts_h), 2)
        return [f"The stack was started {len(past.starts_h):,} times, for {run_h} h on average."]
    # The time not under load between the middles of the runs either side of each start.
    starts_h = past.starts_h[1:]
    idle_h = np.cumsum(np.diff(past.time_h, append=past.end_h) - past.load_h)
    rows = np.minimum(past.row_at(past.starts_h), len(past) - 1)
    stood_h = np.diff(np.where(past.load_h[rows] > 0, idle_h[rows], 0.0))
    stood_h -= np.diff((np.diff(past.time_h, append=past.end_h) - past.step_h)[rows])
    gave = {int(past.row_at(each.time_h)): each for each in status.rates.recoveries}
    table, (factor, unit) = [], units_of(past).of_size
    for at in np.sort(np.argsort(-stood_h, kind="stable")[:STOPS_SHOWN]):
        near = gave.get(rows[at + 1]) or gave.get(rows[at + 1] + 1)
        back = figure(factor * near.given_back, 2) if near else "–"
        back += ", a part" if near and not near.complete else ""
        table.append([hours(round(starts_h[at], 1)), hours(round(max(stood_h[at], 0), 1)), back])
    longest = f" These are the {STOPS_SHOWN} longest." if len(starts_h) > STOPS_SHOWN else ""
    return [
        f"The stack was stopped and started again {counted(len(starts_h), 'time')}.{longest}",
        Table(["Started again at", "After", f"Given back ({unit})"], table),
    ]


def _monthly_curves(past: Record) -> list[Plot]:
    """A free load's median polarisation curve in each month, and its change from the first."""
    if not past.other_loads:
        return []
    volts = past.values / ((past.reference_current or 1) if past.target == "power" else 1)
    table = pd.DataFrame(dict(past.other_loads)).add(volts, axis=0)
    if past.began is None:
        numbers = (past.time_h - past.time_h[0]) * 12 // YEAR_H + 1
        months = pd.Index(numbers).map("Month {:.0f}".format)
    else:
        months = (past.began + pd.to_timedelta(past.time_h, "h")).strftime("%Y-%m")
    curves = table.groupby(months, sort=False).median().dropna()
    curves = curves[:: math.ceil(len(curves) / MONTHS_SHOWN)]
    loads = curves.columns.to_numpy() / (past.area_cm2 or 1)
    in_amperes = bool(past.reference_current) and not past.area_cm2

    def draw(top: Axes, bottom: Axes) -> None:
        colours = style.AGE_COLOURS(np.linspace(0, 1, len(curves)))
        for (month, curve), colour in zip(curves.iterrows(), colours, strict=True):
            top.plot(loads, curve, color=colour, lw=0.9, label=month)
            bottom.plot(loads, curve - curves.iloc[0], color=colour, lw=0.9)
        top.set(ylabel="Voltage (V)")
        bottom.set(xlabel=style.load_label(in_amperes), ylabel="Less the first month's (V)")

    caption = "The polarisation curve that the varying load traced, at the reference conditions."
    return [Plot("monthly_curves", caption, draw, past.simulated, 5.0, panels=2)]


def operation_section(status: Status, opening: str) -> Section:
    past = status.past
    parts = [*_monthly_curves(past), *_conditions_plot(past), *_cells_plot(past), *_stops(status)]
    return Section("How the test ran", [opening, *parts])
