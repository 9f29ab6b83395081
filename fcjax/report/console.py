"""Progress bars, and a report's short form, for the terminal."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import rich.box
import rich.progress
import rich.table
from rich.console import Console
from rich.text import Text

from fcjax.data.quantities import printable
from fcjax.report.content import Report, Table
from fcjax.runtime.progress import Progress, no_progress

# Where output goes to a file, progress is a line this often.
LOG_EVERY_S = 10


def _plain(text: object, style: str = "") -> Text:
    """Text that rich prints as it is, and never reads as markup."""
    return Text(printable(text), style)


@contextlib.contextmanager
def progress_bars(quiet: bool = False) -> Iterator[Progress]:
    """Yields a callback that shows bars on a terminal, and an occasional line elsewhere."""
    if quiet:
        yield no_progress
        return
    console = Console(stderr=True)
    bars = rich.progress.Progress(
        *rich.progress.Progress.get_default_columns()[:3],
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # or a piped answer would go to stderr
    )
    tasks: dict[str, rich.progress.TaskID] = {}
    logged = time.monotonic()

    def update(stage: str, done: int, total: int) -> None:
        nonlocal logged
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total, completed=done)
        task = bars.tasks[tasks[stage]]
        if done < task.completed:
            bars.reset(task.id, total=total, completed=done)
        bars.update(task.id, completed=done, total=total)
        if bars.disable and task.time_remaining and time.monotonic() - logged > LOG_EVERY_S:
            logged = time.monotonic()
            console.print(
                _plain(f"{stage}: {task.percentage:.0f} %, {task.time_remaining:.0f} s left")
            )

    with bars if console.is_terminal else contextlib.nullcontext():
        yield update


def _table(table: Table) -> rich.table.Table:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for number, name in enumerate(table.header):
        drawn.add_column(_plain(name), justify="right" if number else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_plain, row))
    return drawn


def show_answer(report: Report) -> None:
    """Prints the title, the news, the findings and the answer."""
    console = Console()
    console.print(_plain(report.title, "bold"), soft_wrap=True)
    if report.simulated:
        console.print(_plain("Simulated data. Give your own with --config.data.path.", "yellow"))
    if report.since:
        console.print(_plain(report.since, "bold"), soft_wrap=True)
    for heading, text in report.alarms:
        alarm = _plain(f"{heading} {text}", "bold red")
        console.print(Text("\n") + alarm, soft_wrap=True)
    for line in ("", *report.answer):
        console.print(_plain(line), soft_wrap=True)


def show_rest(report: Report, shown: Report, workdir: Path, runtime: dict) -> None:
    """Prints the sentences of `report` that `shown` lacks, then its main tables and notes."""
    console = Console()
    for line in (line for line in report.answer if line not in shown.answer):
        console.print(_plain(line), soft_wrap=True)
    for section in report.sections:
        for part in section.parts:
            if isinstance(part, Table) and part.in_console:
                console.print("", _table(part))
    console.print()
    for note in (*report.notes, "Ran on {backend}: {devices} × {device_kind}.".format(**runtime)):
        console.print(_plain(f"- {note}", "dim"), soft_wrap=True)
    console.print(Text("\n") + _plain(f"Report: {workdir / 'report.html'}"), soft_wrap=True)
