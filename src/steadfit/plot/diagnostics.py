"""A fit beside its data: the residuals, and the rows that stand out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import ndtri

from steadfit._base.inputs import Floats, as_vector
from steadfit._base.outliers import flag_outliers
from steadfit.plot.canvas import along, axes, cloud_with_outliers, name_of


def robust_fit(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a fitted model with its outliers marked.

    With one feature it draws y and the fit against that feature, and with more, y against the fit.
    """
    fitted, observed = _fitted_and_observed(model, X, y)
    if np.shape(X)[1] == 1:
        ax = axes(ax, next(iter(getattr(X, "columns", [])), "x"), name_of(y) or "y")
        x = as_vector(X.toarray() if hasattr(X, "toarray") else X, "X")
    else:
        ax, x = axes(ax, "Fitted", name_of(y) or "Observed"), fitted
    shown = along(x)
    ax.plot(x[shown], fitted[shown], linewidth=2, label="Fit")
    cloud_with_outliers(ax, x, observed, flag_outliers(observed - fitted, observed))
    return ax


def residuals(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the residuals against the fit: a bend shows a missed trend, a fan uneven noise."""
    fitted, observed = _fitted_and_observed(model, X, y)
    ax = axes(ax, "Fitted", "Residual")
    ax.axhline(0, color="C0", linewidth=1.5)
    cloud_with_outliers(ax, fitted, observed - fitted, flag_outliers(observed - fitted, observed))
    return ax


def quantiles(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the sorted residuals against normal quantiles, with a line through the quartiles."""
    fitted, observed = _fitted_and_observed(model, X, y)
    errors = observed - fitted
    order = np.argsort(errors)
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    low, high = np.quantile(errors, [0.25, 0.75])
    ax = axes(ax, "Normal quantile", "Residual")
    ax.axline((ndtri(0.25), low), (ndtri(0.75), high), color="C0", linewidth=1.5)
    cloud_with_outliers(ax, normal, errors[order], flag_outliers(errors, observed)[order])
    return ax


def _fitted_and_observed(model: Any, X: Any, y: ArrayLike) -> tuple[Floats, Floats]:
    fitted = np.asarray(model.predict(X))
    return fitted, as_vector(y, "y", len(fitted))
