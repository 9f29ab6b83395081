"""The section on how fast the stack ages, and what each recovery gave back."""

from dataclasses import astuple, replace

import numpy as np
from matplotlib.axes import Axes

from fcjax.ageing.result import Estimate, Rate, Rates
from fcjax.ageing.status import Status
from fcjax.data.quantities import figure, hours, in_a_list, quoted_unit, units_of
from fcjax.data.record import Record, one_of
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table, Tile, sentences_of
from fcjax.studies.prognosis.result import Assessment

AGREES = 0.1  # a straight line within this share of the irreversible rate needs no reason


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
    factor, unit = units_of(record).of_size
    return with_interval(loss.times(factor), unit)


def rate_tile(status: Status) -> Tile:
    """The irreversible rate over the test, and the present one where that differs."""
    rates, units = status.rates, units_of(status.past)
    _, low, high = astuple(rates.irreversible.times(units.of_rate[0]))
    notes = [f"90 %: {figure(low)} to {figure(high)}."]
    if initial := abs(status.initial.value):
        share = figure(1e5 * rates.irreversible.per_h / initial, 2)
        notes.append(f"That is {share} % per 1,000 {units.axis} under load.")
    if not rates.constant:
        notes.append(f"The present rate is {units.rate(rates.present.per_h)}.")
    if rates.maybe_reversible:
        notes.append(f"With what may come back, it is {units.rate(rates.overall.per_h)}.")
    label = f"Irreversible {units.worsening}, over the test"
    return Tile(label, units.rate(rates.irreversible.per_h), notes)


def _straight_line_sentence(status: Status) -> str:
    """The rate that a spreadsheet would give, and why the model's differs."""
    rates, line = status.rates, status.straight_line_per_h
    text = f"A straight line through the readings gives {units_of(status.past).rate(line)}"
    if abs(line - rates.irreversible.per_h) <= AGREES * abs(rates.irreversible.per_h):
        return f"{text}, which is within {100 * AGREES:.0f} % of the irreversible rate."
    causes = {
        "the collapse": rates.events.collapse_row < len(status.past),
        "steps in the level": rates.events.shifts,
        "the break-in": rates.break_in_gain,
        "loss that a rest gives back": rates.recoveries or rates.maybe_reversible,
    }
    if counts := [cause for cause, is_there in causes.items() if is_there]:
        return (
            f"{text}. It differs from the irreversible rate as it also counts {in_a_list(counts)}."
        )
    if not rates.constant:
        return f"{text}. It differs from the irreversible rate as the path is not straight."
    return f"{text}. It differs from the irreversible rate as it takes slow wander for ageing."


def rate_remarks(status: Status) -> list[str]:
    """Sentences on the straight line, the cost of a start, and what a recovery gives back."""
    rates, record = status.rates, status.past
    sentences = [_straight_line_sentence(status)]
    if rates.per_start and rates.without_starts and rates.per_start.low > 0:
        sentences.append(
            f"Each start costs {_per_start(rates.per_start, rates, record)}, and running alone "
            f"{_quoted(rates.without_starts, record)}."
        )
    full = [each for each in rates.recoveries if each.complete] or rates.recoveries
    if full and (usual := float(np.median([each.given_back for each in full]))) > 0:
        of_many = f", as the median of {len(full):,}" if len(full) > 1 else ""
        sentences.append(f"A recovery gives back {units_of(record).size(usual)}{of_many}.")
    return sentences


def rate_sentences(result: Assessment) -> list[str]:
    return sentences_of([rate_tile(result.status), *rate_remarks(result.status)])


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
    units = units_of(record)
    factor, unit = replace(units, cell_uv=None).of_rate
    factors = {f"Stack, {unit}": factor}
    if rates.cell_uv_factor:
        factors[quoted_unit(record)[1]] = rates.cell_uv_factor
    if initial := abs(result.status.initial.value):
        factors[f"% per 1,000 {record.axis}"] = 1e5 / initial
    rows = [
        [name, *(with_interval(rate.times(factor)) if rate else "–" for factor in factors.values())]
        for name, rate in rates_by_name(rates).items()
        if name != "Reversible"  # as a rate it would dwarf the others, so it is shown by recovery
    ]
    run_h = round(result.status.past.run_h, 1)
    parts: list[str | Table | Plot] = [
        f"From the {hours(run_h, record.axis)} under load before the origin, "
        f"with 90 % intervals. A {units.worsening} is positive.",
        Table(["Rate", *factors], rows),
        *rates.notes,
    ]
    if rates.per_start:
        parts.append(f"The loss for each start is {_per_start(rates.per_start, rates, record)}.")
    if len(rates.cell_uv_per_h) > 1:
        parts.append(_cells_plot(rates, record))
    if result.recoveries:
        rows = [
            [
                hours(each.time_h, record.axis),
                units.level(each.level_before),
                units.level(each.level_after),
                figure(units.of_size[0] * each.given_back),
                "full" if each.complete else "partial",
            ]
            for each in result.recoveries
        ]
        header = ["Recovery at", "Before", "After", f"Given back ({units.of_size[1]})", "Extent"]
        parts.append(Table(header, rows))
    return Section(f"Rates of {units.worsening}", parts)
