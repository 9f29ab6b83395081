"""A report as one self-contained page."""

import base64
import io
import json
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, cast

import jinja2
import matplotlib
from matplotlib.layout_engine import LayoutEngine

from fcjax.report.content import Plot, Report, Table
from fcjax.report.style import STYLE, narrow

# Figures are drawn twice, since a wide one shrunk to fit a phone cannot be read.
WIDE_INCHES, PHONE_INCHES = 8.0, 4.0

Images = dict[str, list[str]]  # by each plot's name: the wide SVG and the narrow one


def _images(plot: Plot) -> Iterator[str]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        figure = plot.figure(WIDE_INCHES)
        # Laid out here, since savefig would first draw it all once more for that.
        layout = cast(LayoutEngine, figure.get_layout_engine())
        figure.set_layout_engine(None)
        for width in (WIDE_INCHES, PHONE_INCHES):
            if width == PHONE_INCHES:
                narrow(figure, width)
            layout.execute(figure)
            figure.savefig(svg := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
            yield svg.getvalue().decode()


def _embedded(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def draw(plots: Iterable[Plot], drawn: Images | None = None) -> Images:
    """`drawn` are those that need not be drawn again."""
    return {plot.name: (drawn or {}).get(plot.name) or list(_images(plot)) for plot in plots}


def render_page(report: Report, summary: dict[str, Any], drawn: Images | None = None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fcjax", "report"), autoescape=True, trim_blocks=True
    )
    templates.tests.update(table=lambda part: isinstance(part, Table))
    templates.filters.update(embedded=_embedded)
    return templates.get_template("page.html").render(
        report=report,
        images=draw(report.plots, drawn),
        settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
        versions=summary["versions"],
    )
