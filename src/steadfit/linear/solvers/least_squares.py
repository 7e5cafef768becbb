"""Least squares on the same sums: one Newton step, then iterative refinement."""

import math

import numpy as np

from steadfit.linear.data.rank import condition, is_well_conditioned
from steadfit.linear.data.rows import Data
from steadfit.linear.solvers.objective import (
    Objective,
    Point,
    evaluate,
    solve_hessian,
    step_rounding,
)
from steadfit.linear.solvers.solution import Solution
from steadfit.losses import SQUARED

_TOL = 1e-11  # A refinement that moves the fit by under this many scales is not worth a pass.
_MAX_STEPS = 100  # A wide design gains three digits a step, and any other about nine.


def fit_least_squares(data: Data, alpha: float = 0.0) -> Solution:
    """Minimise Σw·r²/2 + α‖β‖²/2. The scale is √(Σw·r²/(Σw − rank))."""
    objective, point = _origin(data, alpha)
    assert point.hessian is not None
    rank = data.sample().structural_rank() if data.is_wide else data.coordinates.terms
    if not (data.is_wide or is_well_conditioned(point.hessian.gram)):
        data, rank = condition(data, alpha)
        objective, point = _origin(data, alpha)
    assert point.hessian is not None
    gram, steps, before = point.hessian.gram, 0, math.inf
    while steps < _MAX_STEPS:
        solved, diagonal = solve_hessian(data, gram, objective.penalty, 1.0, point.gradient[None])
        decrement, squares = float(solved[0] @ point.gradient), -2 * point.scale_gradient
        noise = step_rounding(data, point, diagonal)[0]
        if steps and (decrement <= _TOL**2 * squares + noise or decrement > before / 2):
            break
        point = evaluate(data, objective, point.theta - solved[0], 1.0, None)
        steps, before = steps + 1, decrement

    theta, freedom = point.theta, data.weight - rank
    sigma = math.sqrt(max(-2 * point.scale_gradient, 0.0) / freedom) if freedom > 0 else 0.0
    sigma *= sigma > data.coordinates.least_scale(theta)
    # Σw·σρ(r/σ) is the squares divided by σ, so its penalty is divided too.
    penalty = None if objective.penalty is None else objective.penalty / (sigma or 1.0)
    fit = theta, sigma, SQUARED, penalty, steps, steps < _MAX_STEPS
    return Solution(data, rank, *fit, None if data.is_wide else gram)


def _origin(data: Data, alpha: float) -> tuple[Objective, Point]:
    coordinates = data.coordinates
    penalty = coordinates.penalty(alpha / coordinates.noise_unit) if alpha else None
    objective = Objective(SQUARED, 0.0, penalty)
    return objective, evaluate(data, objective, np.zeros(coordinates.terms), 1.0, 0.0)
