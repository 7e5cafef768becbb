"""A linear fit's coefficients with their intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadfit._base.errors import InputError
from steadfit._base.text import listing
from steadfit.plot.canvas import GREY, axes, draw_curve, literal, new_figure

#: An intercept that would stretch the axis by more than this is left out.
_MOST_STRETCH = 3.0
_MOST_PANELS, _MOST_LINES = 24, 60


def coefficients(
    model: Any, *, level: float = 0.95, terms: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the estimates with their intervals.

    For several quantiles each term gets a panel, which shows its coefficient across them.

    Parameters
    ----------
    model : Fit, or a fitted linear estimator
    level : float
    terms : list of str, optional
        Which to draw. By default all are, but for an intercept that would dwarf the rest, and the
        zeros of an elastic net. Of very many, the first 24 panels or 60 lines are drawn.
    ax : Matplotlib axes, optional
        With several quantiles, all the terms then share it.

    Returns
    -------
    The axes, or of several panels the first.
    """
    if not hasattr(getattr(model, "model", model), "coef_"):
        raise InputError("coefficients draws a fitted linear model.")
    summary = model.summary(level)
    names = list(dict.fromkeys(summary.names))
    chosen = names if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in chosen if term not in names]:
        raise InputError(f"The fit has no term {unknown[0]!r}. It has {listing(names)}.")
    table = np.array([summary.estimate, summary.lower, summary.upper])
    if summary.quantile is not None:
        most = _MOST_PANELS if terms is None else None
        return _across_quantiles(summary, table, chosen[:most], ax)
    rows = [summary.names.index(term) for term in chosen]
    if terms is None:
        rows = _worth_drawing(summary.names, table)[:_MOST_LINES]
    if ax is None:
        ax = new_figure(figsize=(6.4, max(1.2 + 0.3 * len(rows), 2.0))).add_subplot()
    (estimate, lower, upper), places = table[:, rows], np.arange(len(rows))
    has_errors = not np.isnan(lower).all()
    axes(ax, f"Estimate, with its {100 * level:g}% interval" if has_errors else "Estimate")
    ax.axvline(0, color=GREY, linewidth=1, linestyle="--")
    ax.errorbar(estimate, places, xerr=[estimate - lower, upper - estimate], fmt="o", markersize=5)
    ax.set_yticks(places, [literal(summary.names[row]) for row in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return ax


def _worth_drawing(names: list[str], table: Any) -> list[int]:
    rows = [row for row in range(len(names)) if table[0, row] or not np.isnan(table[1, row])]
    if len(rows) > 1 and names[rows[0]] == "intercept":
        whole, rest = (np.append(0.0, table[:, part]) for part in (rows, rows[1:]))
        if np.nanmax(whole) - np.nanmin(whole) > _MOST_STRETCH * (
            np.nanmax(rest) - np.nanmin(rest)
        ):
            return rows[1:]
    return rows or list(range(len(names)))


def _across_quantiles(summary: Any, table: Any, terms: list[str], ax: Axes | None) -> Axes:
    panels = [ax] * len(terms) if ax is not None else _panels(len(terms))
    order = np.argsort(summary.quantile, kind="stable")
    for term, panel in zip(terms, panels, strict=True):
        rows = [row for row in order if summary.names[row] == term]
        levels = summary.quantile[rows]
        colour = draw_curve(panel, levels, list(table[:, rows]), None if ax is None else term)
        panel.plot(levels, table[0, rows], "o", color=colour, markersize=3)
        axes(panel, "Quantile", None if ax is None else "Coefficient")
        if ax is None:
            panel.set_title(literal(term), size="medium")
        if np.nanmin(table[:, rows]) < 0 < np.nanmax(table[:, rows]):
            panel.axhline(0, color=GREY, linewidth=1, linestyle="--")
    return panels[0]


def _panels(count: int) -> list[Axes]:
    columns = count if count <= 3 else min(math.ceil(math.sqrt(count)), 4)
    rows = math.ceil(count / columns)
    figure = new_figure(figsize=(3.2 * max(columns, 1.5), 2.7 * rows))
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
