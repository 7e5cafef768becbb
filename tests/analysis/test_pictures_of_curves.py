"""Curves in Matplotlib, seaborn and plotnine."""

from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import plotnine
import pytest
import seaborn
import seaborn.objects as so
from matplotlib import dates, pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import steadfit
from steadfit import plot
from steadfit.adapters import SeabornSmooth, plotnine_smooth

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": np.arange(160.0), "shop": ["a", "b"] * 80})
TABLE["day"] = np.datetime64("2025-01-01") + np.arange(160)
TABLE["y"] = np.sin(TABLE.x / 30) + 2 * (TABLE.shop == "b") + rng.normal(0, 0.2, 160)
FIRST = TABLE[TABLE.shop == "a"]


@pytest.fixture(autouse=True)
def _no_screen():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_the_picture_is_the_curve_with_all_of_its_settings():
    ax = plot.smooth("x", "y", data=TABLE, by="shop", span=0.5, level=0.8)
    expected = steadfit.smooth("x", "y", data=TABLE, by="shop", span=0.5, level=0.8)
    assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), expected.fit)
    ribbon = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(ribbon) == {*expected.lower[:200], *expected.upper[:200]}
    assert ax.get_legend().get_title().get_text() == "shop"


def test_many_groups_get_panels_that_share_their_axes_and_whose_dates_do_not_collide():
    ax = steadfit.smooth("day", "y", data=TABLE, by=np.arange(160) // 20).plot()
    ax.figure.draw_without_rendering()
    assert len(ax.figure.axes) == 8
    assert len({(panel.get_xlim(), panel.get_ylim()) for panel in ax.figure.axes}) == 1
    boxes = [label.get_window_extent() for label in ax.figure.axes[-1].get_xticklabels()]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_facet_grid():
    grid = seaborn.FacetGrid(TABLE, col="shop", hue="shop").map(plot.smooth, "x", "y").add_legend()
    assert len(pyplot.get_fignums()) == 1
    first, second = (ax.lines[0] for ax in grid.axes.flat)
    assert_allclose(first.get_ydata(), steadfit.smooth(FIRST.x, FIRST.y).fit)
    assert first.get_color() != second.get_color()
    assert [text.get_text() for text in grid.legend.get_texts()] == ["a", "b"]


@pytest.mark.parametrize("x", ["x", "day"])
def test_plotnine(x):
    layer = plotnine.geom_smooth(method=plotnine_smooth, level=0.8, method_args={"degree": 1})
    (ax,) = (plotnine.ggplot(TABLE, plotnine.aes(x, "y", color="shop")) + layer).draw().axes
    expected = steadfit.smooth(FIRST.x, FIRST.y, at=np.linspace(0, 158, 80), level=0.8, degree=1)
    assert len(ax.lines) == 2
    assert_allclose(ax.lines[0].get_ydata(), expected.fit, atol=1e-7)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        expected.upper.max()
    )


@pytest.mark.parametrize("x", ["x", "day"])
def test_seaborn_objects_and_a_group_that_is_too_small(x):
    figure, table = Figure(), TABLE.assign(shop=TABLE.shop.mask(TABLE.x.isin([1, 3]), "tiny"))
    picture = so.Plot(table, x=x, y="y", color="shop").add(so.Line(), SeabornSmooth(span=0.6))
    with pytest.warns(UserWarning, match="No curve for a group of 2 rows"):
        picture.add(so.Band(), SeabornSmooth(span=0.6)).on(figure).plot()
    (ax,), expected = figure.axes, steadfit.smooth(FIRST.x, FIRST.y, span=0.6)
    assert_allclose(ax.lines[0].get_ydata(), expected.fit, atol=1e-7)
    assert ax.patches[0].get_xy()[:, 1].min() == pytest.approx(expected.lower.min())


@pytest.mark.parametrize("model", [steadfit.LocalRegressor(span=0.5), steadfit.HuberRegressor()])
def test_a_model_is_drawn_along_dates_only_if_it_counts_them_from_1970(model):
    with pytest.raises(ValueError, match="days since 1970"):
        plot.smooth(FIRST.day, FIRST.y, model.fit(FIRST[["x"]], FIRST.y))
    days = dates.date2num(FIRST.day)[:, None]
    line = plot.smooth(FIRST.day, FIRST.y, model.fit(days, FIRST.y)).lines[0]
    assert_allclose(line.get_ydata(), model.predict(line.get_xdata()[:, None]))
