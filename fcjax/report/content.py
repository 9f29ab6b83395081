"""A report as plain content. The page and the console each show it their own way."""

import functools
import io
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from fcjax.data.findings import Finding
from fcjax.data.quantities import heading
from fcjax.report.style import STYLE, legend_below

# Narrow enough that a figure's type can still be read when it is shrunk to fit a phone.
PAGE_INCHES = 5.0


@dataclass(frozen=True)
class Link:
    text: str
    href: str  # one of our own files

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Link]]
    in_console: bool = False  # whether the command prints it too


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when it is shown.

    Attributes:
        name: Its key in `Run.figures`, and the name of its file.
        caption: The text under it.
        draw: Is given one Axes for each panel. Labels on the first panel make the legend.
        simulated: Whether the figure is marked as simulated data.
        height: In inches.
        panels: How many Axes it has.
        columns: How many panels are in a row. Panels in a single column share their x axis.
    """

    name: str
    caption: str
    draw: Callable[..., None]
    simulated: bool
    height: float = 3.4
    panels: int = 1
    columns: int = 1

    def figure(self, width: float = 8.0) -> Figure:
        with matplotlib.rc_context(STYLE):
            figure = Figure((width, self.height), layout="constrained")
            rows = math.ceil(self.panels / self.columns)
            figure.subplots(rows, self.columns, sharex=self.columns == 1)
            for spare in figure.axes[self.panels :]:
                spare.remove()
            self.draw(*figure.axes)
            legend_below(figure)
            if self.simulated:
                figure.suptitle("Simulated data", x=0.99, ha="right", size="small", color="0.35")
        return figure

    @functools.cached_property
    def svg(self) -> str:
        """The figure as the page shows it."""
        figure = self.figure(PAGE_INCHES)
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
            # Laid out here, since savefig would draw the figure a second time to do so.
            layout: Any = figure.get_layout_engine()
            layout.execute(figure)
            figure.set_layout_engine(None)
            figure.savefig(text := io.StringIO(), format="svg", dpi=200, metadata={"Date": None})
        return text.getvalue()


Part = str | Table | Plot  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Tile:
    """One figure of the first sheet, with a few short lines under it."""

    label: str
    value: str
    notes: Sequence[str] = ()
    verdict: str = ""  # "met", "missed" or "open", which colours it

    def __str__(self) -> str:
        return " ".join([f"{self.label}: {self.value}.", *self.notes])


def verdict_tile(verdicts: Iterable[str | None], notes: Sequence[str]) -> Tile:
    """The worst of the verdicts on some targets. None stands for a target that was not set."""
    given = set(verdicts)
    for verdict, word in (("missed", "Fail"), ("open", "Not yet known"), ("met", "Pass")):
        if verdict in given:
            return Tile("Verdict", word, notes, verdict)
    return Tile("Verdict", "No target", ["Set life.target_h or life.rate_limit for a verdict."])


def sentences_of(parts: Iterable[Tile | Part]) -> list[str]:
    return [str(part) for part in parts if isinstance(part, Tile | str)]


def failures_section(noun: str, errors: Mapping[str, str]) -> list[Section]:
    """A section with the cause for each stack or test that could not be used, if any failed."""
    table = Table([noun, "Cause"], list(errors.items()), in_console=True)
    return [Section(f"{noun}s that could not be used", [table])] if errors else []


@dataclass(frozen=True)
class Report:
    """A page. One that has a `sheet` opens with that, and all the rest is its appendix."""

    title: str
    simulated: bool
    answer: Sequence[str]  # a few plain sentences
    sections: Sequence[Section]
    notes: Sequence[str]  # what was inferred, assumed and set aside
    findings: Sequence[Finding] = ()  # shown above the answer
    files: Mapping[str, str] = field(default_factory=dict)  # more texts to write, by name
    # After an earlier run in the same workdir: an opening line, and what has changed since.
    since: str = ""
    news: Sequence[Finding] = ()
    head: Sequence[tuple[str, str]] = ()  # what was tested, when and how: names with their text
    sheet: Sequence[Tile | Part] = ()

    @property
    def alarms(self) -> list[tuple[str, str]]:
        """The news and then the other findings, each as a heading and a text."""
        older = [finding for finding in self.findings if finding not in self.news]
        return [
            *((f"News. {heading(each.kind)}", each.text) for each in self.news),
            *((heading(each.kind), each.text) for each in older),
        ]

    @property
    def parts(self) -> list[Tile | Part]:
        return [*self.sheet, *(part for section in self.sections for part in section.parts)]

    @property
    def plots(self) -> list[Plot]:
        return [part for part in self.parts if isinstance(part, Plot)]
