"""The section on how fast the stack ages, and what each recovery gave back."""

from dataclasses import astuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.data.quantities import figure, hours, quoted_unit
from fcjax.data.record import Record, one_of
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table
from fcjax.studies.prognosis.result import Assessment

CELLS_NAMED = 12


def with_interval(loss: Rate | Estimate, unit: str = "") -> str:
    value, low, high = astuple(loss)
    interval = f"{figure(low)} to {figure(high)}"
    return f"{figure(value)} {unit} (90 %: {interval})" if unit else f"{figure(value)} ({interval})"


def _quoted(rate: Rate, record: Record) -> str:
    """As engineers quote it, where the record allows."""
    factor, unit = quoted_unit(record)
    return with_interval(rate.times(factor), unit)


def _per_start(loss: Estimate, rates: Rates, record: Record) -> str:
    if rates.cell_uv_factor:
        return with_interval(loss.times(rates.cell_uv_factor), "µV per cell")
    return with_interval(loss, record.unit)


def _load(record: Record) -> str:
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
            f"The loss{_load(record)} is {_quoted(rates.overall, record)}.",
            f"Too few recoveries show how much of it comes back. What lasts may be {irreversible}.",
        ]
    else:
        sentences = [f"The irreversible loss{_load(record)} is {irreversible}."]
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

    def draw(canvas: Figure) -> None:
        axes, places = canvas.subplots(), np.arange(1, len(names) + 1)
        axes.bar(places, values, color=style.BLUE)
        _, low, high = np.transpose([astuple(rates.of_cell(name)) for name in names])
        axes.vlines(places, low, high, color="black", lw=0.8, zorder=3)
        if rates.weakest_cell in names:
            weakest = names.index(rates.weakest_cell)
            axes.bar(
                places[weakest], values[weakest], color=style.VERMILION, hatch="//", label="Weakest"
            )
        if len(names) <= CELLS_NAMED:
            axes.set_xticks(places, [style.label(name, 12) for name in names], rotation=30)
        axes.set(xlabel="Cell", ylabel=f"Irreversible rate (µV/{one_of(record.axis)})")
        style.legend_below(canvas)

    weakest, fastest = rates.weakest_cell, rates.fastest_cell
    caption = " ".join(
        [
            "Each cell's rate, with its 90 % interval.",
            f"The weakest now is {weakest}." if weakest else "No cell's voltage stands out.",
            f"The fastest to age is {fastest}." if fastest else "None ages clearly faster.",
        ]
    )
    return Plot("cells", caption, draw, record.simulated, 2.8)


def _kinds(rates: Rates) -> dict[str, Rate | None]:
    return {
        "Irreversible": rates.irreversible,
        **({"Irreversible, now": rates.present} if not rates.constant else {}),
        **({"Irreversible, without starts": rates.without_starts} if rates.per_start else {}),
        "Reversible": rates.reversible,
        "Overall": rates.overall,
    }


def rates_table(result: Assessment) -> pd.DataFrame:
    """The page's rates, and then each cell's."""
    rates, initial, rows = result.rates, abs(result.status.initial.value), []
    units = {"per_h": 1.0, "percent_per_1000_h": 1e5 / initial if initial else np.nan}
    units["uv_per_h_per_cell"] = rates.cell_uv_factor or np.nan
    listed: list[tuple] = [
        (kind, None, rate, units) for kind, rate in _kinds(rates).items() if rate
    ]
    of_cells = {"uv_per_h_per_cell": 1.0}
    listed += [
        ("Irreversible", name, rates.of_cell(name), of_cells) for name in rates.cell_uv_per_h
    ]
    for kind, cell, rate, factors in listed:
        row = {"rate": kind.lower(), "cell": cell, "group": result.cell_groups.get(cell or "")}
        for unit, factor in factors.items():
            names = (unit, f"{unit}_low", f"{unit}_high")
            row |= dict(zip(names, astuple(rate.times(factor)), strict=True))
        rows.append(row)
    return pd.DataFrame(rows)


def rates_section(result: Assessment) -> Section:
    rates, record, kinds = result.rates, result.job.record, _kinds(result.rates)
    factors = {f"Stack, {record.unit} per 1,000 {record.axis}": 1000.0}
    if rates.cell_uv_factor:
        factors[quoted_unit(record)[1]] = rates.cell_uv_factor
    if initial := abs(result.status.initial.value):
        factors[f"% per 1,000 {record.axis}"] = 1e5 / initial
    rows = [
        [
            kind,
            *(with_interval(rate.times(factor)) if rate else "–" for factor in factors.values()),
        ]
        for kind, rate in kinds.items()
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
        header = [
            "Recovery at",
            *(f"{name} ({record.unit})" for name in ("Before", "After", "Given back")),
            "Extent",
        ]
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
        parts.append(Table(header, rows))
    return Section("Rates of loss", parts)
