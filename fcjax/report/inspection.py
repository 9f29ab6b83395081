"""The report on what was read from a log."""

from matplotlib.figure import Figure

from fcjax.logs.log import Log
from fcjax.pipeline.inspection import Inspection
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.report.forecast import draw_record
from fcjax.report.text import counted, figure, hours

GAPS_SHOWN, COLUMNS_IN_CONSOLE = 20, 30
MAIN_ROLES = ("time", "voltage", "current", "power")


def _overview(log: Log, simulated: bool) -> Plot:
    def draw(canvas: Figure) -> None:
        seen = log.overview
        series = (
            ("Voltage (V)", seen.voltage, style.BLUE),
            ("Current (A)", seen.current, style.VERMILION),
        )
        for axes, (name, values, colour) in zip(
            canvas.subplots(2, sharex=True), series, strict=True
        ):
            axes.plot(
                seen.time_h,
                values,
                ".",
                ms=2 if len(values) > 200 else 5,
                color=colour,
                rasterized=True,
            )
            axes.set(ylabel=name)
        axes.set(xlabel="Time (h)")

    return Plot("log", "A sample of the readings as logged.", draw, simulated, 4.0)


def _log_sections(log: Log, simulated: bool) -> list[Section]:
    header, few = ["Column", "Unit", "Role"], len(log.columns) <= COLUMNS_IN_CONSOLE
    main = [list(column) for column in log.columns if few or column.role in MAIN_ROLES]
    others = [list(column) for column in log.columns if not (few or column.role in MAIN_ROLES)]
    levels = [[figure(level.current), figure(level.hours)] for level in log.levels]
    longest = sorted(sorted(log.gaps, key=lambda gap: gap.start_h - gap.end_h)[:GAPS_SHOWN])
    gaps = [
        [hours(gap.start_h), hours(gap.end_h), hours(gap.end_h - gap.start_h)] for gap in longest
    ]
    tables = {
        "Load levels": [Table(["Current (A)", "Held (h)"], levels, in_console=True)],
        "The longest gaps": [Table(["Gap from", "To", "Length"], gaps, in_console=True)],
        "Columns": [Table(header, main, in_console=True), Table(header, others)],
    }
    filled = {title: [table for table in group if table.rows] for title, group in tables.items()}
    return [
        Section("The log", [_overview(log, simulated)]),
        *(Section(title, group) for title, group in filled.items() if group),
    ]


def inspection_report(seen: Inspection) -> Report:
    log, record, simulated = seen.source.log, seen.record, seen.source.content.simulated
    answer, sections = [], _log_sections(log, simulated) if log else []
    if log:
        answer.append(
            f"Read {counted(log.rows, 'row')} and {counted(len(log.columns), 'column')}, from "
            f"{hours(log.start_h)} to {hours(log.last_h)}, with {counted(len(log.gaps), 'gap')}."
        )
    if record is not None:

        def draw(canvas: Figure) -> None:
            axes = canvas.subplots()
            draw_record(axes, record)
            style.mark_recoveries(axes, seen.recoveries_h)
            style.legend_below(canvas)

        listed = ", ".join(f"{hour:g}" for hour in seen.recoveries_h)
        answer += [
            f"That makes {counted(len(record), 'step')} of {hours(record.step_h)}.",
            f"Recoveries at {listed} h." if listed else "No recoveries.",
        ]
        plot = Plot("record", "What the forecasts would work from.", draw, simulated, 3.0)
        sections.insert(1, Section("The ageing record", [plot]))
    return Report(
        f"What was read: {seen.source.content.name}",
        simulated,
        answer,
        sections,
        seen.notes,
        seen.findings,
    )
