"""Locally reweighted least squares: a Gaussian local fit whose design is the given columns."""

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
    require_same_columns,
)
from steadfit._base.threads import map_chunks
from steadfit.local.engines.polynomial import check_size
from steadfit.local.smoother import new_smoother

_FEW_FITS = 96
_CHUNK_PAIRS = 1 << 20  # Queries × rows: so small a problem is shared among threads by its τ.


def lrls(X_new: ArrayLike, X: ArrayLike, y: ArrayLike, tau: ArrayLike, lam: float = 1e-5) -> Floats:
    """Predict xᵀw at each query x, where w is `weighted_ridge` under softmax(−‖x − xᵢ‖²/2τ²).

    No column is added or scaled. A column of ones is the caller's, and is penalised like the rest.

    Parameters
    ----------
    X_new : array of shape (m, d)
        The queries.
    X : array of shape (n, d)
    y : array of shape (n,)
    tau : float, or a sequence of floats
        The Gaussian bandwidth τ, in the columns' units.
    lam : float
        The ridge λ, for weights that sum to 1.

    Returns
    -------
    array of shape (m,), or (len(tau), m) for a sequence of τ
    """
    require_same_columns(X_new=X_new, X=X)
    require_aligned(X=X, y=y)
    X_new, X = as_matrix(X_new, "X_new"), as_matrix(X, "X")
    rows, features = X.shape
    if X_new.shape[1] != features:
        raise InputError(f"X_new has {X_new.shape[1]} columns, but X has {features}.")
    y, taus = as_vector(y, "y", rows), as_floats(tau, "tau")
    if taus.ndim > 1 or taus.size == 0:
        raise InputError(f"tau must be a number or a sequence of them, not of shape {taus.shape}.")
    bandwidths = [positive(value, "tau") for value in taus.ravel().tolist()]
    lam = positive(lam, "lam", or_zero=True)
    check_size(features, 1)

    # A column that is the same in every row adds as much to each distance, which changes no weight.
    count, varying = len(X_new) * len(bandwidths), slice(None)
    if count > _FEW_FITS and (differs := np.flatnonzero((X[0] != X).any(axis=0))).size:
        varying = differs
    options = {"design": X, "intercept": False, "alpha": lam, "queries": count}
    smoother = new_smoother(X[:, varying], y, None, "gaussian", 1, **options)
    order, points = smoother.engine.arrange(X_new[:, varying])
    sites = smoother.sites(points, X_new.T.take(order, 1), np.full(len(order), bandwidths[0]))
    fits = np.empty((len(bandwidths), len(order)))

    def sweep(start: int, stop: int) -> None:
        for i in range(start, stop):
            queries = sites.queries._replace(radius=np.full(len(order), bandwidths[i]))
            fits[i, order] = smoother.fit(sites._replace(queries=queries)).fit

    map_chunks(sweep, len(fits), 1 if len(order) * rows < _CHUNK_PAIRS else len(fits))
    return fits if taus.ndim else fits[0]
