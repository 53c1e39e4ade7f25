"""The manual's examples, and those in docstrings, must run."""

import doctest
import importlib
import re
import sys
import textwrap
import types

import matplotlib.pyplot as plt
import pytest
from cases import ROOT

from lpdr_fast.cli import main

BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("lpdr_fast/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run_in_order(page, monkeypatch):
    text, script = page.read_text(encoding="utf-8"), types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # Blank lines make a traceback give the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        exec(compile(code, page, "exec"), vars(script))


def run_and_compare_the_output(text, capsys):
    names = {}
    for block in BLOCK.finditer(text):
        exec(block[2], names)
    printed = capsys.readouterr().out
    outputs = re.findall(r"```text\n(.*?)```", text, re.DOTALL)
    assert outputs
    for shown in outputs:
        assert shown in printed


def test_the_readme_shows_what_its_code_prints(capsys):
    run_and_compare_the_output((ROOT / "README.md").read_text(encoding="utf-8"), capsys)


def test_the_tutorial_shows_what_its_code_prints(capsys):
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    run_and_compare_the_output(text, capsys)
    for line in re.findall(r"^lpdr (.*)", text, re.MULTILINE):
        assert main(line.split()) == 0
    assert "childs,1.79" in capsys.readouterr().out


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    results = doctest.testmod(importlib.import_module(name))
    assert results.attempted
    assert not results.failed
