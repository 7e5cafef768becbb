"""What every picture is made of: axes, literal text, clouds of points and curves."""

from collections.abc import Sequence
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from steadfit._base.dates import SECONDS_IN_DAY, Axis, as_axis
from steadfit._base.inputs import Floats

_FEW_POINTS = 5000  # Up to here, every point is drawn.
_CELLS = 240  # Along each axis, beyond that.
_TICK_INCHES = 0.7  # The room that a date needs along an axis.
_CLOCK_DAYS = 3  # Shorter durations are shown as hours and minutes.
CURVE_POINTS = 300
GREY, OUTLIER = "#6b7280", "C3"


def new_figure(**options: Any) -> Figure:
    """A figure of pyplot's, which is imported only now."""
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **options)


def axes(ax: Axes | None, xlabel: object = None, ylabel: object = None) -> Axes:
    """`ax` or the axes of a new figure, with any labels."""
    if ax is None:
        ax = new_figure().add_subplot()
    if xlabel is not None:
        ax.set_xlabel(literal(xlabel))
    if ylabel is not None:
        ax.set_ylabel(literal(ylabel))
    return ax


def literal(text: object) -> str:
    """Text that shows as typed: dollars start no formula, and an underscore hides no label."""
    shown = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + shown if shown.startswith("_") else shown


def positions_of(x: Any, ax: Axes) -> Floats:
    """Where the values of x lie along `ax`, which shows them as dates or times if they are."""
    axis = Axis.of(x)
    return positions_on(axis, axis.days(x), ax)


def positions_on(axis: Axis, days: Floats, ax: Axes) -> Floats:
    """`positions_of` for values that are already measured along `axis`."""
    start = float(as_axis(axis.values(np.zeros(1)))[0])
    if axis.kind == "duration" and np.nanmax(np.abs(days + start), initial=0) <= _CLOCK_DAYS:
        ax.xaxis.set_major_locator(_ClockLocator())
        ax.xaxis.set_major_formatter(_clock_time)
    if axis.kind != "date":
        return days + start
    dates: Any = matplotlib.dates  # It has no type annotations.
    width = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    most = max(int(width / _TICK_INCHES), 4)
    locator = dates.AutoDateLocator(axis.zone, minticks=2 if most < 7 else 3, maxticks=most)
    ax.xaxis_date(axis.zone)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, axis.zone))
    return np.asarray(days + start + dates.date2num(np.datetime64(0, "D")))  # Both count in days.


class _ClockLocator(ticker.MaxNLocator):
    """Ticks at round hours, minutes or seconds, on an axis in days."""

    def __init__(self) -> None:
        super().__init__(6, steps=[1, 2, 3, 6, 10], integer=True)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        in_day = next((n for n in (24, 24 * 60) if abs(vmax - vmin) * n >= 3), SECONDS_IN_DAY)
        return np.asarray(super().tick_values(vmin * in_day, vmax * in_day)) / in_day


def _clock_time(days: float, _: float) -> str:
    minutes, seconds = divmod(round(abs(days) * SECONDS_IN_DAY), 60)
    text = f"{'-' if days < 0 else ''}{minutes // 60}:{minutes % 60:02}"
    return f"{text}:{seconds:02}" if seconds else text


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


def draw_curve(
    ax: Axes, x: Floats, interval: Sequence[Any], label: str | None, colour: Any = None
) -> Any:
    """Draw a fit with its lower and upper bounds, by default in the next colour. Returns that."""
    fit, lower, upper = interval[:3]
    halo = patheffects.withStroke(linewidth=3.4, foreground=ax.get_facecolor(), alpha=0.5)
    (line,) = ax.plot(x, fit, linewidth=2, color=colour, path_effects=[halo])
    colour = line.get_color()
    ax.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0, zorder=1.5)
    if label is not None:
        line.set_label(literal(label))
        ax.legend()
    return colour


def cloud(
    ax: Axes, x: Floats, y: Floats, colour: Any, label: str | None = None, *, faint: bool = False
) -> None:
    """Draw any number of points. `faint` ones leave a curve of their colour to stand out."""
    present = np.isfinite(x) & np.isfinite(y)
    x, y = x[present], y[present]
    strength = 0.7 if faint else 1.0
    if len(x) <= _FEW_POINTS:
        size = np.clip(400 / np.sqrt(len(x) + 1), 6, 20 if len(x) > 50 else 36)
        ax.scatter(x, y, s=size, color=colour, alpha=0.65 * strength, linewidths=0, label=label)
        return
    cells = _cell(x, _CELLS) * _CELLS + _cell(y, _CELLS)
    _, rows, counts = np.unique(cells, return_index=True, return_counts=True)
    densest_last = np.argsort(counts, kind="stable")
    rows, counts = rows[densest_last], counts[densest_last]
    depth = 0.35 + 0.65 * np.sqrt((counts - 1) / max(counts[-1] - 1, 1))
    shades = 1 - strength * depth[:, None] * (1 - np.array(to_rgb(colour)))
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
