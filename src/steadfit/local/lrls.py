"""Locally reweighted least squares: a Gaussian local fit whose design is the given columns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import (
    Floats,
    as_floats,
    as_matrix,
    as_vector,
    filled,
    positive,
    require_aligned,
    require_same_columns,
)
from steadfit._base.threads import map_chunks
from steadfit.local.engines.choice import engine_for
from steadfit.local.engines.engine import Sites, Workload
from steadfit.local.engines.kernels import GAUSSIAN
from steadfit.local.engines.polynomial import check_size, polynomial
from steadfit.local.engines.problem import NO_VALUES, Problem, Queries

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
    if type(X) is not np.ndarray:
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
    count, points, at = len(X_new) * len(bandwidths), X, X_new
    if count > _FEW_FITS and 0 < (varies := (X[0] != X).any(axis=0)).sum() < features:
        points, at = X[:, varies], X_new[:, varies]
    terms = polynomial(features, 1)
    sums = len(terms.products) + len(terms.pairs)
    work = Workload(rows, count, points.shape[1], GAUSSIAN, sums, one_radius=True, own_design=True)
    engine = engine_for(points, work)
    order, at = engine.arrange(at)
    if points is X:
        design, query_design = engine.points, at
    else:
        design, query_design = X.T.take(engine.order, axis=1), X_new.T.take(order, axis=1)
    training = engine.training(y[engine.order][None], filled(rows), design=design)
    typical = np.array([np.add.reduce(np.abs(y)) / rows])
    penalty = np.array([0.0] + [lam] * features) if lam else NO_VALUES
    problem = Problem(terms, GAUSSIAN, typical, penalty, intercept=False)
    fits = np.empty((len(bandwidths), len(order)))
    queries, plan, _ = engine.sites(Queries(at, np.empty(len(order)), query_design), GAUSSIAN)

    def sweep(start: int, stop: int) -> None:
        for i in range(start, stop):
            radius = filled(len(order), bandwidths[i])
            sites = Sites(Queries(at, radius, query_design, queries.nearest), plan)
            fits[i][order] = engine.fit(training, sites, problem).values[0, 0]

    map_chunks(sweep, len(fits), 1 if len(order) * rows < _CHUNK_PAIRS else len(fits))
    return fits if taus.ndim else fits[0]
