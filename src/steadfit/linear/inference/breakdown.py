"""The two ways in which a robust fit fails without showing it.

Huber's is steered by rows that lie far out in X. MM resists half of all the rows, but not half of
one category's.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from steadfit._base.distances import robust_distances, spread_columns
from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.outliers import CUTOFF, robust_deviation
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.data.rows import Data, Rows, one_from_each_run, rows_at
from steadfit.linear.inference.notes import Note
from steadfit.linear.solvers.objective import solve_definite

_SAMPLED_ROWS, _MOST_TERMS = 4096, 200
_CHANCE = 0.001  # That of calling an ordinary row far, and of seeing a shift where there is none.
_STEPS, _SETTLED = 8, 0.05  # A refit ends with a step of this many squared standard errors.
_THRESHOLD = 1.345  # The refit's, in scales: Huber's for 95% efficiency.
_RIDGE, _TINY = 1e-9, 1e-300  # These hold still a level that has no row in the refit.
_LEAST_PULL = 2.5  # In scales: how far rows must draw the fit towards themselves to steer it.
#: A compact cloud has this many rows, none beyond this many median distances (4.7 standard
#: deviations) in any column, and no variance this many times that of another direction.
_FEWEST_SCREENED, _WIDEST, _MOST_ECCENTRIC = 100, 7.0, 4.0
_STEERED = (
    "Rows far out in X steer this fit{}: without them it is plainly different. Huber's loss "
    "resists outliers in y only, so use MM regression."
)
_BROKEN = (
    "The fit has broken down in {}: it rejects {{}} of the rows there, and can resist fewer than "
    "half. So {{}} unreliable, with no interval."
)


class Excerpt(NamedTuple):
    """A copy of some rows of a fit, by which it can be checked later."""

    X: Any
    y: Floats
    weights: Floats | None
    multipliers: Floats | None
    places: Integers | None  #: In the data, if those are known.
    share: float  #: Of all the rows.
    coordinates: Coordinates
    theta: Floats


def excerpt(data: Data, theta: Floats, remote: Integers | None, *, is_copy: bool) -> Excerpt | None:
    """All the rows or, if they are many, a sample and those known to be `remote` in X.

    `is_copy` says that X is no longer the caller's to change.
    """
    if len(theta) > _MOST_TERMS:
        return None
    rows = data if isinstance(data, Rows) else data.sample()
    if rows.count <= _SAMPLED_ROWS:
        index, X, y = np.arange(rows.count), rows.X if is_copy else rows.X.copy(), rows.y
    else:
        index = one_from_each_run(rows.count, _SAMPLED_ROWS)
        if remote is not None and len(remote):
            index = np.sort(np.append(index, remote[:: len(remote) // _SAMPLED_ROWS + 1]))
            index = index[np.diff(index, prepend=-1) > 0]
        X, y = rows_at(rows.X, index), rows.y[index]
    weights = None if rows.weights is None else rows.weights[index] * (rows.count / data.count)
    multipliers = None if rows.multipliers is None else rows.multipliers[index]
    places, share = index if rows is data else None, len(index) / data.count
    return Excerpt(X, y, weights, multipliers, places, share, rows.coordinates, theta)


def steering(part: Excerpt) -> tuple[Note, ...]:
    """A note if the fit moves, both surely and far, when the rows far out in X are left out."""
    X = part.X if isinstance(part.X, np.ndarray) else part.X.toarray()
    weights = np.ones(len(X)) if part.weights is None else part.weights
    present, terms = weights.nonzero()[0], len(part.theta)
    X, y, weights = X[present], part.y[present], weights[present]
    points = spread_columns(X)
    if not points.size or len(X) < 3 * terms or _is_compact(points):
        return ()
    is_far = robust_distances(points) ** 2 > chdtri(points.shape[1], _CHANCE)
    if not is_far.any():
        return ()
    Z = part.coordinates.design(X)
    if part.multipliers is not None:
        Z *= part.multipliers[present, None]
    residuals = y - Z @ part.theta
    shift, scale, gram = _refit(Z[~is_far], residuals[~is_far], weights[~is_far])
    if scale <= part.coordinates.least_scale(part.theta) or not np.isfinite(gram).all():
        return ()
    far, moved = Z[is_far], Z[is_far] @ shift
    reach = np.einsum("ij,ij->i", far, solve_definite(gram, far))
    left = residuals[is_far] - moved
    is_culprit = (moved * np.sign(left) < -CUTOFF * scale) & (left**2 > 4 * scale**2 * (1 + reach))
    # By chance alone the shift is a χ² with the far rows' leverage as its degrees of freedom.
    far_gram = (far.T * weights[is_far]) @ far
    freedom = np.trace(solve_definite(gram + far_gram, far_gram)) + terms * (1 - part.share)
    is_sure = shift @ gram @ shift > scale**2 * chdtri(max(freedom, 1.0), _CHANCE)
    if not (is_sure and is_culprit.any()):
        return ()
    # The other far rows may hold the fit where it is without them.
    is_far[is_far] = is_culprit
    shift = _refit(Z[~is_far], residuals[~is_far], weights[~is_far])[0]
    if np.median(np.abs(Z[is_far] @ shift)) < _LEAST_PULL * scale:
        return ()
    if part.places is None:
        return (Note(_STEERED.format("")),)
    culprits = part.places[present][is_far]
    text = _STEERED.format(", above all row" + "s" * (len(culprits) > 1) + " {}")
    return (Note(text, rows=tuple(culprits.tolist())),)


def _is_compact(points: Floats) -> bool:
    """Whether the rows plainly form one round cloud, which spares the search for far ones.

    Far rows show in a column's range or, if they lie askew, in the columns' correlation.
    """
    if len(points) < _FEWEST_SCREENED or np.abs(points).max() > _WIDEST:
        return False
    centred = points - points.sum(axis=0) / len(points)
    values = np.linalg.eigvalsh(centred.T @ centred)
    return bool(values[-1] < _MOST_ECCENTRIC * values[0])


def _refit(Z: Floats, residuals: Floats, weights: Floats) -> tuple[Floats, float, Floats]:
    """The change in θ that Huber's fit to these rows alone makes, its scale and its Gram matrix."""
    shift = np.zeros(Z.shape[1])
    for _ in range(_STEPS):
        left = residuals - Z @ shift
        scale = robust_deviation(left) * np.sqrt(len(Z) / max(len(Z) - Z.shape[1], 1))
        weighted = Z.T * (weights / np.maximum(np.abs(left) / (_THRESHOLD * scale + _TINY), 1.0))
        gram = weighted @ Z
        gram += np.diag(_RIDGE * gram.diagonal() + _TINY)
        step = solve_definite(gram, weighted @ left)
        shift = shift + step
        if step @ gram @ step < _SETTLED * scale**2:
            break
    return shift, scale, gram


