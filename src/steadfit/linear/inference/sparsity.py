"""The density of the noise at a regression quantile, row by row: the ψ′ of its sandwich.

It is Powell's (1991) estimate, from the rows in a window about the fit, with three changes that
small samples need. The window is wider where the noise is larger, so that it holds the same share
of the rows everywhere. It reaches as many rows above the fit as below, which suits skewed noise.
And a row of high leverage, whose place in or out of the window says little, leans on the average.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from steadfit._base.inputs import Floats, Integers
from steadfit._base.outliers import ranked_sizes, robust_deviation
from steadfit.linear.data.rows import Rows
from steadfit.linear.solvers.quantile_fit import Problem, Vertex

# These four were set by simulation, for 95% coverage from 200 rows with normal, heavy-tailed,
# skewed and uneven noise.
_BANDWIDTH = 0.9  # Of Hall and Sheather's.
_TAIL = 0.7  # The most of the rows beyond the quantile that the window takes.
_PRIOR_ROWS = 2.5  # The average density counts as this many rows in the window, for each term.
_DRAWN_IN = 0.4  # What is taken off for each row that the fit passes through by construction.

_SIZE_RANGE = 10.0  # Residuals count in the noise's size up to this factor from the typical one.
_MANY_ROWS = 20_000  # From here one window is narrow for all rows, unless some have leverage.
_FEW_ROWS = 6_000  # Up to here rows lean on the average enough for a bend in the noise to matter.
_PLAIN_BEND = 2.5  # In standard errors.
_NEGLIGIBLE = 0.1  # Leverage that would lean on the average by less than this is not computed.


class Density(NamedTuple):
    """Each row's density of noise at the fit, which is `pooled` plus its entry in `values`."""

    pooled: float
    values: Floats
    tied: Integers  #: The rows that lie on the fit.


class Leverages(NamedTuple):
    """The rows whose leverage matters, and that leverage."""

    rows: Integers
    values: Floats


def half_window(quantile: float, rows: float) -> float:
    """The share of the rows that the window takes on each side of the fit."""
    z = float(ndtri(quantile))
    shape = 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1)
    hall_sheather = (1.96**2 * shape / rows) ** (1 / 3)
    return min(_BANDWIDTH * hall_sheather, _TAIL * min(quantile, 1 - quantile))


def high_leverages(problem: Problem) -> Leverages:
    """Those above `_least_leverage` for the median, which serve every quantile."""
    least = _least_leverage(problem)
    values = problem.rows.leverages(problem.inverse, least)
    rows = (values > least).nonzero()[0]
    return Leverages(rows, values[rows])


def _least_leverage(problem: Problem) -> float:
    weight = problem.rows.weight
    return _NEGLIGIBLE * 2 * half_window(0.5, weight) / _PRIOR_ROWS


def estimate_density(vertex: Vertex, high: Leverages, deviation: float) -> Density | None:
    """None if all the rows lie on the fit. `deviation` is the residuals' size, or zero."""
    problem, rows, terms = vertex.problem, vertex.problem.rows, len(vertex.theta)
    residuals = rows.residuals(vertex.theta)
    sizes, rounding = np.abs(residuals), rows.coordinates.least_scale(vertex.theta)
    tied = (sizes <= rounding).nonzero()[0]
    ties = float(problem.weights[tied].sum())
    if ties >= rows.weight * (1 - 1e-12):
        return None
    deviation = deviation or robust_deviation(sizes, problem.weights * (sizes > rounding))
    precision = _relative_precision(problem, sizes, tied, deviation, high)
    scaled = np.multiply(residuals, precision, out=sizes)
    scaled[tied] = 0.0

    half, free = half_window(vertex.quantile, rows.weight), rows.weight - terms
    low, top = _window(scaled, rows.weights, max(half * free, 1.0))
    inside = ((scaled >= low) & (scaled <= top)).nonzero()[0]
    counts = np.where((scaled[inside] == low) | (scaled[inside] == top), 0.5, 1.0)
    counts[scaled[inside] == 0] = 1 - _DRAWN_IN * terms / max(ties, terms)
    counts *= rows.weight / free / (top - low)
    average = float(problem.weights[inside] @ counts) / rows.weight

    values = scaled
    values.fill(0.0)
    values[inside] = counts
    ordinary = _leaning(min(terms / rows.weight, _least_leverage(problem)), half)
    leaning, own = _leaning(high.values, half), values[high.rows]
    values[inside] *= 1 - ordinary
    values[high.rows] = (1 - leaning) * own + leaning * average
    values *= precision
    pooled = ordinary * average * (_mean(rows, precision) if np.ndim(precision) else 1.0)
    values[high.rows] -= pooled
    return Density(float(pooled), values, tied)


