"""The section on polarisation curves, and the page that holds it alone."""

from dataclasses import replace

import numpy as np

from fcjax.data.quantities import Units, counted, figure, hours, in_a_list
from fcjax.report.content import Part, Report, Section, Table, Tile, sentences_of
from fcjax.report.life_text import end_tile
from fcjax.studies.curves import plots
from fcjax.studies.curves.analyse.analysis import Polarisation
from fcjax.studies.curves.analyse.forecast import FARTHEST_SPANS, MIN_AGES
from fcjax.studies.curves.analyse.rates import Trend
from fcjax.studies.curves.analyse.split import Quantiles, Split
from fcjax.studies.curves.plots import current_text

_PLACE = 2  # the index of the curves' section on another study's page


def _units(found: Polarisation) -> Units:
    curves = found.curves
    return Units("V", curves.axis, curves.sign, 1e6 / curves.cells if curves.cells else None)


def _per_cell(found: Polarisation) -> tuple[float, str]:
    """The factor from the stack's volts to a cell's, or 1; and the words that say which."""
    cells = found.curves.cells
    return 1 / (cells or 1), " per cell" if cells else " for the stack"


def _trend(trend: Trend, factor: float) -> str:
    """A trend's rate times `factor`, with its interval if it has one."""
    rate = trend.times(factor)
    interval = f" ({figure(rate.low, 2)} to {figure(rate.high, 2)})"
    return figure(rate.per_h) + (interval if np.isfinite(rate.low) else "")


def _percent(share: Quantiles) -> str:
    low, middle, high = (round(100 * value) for value in share)
    return f"{middle} % ({low} to {high})"


def _rate_sentence(found: Polarisation) -> str:
    """The rate of loss at each current, or the voltages if all the curves are of one age."""
    curves, (factor, whose) = found.curves, _per_cell(found)
    ages_h = np.unique(curves.ages_h)
    rates = [
        f"{figure(1e6 * factor * rate.stack.per_h)} at {current_text(found, rate.current)}"
        for rate in found.rates
        if np.isfinite(rate.stack.per_h)
    ]
    if not rates:
        read = [
            f"{figure(float(np.nanmean(rate.stack.values)), 4)} V "
            f"at {current_text(found, rate.current)}"
            for rate in found.rates
        ]
        return (
            f"{counted(len(curves), 'polarisation curve')} at "
            f"{hours(round(ages_h[0]), curves.axis)}: "
            f"{in_a_list(read)}. A rate takes curves at two ages, and a forecast at {MIN_AGES}."
        )
    few = "" if len(ages_h) >= MIN_AGES else " An interval or a forecast takes a third age."
    return (
        f"Over {len(curves)} polarisation curves from {ages_h[0]:,.0f} to {ages_h[-1]:,.0f} "
        f"{curves.axis}, the {_units(found).worsening} in µV/{curves.per}{whose} is "
        f"{in_a_list(rates)}.{few}{_present_rate(found)}"
    )


def _present_rate(found: Polarisation) -> str:
    """A sentence on the present rate, if it probably differs from the mean by a fifth or more."""
    mean, (low, now, high) = found.rated.stack.per_h, found.present_rate or [np.nan] * 3
    is_probable = (now + high) / 2 < mean or (now + low) / 2 > mean  # outside half the interval
    if not (mean > 0 and is_probable and abs(now / mean - 1) > 0.2):
        return ""
    return (
        f" It is {'slowing' if now < mean else 'speeding up'}: at "
        f"{current_text(found, found.rated.current)} it is now "
        f"{_units(found).rate(now)}."
    )


def _split_sentence(found: Polarisation, split: Split) -> str:
    """The shares of activation, ohmic and transport loss, as far as the curves separate them."""
    factor, whose = _per_cell(found)
    at = current_text(found, found.rated.current)
    if not split.is_loss:
        return f"The curves show no clear loss at {at}, so there is none to split."
    lost = f"the {figure(1e3 * factor * split.total.median, 2)} mV{whose} of fitted loss at {at}"
    remedy = "" if split.resistance else " Impedance spectra or a resistance column would help."
    if not split.parts:
        return f"The curves cannot tell activation, ohmic and transport apart in {lost}.{remedy}"
    if len(split.parts) == len(split.terms):
        shares = [f"{part.terms[0]} {_percent(part.share)}" for part in split.parts]
        return f"Of {lost}, the shares are {in_a_list(shares)}."
    single, pair = split.parts
    return (
        f"Of {lost}, {_percent(single.share)} is {single.terms[0]}. The rest is "
        f"{' or '.join(pair.terms)}, which the curves cannot tell apart.{remedy}"
    )


def _end_tiles(found: Polarisation) -> list[Tile]:
    ages_h, at = (
        found.curves.ages_h,
        f"By the curves, at {current_text(found, found.rated.current)}.",
    )
    reach_h = FARTHEST_SPANS * float(np.ptp(ages_h))
    tiles = [end_tile(life, _units(found), ages_h[-1], reach_h) for life in found.life]
    return [replace(tile, notes=[*tile.notes, at]) for tile in tiles]


