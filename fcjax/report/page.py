"""A report as one self-contained page."""

import base64
import json
from collections.abc import Iterable, Mapping
from typing import Any

import jinja2

from fcjax.report.content import Plot, Report, Table
from fcjax.report.rendering import WIDE_INCHES, Rendering, render

Images = dict[str, list[str]]  # by each plot's name: the wide SVG and the narrow one


def _embedded(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def begin_drawing(plots: Iterable[Plot]) -> dict[str, Rendering]:
    return {plot.name: render(plot.figure(WIDE_INCHES)) for plot in plots}


def draw(plots: Iterable[Plot], begun: Mapping[str, Rendering] | None = None) -> Images:
    begun = dict(begun or {})
    begun |= begin_drawing(plot for plot in plots if plot.name not in begun)
    # From the last, since a helper works from the first.
    return {name: finish() for name, finish in reversed(begun.items())}


def render_page(report: Report, summary: dict[str, Any], images: Images | None = None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fcjax", "report"), autoescape=True, trim_blocks=True
    )
    templates.tests.update(table=lambda part: isinstance(part, Table))
    templates.filters.update(embedded=_embedded)
    return templates.get_template("page.html").render(
        report=report,
        images=images or draw(report.plots),
        settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
        versions=summary["versions"],
    )
