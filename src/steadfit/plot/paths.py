"""How the coefficients of a lasso or elastic net grow as the penalty falls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import as_matrix, as_vector
from steadfit.plot.canvas import GREY, axes, literal

_NAMED = 10  # As many as there are colours.
_DRAWN = 1000  # Smaller coefficients than these would only thicken the line at zero.


def path(
    model: Any,
    coefs: ArrayLike | None = None,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against α on a log axis, and name the ten largest.

    Parameters
    ----------
    model : a fitted `HuberElasticNet`, or its `Fit`; or the alphas that `huber_path` was given
        A model's coefficients are drawn per standard deviation of their columns, with its α marked.
    coefs : array of shape (alphas, d), optional
        What `huber_path` returned for those alphas.
    names : list of str, optional
        Of X's columns.
    ax : matplotlib Axes, optional
    """
    if coefs is None:
        if names is None and hasattr(model, "encoding_"):
            names = model.encoding_.features
        model = getattr(model, "model", model)
        if not hasattr(model, "path_"):
            raise InputError("plot.path takes a fitted HuberElasticNet, or alphas and their coefs.")
        alphas, columns, lines, spreads = model.path_
        lines, sizes = lines * spreads, np.abs(model.coef_[columns]) * spreads
        names = getattr(model, "feature_names_in_", None) if names is None else names
        count, ax = len(model.coef_), axes(ax, "Alpha", "Effect of one standard deviation")
    else:
        lines = as_matrix(coefs, "coefs")
        alphas, count = as_vector(model, "alphas", len(lines)), lines.shape[1]
        columns, sizes, ax = np.arange(count), np.zeros(count), axes(ax, "Alpha", "Coefficient")
    if names is not None and len(names) != count:
        raise InputError(f"names must hold {count} names, not {len(names)}.")

    shown = np.argsort(alphas)[np.count_nonzero(alphas <= 0) :]
    order = np.lexsort((-np.abs(lines).max(axis=0, initial=0), -sizes))[:_DRAWN]
    for rank, k in enumerate(order[lines.any(axis=0)[order]]):
        style: dict[str, Any] = {"color": GREY, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.5}
        if rank < _NAMED:
            name = f"x{columns[k]}" if names is None else list(names)[columns[k]]
            style = {"linewidth": 1.8, "label": literal(name)}
        ax.plot(alphas[shown], lines[shown, k], **style)
    if coefs is None and model.alpha_:
        label = f"alpha = {model.alpha_:.3g}"
        ax.axvline(model.alpha_, color="black", linestyle="--", linewidth=1, label=label)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax
