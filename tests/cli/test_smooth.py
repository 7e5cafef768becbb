"""`steadfit smooth` gives what `steadfit.smooth` gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steadfit
from steadfit.cli import run

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.permutation(150), "shop": ["north", "south"] * 75})
TABLE["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.x, "D")
TABLE["clock"] = [f"{step // 10:02}:{6 * (step % 10):02}" for step in TABLE.x]
TABLE["y"] = (3 + np.sin(TABLE.x / 25) + rng.normal(0, 0.3, 150)).round(3)
TABLE["w"], TABLE["ill"] = 1 + TABLE.x % 3, np.where(TABLE.y > 3, "Yes", "No")


@pytest.fixture
def smooth(tmp_path, monkeypatch, capsys):
    """Runs the command on the table. Returns the rows that it wrote, and both streams."""
    monkeypatch.chdir(tmp_path)

    def smooth(line, table=TABLE):
        table.to_csv("t.csv", index=False)
        status = run(["smooth", "t.csv", *line.split(), "--out", "o.csv"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return pd.read_csv("o.csv"), out, err

    return smooth


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("--x day", {}),
        ("--x clock --plot clock.png", {}),
        ("--x x --weights w --level 0.8", {"weights": TABLE.w, "level": 0.8}),
        ("--x x --robust yes --degree 2", {"robust": True, "degree": 2}),
        ("--x x --robust no --family poisson", {"robust": False, "family": "poisson"}),
        ("--x x --period 150 --correlation none", {"period": 150, "correlation": None}),
        ("--x x --span 0.4 --correlation ar1", {"span": 0.4, "correlation": "ar1"}),
        ("--x x --quantile 0.8", {"quantile": 0.8}),
    ],
)
def test_every_setting_reaches_the_curve(smooth, line, settings):
    rows, expected = (
        smooth(f"{line} --y y")[0],
        steadfit.smooth(TABLE.x, TABLE.y, at=TABLE.x, **settings),
    )
    assert_allclose(
        rows[["fit", "lower", "upper"]].T, [expected.fit, expected.lower, expected.upper], rtol=1e-5
    )


def test_a_number_of_passes_at_a_given_span_is_lowess(smooth):
    rows = smooth("--x x --y y --span 0.5 --robust-iterations 2 --family gaussian")[0]
    assert_allclose(rows.fit, steadfit.lowess(TABLE.x, TABLE.y, span=0.5, robust_iterations=2))


def test_groups_along_dates_with_a_picture(smooth, tmp_path):
    table = TABLE.assign(shop=TABLE.shop.mask(TABLE.index == 0, "<script>$\\frac$"))
    rows, out, err = smooth("--x day --y y --by shop --span 0.7 --slopes --plot s.png", table)
    south = TABLE[TABLE.shop == "south"]
    expected = steadfit.smooth(south.day, south.y, span=0.7, at=south.day)
    assert_allclose(rows.loc[south.index, ["fit", "slope"]].T, [expected.fit, expected.slope])
    assert "shop = south: 75 rows, span 0.7" in out
    assert str(south.day.min().date()) in out
    assert "No curve for '<script>" in err
    assert np.isnan(rows.fit[0])
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


def test_words_give_a_probability_and_quantiles_a_column_each(smooth):
    rows, _, err = smooth("--x x --y ill")
    assert_allclose(rows.fit, steadfit.smooth(TABLE.x, TABLE.y > 3, at=TABLE.x).fit)
    assert "the chance of 'Yes'" in err
    rows = smooth("--x x --y y --quantile 0.25 --quantile 0.75")[0]
    assert (rows["fit_0.25"] < rows["fit_0.75"]).all()
