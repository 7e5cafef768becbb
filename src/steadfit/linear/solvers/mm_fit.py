"""An MM fit from start to end: the S-estimate, the M-step at its scale, and the covariance."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled
from steadfit._base.outliers import EPSILON
from steadfit.linear.data.rank import is_well_conditioned
from steadfit.linear.data.rows import DenseRows
from steadfit.linear.inference.covariance import filled, root_of
from steadfit.linear.inference.diagnostics import BISQUARE_95
from steadfit.linear.solvers.fast_s import candidates
from steadfit.linear.solvers.objective import solve_definite
from steadfit.linear.solvers.subsamples import bisquare_sums, m_scale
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


def fit_mm(
    rows: DenseRows, efficiency: float, random: np.random.Generator, max_iter: int, tol: float
) -> MMSolution:
    """The MM-estimate for rows of full rank."""
    target = max(rows.weight - rows.frame.terms, 0.0) / 2
    thetas = candidates(rows, target, random) if rows.frame.terms else [np.empty(0)]
    descents = [_descend(rows, theta, 1.0, target, max_iter, tol) for theta in thetas]
    start = min(descents, key=lambda descent: descent.cutoff)
    if start.cutoff <= 2 * _least_cutoff(rows, start.theta):
        return MMSolution(start, start, 0.0)
    scale = start.cutoff / S_CUTOFF
    end = _descend(rows, start.theta, scale * tuning(efficiency), None, max_iter, tol)
    return MMSolution(start, end, scale)


@cache
def tuning(efficiency: float) -> float:
    """The bisquare's cut-off, in scales, at which E[ψ′]²/E[ψ²] is `efficiency` for normal noise."""
    if efficiency == 0.95:
        return BISQUARE_95  # As `lmrob` rounds it.
    nodes, weights = np.polynomial.legendre.leggauss(80)
    low, high = 1.0, 1e4
    while high > low * (1 + 1e-12):
        cutoff = (low * high) ** 0.5
        reach = min(cutoff, 10.0)
        z = reach * nodes
        mass = reach * weights * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        _, slope, curvature, _ = _bisquare(z, cutoff)
        is_below = (mass @ curvature) ** 2 < efficiency * (mass @ slope**2)
        low, high = (cutoff, high) if is_below else (low, cutoff)
    return low


@compiled
def _bisquare(residuals: Floats, cutoff: float) -> Floats:
    """Four lines: each residual's weight w, then w·r, ψ′ and χ."""
    lines = np.empty((4, len(residuals)))
    for i in range(len(residuals)):
        u = min(max(residuals[i] / cutoff, -1.0), 1.0)
        lines[0, i], lines[1, i] = bisquare_weight(u), cutoff * bisquare_slope(u)
        lines[2, i], lines[3, i] = bisquare_curvature(u), bisquare_value(u)
    return lines


def _least_cutoff(rows: DenseRows, theta: Floats) -> float:
    return 4 * rows.frame.least_scale(theta)


def _descend(
    rows: DenseRows, theta: Floats, cutoff: float, target: float | None, max_iter: int, tol: float
) -> Descent:
    """Go down from `theta`: at a fixed cut-off, or at the one that keeps Σwχ at `target`.

    Reweighted least squares never climbs, so it picks the hollow, as it does in `lmrob`. It ends
    slowly, and there Newton's method takes over.
    """
    weights = rows.compiled_weights

    def measure(theta: Floats) -> tuple[float, float]:
        """The cost and the cut-off."""
        residuals = rows.residuals(theta)
        if target is None:
            return bisquare_sums(residuals, weights, cutoff)[0], cutoff
        found = m_scale(residuals, weights, target, cutoff, _least_cutoff(rows, theta), 1e-9)
        return found, found

    (cost, cutoff), is_near = measure(theta), target is not None
    for iteration in range(1, max_iter + 1 if len(theta) else 0):
        wanted = [0, 2, 1] if is_near else [0, 1]
        factors = rows.weigh(_bisquare(rows.residuals(theta), cutoff)[wanted])
        grams, (pull,) = rows.moments(factors, len(factors) - 1)
        grams += 1e-12 * np.diag(grams[0].diagonal())  # A level with no row inside stays put.
        step = _leap(grams, pull, (4 * _NEAR * cutoff) ** 2 * rows.weight) if is_near else None
        if step is None or (trial := measure(moved := theta + step))[0] > cost * (1 + 1e-13):
            step = solve_definite(grams[0], pull)
            trial = measure(moved := theta + step)
        theta, (cost, cutoff) = moved, trial
        length = np.sqrt(max(step @ grams[0] @ step, 0.0) / rows.weight)
        noise = 4 * EPSILON * np.sqrt(theta**2 @ grams[0].diagonal() / rows.weight)
        if length <= tol * cutoff / BISQUARE_95 + _least_cutoff(rows, theta) / 64 + noise:
            return Descent(theta, cutoff, iteration, True)
        is_near = length < _NEAR * cutoff / 4
    return Descent(theta, cutoff, max_iter if len(theta) else 0, not len(theta))


def _leap(grams: Floats, pull: Floats, longest: float) -> Floats | None:
    """Newton's step, if the loss curves upwards and Σw·Δr² stays within `longest`."""
    reweighted, hessian = grams
    _, step, failed = lapack.dposv(hessian + np.diag(reweighted.diagonal() == 0), pull)
    return None if failed or step @ reweighted @ step > longest else np.asarray(step)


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
