"""The way down to the nearest minimum of a loss that is not convex, by the pass of `objective`."""

import math

import numpy as np
from scipy.linalg import lapack

from steadfit._base.inputs import Floats
from steadfit.linear.data.rows import Rows
from steadfit.linear.solvers.m_scale import m_scale
from steadfit.linear.solvers.objective import (
    ROUNDING_SHARE,
    Objective,
    Point,
    evaluate,
    solve_definite,
    step_rounding,
)
from steadfit.linear.solvers.solution import Solution
from steadfit.losses import BISQUARE_95, Loss

# Root-mean-square moves of the fit, in cut-offs. Newton's method is tried after a step below the
# first, and its own step stays in the same basin if it is below the second.
_NEAR, _TRUST_RADIUS = 0.0075, 0.12
_DAMPINGS = (0.01, 0.1)  # Tried where the loss is nearly flat, and reweighted steps would crawl.
_RIDGE = 1e-12  # On the diagonal, so that a direction with no row inside stays put.
_SCALE_TOL = 1e-9  # Newton's method for the scale then leaves only rounding.
_ROUNDING = 1e-13  # A rise in the cost below this share is none.


def least_cutoff(rows: Rows, theta: Floats) -> float:
    """The narrowest cut-off that still holds the rows that lie exactly on the fit."""
    return 4 * rows.coordinates.least_scale(theta)


def descend(
    rows: Rows,
    loss: Loss,
    theta: Floats,
    sigma: float,
    target: float | None,
    max_iter: int,
    tol: float,
) -> Solution:
    """Go down from `theta`: at a fixed σ, or at the M-scale that keeps Σwχ at `target`.

    Reweighted least squares never climbs, so it picks the basin, as it does in `lmrob`. It ends
    slowly, and there Newton's method takes over.
    """
    objective, terms = Objective(loss), len(theta)

    def visit(theta: Floats, sigma: float, is_newton: bool) -> Point:
        if target is not None:
            problem = rows.residuals(theta), rows.compiled_weights, target, sigma * loss.threshold
            sigma = m_scale(*problem, least_cutoff(rows, theta), _SCALE_TOL) / loss.threshold
        point = evaluate(rows, objective, theta, sigma, 0.0 if is_newton else 1.0)
        return point if target is None else point._replace(cost=sigma)

    point, is_newton, before = visit(theta, sigma, False), False, math.inf
    metric = _gram(point)  # The latest reweighted Gram matrix, which measures the steps.
    for iteration in range(1, max_iter + 1 if terms else 0):
        cutoff = point.sigma * loss.threshold
        gram, longest = _gram(point), _TRUST_RADIUS * cutoff
        step = _newton_step(point, [gram], metric, longest, rows) if is_newton else None
        if step is None and is_newton:
            metric = _gram(visit(point.theta, point.sigma, False))
            damped = [gram + damping * (metric - gram) for damping in _DAMPINGS]
            step = _newton_step(point, damped, metric, longest, rows)
        elif step is None:
            metric = gram
        if step is None:
            step, is_newton = -point.sigma * solve_definite(metric, point.gradient), False
        length = _length(step, metric, rows)
        typical, noise = step_rounding(rows, point, metric.diagonal())
        floor = math.sqrt((noise if length > before / 2 else typical) / rows.weight)
        if (
            length
            <= tol * cutoff / BISQUARE_95 + ROUNDING_SHARE * least_cutoff(rows, point.theta) + floor
        ):
            return Solution(
                rows, terms, point.theta + step, point.sigma, loss, None, iteration, True
            )
        # The search leaves an S-estimate near its minimum.
        is_near = length < _NEAR * cutoff or (iteration == 1 and target is not None)
        found = visit(point.theta + step, point.sigma, is_near)
        if is_newton and found.cost > point.cost * (1 + _ROUNDING):
            found, is_near = visit(point.theta, point.sigma, False), False
        point, is_newton, before = found, is_near, length
    steps = max_iter if terms else 0
    return Solution(rows, terms, point.theta, point.sigma, loss, None, steps, not terms)


def _gram(point: Point) -> Floats:
    assert point.hessian is not None
    diagonal = point.hessian.gram.diagonal()
    return np.asarray(point.hessian.gram + np.diag(_RIDGE * diagonal + (diagonal == 0)))


def _length(step: Floats, metric: Floats, rows: Rows) -> float:
    return math.sqrt(max(float(step @ metric @ step), 0.0) / rows.weight)


def _newton_step(
    point: Point, hessians: list[Floats], metric: Floats, longest: float, rows: Rows
) -> Floats | None:
    """The step of the first Hessian that curves upwards and goes no further than `longest`."""
    for hessian in hessians:
        _, step, failed = lapack.dposv(hessian, -point.sigma * point.gradient)
        if not failed and _length(step, metric, rows) <= longest:
            return np.asarray(step)
    return None
