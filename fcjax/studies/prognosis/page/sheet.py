"""The first sheet of a prognosis: what was tested, the verdict, and the figures behind it."""

import numpy as np
from matplotlib.axes import Axes

from fcjax.ageing.status import Status
from fcjax.data.logs.grammar.units import split_unit
from fcjax.data.quantities import counted, figure, hours, quantity, units_of
from fcjax.data.record import Record, day_after
from fcjax.report import style
from fcjax.report.content import Part, Plot, Table, Tile, sentences_of
from fcjax.studies.prognosis.loads import loads_table
from fcjax.studies.prognosis.outlook import Outlook
from fcjax.studies.prognosis.page import life, rates
from fcjax.studies.prognosis.page.decisions import decision_sentences, target_tile
from fcjax.studies.prognosis.page.forecast import record_plot
from fcjax.studies.prognosis.result import Assessment

CONDITIONS_NAMED, SIGNALS_DRAWN = 6, 3
NO_LOSS_PERCENT = 0.005


def _load_text(record: Record) -> str:
    """As in "70 A (0.70 A/cm²)" or "Constant power". Empty where the load is unknown."""
    if record.control in ("power", "voltage"):
        return f"Constant {record.control}"
    if not (current := record.reference_current):
        return ""
    density = f" ({figure(current / record.area_cm2, 2)} A/cm²)" if record.area_cm2 else ""
    return f"{'Varying, read at ' if record.other_loads else ''}{figure(current)} A{density}"


def _conditions_text(past: Record) -> str:
    """The median of each operating condition."""
    listed = []
    for column in [name for name in past.conditions if name in past.sensors]:
        if len(read := past.sensors[column][np.isfinite(past.sensors[column])]):
            name, unit = split_unit(column)
            listed.append(f"{name} {quantity(float(np.median(read)), unit)}")
    more = len(listed) - CONDITIONS_NAMED
    return ", ".join(listed[:CONDITIONS_NAMED]) + (f" and {more} more" if more > 0 else "")


def head(known: Assessment) -> list[tuple[str, str]]:
    """The stack, the test's dates and its conditions, as far as the log shows them."""
    past = known.status.past
    cells = past.cells or len(past.cell_voltages)
    stack = [
        past.name,
        "electrolyser" if past.electrolyser else "",
        counted(cells, "cell") if cells else "",
        f"{past.area_cm2:g} cm²" if past.area_cm2 else "",
    ]
    days = [] if past.began is None else [day_after(past.began, h) for h in past.time_h[[0, -1]]]
    lines = {
        "Stack": ", ".join(filter(None, stack)),
        "Tested": " to ".join(filter(None, days)),
        "Age under load": hours(known.status.age_h, past.axis),
        "Starts": f"{len(past.starts_h):,}" if len(past.starts_h) > 1 else "",
        "Health": style.target_label(past, past.logged_prefix),
        "Load": _load_text(past),
        "Median conditions": _conditions_text(past),
    }
    return [(name, text) for name, text in lines.items() if text]


def _percent(share: float) -> str:
    return f"{figure(share, 2) if abs(share) >= NO_LOSS_PERCENT else 0} %"


def _loss_tile(status: Status) -> Tile:
    units, found = units_of(status.past), status.rates
    label = f"{units.worsening.capitalize()} so far"
    notes = [
        f"From {units.level(status.initial.value)} to {units.level(found.operating_now)}, after "
        f"{hours(status.age_h, units.axis)} under load."
    ]
    loss, lasting = map(status.loss_percent, (found.operating_now, found.recovered_now))
    if loss is None or lasting is None:
        return Tile(label, units.size(found.operating_now), notes)
    if loss <= -NO_LOSS_PERCENT:
        return Tile(label, "None", [*notes, f"That is {_percent(-loss)} better than at first."])
    if found.reversible:
        notes.append(f"After a recovery it would be {_percent(lasting)}.")
    return Tile(label, _percent(loss), notes)


def _earlier_sentence(earlier: Status) -> str:
    """The age, loss and rate of a stack that was replaced."""
    past, units = earlier.past, units_of(earlier.past)
    loss = earlier.loss_percent(earlier.rates.operating_now)
    return (
        f"The stack that came out at {hours(past.end_h, past.axis)} had run "
        f"{hours(earlier.age_h, past.axis)} with a {units.worsening} of {figure(loss, 2)} %, "
        f"and an irreversible rate of {units.rate(earlier.rates.irreversible.per_h)}."
    )


def _along_with_plot(status: Status) -> list[Plot]:
    """A panel for each of the first few signals that changed along with a finding."""
    past = status.past
    leads = [(name, found.time_h) for found in status.findings for name in found.along_with]
    if not (names := list(dict(leads))[:SIGNALS_DRAWN]):
        return []

    def draw(*panels: Axes) -> None:
        for axes, name in zip(panels, names, strict=True):
            axes.plot(past.time_h, past.sensors[name], color=style.MEASURED, lw=0.7)
            axes.set_title(style.label(name, 60), loc="left")
            for time_h in (time_h for lead, time_h in leads if lead == name):
                axes.axvline(time_h, color=style.VERMILION, ls=":")
        style.time_axis(axes, past, panels[0])

    caption = "What else changed at the time of a finding, which is dotted."
    return [Plot("along_with", caption, draw, past.simulated, 1.4 + 0.9 * len(names), len(names))]


def _ends_table(known: Assessment) -> Table:
    """The beginning of the test against its end, with a row for each load."""
    log, past, rows = known.job.source.log, known.status.past, []
    units, table = units_of(past), loads_table(known.status, log)
    factor, unit = units.of_size
    for row in table.to_dict("records"):
        load = quantity(row["load"], log.current_unit if log else "A") if row["load"] else ""
        if not load:
            load = _load_text(past) or "As logged"
        elif len(table) > 1 and row["reference"]:
            load += ", reference"
        first, change = row["beginning"], row["end"] - row["beginning"]
        share = _percent(100 * change / abs(first)) if first else "–"
        ages = f"{hours(round(row['from_age_h']), '')}to {hours(row['to_age_h'], past.axis)}"
        levels = units.level(first), units.level(row["end"])
        rows.append([load, *levels, figure(factor * change), share, ages])
    header = ["Load", "Beginning", "End", f"Change ({unit})" if unit else "Change", "Share", "Ages"]
    return Table(header, rows, in_console=len(rows) > 1)


def first_sheet(known: Assessment, ahead: Outlook) -> list[Tile | Part]:
    status, ends = known.status, life.end_tiles(ahead)
    return [
        target_tile(known, ahead),
        rates.rate_tile(status),
        _loss_tile(status),
        *ends[:1],
        *sentences_of(ends[1:]),
        *decision_sentences(known),
        *life.load_sentences(ahead, known.job.settings),
        *rates.rate_remarks(status),
        *map(_earlier_sentence, status.stacks[1:]),
        record_plot(known),
        *_along_with_plot(status),
        _ends_table(known),
    ]
