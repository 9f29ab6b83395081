"""The section on how fast the stack ages, and what each recovery gave back."""

from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes

from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.data.quantities import figure, hours, quoted_unit
from fcjax.data.record import Record, one_of
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.result import Assessment


def with_interval(loss: Rate | Estimate, unit: str = "") -> str:
    """As in "3.1 (2.9 to 3.4)", or with a unit "3.1 mV (90 %: 2.9 to 3.4)"."""
    value, low, high = astuple(loss)
    interval = f"{figure(low)} to {figure(high)}"
    return f"{figure(value)} {unit} (90 %: {interval})" if unit else f"{figure(value)} ({interval})"


def _quoted(rate: Rate, record: Record) -> str:
    """A rate and its interval, in µV per cell where the record allows."""
    factor, unit = quoted_unit(record)
    return with_interval(rate.times(factor), unit)


def _per_start(loss: Estimate, rates: Rates, record: Record) -> str:
    if rates.cell_uv_factor:
        return with_interval(loss.times(rates.cell_uv_factor), "µV per cell")
    return with_interval(loss, record.unit)


def _at_load(record: Record) -> str:
    """A phrase such as " at 70 A" or " at constant power". Empty where the load is unknown."""
    current = record.reference_current
    if record.control in ("power", "voltage"):
        return f" at constant {record.control}"
    if not current:
        return ""
    density = f" ({figure(current / record.area_cm2, 2)} A/cm²)" if record.area_cm2 else ""
    return f" at {figure(current)} A{density}"


def rate_sentences(result: Assessment) -> list[str]:
    rates, record = result.rates, result.job.record
    irreversible = _quoted(rates.irreversible, record)
    if initial := abs(result.status.initial.value):
        share = figure(1e5 * rates.irreversible.per_h / initial, 2)
        irreversible += f", or {share} % per 1,000 {record.axis} under load"
    if rates.maybe_reversible:
        sentences = [
            f"The loss{_at_load(record)} is {_quoted(rates.overall, record)}.",
            f"Too few recoveries show how much of it comes back. What lasts may be {irreversible}.",
        ]
    else:
        sentences = [f"The irreversible loss{_at_load(record)} is {irreversible}."]
    if not rates.constant:
        sentences.append(f"The rate is not constant: it is now {_quoted(rates.present, record)}.")
    if rates.per_start and rates.without_starts and rates.per_start.low > 0:
        sentences.append(
            f"Each start costs {_per_start(rates.per_start, rates, record)}, and running alone "
            f"{_quoted(rates.without_starts, record)}."
        )
    if rates.reversible:
        sentences.append(f"Recoveries give back a further {_quoted(rates.reversible, record)}.")
    return sentences


def _cells_plot(rates: Rates, record: Record) -> Plot:
    names, values = list(rates.cell_uv_per_h), list(rates.cell_uv_per_h.values())

    def draw(axes: Axes) -> None:
        places = style.cell_axis(axes, names)
        axes.bar(places, values, color=style.BLUE)
        _, low, high = np.transpose([astuple(rates.of_cell(name)) for name in names])
        axes.vlines(places, low, high, color="black", lw=0.8, zorder=3)
        if rates.weakest_cell in names:
            weakest = names.index(rates.weakest_cell)
            axes.bar(
                places[weakest], values[weakest], color=style.VERMILION, hatch="//", label="Weakest"
            )
        axes.set(ylabel=f"Irreversible rate (µV/{one_of(record.axis)})")

    weakest, fastest = rates.weakest_cell, rates.fastest_cell
    caption = "Each cell's rate, with its 90 % interval."
    caption += f" The weakest now is {weakest}." if weakest else " No cell's voltage stands out."
    caption += f" The fastest to age is {fastest}." if fastest else " None ages clearly faster."
    return Plot("cells", caption, draw, record.simulated, 2.8)


def rates_by_name(rates: Rates) -> dict[str, Rate | None]:
    """The stack's rates that are worth showing, by their rows' names."""
    return {
        "Irreversible": rates.irreversible,
        **({"Irreversible, now": rates.present} if not rates.constant else {}),
        **({"Irreversible, without starts": rates.without_starts} if rates.per_start else {}),
        "Reversible": rates.reversible,
        "Overall": rates.overall,
    }


def rates_section(result: Assessment) -> Section:
    rates, record = result.rates, result.job.record
    factors = {f"Stack, {record.unit} per 1,000 {record.axis}": 1000.0}
    if rates.cell_uv_factor:
        factors[quoted_unit(record)[1]] = rates.cell_uv_factor
    if initial := abs(result.status.initial.value):
        factors[f"% per 1,000 {record.axis}"] = 1e5 / initial
    rows = [
        [name, *(with_interval(rate.times(factor)) if rate else "–" for factor in factors.values())]
        for name, rate in rates_by_name(rates).items()
    ]
    run_h = round(result.status.past.run_h, 1)
    parts: list[str | Table | Plot] = [
        f"From the {hours(run_h, record.axis)} under load before the origin, "
        "with 90 % intervals. A loss is positive.",
        Table(["Rate", *factors], rows, in_console=result.outlook is not None),
        *rates.notes,
    ]
    if rates.per_start:
        parts.append(f"The loss for each start is {_per_start(rates.per_start, rates, record)}.")
    if len(rates.cell_uv_per_h) > 1:
        parts.append(_cells_plot(rates, record))
    if result.recoveries:
        levels = [f"{name} ({record.unit})" for name in ("Before", "After", "Given back")]
        rows = [
            [
                hours(each.time_h, record.axis),
                figure(each.level_before, 4),
                figure(each.level_after, 4),
                figure(each.given_back, 2),
                "full" if each.complete else "partial",
            ]
            for each in result.recoveries
        ]
        parts.append(Table(["Recovery at", *levels, "Extent"], rows))
    return Section("Rates of loss", parts)
