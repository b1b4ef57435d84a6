"""The demo and the manual's examples."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if ">>>" in page.read_text("utf-8")
    and page.stem not in ("frameworks", "dask")  # which need more
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def run_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted
    assert not result.failed


def test_demo():
    command = [sys.executable, "-m", "ease_native", "demo"]
    environment = {**os.environ, "COLUMNS": "150", "PYTHONUTF8": "1"}
    output = subprocess.check_output(command, encoding="utf-8", env=environment)
    assert "84.51°" in output
    assert "155,655 baskets x 3,362 items" in output
    assert "Top 10 for every basket" in output
    ours, popular = map(float, re.findall(r"finds? ([\d.]+)%", output))
    assert ours > popular > 0
    tacos, _, shampoo = output.split("Basket:")[1:]
    assert "mexican seasoning" in tacos
    assert "conditioners" in shampoo
