"""A `Fit` beside the rows of its table, in the table's own dates and labels, for its report."""

import warnings
from typing import Any

import matplotlib.dates
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats
from steadfit.plot.canvas import (
    GREY,
    OUTLIER,
    axes,
    cloud,
    cloud_with_outliers,
    draw_curve,
    literal,
    positions_of,
)

_COLOURS = ("C0", "C1", "C2", "C4", "C5", "C9")  # Red is for outliers.
_POINTS = 800  # Along a curve: about one for each pixel, since a long series may wiggle.
_CELLS = 60  # Along each side of a map.
_MOST_DOTS = 3000
_MOST_HOURS = 72  # Longer times read better in days.


def curves(
    fit: Any,
    x: pl.Series,
    y: pl.Series,
    by: pl.Series | None,
    outliers: Booleans,
    level: float,
    *,
    ax: Axes,
) -> None:
    """The fit and its band along x, for each quantile or each level of `by`."""
    axes(ax, x.name, y.name)
    places, values = positions_of(x, ax), y.to_numpy()
    groups = [None] if by is None else [by.filter(by == each)[:1] for each in by.unique().sort()]
    for index, group in enumerate(groups):
        new, rows, label = [], np.ones(len(x), np.bool_), None
        if by is not None and group is not None:
            new, rows = [group.new_from_index(0, _POINTS)], (by == group).to_numpy()
            label = f"{by.name} = {group[0]:g}" if by.dtype.is_numeric() else str(group[0])
        table = pl.DataFrame([_across(x.filter(rows), _POINTS), *new])
        for step, (suffix, part) in enumerate(fit.split().items()):
            name = f"Quantile {suffix[1:]}" if suffix else label
            colour = _COLOURS[(index + step) % len(_COLOURS)]
            draw_curve(ax, positions_of(table[x.name], ax), _band(part, table, level), name, colour)
        rows = rows & ~outliers
        cloud(ax, places[rows], values[rows], GREY if by is None else colour, faint=by is not None)
    if outliers.any():
        cloud(ax, places[outliers], values[outliers], OUTLIER, f"Outliers ({outliers.sum():,})")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", loc="best" if len(x) <= _MOST_DOTS else "upper left")


def against_fit(fitted: Floats, y: pl.Series, outliers: Booleans, *, ax: Axes) -> None:
    """y against the fit."""
    axes(ax, "Fitted", y.name)
    ends = [fitted.min(), fitted.max()]
    ax.plot(ends, ends, linewidth=2)
    cloud_with_outliers(ax, fitted, y.to_numpy(), outliers)


def residuals(x: pl.Series, errors: Floats, outliers: Booleans, *, ax: Axes) -> None:
    """Residuals against numbers or dates."""
    axes(ax, x.name, "Residual").axhline(0, color="C0", linewidth=1.5)
    cloud_with_outliers(ax, positions_of(x, ax), errors, outliers)


def plane(fit: Any, columns: pl.DataFrame, *, ax: Axes) -> None:
    """The fit over its two columns. A local one is left blank far from the rows."""
    days = [column.axis.days(columns[column.name]) for column in fit.encoding_.columns]
    if not fit.is_linear and fit.encoding_.features == columns.columns:
        from steadfit.plot.maps import surface

        surface(fit, ax=ax)
    else:
        across, up = (pl.DataFrame(_across(column, _CELLS)) for column in columns)
        values = _quietly(fit.predict, up.join(across, how="cross", maintain_order="left_right"))
        edges = [np.linspace(each.min(), each.max(), _CELLS) for each in days]
        filled = axes(ax, *columns.columns).contourf(*edges, values.reshape(_CELLS, _CELLS), 12)
        ax.figure.colorbar(filled, ax=ax, label=literal(fit.encoding_.target), shrink=0.85)
        step = 1 + len(columns) // _MOST_DOTS
        ax.scatter(days[0][::step], days[1][::step], s=3, color="black", alpha=0.4, linewidths=0)
    for side, column in zip((ax.xaxis, ax.yaxis), fit.encoding_.columns, strict=True):
        if column.kind == "date":
            _label_dates(side, column.axis)
        elif column.kind == "duration":
            _label_times(side, column.axis)


def _label_dates(side: Any, axis: Axis) -> None:
    """Show round dates on a side that counts days from the axis's origin."""
    first, last = axis.values(side.get_view_interval()).astype("M8[us]").tolist()
    dates: Any = matplotlib.dates  # It has no type annotations.
    locator = dates.AutoDateLocator(minticks=2, maxticks=5)
    ticks = locator.tick_values(first, last)
    ticks = ticks[(dates.date2num(first) <= ticks) & (ticks <= dates.date2num(last))]
    formatter = dates.ConciseDateFormatter(locator)
    labels = formatter.format_ticks(ticks)
    side.set_ticks(ticks - dates.date2num(axis.values(np.zeros(1))), labels)
    if shared := formatter.get_offset():  # Such as the year.
        side.set_label_text(f"{side.get_label_text()} ({shared})")


def _label_times(side: Any, axis: Axis) -> None:
    """Show hours on a side that counts days from the axis's origin, or else say that it does."""
    start = axis.values(np.zeros(1))[0] / np.timedelta64(1, "h")
    low, high = start + 24 * side.get_view_interval()
    locator = MaxNLocator(5, steps=[1, 2, 3, 6, 10], integer=True)
    hours = np.asarray(locator.tick_values(low, high))
    hours = hours[(low <= hours) & (hours <= high) & (hours % 1 == 0)]
    if len(hours) > 1 and high <= _MOST_HOURS:
        side.set_ticks((hours - start) / 24, [f"{hour:.0f}:00" for hour in hours])
    else:
        side.set_label_text(f"{side.get_label_text()}, in days from the least")


def _across(x: pl.Series, points: int) -> pl.Series:
    """Values evenly spaced from the least of x to its greatest."""
    ends = x.to_physical().to_numpy()
    even = pl.Series(x.name, np.linspace(ends.min(), ends.max(), points))
    return even.cast(pl.Int64).cast(x.dtype) if x.dtype.is_temporal() else even


def _band(fit: Any, new: pl.DataFrame, level: float) -> Any:
    try:
        return _quietly(fit.predict_interval, new, level)
    except InputError:  # The fit has no intervals, and its notes say why.
        return (_quietly(fit.predict, new),) * 3


def _quietly(predict: Any, *arguments: Any) -> Any:
    """Between the rows a term such as log(x − 5) may be undefined. That leaves a gap, no more."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No prediction for")
        return predict(*arguments)
