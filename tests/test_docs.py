"""The demo and the manual's examples."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ease_native._cli import run

ROOT = Path(__file__).parent.parent
# The tutorial fits a year of real baskets several times.
MARKS = {"tutorial": [pytest.mark.slow]}
PAGES = [
    pytest.param(page, marks=MARKS.get(page.stem, []))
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


def test_the_commands_in_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = ["85123A", "22423", "007", "POST", "21730"]
    dates = [f"2011-{1 + n % 12:02}-{1 + n % 28:02}" for n in range(200)]
    rows = [
        f"{17850 + n % 11}.0,{items[n * n // 7 % 5]},Mug,{n % 9},{d}" for n, d in enumerate(dates)
    ]
    for name, part in (("orders.csv", rows), ("today.csv", rows[-20:])):
        Path(name).write_text(
            "\n".join(["CustomerID,StockCode,Description,Quantity,InvoiceDate", *part])
        )
    Path("out_of_stock.csv").write_text("POST\n")
    pages = (ROOT / "README.md", ROOT / "docs" / "command-line.md")
    commands = [
        c for page in pages for c in re.findall("^ease-native (.*)", page.read_text("utf-8"), re.M)
    ]
    assert len(commands) > 10
    for command in commands:
        assert run(shlex.split(command, comments=True)) == 0, command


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
