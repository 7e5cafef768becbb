"""What the reports show, and how `compare` holds out and scores."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure

from steadfit.cli import report, run


@pytest.fixture(autouse=True)
def homes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEADFIT_TRACEBACK", "1")
    rng = np.random.default_rng(0)
    days, area, place = rng.permutation(120) * 3, rng.uniform(40, 200, 120), rng.random((2, 120))
    noise = np.resize([2.0, 2, 2, 40], 120)
    price = 50 + 3 * area + 0.2 * days + rng.normal(0, noise)
    price[8] += 500
    frame = pd.DataFrame({"address": [f"<i>Lane</i> {i}" for i in range(120)]}).assign(
        sold=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        area=area.round(1),
        side=np.resize(["east", "west", "West", "west"], 120),
        lon=place[0],
        lat=place[1],
        precision=noise**-2,
        garden=np.where(rng.random(120) < area / 200, "Yes", "No"),
        price=price.round(1),
    )
    frame.to_csv("homes.csv", index=False)
    frame.drop(columns="sold").to_csv("undated.csv", index=False)
    return frame


@pytest.fixture
def cli(capsys):
    def cli(line):
        assert run([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return cli


@pytest.fixture
def page(cli, monkeypatch, tmp_path):
    """A fit's JSON, its page, and each picture's axes by title."""

    def page(options):
        drawn = {}

        def draw(picture):
            drawn[picture.title] = Figure().add_subplot()
            picture.draw(ax=drawn[picture.title])
            return ""

        monkeypatch.setattr(report, "_render", draw)
        target = "" if "--formula" in options else "--y price"
        answer = cli(f"fit homes.csv {target} --report r.html {options}")
        return answer, (tmp_path / "r.html").read_text("utf-8"), drawn

    return page


def marked(ax):
    (dots,) = [each for each in ax.collections if each.get_label().startswith("Outliers")]
    return np.asarray(dots.get_offsets())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--x area side --model mm", {"The outlier map", "Normal quantiles"}),
        ("--x area sold --model ols", {"The map", "Residuals in time", "The outlier map"}),
        ("--x area lon lat --model elasticnet", {"The path", "Choosing the penalty"}),
        ("--x area --model quantile", {"Residuals"}),
        ("--x area sold --model local", {"The map", "Choosing the span"}),
        ("--x area --model gwr --coordinates lon lat --span 0.8", {"The coefficient of area"}),
    ],
)
def test_each_model_shows_its_outliers_with_their_x_and_label(page, homes, options, expected):
    answer, text, drawn = page(options)
    assert expected <= set(drawn)
    assert len(marked(drawn["The fit"])) == len(marked(drawn["Residuals"])) == answer["outliers"]
    cells = re.findall(r">([^<>]*)</td>", text)
    start = cells.index("&lt;i&gt;Lane&lt;/i&gt; 8")
    assert cells[start + 1] == "10"
    assert f"{homes.area[8]:g}" in cells[start + 2 : start + 6]
    assert "<i>" not in text


def test_a_local_curve_has_dates_a_band_and_its_figures(page, homes):
    answer, text, drawn = page("--x sold --model local --span 0.5")
    line, band = drawn["The fit"].lines[0], drawn["The fit"].collections[0]
    assert line.get_xdata()[[0, -1]].tolist() == date2num(homes.sold.agg(["min", "max"])).tolist()
    assert np.ptp(band.get_paths()[0].vertices[:, 1]) > np.ptp(line.get_ydata())
    assert f"<dt>R²</dt><dd>{answer['r_squared']:.4f}" in text
    assert f"freedom</dt><dd>{answer['degrees_of_freedom']:.1f}" in text


def test_several_quantiles_get_a_curve_each(page):
    _, _, drawn = page("--x area --model quantile --quantile 0.1 --quantile 0.9")
    low, high = drawn["The fit"].lines
    assert (low.get_label(), high.get_label()) == ("Quantile 0.1", "Quantile 0.9")
    assert (low.get_ydata() < high.get_ydata()).all()


def test_numbers_taken_as_categories_get_a_curve_each(page, homes):
    homes.assign(k=np.resize([1, 2], 120)).to_csv("homes.csv", index=False)
    _, _, drawn = page("--formula price~area+C(k)")
    assert [line.get_label()[-3:] for line in drawn["The fit"].lines] == ["= 1", "= 2"]


def test_weighted_pictures_mark_the_tables_rows(page, cli):
    answer, text, drawn = page("--x area sold --weights precision")
    assert answer["outliers"] < cli("fit homes.csv --y price --x area sold")["outliers"]
    listed = sorted(row["value"] for row in answer["worst_outliers"])
    assert sorted(marked(drawn["The fit"])[:, 1]) == listed
    assert len(marked(drawn["Normal quantiles"])) == len(listed)
    assert "precisions" in text[: text.index("<table")]


def test_large_figures_are_written_out(page, homes):
    homes.assign(price=homes.price * 1e4).to_csv("homes.csv", index=False)
    answer, text, drawn = page("--x area sold --weights precision")
    assert "e+0" not in text
    assert f"<dd>{float(format(answer['scale'], '.4g')):.0f}</dd>" in text
    assert "price from sold and area · weighted" in text
    side = drawn["The fit"].yaxis
    report._shorten_ticks(side)
    assert side.get_major_formatter().format_ticks([0, 2.5e6]) == ["0", "2.5M"]


def test_a_map_has_round_dates_and_clock_times(page, homes):
    clock = [f"{row % 24:02d}:00" for row in range(120)]
    homes.assign(at=clock).to_csv("homes.csv", index=False)
    ax = page("--x sold at")[2]["The map"]
    ax.figure.draw_without_rendering()
    assert "Jul" in [tick.get_text() for tick in ax.get_xticklabels()]
    assert "12:00" in [tick.get_text() for tick in ax.get_yticklabels()]


def test_compare_holds_out_the_latest_rows(cli, homes):
    answer = cli("compare homes.csv --y price --x area")
    assert (answer["time"], answer["held_out"]) == ("sold", 36)
    early, late = (homes.sort_values("sold")[rows] for rows in (slice(84), slice(84, None)))
    missed = late.price - np.polyval(np.polyfit(early.area, early.price, 1), late.area)
    errors = {score["method"]: score["mae"] for score in answer["ranking"]}
    assert errors["Least squares"] == pytest.approx(missed.abs().mean())
    assert set(errors) == {"Least squares", "Huber", "MM", "Median (quantile)", "Local"}
    assert cli("compare homes.csv --y price --x area --random")["time"] is None

    homes.assign(wave=np.repeat([1, 2, 3], 40)).to_csv("waves.csv", index=False)
    assert cli("compare waves.csv --y price --x area --time wave")["held_out"] == 40


def test_compare_scores_yes_and_no_as_probabilities(cli, homes):
    answer = cli("compare undated.csv --y garden --x area --report r.html")
    scores = {score["method"]: score for score in answer["ranking"]}
    assert set(scores) == {"Least squares", "Overall share", "Local logistic"}
    assert answer["ranking"][-1]["method"] == "Overall share"
    y = (homes.garden == "Yes").to_numpy()[np.random.default_rng(0).permutation(120)]
    share, held = y[36:].mean(), y[:36]
    assert scores["Overall share"]["brier"] == pytest.approx(np.mean((held - share) ** 2))
    likelihood = np.where(held, share, 1 - share)
    assert scores["Overall share"]["log_loss"] == pytest.approx(-np.log(likelihood).mean())


def test_compare_uses_places(cli):
    ranking = cli("compare undated.csv --y price --x area lon lat")["ranking"]
    assert {"Geographically weighted", "Huber elastic net"} <= {
        score["method"] for score in ranking
    }
