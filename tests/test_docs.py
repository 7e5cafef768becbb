"""The manual's examples run, its links lead somewhere, and it names the whole API."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import steadfit
from steadfit import estimators
from steadfit.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


def test_the_commands_run(tmp_path, monkeypatch):
    import polars as pl

    monkeypatch.chdir(tmp_path)
    boston = steadfit.datasets.load_boston()
    homes = pl.DataFrame(
        {"rooms": boston.data[:, 5], "age": boston.data[:, 6], "price": boston.target}
    )
    homes.write_excel("homes.xlsx")
    homes.drop("price").write_csv("new.csv")
    day, shop = pl.int_range(506).cast(pl.Date), pl.Series(["north", "south"] * 253)
    homes.select(day=day, shop=shop, sold="price").write_csv("sales.csv")
    lines = {
        line: None for page in PAGES for block in blocks(page, "sh") for line in block.split("\n")
    }
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("steadfit ")]
    assert len(commands) >= 4
    for command in commands:
        assert run(command[1:]) == 0, command


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in steadfit.__all__ if f"`{name}" not in text] == []


def test_the_docstrings_examples():
    failed, attempted = doctest.testmod(estimators)
    assert attempted > 0
    assert failed == 0
