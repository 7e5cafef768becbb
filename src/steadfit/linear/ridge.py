"""Weighted ridge regression, by QR so that it loses no digits to the normal equations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, lstsq, solve_triangular

from steadfit._base.inputs import Floats, as_matrix, as_vector, as_weights, positive
from steadfit._base.threads import map_chunks, serial_blas

_BLOCK_VALUES = 1 << 15  # A block of rows is factorised while it is in cache.


def weighted_ridge(X: ArrayLike, y: ArrayLike, weights: ArrayLike, lam: float = 0.0) -> Floats:
    """The w that minimises ½ Σ aᵢ(yᵢ − wᵀxᵢ)² + (λ/2)‖w‖², which is (XᵀAX + λI)⁻¹XᵀAy.

    No intercept is added. Where the minimiser is not unique, it returns the shortest.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of shape (n,)
    weights : array of shape (n,)
        The aᵢ: none negative, and not all zero.
    lam : float
        The penalty λ, zero or more.

    Returns
    -------
    array of shape (d,)
    """
    X = as_matrix(X, "X")
    rows, columns = X.shape
    y, roots = as_vector(y, "y", rows), np.sqrt(as_weights(weights, "weights", rows))
    lam = positive(lam, "lam", or_zero=True)

    def reduce(start: int, stop: int) -> Floats:
        block = np.empty((stop - start, columns + 1), order="F")
        block[:, :-1], block[:, -1] = X[start:stop], y[start:stop]
        block *= roots[start:stop, None]
        return triangle([block])

    with serial_blas():
        parts = map_chunks(reduce, rows, max(_BLOCK_VALUES // columns, 16 * columns))
    root = triangle([*parts, np.sqrt(lam) * np.eye(columns, columns + 1)])
    R, projected = root[:columns, :-1], root[:columns, -1]

    # Rank is judged on columns of unit length, so that units play no part in it.
    lengths = np.hypot.reduce(R, axis=0)
    unit = R / np.where(lengths > 0, lengths, 1.0)
    noise = 16 * np.finfo(float).eps * columns
    if lapack.dtrcon(unit)[0] > noise:
        return np.asarray(solve_triangular(R, projected, check_finite=False))
    left, strengths, _ = np.linalg.svd(unit)
    span = left[:, strengths > noise * strengths[0]].T
    if not len(span):
        return np.zeros(columns)
    return np.asarray(lstsq(span @ R, span @ projected, cond=1e-300)[0])


def triangle(parts: Sequence[Floats]) -> Floats:
    """The R in a QR factorisation of `parts`, stacked."""
    stacked = np.vstack(parts) if len(parts) > 1 else parts[0]
    if not stacked.size:
        return stacked
    factors: Floats = lapack.dgeqrt(min(32, *stacked.shape), stacked)[0]
    return np.triu(factors[: stacked.shape[1]])
