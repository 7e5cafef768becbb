"""An MM fit from start to end: the S-estimate, the M-step at its scale, and the covariance."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled
from steadfit.linear.data.rank import is_well_conditioned
from steadfit.linear.data.rows import DenseRows
from steadfit.linear.inference.covariance import filled, root_of
from steadfit.linear.solvers import mm
from steadfit.linear.solvers.objective import solve_definite
from steadfit.linear.solvers.subsamples import bisquare_sums
from steadfit.losses import bisquare_curvature, bisquare_slope, bisquare_value, bisquare_weight

#: The cut-off, in scales, at which the S-estimate resists half the rows and suits normal noise.
S_CUTOFF = 1.54764
_NEAR = 0.03  # The step, in cut-offs, below which Newton's method stays in the same hollow.


class Descent(NamedTuple):
    """A local minimum of the bisquare loss, in the coordinates of the rows' frame."""

    theta: Floats
    cutoff: float
    iterations: int
    converged: bool


class MMSolution(NamedTuple):
    """Both steps of an MM fit."""

    start: Descent
    end: Descent
    scale: float  #: Zero for an exact fit.


def fit_mm(rows, efficiency, random, max_iter, tol):
    """The MM-estimate for rows of full rank."""
    both = mm.fit_mm(rows, efficiency, random, max_iter, tol)
    steps = [Descent(s.theta, s.sigma * s.loss.threshold, s.iterations, s.converged) for s in both]
    return MMSolution(*steps, both[0].sigma)


@compiled
def _bisquare(residuals: Floats, cutoff: float) -> Floats:
    """Four lines: each residual's weight w, then w·r, ψ′ and χ."""
    lines = np.empty((4, len(residuals)))
    for i in range(len(residuals)):
        u = min(max(residuals[i] / cutoff, -1.0), 1.0)
        lines[0, i], lines[1, i] = bisquare_weight(u), cutoff * bisquare_slope(u)
        lines[2, i], lines[3, i] = bisquare_curvature(u), bisquare_value(u)
    return lines


def mm_root(rows: DenseRows, solution: MMSolution) -> tuple[Floats, int]:
    """A root of the covariance of Croux, Dhaene and Hoorelbeke (2003), which `lmrob` reports.

    It is a sandwich, with terms for the uncertainty of the scale. With ψ in y's units, as here,
    the scale itself cancels. It is too small where a few rows settle a coefficient, so the number
    of such rows comes with it.
    """
    start, end, terms, n = solution.start, solution.end, rows.frame.terms, rows.weight
    if not (solution.scale and terms):
        return np.zeros((terms, terms)), 0
    residuals = rows.residuals(start.theta)
    chi = _bisquare(residuals, start.cutoff)[3]
    scale_slope = 6 * bisquare_sums(residuals, rows.compiled_weights, start.cutoff)[1] / n
    scale_variance = rows.weigh(chi**2).sum() / n - 0.25
    residuals = rows.residuals(end.theta)
    weight, psi, curvature, _ = _bisquare(residuals, end.cutoff)
    factors = np.array([curvature, psi**2, curvature * residuals / scale_slope, psi * chi])
    (bread, meat), (a, v) = rows.moments(rows.weigh(factors), 2)
    if not is_well_conditioned(bread):
        floor = np.maximum(weight, (end.cutoff / np.maximum(np.abs(residuals), end.cutoff)) ** 2)
        bread = filled(bread, rows.gram(floor))
    meat = meat + (scale_variance * np.outer(a, a) - np.outer(a, v) - np.outer(v, a)) / n
    inverse, high = solve_definite(bread, np.eye(terms)), max(0.25, 4 * terms / n)
    pivotal = np.count_nonzero(rows.weigh(1.0 * (weight * rows.leverages(inverse, high) > high)))
    return root_of(meat) @ inverse, int(pivotal)
