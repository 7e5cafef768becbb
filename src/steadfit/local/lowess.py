"""LOWESS: local regression on one feature, as a function."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.dates import as_axes
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector, as_weights, one_of, positive, whole
from steadfit._base.order import restore
from steadfit.local.metric import power_of_two
from steadfit.local.robustness import robustify
from steadfit.local.selection import tune
from steadfit.local.smoother import new_smoother


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    *,
    span: float | Literal["auto"] = 2 / 3,
    degree: int = 1,
    robust_iterations: int = 3,
    weights: ArrayLike | None = None,
    at: ArrayLike | None = None,
) -> Floats:
    """Smooth y against x, exactly, in time linear in the rows after sorting.

    Rows with a missing x or y are left out of the fit, and a missing x gets NaN.

    Parameters
    ----------
    x : array of shape (n,)
        Numbers, dates, times or durations, in any order.
    y : array of shape (n,)
    span : float or "auto"
        The share of the rows in each neighbourhood. "auto" chooses it by leave-one-out error.
    degree : {0, 1, 2}
    robust_iterations : int
        How many times to refit with less weight on outliers.
    weights : array of shape (n,), optional
        The rows' precisions. A row of weight zero is absent.
    at : array of shape (m,), optional
        Where to read the curve, in x's terms. The default is x.

    Returns
    -------
    array of shape (n,) in the order of x, or (m,) in the order of `at`
    """
    fixed_span = None if isinstance(span, str) and span == "auto" else positive(span, "span")
    one_of(degree, "degree", (0, 1, 2))
    iterations = whole(robust_iterations, "robust_iterations")
    x, queries = as_axes(x, at)
    y = as_vector(y, "y", len(x), check_finite=False)
    if len(x) == 0:
        raise InputError("x has no rows.")
    precisions = None if weights is None else as_weights(weights, "weights", len(x))

    complete = np.isfinite(x) & np.isfinite(y)
    if precisions is not None:
        complete &= precisions > 0
    if np.count_nonzero(complete) < len(x):
        _refuse_infinity(x, "x")
        _refuse_infinity(y, "y")
        if not complete.any():
            raise InputError("No row has both an x and a y, and a positive weight.")
        queries = x if queries is None else queries
        x, y = x[complete], y[complete]
        precisions = None if precisions is None else precisions[complete]

    factor = power_of_two(x)
    points = (x if factor == 1 else x * factor)[:, None]
    smoother = new_smoother(points, y, precisions, "tricube", int(degree), span=fixed_span)
    if fixed_span is None:
        smoother, iterations = tune(smoother, iterations), 0
    if queries is None:
        sites = smoother.sites()
        fits = robustify(smoother, iterations, sites).fit(sites).fit
        fits += smoother.level
        return restore(smoother.engine.order, fits)

    _refuse_infinity(queries, "at")
    curve, known = np.full(len(queries), np.nan), ~np.isnan(queries)
    if known.any():
        fits = robustify(smoother, iterations).exact(queries[known, None] * factor).fit
        curve[known] = fits + smoother.level
    return curve


def _refuse_infinity(values: Floats, name: str) -> None:
    infinite = np.flatnonzero(np.abs(values) == math.inf)
    if len(infinite):
        raise InputError(f"{name} contains infinity in row {infinite[0]}.")
