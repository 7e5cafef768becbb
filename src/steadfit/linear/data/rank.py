"""Finds collinear columns, and a basis for columns that are nearly so.

A Gram matrix shows at once that a design is well conditioned, as most are. It cannot tell nearly
collinear columns from exactly collinear ones, having squared the difference. A QR factorisation of
the rows settles those cases. As in R, a column is dropped when the ones before it explain it.
"""

from typing import TypeVar

import numpy as np
from scipy.linalg import lapack, qr_delete, solve_triangular

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.outliers import EPSILON
from steadfit.linear.data.dense_rows import DenseRows
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.ridge import triangle

_Data = TypeVar("_Data", bound=Data)
# Each is a share of a column's length: its own part, which the earlier columns do not explain.
_OWN_IN_GRAM = 1e-7**0.5  # From here up, a Gram matrix keeps nine digits of that part.
_OWN_BY_QR = 1e-11  # Below this a QR factorisation keeps under five digits, and it is dropped.
_OWN_BY_CHOLESKY = 1e-6  # The same for a sparse design, which has only its Gram matrix.
_OWN_BEYOND_DOUBT = 1e-3  # No rounding in the earlier columns could have made so much.
_LEAST_RIDGE = 1e-13  # Keeps the basis finite where a ridge is too slight to settle a column.


class NotFiniteError(InputError):
    """A sum over the rows is not finite. The caller, who has the columns' names, finds why."""

    def __init__(self) -> None:
        super().__init__("X or the weights hold values too far apart to square: over 1e150 times.")


def is_well_conditioned(gram: Floats) -> bool:
    """Whether every column has a part of its own that the Gram matrix holds to many digits."""
    factor, failed = lapack.dpotrf(gram, clean=False)
    return not failed and bool((factor.diagonal() ** 2 > _OWN_IN_GRAM**2 * gram.diagonal()).all())


def condition(data: _Data, alpha: float = 0.0, *, balanced: bool = False) -> tuple[_Data, int]:
    """`data` in coordinates where the fit is unique and well conditioned, and its rank.

    A ridge `alpha` settles collinear columns by itself, so then all are kept. `balanced` suits a
    fit that may reject huge rows: they get no say in the basis.
    """
    coordinates, gram = data.coordinates, data.reduce(Rows.gram)
    if not np.isfinite(gram).all():
        raise NotFiniteError
    if is_well_conditioned(gram):
        return data, coordinates.terms
    if data.is_sparse:
        kept = independent_in_gram(gram)
    else:
        offsets = np.append(
            np.zeros(int(coordinates.intercept)), np.abs(coordinates.centre) * coordinates.gain
        )
        root = data.reduce(DenseRows.triangle, True, combine=triangle)
        kept = _independent(root, _OWN_BY_QR, offsets * np.sqrt(data.weight))
    if not alpha:
        coordinates = coordinates._replace(
            columns=kept[coordinates.intercept :] - coordinates.intercept
        )
        data, gram = data.with_coordinates(coordinates), gram[np.ix_(kept, kept)]
    ridge = np.diag(coordinates.penalty(alpha))
    if not (data.is_sparse or is_well_conditioned(gram + ridge)):
        root = data.reduce(DenseRows.triangle, balanced, combine=triangle)
        ridge += np.diag((_LEAST_RIDGE * np.linalg.norm(root, axis=0)) ** 2 * bool(alpha))
        root = triangle([root, np.sqrt(ridge)]) / np.sqrt(data.weight)
        data = data.with_coordinates(
            coordinates._replace(basis=solve_triangular(root, np.eye(len(root))))
        )
    return data, len(kept)


def independent_in_gram(gram: Floats) -> Integers:
    """The columns that differ from all mixtures of earlier ones by over a millionth."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    factor, order, rank, _ = lapack.dpstrf(
        gram / lengths / lengths[:, None], tol=_OWN_BY_CHOLESKY**2
    )
    root = np.triu(factor[:rank])[:, order.argsort()]
    return _independent(root, _OWN_BY_CHOLESKY / 10, np.zeros(len(gram)))


def _independent(root: Floats, tolerance: float, offsets: Floats) -> Integers:
    """The columns of `root` that earlier ones do not explain.

    `offsets` are the lengths that centring took off the columns. They were rounded before that.
    """
    lengths = np.linalg.norm(root, axis=0)
    kept = (lengths > 0).nonzero()[0]
    root = triangle([root[:, kept] / lengths[kept]])
    rounding = 2 * EPSILON * offsets / np.where(lengths > 0, lengths, 1.0) + 16 * EPSILON
    column = 0
    while column < min(root.shape):
        own, noise = abs(root[column, column]), rounding[kept[column]]
        if column and tolerance < own < _OWN_BEYOND_DOUBT:
            mixture = solve_triangular(root[:column, :column], root[:column, column])
            noise += np.abs(mixture) @ rounding[kept[:column]]
        if own > max(tolerance, noise):
            column += 1
        elif column == len(kept) - 1:
            break
        else:
            root = qr_delete(np.eye(len(root)), root, column, which="col", check_finite=False)[1]
            kept = np.delete(kept, column)
    return np.asarray(kept[:column])
