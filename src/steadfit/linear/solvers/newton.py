"""Damped Newton's method for a convex loss, which sees the data only as sums over rows.

While the same rows stay inside the threshold, the best θ is linear in σ and the cost along that
line is a/σ + bσ. Each step goes to the least of that, so it is exact once the rows have settled,
even when the optimum lies at σ = 0. A line search keeps every step downhill.

On tall data a pass for the gradient is cheaper than one for the Hessian. There the Hessian is
carried along by BFGS updates, and summed afresh only when progress slows.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.outliers import EPSILON
from steadfit.linear.data.rows import Data
from steadfit.linear.solvers.line_search import Probe, is_acceptable, zoom
from steadfit.linear.solvers.objective import (
    ROUNDING_SHARE,
    Hessian,
    Objective,
    Point,
    evaluate,
    penalise,
    solve_hessian,
    step_rounding,
)

# The damping, as in Levenberg's method, falls after a whole step and rises after a shortened one.
_NEAR_DAMPING = 1e-3  # From a start that is near, the steps are almost Newton's.
_DAMPING_FALL = 30
_LEAST_DAMPING = 1e-10  # Keeps the Hessian definite in directions that have no row inside.
_RESTART_DAMPING = 1e-4  # A rise starts from here at least, since less changes no step.
_DAMPING_RISE = 100
# A trust region for σ: the factor by which a step may change it, which grows while steps reach it.
_RADIUS, _WIDEST_RADIUS, _CAUTIOUS_RADIUS = 10.0, 1e4, 2.0
_AT_RADIUS = 0.99  # A step that goes this share of it has reached it.
_BFGS_PROGRESS = 10  # An updated Hessian is kept while each step cuts the decrement so many times,
_BFGS_INSIDE = 1 / 20  # and while this share of the rows is inside, so that it changes smoothly.
_BFGS_CURVATURE = 1e-6  # An update that saw less of the expected curvature would be singular.
_PROGRESS = 4  # A few rows' rounding ends the search only once steps gain less than this.
_SUM_ROUNDING = 16 * EPSILON  # Of a sum taken in lanes, blocks and chunks.
_STALLED = 1e6  # With no way down, a decrement within this many times its noise is the minimum.


class Step(NamedTuple):
    """Newton's step from a point."""

    theta: Floats
    sigma: float  #: Where σ ends, which a change added to σ would not give exactly.
    slope: float  #: The cost's derivative along the step.
    diagonal: Floats  #: Of the Hessian that gave it.
    least_scale: float  #: At the point.


