"""A covariance is kept as a root F, with covariance FᵀF.

A root can be carried to other coordinates, and gives a prediction's variance as a sum of squares,
without the cancellation that the covariance itself would suffer.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.inference.notes import Note


class Covariance(NamedTuple):
    """The uncertainty of θ. An array for the terms has the intercept and then each column of X."""

    root: Floats
    freedom: Floats | None = None  #: Of each term's t. None is the rows less the rank.
    notes: tuple[Note, ...] = ()
    invalid: Booleans | None = None  #: The terms for which it gives no valid interval.
    bias: Floats | None = None  #: Of θ, from a ridge.
    lags: int | None = None
    remote_rows: Integers | None = None  #: Those found to lie far from the rest in X.


def root_of(matrix: Floats) -> Floats:
    """An F with FᵀF = `matrix`, which is symmetric. Negative eigenvalues count as zero."""
    factor, failed = lapack.dpotrf(matrix)
    if not failed:
        return np.asarray(factor)
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1.0
    values, vectors = eigh(matrix / scales / scales[:, None])
    return np.asarray(np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * scales)


def uncentred(root: Floats, centre: Floats) -> Floats:
    """A root for the coefficients of [1, x − centre], as one for those of [1, x]."""
    plain = root.copy()
    plain[:, 0] -= root[:, 1:] @ centre
    return plain


def term_contrasts(coordinates: Coordinates) -> Floats:
    """A column for each term: the direction in θ that gives its coefficient, or zeros."""
    contrasts = uncentred(coordinates.restore(np.eye(coordinates.terms)), coordinates.centre)
    sizes = lengths(contrasts.T)
    return np.asarray(contrasts / np.where(sizes > 0, sizes, 1.0))


def lengths(rows: Floats) -> Floats:
    """Each row's length, even if its square is out of range."""
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = ~((sizes > 1e-140) & (sizes < 1e140))
    if extreme.any():
        sizes[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0.0)
    return np.asarray(sizes)
