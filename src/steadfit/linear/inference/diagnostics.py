"""Each row's part in a linear fit."""

from typing import NamedTuple

import numpy as np

from steadfit._base.distances import robust_distances, spread_columns
from steadfit._base.inputs import Booleans, Floats
from steadfit.linear.data.rank import condition
from steadfit.linear.data.rows import Rows
from steadfit.linear.solvers.objective import solve_definite


class Diagnostics(NamedTuple):
    """Arrays with an entry for each row.

    Attributes
    ----------
    fit, residual
    standardised
        The residual over the fit's scale, and times the root of its precision if it has one.
    weight
        What the loss leaves of the row's say, from 1 down to 0.
    leverage
        The diagonal of least squares' hat matrix. Rows that lie far out together hide each other's.
    distance
        The robust Mahalanobis distance in X, which they cannot hide. Dummies play no part in it.
    outlier
    """

    fit: Floats
    residual: Floats
    standardised: Floats
    weight: Floats
    leverage: Floats
    distance: Floats
    outlier: Booleans


def hat_values(rows: Rows) -> Floats:
    """Each row's leverage, or with counts that of one of its copies. NaN in too wide a design."""
    if rows.is_wide:
        return np.full(rows.count, np.nan)
    rows = condition(rows)[0]
    leverages = rows.leverages(solve_definite(rows.gram(), np.eye(rows.coordinates.terms)), 0.0)
    if rows.weighting.kind == "sampling" or rows.weights is None:
        return rows.weigh(leverages)
    return leverages * (rows.weights > 0)


def distances(rows: Rows) -> Floats:
    """Each row's robust distance. One of weight zero has none."""
    if rows.weights is None or rows.present == rows.count:
        return robust_distances(spread_columns(rows.X))
    result, present = np.full(rows.count, np.nan), rows.weights.nonzero()[0]
    result[present] = robust_distances(spread_columns(rows.X[present]))
    return result
