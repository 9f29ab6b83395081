"""A report as one self-contained page."""

import base64
import json
from typing import Any

import jinja2

from fcjax.report.content import Report, Table


def _data_url(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def render_page(report: Report, summary: dict[str, Any]) -> str:
    """The page's HTML. Its footer shows the settings and the versions in `summary`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fcjax", "report"), autoescape=True, trim_blocks=True
    )
    templates.tests.update(table=lambda part: isinstance(part, Table))
    templates.filters.update(data_url=_data_url)
    return templates.get_template("page.html").render(
        report=report,
        settings=json.dumps(summary["settings"], indent=2, ensure_ascii=False),
        versions=summary["versions"],
    )
