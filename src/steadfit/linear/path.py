"""The Huber loss with the elastic net's penalty, for one α after another."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import (
    Floats,
    as_floats,
    as_matrix,
    as_vector,
    positive,
    require_aligned,
    require_finite,
)
from steadfit._base.partitions import is_dask
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.sources import as_rows
from steadfit.linear.solvers.lasso.path import Path, Problem


def huber_path(
    X: ArrayLike, y: ArrayLike, alphas: ArrayLike, delta: float, l1_ratio: float = 1.0
) -> tuple[Floats, Floats]:
    """For each α, the minimum of mean H_δ(y − b − Xβ) + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2).

    The intercept b is free, and the columns are used as given. `HuberElasticNet` also scales them,
    and chooses δ and α.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, d)
    y : array of shape (n,)
    alphas : array of shape (k,)
        The penalties, each zero or more, in any order.
    delta : float
        The Huber threshold δ, in y's units.
    l1_ratio : float, default 1
        ρ: 1 is the lasso, and 0 a ridge.

    Returns
    -------
    coefs : array of shape (k, d)
        A line for each of `alphas`. A column that is left out has exactly zero.
    intercepts : array of shape (k,)

    Warns
    -----
    RuntimeWarning
        When a fit is cut off before it converges.
    """
    if is_dask(X):
        raise InputError("huber_path fits rows in memory: compute them first.")
    require_aligned(X=X, y=y)
    names, X = getattr(X, "columns", None), _as_features(X)
    y = as_vector(y, "y", X.shape[0])
    alphas = np.atleast_1d(as_floats(alphas, "alphas"))
    if alphas.ndim != 1 or not len(alphas) or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise InputError("alphas must be a list of one or more finite numbers, none negative.")
    delta, l1_ratio = positive(delta, "delta"), check_l1_ratio(l1_ratio)

    with np.errstate(all="ignore"):
        rows = as_rows(X, y)
        try:
            problem = Problem(rows, l1_ratio, standardize=False)
        except NotFiniteError:
            require_finite(X, "X", names)
            raise
        path = Path(problem, delta, problem.weights)
        thetas = np.empty((len(alphas), len(path.theta)))
        for place in np.argsort(-alphas).tolist():
            thetas[place] = path.move_to(float(alphas[place]))
    if not path.converged:
        message = (
            f"A fit was cut off after {path.max_iter:,} steps: raise delta, or the least alpha."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return rows.coordinates.coefficients(thetas)


def check_l1_ratio(l1_ratio: Any) -> float:
    """A number from 0 to 1."""
    if (ratio := positive(l1_ratio, "l1_ratio", or_zero=True)) > 1:
        raise InputError(f"l1_ratio must be from 0 to 1, not {l1_ratio!r}.")
    return ratio


def _as_features(X: Any) -> Any:
    if not hasattr(X, "tocsr"):
        return as_matrix(X, "X", check_finite=False)
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        raise InputError(f"X must hold real numbers in rows and columns, not {X!r}.")
    return X.tocsr().astype(np.float64, copy=False)
