"""A series and its parts, one above another."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from steadfit._base.errors import InputError
from steadfit.plot.canvas import GREY, literal, positions_of

if TYPE_CHECKING:
    from steadfit.analysis.decomposition import Decomposition

_MOST_IN_LEGEND = 10  # As many as there are colours.


def decomposition(result: "Decomposition", *, axes: Sequence[Axes] | None = None) -> Any:
    """Draw what `stl` returned: y, the trend, each season and the remainder.

    Parameters
    ----------
    result : Decomposition
    axes : sequence of Axes, optional
        One for each of those panels.

    Returns
    -------
    array of Axes
    """
    series = result.series
    is_single = result.trend.ndim == 1
    title = series.names[0] if is_single else "observed"
    panels = [(title, result.observed), *result.components().items()]
    if axes is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(8, 1.6 * len(panels)), layout="constrained")
        axes = figure.subplots(len(panels), sharex=True)
    if len(axes) != len(panels):
        raise InputError(f"This decomposition needs {len(panels)} axes, not {len(axes)}.")

    dates = np.arange(len(result.trend)) if series.dates is None else series.dates
    for ax, (name, values) in zip(axes, panels, strict=True):
        x = positions_of(dates, ax)
        order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
        x, values = _broken_at_gaps(x[order], values[order])
        is_fitted = name != "remainder" and ax is not axes[0]
        colour = ("C0" if is_fitted else GREY) if is_single else None
        lines = ax.plot(x, values, color=colour, linewidth=1.6 if name == "trend" else 0.8)
        if name == "remainder":
            ax.axhline(0, color="black", linewidth=0.5)
        if ax is axes[0] and 1 < len(lines) <= _MOST_IN_LEGEND:
            ax.legend(lines, map(literal, series.names), ncols=5, fontsize="small")
        ax.set_ylabel(literal(name))
        ax.spines[["top", "right"]].set_visible(False)
    if series.dates_name:
        axes[-1].set_xlabel(literal(series.dates_name))
    return np.array(axes, object)


def _broken_at_gaps(x: Any, values: Any) -> tuple[Any, Any]:
    """No line is drawn across skipped dates, unless they are as few as a long weekend's."""
    gaps = np.diff(x)
    after = np.flatnonzero(gaps > 4.5 * np.median(gaps)) + 1
    return np.insert(x, after, x[after]), np.insert(values, after, np.nan, axis=0)
