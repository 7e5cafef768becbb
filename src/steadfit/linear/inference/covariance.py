"""The covariance of the Huber coefficients, as a root F with covariance FᵀF.

A root can be carried to other coordinates, and gives a prediction's variance as a sum of squares,
without the cancellation that the covariance itself would suffer.
"""

import numpy as np
from scipy.linalg import eigh, lapack

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load_first, spread, store_first, total, where
from steadfit.linear.data.blocks import weights_at
from steadfit.linear.data.rank import is_well_conditioned
from steadfit.linear.data.rows import Rows
from steadfit.linear.solvers.huber_fit import Solution
from steadfit.linear.solvers.objective import solve_definite, with_penalty
from steadfit.losses import huber_slope

_ORDINARY_LEVERAGE = 0.02


def root_of(matrix: Floats) -> Floats:
    """An F with FᵀF = `matrix`, which is symmetric. Negative eigenvalues count as zero."""
    factor, failed = lapack.dpotrf(matrix)
    if not failed:
        return np.asarray(factor)
    lengths = np.sqrt(np.abs(matrix.diagonal()))
    lengths[lengths == 0] = 1.0
    values, vectors = eigh(matrix / lengths / lengths[:, None])
    return np.asarray(np.sqrt(np.maximum(values, 0.0))[:, None] * vectors.T * lengths)


def huber_root(solution: Solution, kind: str, deviation: float) -> Floats:
    """The root of σ²·A⁻¹BA⁻¹, where A = Σwψ′zzᵀ + σP and B = Σwψ²zzᵀ·n/(n − p).

    In B, a row of high leverage gets more than its ψ²: see `_hidden_noise`. The classical kind,
    Huber's H1, puts the means of ψ′ and ψ² in place of each row's own.
    """
    data, theta, epsilon = solution.data, solution.theta, solution.objective.epsilon
    sigma, n, penalty = solution.sigma, data.weight, solution.objective.penalty
    if not (sigma or deviation) or not len(theta):
        return np.zeros((len(theta), len(theta)))
    # A narrow threshold holds little but the rows that the fit has drawn in. Their density is
    # then taken from a wider window, as for a regression on the median (Powell 1991).
    window, sigma = sigma * epsilon, max(sigma, data.frame.least_scale(theta) / 256)
    if window < deviation / 2:
        sigma = max(sigma, data.frame.least_scale(theta))
        window = max(sigma * epsilon, deviation * min(1.0, 3 * n ** (-1 / 3)))
    share = sigma * epsilon / window
    grams, (inside, squares) = data.reduce(_sums, theta, sigma, epsilon, window, kind)
    if kind == "classical":
        mean = max(inside, 1.0) / n
        correction = 1 + solution.rank / n * (1 - mean) / mean
        bread, meat = share * mean * grams[0], correction**2 * squares / n * grams[0]
    else:
        bread, meat = share * grams[0], grams[1]
        if not is_well_conditioned(with_penalty(bread, penalty, sigma)):
            bread = filled(bread, share * data.reduce(_reweighted, theta, window))
    inverse = solve_definite(with_penalty(bread, penalty, sigma), np.eye(len(theta)))
    if kind == "sandwich":
        least = max(_ORDINARY_LEVERAGE, solution.rank / n)
        fit, typical = (theta, sigma, epsilon, window), squares * n / max(inside, 1.0) ** 2
        meat = meat + data.reduce(_hidden_noise, *fit, share * inverse, least, typical)
    root = root_of(meat) @ inverse
    return np.asarray(sigma * np.sqrt(n / (n - solution.rank)) * root)


def _sums(
    rows: Rows, theta: Floats, sigma: float, epsilon: float, window: float, kind: str
) -> tuple[Floats, tuple[float, float]]:
    """The Gram matrices that `kind` needs, and the sums of ψ′ and ψ²."""
    factors = np.empty((2, rows.count))
    sums = _scores(rows.residuals(theta), rows.compiled_weights, sigma, epsilon, window, factors)
    if kind == "sandwich":
        return rows.moments(factors, 2)[0], sums
    return rows.gram()[None], sums


@compiled
def _scores(
    residuals: Floats, weights: Floats, sigma: float, epsilon: float, window: float, out: Floats
) -> tuple[float, float]:
    """Set `out` to wψ′ and wψ², and return their sums."""
    count, slopes, squares = len(residuals), spread(0.0), spread(0.0)
    for i in range(0, count, WIDTH):
        weight, residual = weights_at(weights, i, count - i), load_first(residuals, i, count - i)
        psi = huber_slope(residual * (1.0 / sigma), epsilon)
        slope, square = where(abs(residual) <= window, weight, 0.0), weight * psi * psi
        store_first(out, i, slope, count - i)
        store_first(out, count + i, square, count - i)
        slopes, squares = slopes + slope, squares + square
    return total(slopes), total(squares)


def _hidden_noise(
    rows: Rows,
    theta: Floats,
    sigma: float,
    epsilon: float,
    window: float,
    inverse: Floats,
    least: float,
    typical: float,
) -> Floats | float:
    """What B lacks because the fit bends towards rows of high leverage, and so shrinks their ψ.

    With e the leverage beyond `least`, as a share of what it could be, ψ² becomes ψ²/(1 − e)² as in
    HC3, plus e times the `typical` variance. That serves a level with one row, whose ψ is zero.
    """
    factors = rows.leverages(inverse, least)
    high = (factors > least).nonzero()[0]
    if not len(high):
        return 0.0
    sizes, excess = np.abs(rows.residuals(theta)[high]), (factors[high] - least) / (1 - least)
    squares = np.minimum(sizes / sigma, epsilon) ** 2
    factors.fill(0.0)
    added = excess * typical + squares * (np.maximum(1 - excess, 0.25) ** -2.0 - 1)
    factors[high] = (sizes <= window) * added
    return rows.gram(factors)


def _reweighted(rows: Rows, theta: Floats, window: float) -> Floats:
    factors = window / np.maximum(np.abs(rows.residuals(theta)), window)
    return rows.gram(factors)


def filled(bread: Floats, reweighted: Floats) -> Floats:
    """`bread`, with the `reweighted` Gram matrix in the directions where no row is inside.

    Such is a rare level whose rows lie on both sides of the fit, all beyond the threshold.
    """
    lengths = np.sqrt(np.where(reweighted.diagonal() > 0, reweighted.diagonal(), 1.0))
    scaling = np.outer(lengths, lengths)
    reweighted = reweighted / scaling + 1e-12 * np.eye(len(bread))
    shares, directions = eigh(bread / scaling, reweighted)
    missing = reweighted @ directions[:, shares < 1e-6]
    return np.asarray(bread + missing @ missing.T * scaling)
