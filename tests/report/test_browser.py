import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import fcjax

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$ =1+1 [red]"
SEARCH = {"search.ants": 4, "search.generations": 3, "model.steps": 20, "model.hidden": 8}
FIGURES = {
    "ensaco": {"record", "forecast", "convergence", "candidates", "shapley", "cells"},
    "prognosis": {"fan", "life", "cells", "forecast", "planning", "record"},
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program and not os.environ.get("CI"):
        pytest.skip("needs chromium or google-chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("config", FIGURES)
def test_the_report_works_offline_at_any_width_and_keeps_text_as_text(
    browser, config, stack, tmp_path
):
    record = replace(
        stack[0],
        name=HOSTILE,
        sensors={HOSTILE[29:]: stack[0].sensors["stack temperature"]},
        cell_voltages={
            f"$\\x{n}$<b>": cell for n, cell in enumerate(stack[0].cell_voltages.values())
        },
    )
    done = fcjax.run(record, config, SEARCH if config == "ensaco" else {}, workdir=tmp_path)
    page = checked(browser, tmp_path / "report.html", FIGURES[config])
    assert HOSTILE in page.inner_text("h1")
    for figure in done.figures.values():
        assert figure.get_suptitle() == "Simulated data" and any(
            a.get_xlabel() for a in figure.axes
        )


@pytest.mark.parametrize("count", [2, 200])
def test_a_fleets_page_does_so_too_and_leads_to_a_stacks_own(browser, count, tmp_path):
    names = [f"{HOSTILE} {number}" for number in range(count)]
    rng, hours = np.random.default_rng(0), np.arange(20.0)
    made = [3.3 - rng.uniform(1e-3, 3e-3) * hours + rng.normal(0, 3e-4, 20) for _ in names]
    records = [replace(fcjax.Record.from_values(values), simulated=True) for values in made]
    settings = {"fleet.reports": [names[1]] if count == 2 else "none"}
    fcjax.run(dict(zip(names, records, strict=True)), "fleet", settings, workdir=tmp_path)
    page = checked(browser, tmp_path / "report.html", {"overlay", "rates", "population"})
    assert set(names) <= set(page.locator("td").all_inner_texts())
    if count == 2:
        page.click("table a")
        assert names[1] in page.inner_text("h1")


def checked(browser, path, wanted):
    url = path.as_uri()
    for width in (1200, 390, 360):
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda what, trouble=trouble: trouble.append(what))
        page.on("request", lambda r, t=trouble: r.url.startswith((url, "data:")) or t.append(r.url))
        page.goto(url)
        sheets = len(re.findall(rb"/Type /Page\b", page.pdf()))
        if page.query_selector(".appendix"):
            assert sheets == 1
            page.click(".appendix > summary")
        figures = page.eval_on_selector_all(
            "figure img",
            "all => all.map(i => [i.closest('figure').id, i.naturalWidth, i.width])",
        )
        assert {name for name, _, _ in figures} >= wanted
        # A figure shrunk by over a fifth would have text too small to read.
        assert all(0 < 0.8 * natural <= shown <= max(width, 390) for _, natural, shown in figures)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.is_visible(".simulated")
        assert not trouble
    return page
