"""Runs the manual's two walk-throughs, and writes their output and pictures into docs/.

A `text` block shows what the `python` block before it prints. The picture of the report
needs Chromium. All their data are simulated.
"""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

from common import output_folder, parser_for
from PIL import Image
from playwright.sync_api import sync_playwright

from fcjax.runtime.devices import use_compile_cache

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = ("first-log.md", "first-model.md")
BLOCKS = re.compile(r"^```python\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.M | re.S)


def with_output(page: str) -> str:
    names: dict = {}

    def run(found: re.Match) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(found[1], names)
        shown = f"\n```text\n{printed.getvalue()}```\n" * bool(printed.getvalue())
        return f"```python\n{found[1]}```\n{shown}"

    return BLOCKS.sub(run, page)


def photograph(page: Path, picture: Path) -> None:
    """The page's opening, down to the end of its first figure."""
    with sync_playwright() as driver:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        tab = driver.chromium.launch(executable_path=program).new_page()
        tab.set_viewport_size({"width": 880, "height": 1400})
        tab.goto(page.resolve().as_uri())
        box = tab.locator("figure").first.bounding_box()
        tab.screenshot(
            path=picture, clip={"x": 0, "y": 0, "width": 880, "height": box["y"] + box["height"]}
        )


def main() -> None:
    arguments = parser_for("walkthroughs", __doc__).parse_args()
    if arguments.quick:  # the tests of the docs run the pages themselves
        text = with_output("```python\nprint(6 * 7)\n```\n")
        (output_folder(arguments) / "page.md").write_text(text, "utf-8")
        print(text)
        return
    use_compile_cache()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for page in (DOCS / name for name in PAGES):
            page.write_text(with_output(page.read_text("utf-8")), "utf-8")
        photograph(Path("runs/first/report.html"), Path("report.png"))
        for picture in Path().glob("*.png"):
            Image.open(picture).convert("RGB").quantize(128).save(
                DOCS / picture.name, optimize=True
            )


if __name__ == "__main__":
    main()
