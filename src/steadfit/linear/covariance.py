"""The covariance of the Huber coefficients, as a root F with covariance FᵀF.

A root can be carried to other coordinates, and gives a prediction's variance as a sum of squares,
without the cancellation that the covariance itself would suffer.
"""

import numpy as np
from scipy.linalg import eigh, lapack

from steadfit._base.inputs import Floats
from steadfit.linear.huber_fit import Solution
from steadfit.linear.objective import solve_definite, with_penalty
from steadfit.linear.rank import is_well_conditioned
from steadfit.linear.rows import Rows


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

    The classical kind, Huber's H1, puts the means of ψ′ and ψ² in place of each row's own.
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
    root = solve_definite(with_penalty(bread, penalty, sigma), root_of(meat))
    return np.asarray(sigma * np.sqrt(n / (n - solution.rank)) * root)


def _sums(
    rows: Rows, theta: Floats, sigma: float, epsilon: float, window: float, kind: str
) -> tuple[Floats, Floats]:
    """The Gram matrices that `kind` needs, and the sums of ψ′ and ψ²."""
    factors = np.empty((2, rows.count))
    sizes = np.abs(rows.residuals(theta), out=factors[1])
    np.less_equal(sizes, window, out=factors[0])
    np.minimum(sizes, sigma * epsilon, out=sizes)
    sizes /= sigma
    sizes *= sizes
    rows.weigh(factors)
    if kind == "sandwich":
        return rows.moments(factors, 2)[0], np.zeros(2)
    return rows.moments(rows.weigh(np.ones((1, rows.count))), 1)[0], factors.sum(axis=1)


def _reweighted(rows: Rows, theta: Floats, window: float) -> Floats:
    factors = window / np.maximum(np.abs(rows.residuals(theta)), window)
    return np.asarray(rows.moments(rows.weigh(factors[None]), 1)[0][0])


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