def _rated_tiles(found: Polarisation) -> list[Tile]:
    """The rate and the loss so far at the rated current, if the curves are of two ages."""
    units, trend = _units(found), found.rated.stack
    if not np.isfinite(trend.per_h):
        return []
    change, at = units.worsening, current_text(found, found.rated.current)
    rate, (first, last) = trend.times(units.of_rate[0]), _ends(trend)
    notes = [f"90 %: {figure(rate.low)} to {figure(rate.high)}."] if np.isfinite(rate.low) else []
    notes += filter(
        None, ["It is a straight line through the curves.", _present_rate(found).strip()]
    )
    share = figure(100 * units.sign * (1 - last / first), 2)
    levels = f"From {units.level(first)} in the first curve to {units.level(last)} in the last."
    return [
        Tile(f"Rate of {change} at {at}", units.rate(trend.per_h), notes),
        Tile(f"{change.capitalize()} so far", f"{share} %", [levels]),
    ]


def _ends(trend: Trend) -> tuple[float, float]:
    """The values of the first and the last curve that reach the trend's current."""
    read = trend.values[np.isfinite(trend.values)]
    return (read[0], read[-1]) if len(read) else (np.nan, np.nan)


def _ends_table(found: Polarisation) -> Table:
    units, rows = _units(found), []
    (per_size, size_unit), (per_rate, rate_unit) = units.of_size, units.of_rate
    for rate in found.rates:
        first, last = _ends(rate.stack)
        levels = units.level(first), units.level(last), figure(per_size * (last - first))
        rows.append([current_text(found, rate.current), *levels, _trend(rate.stack, per_rate)])
    header = ["Load", "First curve", "Last curve", f"Change ({size_unit})", f"Rate ({rate_unit})"]
    return Table(header, rows)


def _head(found: Polarisation) -> list[tuple[str, str]]:
    curves = found.curves
    size = [counted(curves.cells, "cell")] if curves.cells else []
    size += [f"{curves.area_cm2:g} cm²"] if curves.area_cm2 else []
    return [
        ("Stack", ", ".join([curves.name, *size])),
        ("Curves", f"{len(curves):,}"),
        ("Ages", f"{hours(curves.ages_h[0], '')}to {hours(curves.ages_h[-1], curves.axis)}"),
    ]


def _split_sentences(found: Polarisation) -> list[str]:
    return [_split_sentence(found, found.split)] if found.split else []


def _sentences(found: Polarisation) -> list[str]:
    return [_rate_sentence(found), *_split_sentences(found), *sentences_of(_end_tiles(found))]


def _rates_table(found: Polarisation) -> Table:
    curves = found.curves
    factors = {f"Stack, mV per 1,000 {curves.axis}": 1e6}
    factors |= {f"Per cell, µV/{curves.per}": 1e6 / curves.cells} if curves.cells else {}
    trends = {current_text(found, rate.current): rate.stack for rate in found.rates}
    if np.isfinite(found.open_circuit.per_h):
        trends = {"Open circuit": found.open_circuit, **trends}
    rows = [[at, *(_trend(trend, f) for f in factors.values())] for at, trend in trends.items()]
    return Table(["Loss at", *factors], rows, in_console=True)


def _power_sentence(found: Polarisation) -> list[str]:
    power = found.peak_power
    if not np.isfinite(power.per_h):
        return []
    rising = "The power still rises at the curves' end, where it"
    what, unit = "Peak power" if found.power_peaks else rising, plots.power_unit(found)
    return [f"{what} loses {_trend(power, 1e3)} {unit} per 1,000 {found.curves.axis}."]


def _resistance_sentence(found: Polarisation, split: Split) -> list[str]:
    if not (rise := found.resistance_rise):
        return []
    low, middle, high = (figure(1e3 * value, 2) for value in rise)
    if split.resistance or split.is_separate("ohmic"):
        return [f"The ohmic term stands for a change of {middle} mΩ cm² ({low} to {high})."]
    return [f"The resistance has changed by between {low} and {high} mΩ cm²."]


def _section(found: Polarisation, alone: bool = False) -> Section:
    parts: list[Part] = [] if alone else [*_sentences(found), plots.overlay(found)]
    if np.ptp(found.curves.ages_h):
        parts += [
            plots.loss_by_current(found),
            "Each rate is a straight line through the curves, with a 90 % interval. A loss is "
            "positive.",
            _rates_table(found),
            *_power_sentence(found),
            plots.against_age(found),
        ]
        if len(found.curves.cell_names) > 1:
            parts.append(plots.cell_rates(found))
    if found.split and found.split.is_loss:
        parts += [plots.shares(found, found.split), *_resistance_sentence(found, found.split)]
    return Section("Polarisation curves", parts)


def curve_report(found: Polarisation, beside: Report | None = None) -> Report:
    """The page on the curves alone, or else `beside` with a section on the curves added."""
    if beside is None:
        sheet: list[Tile | Part] = [_rate_sentence(found), plots.overlay(found)]
        if tiles := _rated_tiles(found):
            sheet = [*tiles, *_end_tiles(found), *_split_sentences(found)]
            sheet += [plots.overlay(found), _ends_table(found)]
        return Report(
            f"Polarisation: {found.curves.name}",
            found.curves.simulated,
            _sentences(found),
            [section for section in [_section(found, alone=True)] if section.parts],
            found.notes,
            head=_head(found),
            sheet=sheet,
        )
    return replace(
        beside,
        answer=[*beside.answer, _rate_sentence(found)],
        sections=[*beside.sections[:_PLACE], _section(found), *beside.sections[_PLACE:]],
        notes=list(dict.fromkeys([*beside.notes, *found.notes])),
    )
