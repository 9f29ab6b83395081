"""The report on what was read from a log."""

from typing import Any

from matplotlib.axes import Axes

from fcjax.data.logs.log import Log
from fcjax.data.quantities import counted, figure, hours
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.studies.common.source import data_summary
from fcjax.studies.common.study import Study
from fcjax.studies.curves import study as curves
from fcjax.studies.inspection.run import Inspection, plan_inspection

GAPS_SHOWN, COLUMNS_IN_CONSOLE = 20, 30
MAIN_ROLES = ("time", "voltage", "current", "power")


def _current_label(log: Log) -> str:
    return f"Current ({log.current_unit or 'A'})"


def _overview(log: Log, simulated: bool) -> Plot:
    def draw(top: Axes, bottom: Axes) -> None:
        seen = log.overview
        dots: dict = {"ms": 2 if len(seen.time_h) > 200 else 5, "rasterized": True}
        top.plot(seen.time_h, seen.voltage, ".", color=style.BLUE, **dots)
        top.set(ylabel="Voltage (V)")
        bottom.plot(seen.time_h, seen.current, ".", color=style.VERMILION, **dots)
        bottom.set(xlabel=f"Time ({log.axis})", ylabel=_current_label(log))

    return Plot("log", "A sample of the readings as logged.", draw, simulated, 4.0, panels=2)


def _log_sections(log: Log, simulated: bool) -> list[Section]:
    header, few = ["Column", "Unit", "Role"], len(log.columns) <= COLUMNS_IN_CONSOLE
    main = [list(column) for column in log.columns if few or column.role in MAIN_ROLES]
    others = [list(column) for column in log.columns if not (few or column.role in MAIN_ROLES)]
    levels = [[figure(level.current), figure(level.hours)] for level in log.levels]
    longest = sorted(sorted(log.gaps, key=lambda gap: gap.start_h - gap.end_h)[:GAPS_SHOWN])
    gaps = [
        [hours(each, log.axis) for each in (gap.start_h, gap.end_h, gap.end_h - gap.start_h)]
        for gap in longest
    ]
    tables = {
        "Load levels": [Table([_current_label(log), "Held (h)"], levels, in_console=True)],
        "The longest gaps": [Table(["Gap from", "To", "Length"], gaps, in_console=True)],
        "Columns": [Table(header, main, in_console=True), Table(header, others)],
    }
    filled = {title: [table for table in group if table.rows] for title, group in tables.items()}
    return [
        Section("The log", [_overview(log, simulated)]),
        *(Section(title, group) for title, group in filled.items() if group),
    ]


def _report(seen: Inspection) -> Report:
    log, record, simulated = seen.source.log, seen.record, seen.source.content.simulated
    answer, sections = [], _log_sections(log, simulated) if log else []
    if log:
        answer.append(
            f"Read {counted(log.rows, 'row')} and {counted(len(log.columns), 'column')}, from "
            f"{hours(log.start_h, log.axis)} to {hours(log.last_h, log.axis)}, with "
            f"{counted(len(log.gaps), 'gap')}."
        )
    if record is not None:

        def draw(axes: Axes) -> None:
            style.draw_record(axes, record)
            style.mark_recoveries(axes, seen.recoveries_h)

        listed = ", ".join(f"{hour:g}" for hour in seen.recoveries_h)
        answer += [
            f"That makes {counted(len(record), 'step')} of {hours(record.step_h, record.axis)}.",
            f"Recoveries at {listed} {record.axis}." if listed else "No recoveries.",
        ]
        plot = Plot("record", "What the forecasts would work from.", draw, simulated, 3.0)
        sections.insert(1, Section("The ageing record", [plot]))
    title = f"What was read: {seen.source.content.name}"
    report = Report(title, simulated, answer, sections, seen.notes, seen.findings)
    return curves.report_on(seen.polarisation, report) if seen.polarisation else report


def _summary(seen: Inspection) -> dict[str, Any]:
    parts = ("columns", "gaps", "levels") if seen.source.log else ()
    return {
        "data": data_summary(seen.source, seen.record, seen.recoveries_h),
        **{part: [row._asdict() for row in getattr(seen.source.log, part)] for part in parts},
        "findings": list(map(vars, seen.findings)),
        "notes": seen.notes,
        **curves.summary_on(seen.polarisation),
    }


INSPECTION = Study(
    plan_inspection, _report, lambda seen: curves.tables_on(seen.polarisation), _summary
)
