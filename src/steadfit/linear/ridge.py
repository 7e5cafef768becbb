"""Weighted ridge regression: by QR, wherever the normal equations would lose digits."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, lstsq, solve_triangular

from steadfit._base.inputs import (
    Floats,
    as_matrix,
    as_vector,
    as_weights,
    positive,
    require_aligned,
    require_finite,
)
from steadfit._base.threads import map_chunks, serial_blas

_BLOCK_VALUES = 1 << 15  # A block of rows is factorised while it is in cache.
_LARGEST_SQUARE = 1e250  # Beyond this, or its inverse, some products may have left the range.
_WORST_CONDITION = 1e3  # The normal equations lose about as many digits as this has.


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
    require_aligned(X=X, y=y, weights=weights)
    names, X = getattr(X, "columns", None), as_matrix(X, "X", check_finite=False)
    rows, columns = X.shape
    y, roots = as_vector(y, "y", rows), np.sqrt(as_weights(weights, "weights", rows))
    lam = positive(lam, "lam", or_zero=True)

    def block(start: int, stop: int) -> Floats:
        lines = np.empty((columns + 1, stop - start))
        np.multiply(X[start:stop].T, roots[start:stop], out=lines[:-1])
        np.multiply(y[start:stop], roots[start:stop], out=lines[-1])
        return lines.T

    def gram(start: int, stop: int) -> Floats:
        with np.errstate(all="ignore"):
            lines = block(start, stop)
            return lines.T @ lines

    size = max(_BLOCK_VALUES // columns, 3 * columns)
    with serial_blas() if rows > size else nullcontext():
        solution = _from_normal_equations(reduce(np.add, map_chunks(gram, rows, size)), lam)
        if solution is not None:
            return solution
        require_finite(X, "X", names)
        parts = map_chunks(lambda i, j: triangle([block(i, j)]), rows, max(size, 16 * columns))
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


def _from_normal_equations(gram: Floats, lam: float) -> Floats | None:
    """The solution from the Gram matrix of [X, y], unless it could be good to under 12 digits."""
    squares = gram.diagonal() + lam
    if not ((squares > 1 / _LARGEST_SQUARE) & (squares < _LARGEST_SQUARE)).all():
        return None
    lengths = np.sqrt(squares[:-1])
    matrix = gram[:-1, :-1] / lengths / lengths[:, None]
    np.fill_diagonal(matrix, 1.0)
    factor, solution, failed = lapack.dposv(matrix, gram[-1, :-1] / lengths)
    if failed or lapack.dpocon(factor, 1.0)[0] < 1 / _WORST_CONDITION:
        return None
    return np.asarray(solution / lengths)


def triangle(parts: Sequence[Floats]) -> Floats:
    """The R in a QR factorisation of `parts`, stacked."""
    stacked = np.vstack(parts) if len(parts) > 1 else parts[0]
    if not stacked.size:
        return stacked
    factors: Floats = lapack.dgeqrt(min(32, *stacked.shape), stacked)[0]
    return np.triu(factors[: stacked.shape[1]])