def _mean(rows: Rows, values: Any) -> float:
    return float(values.sum() if rows.weights is None else rows.weights @ values) / rows.weight


def _leaning(leverage: Floats | float, half: float) -> Floats | float:
    """The average's share in a row's density: 2·half/leverage rows like it are in the window."""
    return _PRIOR_ROWS * leverage / (_PRIOR_ROWS * leverage + 2 * half)


def _relative_precision(
    problem: Problem, sizes: Floats, tied: Integers, deviation: float, high: Leverages
) -> Floats | float:
    """One over each row's size of noise, from least squares on log|r|. It overwrites `sizes`."""
    rows = problem.rows
    if rows.weight > _MANY_ROWS and not len(high.rows):
        return 1.0
    sizes *= 1 / deviation
    logs = np.log(sizes.clip(1 / _SIZE_RANGE, _SIZE_RANGE, out=sizes), out=sizes)
    logs[tied] = 0.0
    logs -= _mean(rows, logs)
    products = rows.products(problem.weights * logs)
    slopes = problem.inverse @ products
    limit, fitted = math.log(_SIZE_RANGE), rows.fitted(-slopes)
    if rows.weight <= _FEW_ROWS:
        fitted -= _bends(problem, logs + fitted)
    return np.asarray(np.exp(fitted.clip(-limit, limit, out=fitted), out=fitted))


def _bends(problem: Problem, rest: Floats) -> Floats | float:
    """The part of `rest` that plainly grows with the columns' distances from their means.

    Noise that grows towards both ends of a column has no slope along it.
    """
    rows, weights = problem.rows, np.ascontiguousarray(problem.weights)  # For BLAS.
    distances = rows.design(slice(None))
    distances -= problem.total / rows.weight
    np.abs(distances, out=distances)
    distances -= weights @ distances / rows.weight
    weighted = weights * rest
    products, squares = weighted @ distances, weights @ distances**2
    noise = (weighted @ rest) / rows.weight
    is_plain = (products > _PLAIN_BEND * np.sqrt(noise * squares)) & (squares > 1e-9 * rows.weight)
    if not is_plain.any():
        return 0.0
    plain, roots = distances[:, is_plain], np.sqrt(weights)
    return np.asarray(plain @ np.linalg.lstsq(plain * roots[:, None], rest * roots)[0])


def _window(scaled: Floats, weights: Floats | None, reach: float) -> tuple[float, float]:
    """The values that lie `reach` rows below zero and above it, or the furthest that there are."""
    if weights is None:
        rank, below = math.ceil(reach), int(np.count_nonzero(scaled < 0))
        last = len(scaled) - 1 - int(np.count_nonzero(scaled > 0))
        low, top = max(below - rank, 0), min(last + rank, len(scaled) - 1)
        ordered = np.partition(scaled, low)
        ordered[low + 1 :].partition(top - low - 1)
        return float(ordered[low]), float(ordered[top])
    position, bounds = np.array([math.ceil(reach) - 0.5]), []
    for side in (scaled < 0, scaled > 0):
        side &= weights > 0
        bounds.append(ranked_sizes(scaled[side], weights[side], position)[0] if side.any() else 0.0)
    return -float(bounds[0]), float(bounds[1])
