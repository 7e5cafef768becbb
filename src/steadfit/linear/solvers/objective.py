"""The Huber objective, Σ w·σ·H_ε(r/σ) + cσ/2 + θᵀPθ/2, and its derivatives in (θ, σ).

With ψ = clip(r/σ, ±ε), the gradient is (Pθ − Σwψz, (c − Σwψ²)/2). The Hessian is P plus the Gram
matrix of [z, ψ] over the rows inside the threshold, divided by σ. It is singular when too few rows
are inside. So the rows outside count too, with `damping` × ε/|r/σ|: a damping of 1 gives
iteratively reweighted least squares, which never overshoots, and 0 gives Newton's method.
"""

import math
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from steadfit._base.inputs import Floats
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import Data, Rows


class Objective(NamedTuple):
    """What is minimised. σ is held between `lowest` and `highest`."""

    epsilon: float
    c: float
    penalty: Floats | None  #: P: a matrix or a diagonal.
    lowest: float = 0.0
    highest: float = math.inf


class Hessian(NamedTuple):
    """The Hessian times σ, without the penalty, in three blocks."""

    gram: Floats  #: For θ. A wide design has each row's factor here in place of the matrix.
    cross: Floats
    corner: float  #: For σ.


class Point(NamedTuple):
    """The objective at one (θ, σ). `cost` is known up to a constant."""

    theta: Floats
    sigma: float
    cost: float
    gradient: Floats  #: In θ.
    scale_gradient: float
    inside: float  #: The weight of the rows inside the threshold.
    hessian: Hessian | None


def evaluate(
    data: Data, objective: Objective, theta: Floats, sigma: float, damping: float | None
) -> Point:
    """One pass over the data. It skips the Hessian when `damping` is None."""
    sums, *blocks = data.reduce(
        methodcaller("huber_sums", theta, objective.epsilon, sigma, damping)
    )
    if not math.isfinite(blas.dasum(sums)):
        raise NotFiniteError
    linear, squares, inside = sums[-3:].tolist()
    gradient, scale_gradient = -sums[:-3], (objective.c - squares) / 2
    cost = linear + sigma * scale_gradient
    if objective.penalty is not None:
        pull = penalise(objective.penalty, theta)
        gradient, cost = gradient + pull, cost + float(theta @ pull) / 2
    hessian = Hessian(*blocks) if blocks else None
    return Point(theta, sigma, cost, gradient, scale_gradient, inside, hessian)


def penalise(penalty: Floats, theta: Floats) -> Floats:
    """Pθ."""
    return penalty * theta if penalty.ndim == 1 else penalty @ theta


def with_penalty(gram: Floats, penalty: Floats | None, sigma: float) -> Floats:
    """`gram` + σP."""
    if penalty is None:
        return gram
    return gram + sigma * (np.diag(penalty) if penalty.ndim == 1 else penalty)


def solve(
    data: Data, gram: Floats, penalty: Floats | None, sigma: float, targets: Floats
) -> tuple[Floats, Floats]:
    """(gram + σP)⁻¹ times each line of `targets`, and that matrix's diagonal."""
    if gram.ndim == 1:
        return data.reduce(_solve_iteratively, gram, penalty, sigma, targets)
    matrix = with_penalty(gram, penalty, sigma)
    return solve_definite(matrix, targets), matrix.diagonal()


def solve_definite(matrix: Floats, targets: Floats) -> Floats:
    """Solve by Cholesky's method, adding to the diagonal if rounding has left no other way."""
    if not len(matrix):
        return targets
    _, solution, failed = lapack.dposv(matrix, targets.T)
    jitter = 1e-15
    while failed:
        if jitter > 1:
            raise NotFiniteError
        diagonal = np.where(matrix.diagonal() > 0, jitter * matrix.diagonal(), 1.0)
        _, solution, failed = lapack.dposv(matrix + np.diag(diagonal), targets.T)
        jitter *= 10
    return np.asarray(solution.T)


def _solve_iteratively(
    rows: Rows, factors: Floats, penalty: Floats | None, sigma: float, targets: Floats
) -> tuple[Floats, Floats]:
    """Conjugate gradients, which need only products with Z."""
    from scipy.sparse.linalg import LinearOperator, cg

    ridge = 0.0 if penalty is None else sigma * penalty
    diagonal = rows.squares(factors) + ridge
    scaling = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    def product(vector: Floats) -> Floats:
        vector = scaling * vector
        weighted = (factors * rows.fitted(vector))[None]
        return np.asarray(scaling * (rows.moments(weighted, 0)[1][0] + ridge * vector))

    matrix = LinearOperator((len(scaling),) * 2, product, dtype=np.float64)
    accuracy = min(max(1e-3 * sigma, 1e-10), 1e-3)  # A narrow threshold needs a truer aim.
    solutions = [cg(matrix, scaling * line, rtol=accuracy, maxiter=2000)[0] for line in targets]
    return scaling * np.array(solutions), diagonal
