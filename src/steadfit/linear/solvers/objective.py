"""The objective Σ w·σ·ρ(r/σ) + cσ/2 + θᵀPθ/2 for any loss ρ, and its derivatives in (θ, σ).

With u = r/σ, the gradient is (Pθ − Σwψz, c/2 − Σw(uψ − ρ)). The Hessian is P plus the Gram matrix
of [z, u] under the weights wψ′, divided by σ. It is singular when too few rows are inside the
threshold. So a `damping` moves each ψ′ towards the row's weight ψ/u: a damping of 1 gives
iteratively reweighted least squares, which never overshoots, and 0 gives Newton's method.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from steadfit._base.inputs import Floats
from steadfit._base.outliers import EPSILON
from steadfit.linear.data.blocks import FAR, TOTALS
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import Data, LossSums, Rows
from steadfit.losses import Loss

_ROUNDING = 4 * EPSILON  # Of a fitted value, as a share of its terms.
#: The same rounding as a share of `least_scale`, which leaves a wide margin above it.
ROUNDING_SHARE = 1 / 64
_FIRST_JITTER = 1e-15  # A few roundings of the diagonal.
# Conjugate gradients stop at this share of σ, since a narrow threshold needs a truer aim. Newton's
# next step mends what is left, and rounding allows no less than the second.
_CG_ACCURACY, _CG_BEST = 1e-3, 1e-10
_CG_STEPS = 2000


class Objective(NamedTuple):
    """What is minimised: a loss, a rule for the scale and a penalty.

    σ is free between `lowest` and `highest`, and then ends where Σw(uψ − ρ) = c/2.
    """

    loss: Loss
    c: float = 0.0
    penalty: Floats | None = None  #: P: a matrix or a diagonal.
    lowest: float = 0.0
    highest: float = math.inf

    def at_scale(self, sigma: float) -> "Objective":
        """The same with σ held fixed."""
        return Objective(self.loss, self.c, self.penalty, sigma, sigma)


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
    squares: float  #: Σwy² over those rows, but for any whose residual is zero.


def evaluate(
    data: Data, objective: Objective, theta: Floats, sigma: float, damping: float | None
) -> Point:
    """One pass over the data. It skips the Hessian when `damping` is None."""
    sums, gram = data.reduce(_loss_sums, theta, objective.loss, float(sigma), damping)
    if not math.isfinite(blas.dasum(sums)):
        raise NotFiniteError
    linear, scores, corner, inside, squares = sums[:TOTALS].tolist()
    gradient, scale_gradient = -sums[TOTALS : TOTALS + len(theta)], objective.c / 2 - scores
    cost = linear + sigma * scale_gradient
    if objective.penalty is not None:
        pull = penalise(objective.penalty, theta)
        gradient, cost = gradient + pull, cost + float(theta @ pull) / 2
    hessian = None if damping is None else Hessian(gram, sums[TOTALS + len(theta) :], corner)
    return Point(theta, sigma, cost, gradient, scale_gradient, inside, hessian, squares)


def _loss_sums(
    rows: Rows, theta: Floats, loss: Loss, sigma: float, damping: float | None
) -> LossSums:
    return rows.loss_sums(theta, loss, sigma, damping)


def step_rounding(data: Data, point: Point, diagonal: Floats) -> tuple[float, float]:
    """The Σw·Δr² that rounding alone could give a step: from the typical rows, and from them all.

    They differ when a few rows have a huge fit of their own. `diagonal` is the Hessian's.
    """
    theta = point.theta
    typical = every = float(theta.dot(theta * diagonal)) + point.inside
    if len(theta) and blas.dasum(theta) > FAR:
        typical = min(every, data.coordinates.fit_size(theta) ** 2 * data.weight)
        every = min(every, typical + point.squares)
    return _ROUNDING**2 * typical, _ROUNDING**2 * every


def penalise(penalty: Floats, theta: Floats) -> Floats:
    """Pθ."""
    return penalty * theta if penalty.ndim == 1 else penalty @ theta


def with_penalty(gram: Floats, penalty: Floats | None, sigma: float) -> Floats:
    """`gram` + σP."""
    if penalty is None:
        return gram
    return gram + sigma * (np.diag(penalty) if penalty.ndim == 1 else penalty)


def solve_hessian(
    data: Data, gram: Floats, penalty: Floats | None, sigma: float, targets: Floats
) -> tuple[Floats, Floats]:
    """(gram + σP)⁻¹ times each line of `targets`, and that matrix's diagonal."""
    if gram.ndim == 1:
        return data.reduce(_conjugate_gradients, gram, penalty, sigma, targets)
    matrix = with_penalty(gram, penalty, sigma)
    return solve_definite(matrix, targets), matrix.diagonal()


def solve_definite(matrix: Floats, targets: Floats) -> Floats:
    """Solve by Cholesky's method, adding to the diagonal if rounding has left no other way."""
    if not len(matrix):
        return targets
    _, solution, failed = lapack.dposv(matrix, targets.T)
    jitter = _FIRST_JITTER
    while failed:
        if jitter > 1:
            raise NotFiniteError
        diagonal = np.where(matrix.diagonal() > 0, jitter * matrix.diagonal(), 1.0)
        _, solution, failed = lapack.dposv(matrix + np.diag(diagonal), targets.T)
        jitter *= 10
    return solution.T  # type: ignore[no-any-return]


def _conjugate_gradients(
    rows: Rows, factors: Floats, penalty: Floats | None, sigma: float, targets: Floats
) -> tuple[Floats, Floats]:
    """`solve_hessian` for a wide design, by products with Z alone."""
    from scipy.sparse.linalg import LinearOperator, cg

    ridge = 0.0 if penalty is None else sigma * penalty
    diagonal = rows.squares(factors) + ridge
    scaling = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    def product(vector: Floats) -> Floats:
        vector = scaling * vector
        return np.asarray(scaling * (rows.products(factors * rows.fitted(vector)) + ridge * vector))

    matrix = LinearOperator((len(scaling),) * 2, product, dtype=np.float64)
    accuracy = max(_CG_ACCURACY * min(sigma, 1.0), _CG_BEST)
    solved = [cg(matrix, scaling * line, rtol=accuracy, maxiter=_CG_STEPS)[0] for line in targets]
    return scaling * np.array(solved), diagonal
