"""The manual's examples run, its links lead somewhere, and it names the whole API."""

import doctest
import pkgutil
import re
import shlex
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import pages
import pytest
from pages import PAGES
from statsmodels.datasets import co2

import steadfit
from steadfit import estimators
from steadfit.cli import run

ROOT = Path(__file__).parents[1]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def assert_same_output(printed, shown):
    """The same words, and numbers that differ by no more than another machine's rounding."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split(), "run make docs"
    for new, old in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        last_digit = 0 if old.lstrip("-").isdigit() else 10.0 ** Decimal(old).as_tuple().exponent
        assert float(new) == pytest.approx(float(old), rel=1e-5, abs=1.1 * last_digit + 1e-9)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_print_and_draw_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example, printed in pages.run(page):
        if example["shown"] is not None:
            assert_same_output(printed, example["shown"])
    for picture in pages.PICTURE.findall(page.read_text("utf-8")):
        assert (tmp_path / picture).exists()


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
    pl.DataFrame(steadfit.datasets.load_boston_tracts()).write_csv("tracts.csv")
    co2.load_pandas().data.to_csv("co2.csv", index_label="date")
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
    names = [f"{estimators.__name__}.{m.name}" for m in pkgutil.iter_modules(estimators.__path__)]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
