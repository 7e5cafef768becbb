"""How far each point lies from the bulk of the points, however many of the others lie far."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtr, chdtri

from steadfit._base.inputs import Floats

_MOST_ROWS = 20_000  # The centre and the scatter come from at most about this many.
_STEPS, _ROUGH_STEPS = 8, 2  # Of concentration. The first two gain most of what there is to gain.
_LEAST_GAIN = 0.01  # In the log determinant, for each column: the spreads fall by under 0.5%.
_FARTHEST = 1e100  # In spreads. Its square is finite.
_RIDGE = 1e-9  # Of the squared spreads, for half of the points that lie on one plane.
#: The share of normal points that lie within `distance_cutoff`.
_INSIDE = 0.975


def spread_columns(X: Any) -> Floats:
    """The columns in which distance means something, centred and scaled by their medians.

    A dummy is left out, like any column in which one value fills half of the rows. X may be sparse.
    """
    if not isinstance(X, np.ndarray):
        X = X.tocsc()
        X = X[:, np.diff(X.indptr) > X.shape[0] / 2].toarray()
    some = np.sort(X[:: len(X) // _MOST_ROWS | 1], axis=0)
    centre = some[(len(some) - 1) // 2] / 2 + some[len(some) // 2] / 2
    spreads = np.sort(np.abs(some - centre), axis=0)[len(some) // 2]
    kept = (spreads > 0) & (np.count_nonzero(np.diff(some, axis=0), axis=0) > 1)
    return np.asarray(np.clip((X[:, kept] - centre[kept]) / spreads[kept], -_FARTHEST, _FARTHEST))


def distance_cutoff(columns: int) -> float:
    """The robust distance beyond which a point has high leverage."""
    return float(np.sqrt(chdtri(max(columns, 1), 1 - _INSIDE)))


def robust_distances(points: Floats) -> Floats:
    """Mahalanobis distances under the reweighted minimum covariance determinant.

    `points` come from `spread_columns`. The search takes Rousseeuw and Van Driessen's (1999)
    concentration steps from two of Hubert, Rousseeuw and Verdonck's (2012) fixed starts.
    """
    some, columns = points[:: len(points) // _MOST_ROWS | 1], points.shape[1]
    if not columns or len(some) <= columns + 1:
        return np.zeros(len(points))
    radii = np.einsum("ij,ij->i", some, some)
    signs = some / np.sqrt(radii + 1e-300)[:, None]
    turned = some @ np.linalg.eigh(signs.T @ signs)[1]
    turned /= np.partition(np.abs(turned), len(some) // 2, axis=0)[len(some) // 2] + 1e-100
    starts = radii, np.einsum("ij,ij->i", turned, turned)
    squares = min((_concentrate(some, start) for start in starts), key=lambda end: end[0])[1]
    squares *= chdtri(columns, 0.5) / (np.sort(squares)[len(squares) // 2] or 1.0)
    # Half of a small sample gives a scatter that is too thin, so the rest are let back in steps.
    limit = distance_cutoff(columns) ** 2
    consistency = chdtr(columns + 2, limit) / _INSIDE
    is_near = squares <= limit
    for _ in range(_STEPS):
        near, count = some[is_near], np.count_nonzero(is_near)
        allowance = (count + 1) / max(count - columns - 2, 1)  # For a row that is not among them.
        is_near = is_near | (_squares(some, near)[1] * consistency <= limit * allowance)
        if np.count_nonzero(is_near) == count:
            break
    return np.asarray(np.sqrt(_squares(points, some[is_near])[1] * consistency))


def rough_squares(points: Floats) -> Floats:
    """Squared distances from the closest half of `points`: good for their order, and cheap."""
    radii = np.einsum("ij,ij->i", points, points)
    if not 0 < points.shape[1] < len(points) - 1:
        return np.asarray(radii)
    return _concentrate(points, radii, _ROUGH_STEPS)[1]


def _concentrate(points: Floats, squares: Floats, steps: int = _STEPS) -> tuple[float, Floats]:
    """Refit to the nearest half until that gains little: the log determinant, and the distances."""
    half, size = (len(points) + points.shape[1] + 1) // 2, np.inf
    for _ in range(steps):
        before = size
        size, squares = _squares(points, points[squares.argpartition(half - 1)[:half]])
        if size > before - _LEAST_GAIN * points.shape[1]:
            break
    return size, squares


def _squares(points: Floats, near: Floats) -> tuple[float, Floats]:
    """The log determinant of the scatter of `near`, and each point's squared distance under it."""
    centre = near.sum(axis=0) / len(near)
    near = near - centre
    scatter = near.T @ near / max(len(near) - 1, 1)
    root = lapack.dpotrf(scatter + np.diag(_RIDGE * (1 + scatter.diagonal())), lower=True)[0]
    whitened = lapack.dtrtri(root, lower=True)[0] @ (points - centre).T
    return 2 * float(np.log(root.diagonal()).sum()), np.einsum("ji,ji->i", whitened, whitened)