class Newton:
    """The state of a minimisation, which may be resumed on a changed objective."""

    def __init__(
        self,
        data: Data,
        theta: Floats,
        sigma: float,
        max_iter: int,
        hessian: Hessian | None = None,
        *,
        is_near: bool = False,
    ) -> None:
        """A `hessian` to start from turns the BFGS updates on.

        Unless the start `is_near`, the first step is a reweighted one, as Newton's would overshoot.
        """
        self.data, self.theta, self.sigma, self.hessian = data, theta, sigma, hessian
        self.max_iter, self.iterations = max_iter, 0
        self._retreat: Floats | float = 0.0  # −dθ/dσ along the best θ.
        self.uses_bfgs = hessian is not None
        self._damping, self._radius = _NEAR_DAMPING if is_near else 1.0, _RADIUS

    def rescale(self, sigma: float) -> None:
        """Move to another σ, and to the θ that is expected to be best there."""
        self.theta, self.sigma = self.theta + (self.sigma - sigma) * self._retreat, sigma

    def minimise(self, objective: Objective, tol: float, steps: float = math.inf) -> bool:
        """Step until the residuals move by under `tol` × σ, in root mean square, or say not."""
        data, before = self.data, math.inf
        damping = None if self.uses_bfgs else self._damping
        point = evaluate(data, objective, self.theta, self.sigma, damping)
        last = min(self.max_iter, self.iterations + steps)
        while self.iterations < last:
            self.iterations += 1
            hessian = self.hessian = point.hessian or self.hessian
            assert hessian is not None
            step, sigma = self.step(objective, point, hessian), point.sigma
            decrement = -step.slope / sigma  # About Σw(Δr/σ)² over the rows inside.
            typical, noise = step_rounding(data, point, step.diagonal)
            floor = noise if decrement > before / _PROGRESS else typical
            if decrement <= tol * tol * max(point.inside, 1.0) + floor / sigma**2:
                if decrement >= 0 and step.theta.dot(step.theta) < sigma**2:
                    self.theta, self.sigma = point.theta + step.theta, step.sigma
                return True
            is_fresh = not self.uses_bfgs or decrement > before / _BFGS_PROGRESS
            is_fresh = is_fresh or point.inside < _BFGS_INSIDE * data.weight
            found = self._line_search(objective, point, step, is_fresh)
            if found is None and point.hessian is not None:
                return decrement <= _STALLED * noise / sigma**2
            if found is None:
                found = evaluate(data, objective, point.theta, sigma, self._damping)
            if found.hessian is None:
                self.hessian = bfgs_update(hessian, objective, point, found)
            point, before = found, decrement
            self.theta, self.sigma = point.theta, point.sigma
        return False

    def step(self, objective: Objective, point: Point, hessian: Hessian) -> Step:
        """The step in θ and σ, with θ eliminated first."""
        sigma, targets = point.sigma, np.array((point.gradient, hessian.cross))
        solved, diagonal = solve_hessian(self.data, hessian.gram, objective.penalty, sigma, targets)
        (decrement, _), (coupling, explained) = solved.dot(targets.T).tolist()
        self._retreat = solved[1]

        # With θ at its best, the cost near here is curvature·σ²/2s + (curvature/2 + slope)·s.
        slope, curvature = point.scale_gradient - coupling, max(hessian.corner - explained, 0.0)
        ratio = (
            math.sqrt(curvature / (curvature + 2 * slope)) if curvature > -2 * slope else math.inf
        )
        # Far from the best θ, a small σ would leave few rows inside, and only short steps.
        radius = self._radius if decrement < max(point.inside, 1.0) else _CAUTIOUS_RADIUS
        target = sigma * min(max(ratio, 1 / radius), self._radius) if slope else sigma
        least = self.data.coordinates.least_scale(point.theta)
        target = min(max(target, objective.lowest, min(least, sigma)), objective.highest)

        change = np.array((-sigma, sigma - target)).dot(solved)
        return Step(change, target, slope * (target - sigma) - sigma * decrement, diagonal, least)

    def _line_search(
        self, objective: Objective, start: Point, step: Step, is_fresh: bool
    ) -> Point | None:
        """The whole step if it serves, or a point near the least on the way, or None."""

        def visit(length: float, damping: float | None) -> tuple[Point, Probe]:
            sigma = (1 - length) * start.sigma + length * step.sigma
            theta = start.theta + (step.theta if length == 1 else length * step.theta)
            point = evaluate(self.data, objective, theta, sigma, damping)
            slope = float(point.gradient.dot(step.theta))
            slope += point.scale_gradient * (step.sigma - start.sigma)
            return point, Probe(length, point.cost, slope)

        # Each row's cost is rounded as its residual is, times ψ, and then so is their sum.
        rounding = (
            ROUNDING_SHARE
            * step.least_scale
            * min(objective.loss.threshold, 2.0)
            * self.data.weight
        )
        rounding += _SUM_ROUNDING * abs(start.cost)
        lighter = max(self._damping / _DAMPING_FALL, _LEAST_DAMPING)
        origin = Probe(0.0, start.cost, step.slope)
        point, whole = visit(1.0, lighter if is_fresh else None)
        if is_acceptable(origin, whole, rounding):
            moved = max(step.sigma / start.sigma, start.sigma / step.sigma)
            has_reached = moved > _AT_RADIUS * self._radius
            self._radius = min(_RADIUS * self._radius, _WIDEST_RADIUS) if has_reached else _RADIUS
            self._damping = lighter
            return point

        length = zoom(lambda length: visit(length, None)[1], origin, whole, rounding)
        heavier = max(self._damping, _RESTART_DAMPING) / max(length, 1 / _DAMPING_RISE)
        self._radius, self._damping = _RADIUS, min(heavier, 1.0)
        point = visit(length, self._damping)[0]
        is_stuck = point.sigma == start.sigma and np.array_equal(point.theta, start.theta)
        return None if is_stuck else point


def bfgs_update(hessian: Hessian, objective: Objective, start: Point, end: Point) -> Hessian:
    """The nearest Hessian that explains the change in the gradient."""
    move, scale_move = end.theta - start.theta, end.sigma - start.sigma
    change, sigma = end.gradient - start.gradient, (start.sigma + end.sigma) / 2
    if objective.penalty is not None:
        change = change - penalise(objective.penalty, move)
    step = np.append(move, scale_move)
    seen = sigma * np.append(change, end.scale_gradient - start.scale_gradient)
    expected = np.append(
        hessian.gram @ move + hessian.cross * scale_move,
        hessian.cross @ move + hessian.corner * scale_move,
    )
    if not seen @ step > _BFGS_CURVATURE * (expected @ step) > 0:
        return hessian
    update = np.outer(seen, seen / (seen @ step)) - np.outer(expected, expected / (expected @ step))
    gram, cross = hessian.gram + update[:-1, :-1], hessian.cross + update[-1, :-1]
    return Hessian(gram, cross, hessian.corner + float(update[-1, -1]))
