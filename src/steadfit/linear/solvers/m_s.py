"""Starts for the S-estimate when a category has many levels (Maronna and Yohai's M-S, 2000).

A draw of one row for each of hundreds of terms is never free of outliers. But a level's column has
no leverage points, so a monotone fit serves for the levels. They are taken out of y and of the
other columns, and the random search runs on what is left.
"""

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit._base.outliers import SLACK
from steadfit.linear.data.rank import condition
from steadfit.linear.data.rows import Rows
from steadfit.linear.data.sources import as_rows
from steadfit.linear.solvers import fast_s
from steadfit.linear.solvers.huber_fit import NEAR_MEDIAN, rough_fit
from steadfit.linear.solvers.m_scale import m_scale
from steadfit.linear.solvers.redescending import least_cutoff

_RARE_SHARE = 0.1  # A column is a level's if it leaves its usual value in fewer rows than this.
#: With so many, 10% of outliers spoil all but one draw in 70, and the search takes seconds.
MANY_LEVELS = 40
_SPARSE_GAIN = 3  # A sparse pass is quicker from this many terms for each entry in a row.
_CLEARLY = 1.25  # Chance alone seldom gives a place so much more weight than the median has.
_DESCENTS = 2  # The starts mostly differ in a few small levels only.
_SCALE_TOL = 1e-3  # Far finer than the margin between rivals.


def find_levels(rows: Rows) -> Booleans:
    """Which of the columns in use are those of levels. None are, once a basis has mixed them."""
    coordinates = rows.coordinates
    shares = (coordinates.surveyed != coordinates.centre).mean(axis=0)[coordinates.columns]
    return np.asarray((shares < _RARE_SHARE) & (coordinates.basis is None))


def sparse_if_quicker(rows: Rows, is_level: Booleans) -> Rows:
    """The same rows, held sparse if most of their columns are levels."""
    if len(is_level) < _SPARSE_GAIN * np.count_nonzero(~is_level):
        return rows
    from scipy import sparse

    from steadfit.linear.data.sparse_rows import SparseRows

    X = sparse.csr_array(rows.X)
    return SparseRows(X, rows.target, rows.weights, rows.coordinates, rows.multipliers)


def candidates(
    rows: Rows, is_level: Booleans, target: float, random: np.random.Generator
) -> list[Floats]:
    """As `fast_s.candidates`."""
    coordinates = rows.coordinates
    starts: list[Floats] = []
    is_other = np.append(np.zeros(int(coordinates.intercept), np.bool_), ~is_level)
    only_levels = coordinates._replace(columns=coordinates.columns[is_level])
    levels, found = rows.with_coordinates(only_levels), [np.empty(0)]
    if is_other.any():
        sample = fast_s.searched_rows(rows, random)
        share = target / rows.weight
        found = _search(sample, sample.with_coordinates(only_levels), is_other, share, random)
        # These serve a column that hardly varies within levels, and each level's own slope.
        starts = fast_s.huber_starts(sample, sample.design(slice(None)))
        found += [theta[is_other] for theta in starts]
    for slopes in found:
        theta = np.zeros(len(is_other))
        theta[is_other] = slopes
        theta[~is_other] = _fit_modes(levels.with_y(rows.residuals(theta).copy()), target)
        starts.append(theta)

    cutoffs = np.array([_cutoff(rows, theta, target) for theta in starts])
    best = cutoffs.argsort()[:_DESCENTS]
    return [starts[k] for k in best if cutoffs[k] <= fast_s.SAMPLED_MARGIN * cutoffs.min()]


def _search(
    rows: Rows, levels: Rows, is_other: Booleans, share: float, random: np.random.Generator
) -> list[Floats]:
    """The θ of the other terms that may have the least scale, once the levels are taken out."""
    columns = (rows.fitted(np.eye(1, len(is_other), j)[0]) for j in is_other.nonzero()[0].tolist())
    y, *others = [
        values - levels.fitted(rough_fit(levels.with_y(values), NEAR_MEDIAN))
        for values in (rows.y, *columns)
    ]
    left = as_rows(np.array(others).T, y, rows.weights, intercept=rows.coordinates.intercept)
    left, rank = condition(left, balanced=True)
    thetas = fast_s.candidates(left, share * left.weight, random) if rank else []
    return [left.coordinates.coefficients(theta)[0] for theta in thetas]


def _cutoff(rows: Rows, theta: Floats, target: float) -> float:
    problem = rows.residuals(theta), rows.compiled_weights, target
    return m_scale(*problem, 1.0, least_cutoff(rows, theta), _SCALE_TOL)


def _fit_modes(levels: Rows, target: float) -> Floats:
    """Put each level at its median, or where clearly more of its rows lie together.

    A median may lie far from all of a level's rows, or among scattered outliers, and the bisquare
    would never leave it.
    """
    theta, free = rough_fit(levels, NEAR_MEDIAN), int(levels.coordinates.intercept)
    reach, residuals = _cutoff(levels, theta, target) / 2, levels.residuals(theta).copy()
    columns, weights = (
        levels.sparse_columns(np.arange(len(theta))),
        levels.weigh(np.ones(levels.count)),
    )
    memberships = np.bincount(columns.indices, minlength=levels.count)
    for j in range(len(theta)):
        entries = slice(*columns.indptr[j : j + 2])
        members, values = columns.indices[entries], columns.data[entries]
        # With one category, the intercept is the level of the rows that are in no other.
        is_own = memberships[members] == 1 if j < free else np.ones(len(members), np.bool_)
        if is_own.any() and (j >= free or memberships.max() <= 2):
            own, size = members[is_own], float(np.median(np.abs(values)))
            move = _mode(residuals[own] / values[is_own], weights[own], reach / size, -theta[j])
            theta[j] += move
            residuals[members] -= move * values
    return theta


def _mode(values: Floats, weights: Floats, reach: float, preferred: float) -> float:
    """Zero, or the value with clearly more weight within `reach`. `preferred` settles ties."""
    order = values.argsort()
    ordered, cumulative, places = (
        values[order],
        np.append(0.0, weights[order].cumsum()),
        np.append(0.0, values),
    )
    lower, upper = (
        ordered.searchsorted(places - reach),
        ordered.searchsorted(places + reach, "right"),
    )
    masses = cumulative[upper] - cumulative[lower]
    if masses.max() <= _CLEARLY * masses[0]:
        return 0.0
    best = places[masses >= masses.max() * (1 - SLACK)]
    return float(best[np.abs(best - preferred).argmin()])
