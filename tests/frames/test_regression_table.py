"""Fits side by side, with names that stay text in every format."""

import re
from xml.etree import ElementTree

import pytest
from statsmodels.datasets import grunfeld

import steadfit

DATA = grunfeld.load_pandas().data
HOSTILE = r"<b>R&D</b> | 50% *a* _b_ $x^2$ \input{f} [c](d) #~"


@pytest.fixture(scope="module")
def fits():
    return {
        "Pooled": steadfit.fit("invest ~ value", DATA, model="ols", cluster="firm"),
        "Within": steadfit.fit("invest ~ value + capital + firm", DATA),
    }


def rows_of(table):
    lines = table.to_markdown().replace("\\", "").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]


def test_each_estimate_stands_above_its_error_in_its_fits_column(fits):
    rows = rows_of(steadfit.regression_table(fits))
    assert rows[0] == ["", "Pooled", "Within"]
    names = [row[0] for row in rows]
    for column, fit in enumerate(fits.values(), 1):
        summary = fit.summary()
        for name, estimate, stderr, p in zip(
            summary.names, summary.estimate, summary.stderr, summary.p, strict=True
        ):
            top, below = (rows[names.index(name) + k][column] for k in (0, 1))
            assert float(top.rstrip("*")) == pytest.approx(estimate, abs=stderr / 100)
            assert float(below.strip("()")) == pytest.approx(stderr, rel=0.01)
            assert top.count("*") == sum(p < level for level in (0.05, 0.01, 0.001))
    assert rows[names.index("capital")][1] == ""
    assert rows[names.index("Rows")] == ["Rows", "220", "220"]
    assert "firm" in rows[names.index("Errors")][1]


def test_fixed_effects_are_hidden_and_names_relabelled(fits):
    table = steadfit.regression_table(
        fits, hide="firm", labels={"firm": "Firm effects"}, stars=False
    )
    assert ["Firm effects", "", "yes"] in rows_of(table)
    for text in (str(table), table.to_latex(), table.to_html()):
        assert "Firm effects" in text
        assert "firm=" not in text
        assert "*" not in text
    with pytest.raises(ValueError, match="No fit has a term 'year'"):
        steadfit.regression_table(fits, hide="year")


def test_names_stay_text():
    data = DATA.rename(columns={"value": HOSTILE})
    table = steadfit.regression_table({"[1]\n*": steadfit.fit(f"invest ~ `{HOSTILE}`", data)})
    page = ElementTree.fromstring(table.to_html())
    assert HOSTILE in [cell.text for cell in page.iter("th")]
    assert not list(page.iter("b"))
    assert (
        r"\textless{}b\textgreater{}R\&D\textless{}/b\textgreater{} \textbar{} 50\% *a* \_b\_ "
        r"\$x\textasciicircum{}2\$ \textbackslash{}input\{f\} [c](d) \#\textasciitilde{} & "
    ) in table.to_latex()
    assert " & {}[1] * \\\\" in table.to_latex()
    markdown = table.to_markdown()
    assert r"&lt;b&gt;R&amp;D&lt;/b&gt; \| 50% \*a\* \_b\_ \$x\^2\$ \\input{f} \[c\](d)" in markdown
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()} == {0, 3}


def test_quantiles_estimators_and_tiny_numbers():
    quantiles = steadfit.fit(
        "invest ~ I(value * 1e12)", DATA, model="quantile", quantile=[0.1, 0.9]
    )
    plain = steadfit.HuberRegressor().fit(DATA[["value"]], DATA.invest)
    table = steadfit.regression_table([quantiles, plain])
    assert ["Model", "Quantile 0.1", "Quantile 0.9", "Huber"] in rows_of(table)
    assert re.search(r"\d\.\d\de-13", str(table))
    assert r"\times 10^{-13}$" in table.to_latex()
    with pytest.raises(ValueError, match="takes linear fits"):
        steadfit.regression_table([steadfit.fit("invest ~ value", DATA, model="local", span=0.5)])
