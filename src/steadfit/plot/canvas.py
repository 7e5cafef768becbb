"""What every picture is made of: axes, literal text, clouds of points and curves."""

import datetime
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from steadfit._base.dates import as_axis
from steadfit._base.inputs import Floats
from steadfit._base.interval import Interval

_FEW_POINTS = 5000  # Up to here, every point is drawn.
_CELLS = 240  # Along each axis, beyond that.
CURVE_POINTS = 300
GREY, OUTLIER = "#6b7280", "C3"


def axes(ax: Axes | None, xlabel: object = None, ylabel: object = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    if xlabel is not None:
        ax.set_xlabel(literal(xlabel))
    if ylabel is not None:
        ax.set_ylabel(literal(ylabel))
    return ax


def name_of(column: object) -> object:
    """A pandas or Polars column's name, if it has one."""
    return getattr(column, "name", None) or None


def literal(text: object) -> str:
    """Text that shows as typed: dollars start no formula, and an underscore hides no label."""
    shown = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + shown if shown.startswith("_") else shown


def positions_of(x: Any, ax: Axes) -> Floats:
    """Where the values of x lie along `ax`, which becomes a date axis if they are dates."""
    axis = as_axis(x)
    known = np.flatnonzero(~np.isnan(axis))
    example = np.asarray(x).flat[known[0]] if len(known) else None
    if not isinstance(example, datetime.date | np.datetime64):
        return axis
    zone = getattr(example, "tzinfo", None)
    ax.xaxis_date(zone)
    dates: Any = matplotlib.dates  # It has no type annotations.
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), zone))
    return np.asarray(axis + dates.date2num(np.datetime64(0, "D")))  # Both count in days.


def along(x: Floats) -> Any:
    """The rows that draw a curve over x, from left to right: all, or one per narrow strip."""
    rows = np.flatnonzero(np.isfinite(x))
    rows = rows[np.argsort(x[rows])]
    if len(rows) <= _FEW_POINTS:
        return rows
    strips = _cell(x[rows], _FEW_POINTS)
    return rows[np.r_[True, strips[1:-1] != strips[:-2], True]]


def _cell(values: Floats, count: int) -> Any:
    """Which of `count` equal parts of their range each value falls in."""
    share = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.minimum(share * count, count - 1).astype(np.int64)


def draw_curve(ax: Axes, x: Floats, interval: Interval, label: str | None) -> Any:
    """Draw a fit and its band in the next colour, and return that colour."""
    (line,) = ax.plot(x, interval.fit, linewidth=2)
    colour = line.get_color()
    ax.fill_between(
        x, interval.lower, interval.upper, color=colour, alpha=0.25, linewidth=0, zorder=1.5
    )
    if label is not None:
        line.set_label(literal(label))
        ax.legend()
    return colour


def cloud(ax: Axes, x: Floats, y: Floats, colour: Any, label: str | None = None) -> None:
    present = np.isfinite(x) & np.isfinite(y)
    x, y = x[present], y[present]
    if len(x) <= _FEW_POINTS:
        size = np.clip(400 / np.sqrt(len(x) + 1), 6, 20)
        ax.scatter(x, y, s=size, color=colour, alpha=0.65, linewidths=0, label=label)
        return
    cells = _cell(x, _CELLS) * _CELLS + _cell(y, _CELLS)
    _, rows, counts = np.unique(cells, return_index=True, return_counts=True)
    densest_last = np.argsort(counts, kind="stable")
    rows, counts = rows[densest_last], counts[densest_last]
    depth = 0.35 + 0.65 * np.sqrt((counts - 1) / max(counts[-1] - 1, 1))
    shades = 1 - depth[:, None] * (1 - np.array(to_rgb(colour)))
    ax.scatter(x[rows], y[rows], s=6, c=shades, linewidths=0, label=label, rasterized=True)


def cloud_with_outliers(ax: Axes, x: Floats, y: Floats, outliers: Any) -> None:
    cloud(ax, x[~outliers], y[~outliers], GREY)
    if outliers.any():
        cloud(ax, x[outliers], y[outliers], OUTLIER, f"Outliers ({outliers.sum():,})")
        ax.legend(loc="best" if len(x) <= _FEW_POINTS else "upper left")


def mark_lowest(ax: Axes, x: Floats, scores: Floats, name: str) -> None:
    """Put x on a log axis and ring the lowest score, which a huge one must not flatten."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    if x.max() <= 200 * x.min():
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    finite = np.flatnonzero(np.isfinite(scores))
    if len(finite):
        best = finite[scores[finite].argmin()]
        ring: dict[str, Any] = {"color": "black", "fillstyle": "none", "markersize": 9}
        ax.plot(x[best], scores[best], "o", label=f"Best {name} = {x[best]:.3g}", **ring)
        ax.legend()
        if 0 < 20 * scores[best] < scores[finite].max():
            ax.set_yscale("log")
            ax.set_ylim(bottom=max(ax.get_ylim()[0], scores[best] / 100))
