"""The section on polarisation curves, and the page that holds it alone."""

from dataclasses import replace

import numpy as np

from fcjax.ageing.life.result import Life
from fcjax.data.quantities import counted, figure, hours
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.report.life_text import life_sentence
from fcjax.studies.curves import plots
from fcjax.studies.curves.analyse.analysis import Polarisation
from fcjax.studies.curves.analyse.forecast import FARTHEST_SPANS, MIN_AGES
from fcjax.studies.curves.analyse.rates import Trend
from fcjax.studies.curves.analyse.split import Quantiles, Split
from fcjax.studies.curves.plots import current_text

_PLACE = 3  # the index of the curves' section on another study's page


def _listed(words: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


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
            f"{_listed(read)}. A rate takes curves at two ages, and a forecast at {MIN_AGES}."
        )
    few = "" if len(ages_h) >= MIN_AGES else " An interval or a forecast takes a third age."
    return (
        f"Over {len(curves)} polarisation curves from {ages_h[0]:,.0f} to {ages_h[-1]:,.0f} "
        f"{curves.axis}, the loss in µV/{curves.per}{whose} is {_listed(rates)}."
        f"{few}{_present_rate(found)}"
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
        f"{figure(1e6 * _per_cell(found)[0] * now)}."
    )


def _split_sentence(found: Polarisation, split: Split) -> str:
    """The shares of activation, ohmic and transport loss, as far as the curves separate them."""
    factor, whose = _per_cell(found)
    at = current_text(found, found.rated.current)
    if not split.is_loss:
        return f"The curves show no clear loss at {at}, so there is none to split."
    lost = f"the {figure(1e3 * factor * split.total.median, 2)} mV{whose} lost at {at}"
    remedy = "" if split.resistance else " Impedance spectra or a resistance column would help."
    if not split.parts:
        return f"The curves cannot tell activation, ohmic and transport apart in {lost}.{remedy}"
    if len(split.parts) == len(split.terms):
        shares = [f"{part.terms[0]} {_percent(part.share)}" for part in split.parts]
        return f"Of {lost}, the shares are {_listed(shares)}."
    single, pair = split.parts
    return (
        f"Of {lost}, {_percent(single.share)} is {single.terms[0]}. The rest is "
        f"{' or '.join(pair.terms)}, which the curves cannot tell apart.{remedy}"
    )


def _life_sentence(found: Polarisation, life: Life) -> str:
    span_h, axis = float(np.ptp(found.curves.ages_h)), found.curves.axis
    rated = current_text(found, found.rated.current)
    return (
        f"{life_sentence(life, 'V', axis, FARTHEST_SPANS * span_h)} That is at {rated}, by curves "
        f"that span {hours(round(span_h), axis)}."
    )


def _sentences(found: Polarisation) -> list[str]:
    split = [_split_sentence(found, found.split)] if found.split else []
    return [_rate_sentence(found), *split, *(_life_sentence(found, life) for life in found.life)]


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
    parts: list[str | Table | Plot] = [] if alone else [*_sentences(found)]
    parts.append(plots.overlay(found))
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
        title, sections = f"Polarisation: {found.curves.name}", [_section(found, alone=True)]
        return Report(title, found.curves.simulated, _sentences(found), sections, found.notes)
    return replace(
        beside,
        answer=[*beside.answer, _rate_sentence(found)],
        sections=[*beside.sections[:_PLACE], _section(found), *beside.sections[_PLACE:]],
        notes=list(dict.fromkeys([*beside.notes, *found.notes])),
    )
