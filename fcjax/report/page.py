"""A report as one self-contained page."""

import base64
import io
import json
import warnings
from typing import Any, cast

import jinja2
import matplotlib
from matplotlib.layout_engine import LayoutEngine

from fcjax.report.content import Plot, Report, Table
from fcjax.report.style import STYLE
from fcjax.report.text import heading

# Figures are drawn twice, since a wide one shrunk to fit a phone cannot be read.
WIDE_INCHES, PHONE_INCHES = 8.0, 4.0


def _image(plot: Plot, width: float) -> str:
    svg = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        figure = plot.figure(width)
        # Laid out here, since savefig would first draw it all once more for that.
        cast(LayoutEngine, figure.get_layout_engine()).execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def render_page(report: Report, summary: dict[str, Any]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fcjax", "report"), autoescape=True, trim_blocks=True
    )
    templates.tests.update(table=lambda part: isinstance(part, Table))
    templates.filters.update(heading=lambda finding: heading(finding.kind))
    return templates.get_template("page.html").render(
        report=report,
        wide=lambda plot: _image(plot, WIDE_INCHES),
        narrow=lambda plot: _image(plot, PHONE_INCHES),
        settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
        versions=summary["versions"],
    )
