"""The manual's examples run, and its tables and links are whole."""

import re
import shlex
from pathlib import Path

import pytest

import fcjax
from fcjax.config.catalogue import PRESETS, SETTINGS
from fcjax.config.resolve import resolve
from fcjax.main import _parse

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = rf"fcjax(?:\.main)? ((?:--config=(?!PRESET)|(?:{'|'.join(PRESETS)})\b)[^`#\n]*)"


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_are_sound(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for flags in re.findall(COMMANDS, text.replace("\\\n", " ")):
        resolve(*_parse(shlex.split(flags))[:2])


@pytest.mark.parametrize(("page", "names"), [("settings.md", SETTINGS), ("api.md", fcjax.__all__)])
def test_every_name_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`(]", text)] == []