def broken_levels(rows: Rows, is_rejected: Booleans) -> tuple[Floats, tuple[Note, ...]]:
    """The levels of categories in which half of the rows or more are rejected, and their notes.

    Each level is given as lines of coefficients of [1, x] that are zero outside it.
    """
    X, features = rows.X, rows.X.shape[1]
    weights, lines, notes = rows.weigh(np.ones(rows.count)), [], []
    rejected = weights * is_rejected
    for members, line, is_baseline in _levels(X) if rejected.any() else ():
        weight = weights @ members
        if not 0 < weight <= 2 * (rejected @ members):
            continue
        # An interaction with the level is zero outside it, and so rests on the same rows.
        nested = np.append(False, ~X[~members & (weights > 0)].any(axis=0) & X[members].any(axis=0))
        found = np.vstack([line, np.eye(features + 1)[nested]])
        terms = found.any(axis=0) & np.append(rows.coordinates.intercept, np.ones(features, bool))
        text = _BROKEN.format("the baseline of a category" if is_baseline else "one category")
        verb = "{} are" if terms.sum() > 1 else "{} is"
        text = text.format(f"{rejected @ members / weight:.0%}", verb)
        lines.append(found)
        notes.append(Note(text, tuple(terms.nonzero()[0].tolist())))
    return np.vstack([np.empty((0, features + 1)), *lines]), tuple(notes)


def _levels(X: Floats) -> Iterator[tuple[Booleans, Floats, bool]]:
    """Each level's rows, its indicator as a line of coefficients, and whether it is a baseline.

    A category is a run of two-valued columns of which no two are high in one row.
    """
    glimpse = np.sort(X[:: len(X) // 64 + 1], axis=0)
    candidates = (np.count_nonzero(np.diff(glimpse, axis=0), axis=0) <= 1).nonzero()[0]
    one, taken, baseline, last = np.eye(1, X.shape[1] + 1)[0], None, np.empty(0), -2
    for column in candidates:
        values = np.ascontiguousarray(X[:, column])
        low, high = values.min(), values.max()
        members = values == high
        if low == high or not (members | (values == low)).all():
            continue
        line = np.zeros_like(one)
        line[0], line[column + 1] = -low / (high - low), 1 / (high - low)
        yield members, line, False
        if taken is not None and column == last + 1 and not (taken & members).any():
            taken, baseline = taken | members, baseline - line
        else:
            if taken is not None:
                yield ~taken, baseline, True
            taken, baseline = members, one - line
        last = column
    if taken is not None:
        yield ~taken, baseline, True
