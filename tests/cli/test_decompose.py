"""`steadfit decompose`, and `fit --model gwr`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import co2

import steadfit
from steadfit import cli


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line: (cli.run(line.split()), *capsys.readouterr())


@pytest.fixture
def monthly(tmp_path):
    series = co2.load_pandas().data["co2"].resample("MS").mean().rename_axis("date")
    series.drop(series.index[100:103]).to_csv(tmp_path / "co2.csv")
    return series.drop(series.index[100:103])


def test_the_period_comes_from_the_dates(run, monthly, tmp_path):
    line = "decompose co2.csv --x date --y co2 --robust --out o.csv --plot p.png --report r.html"
    status, out, err = run(line)
    assert status == 0
    assert "the period is 12: a year" in err
    assert "Fitted through 8 missing values" in err
    assert "period 12" in out
    written, expected = pd.read_csv("o.csv"), steadfit.stl(monthly, 12, robust=True)
    assert_allclose(written[["trend", "seasonal", "remainder"]].T, [*expected], atol=1e-9)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "the period is 12" in (tmp_path / "r.html").read_text("utf-8")


def test_several_periods_and_no_dates(run, monthly):
    status, out, _ = run("decompose co2.csv --y co2 --period 6 12 --seasonal periodic --out -")
    assert status == 0
    assert out.splitlines()[0] == "date,co2,trend,seasonal_6,seasonal_12,remainder"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--y co2", "Give --x"),
        ("--x date --y co2 --period 300", "too short for a period of 300"),
        ("--x date --y co2 --seasonal 8", "odd"),
        ("--x co2 --y co2", "different columns"),
    ],
)
def test_mistakes_get_one_sentence(run, monthly, options, message):
    status, _, err = run(f"decompose co2.csv {options}")
    assert status == 1
    assert message in err


def test_a_geographic_fit_from_a_table_to_a_file_and_back(run):
    tracts = pd.DataFrame(steadfit.datasets.load_boston_tracts())
    tracts.to_csv("tracts.csv", index=False)
    line = "fit tracts.csv --y MEDV --x RM LSTAT --model gwr --coordinates LON LAT --span 0.2"
    status, out, _ = run(f"{line} --metric haversine --save m.steadfit")
    assert status == 0
    assert "above 0" in out
    assert run("predict m.steadfit tracts.csv --out p.csv")[0] == 0
    X = tracts[["RM", "LSTAT", "LON", "LAT"]]
    model = steadfit.GWRegressor(coordinates=["LON", "LAT"], span=0.2, metric="haversine")
    expected = model.fit(X, tracts["MEDV"]).predict(X)
    assert np.allclose(pd.read_csv("p.csv")["prediction"], expected)
