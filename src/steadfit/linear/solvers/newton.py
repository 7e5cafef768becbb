"""Newton's method for the Huber objective, which sees the data only as sums over rows.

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
from steadfit.linear.solvers.objective import Hessian, Objective, Point, evaluate, penalise, solve

_LEAST_DAMPING = 1e-10
_REACH = 10.0  # The factor by which a step may change σ, until such steps have proved safe.
_PROBES = 60


class _Step(NamedTuple):
    theta: Floats
    sigma: float  #: Where σ ends, which a change added to σ would not give exactly.
    slope: float  #: The cost's derivative along the step.
    noise: float  #: The size of −slope/σ that rounding alone would give.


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
        self.tangent = np.zeros_like(theta)  #: dθ/dσ along the best θ.
        self._may_update = hessian is not None
        self._damping, self._reach = 1e-3 if is_near else 1.0, _REACH

    def rescale(self, sigma: float) -> None:
        """Move to another σ, and to the θ that is expected to be best there."""
        self.theta, self.sigma = self.theta + (sigma - self.sigma) * self.tangent, sigma

    def minimise(self, objective: Objective, tol: float, patience: float = math.inf) -> bool:
        """Step until the residuals move by under `tol` × σ, in root mean square, or say not."""
        data, is_fresh, before = self.data, not self._may_update, math.inf
        point = evaluate(
            data, objective, self.theta, self.sigma, self._damping if is_fresh else None
        )
        last = min(self.max_iter, self.iterations + patience)
        while self.iterations < last:
            self.iterations += 1
            hessian = self.hessian = point.hessian or self.hessian
            assert hessian is not None
            step = self._step(objective, point, hessian)
            remaining = -step.slope / point.sigma  # About Σw(Δr/σ)² over the rows inside.
            if remaining <= tol * tol * max(point.inside, 1.0) + step.noise:
                if remaining >= 0 and step.theta @ step.theta < point.sigma**2:
                    self.theta, self.sigma = point.theta + step.theta, step.sigma
                return True
            is_fresh = not self._may_update or remaining > before / 10
            is_fresh = is_fresh or point.inside < data.weight / 20
            found = self._search(objective, point, step, is_fresh)
            if found is None and point.hessian is not None:
                return remaining <= 1e6 * step.noise
            if found is None:
                found = evaluate(data, objective, point.theta, point.sigma, self._damping)
            if found.hessian is None:
                self.hessian = _updated(hessian, objective, point, found)
            point, before = found, remaining
            self.theta, self.sigma = point.theta, point.sigma
        return False

    def chase(self, objective: Objective, tol: float) -> bool:
        """Move θ and σ together, σ to the residuals' deviation, while the steps keep shrinking.

        That takes one pass a step, but has no line search, so it needs a start and a Hessian that
        are near. It says whether it arrived.
        """
        if not self._may_update or self.hessian is None:
            return False
        point, before = evaluate(self.data, objective, self.theta, self.sigma, None), 1.0
        while self.iterations < self.max_iter and (sigma := self.data.deviation(point.theta)):
            step = self._step(objective._replace(lowest=sigma, highest=sigma), point, self.hessian)
            moved = abs(step.theta @ self.hessian.gram @ step.theta) / max(point.inside, 1.0)
            length = max(math.sqrt(moved), abs(sigma - point.sigma)) / point.sigma
            if not length < before / 1.2:
                break
            self.theta, self.sigma, before = point.theta + step.theta, sigma, length
            self.iterations += 1
            if length <= tol:
                return True
            found = evaluate(self.data, objective, self.theta, self.sigma, None)
            self.hessian, point = _updated(self.hessian, objective, point, found), found
        return False

    def _step(self, objective: Objective, point: Point, hessian: Hessian) -> _Step:
        theta, sigma, gradient = point.theta, point.sigma, point.gradient
        targets = np.array([gradient, hessian.cross])
        solved, diagonal = solve(self.data, hessian.gram, objective.penalty, sigma, targets)
        (offset, _), (coupling, explained) = (solved.dot(targets.T)).tolist()
        self.tangent = -solved[1]

        # With θ at its best, the cost near here is curvature·σ²/2s + (curvature/2 + slope)·s.
        slope, curvature = point.scale_gradient - coupling, max(hessian.corner - explained, 0.0)
        ratio = (
            math.sqrt(curvature / (curvature + 2 * slope)) if curvature > -2 * slope else math.inf
        )
        # Far from the best θ, a small σ would leave few rows inside, and only short steps.
        reach = self._reach if offset < max(point.inside, 1.0) else 2.0
        target = sigma * min(max(ratio, 1 / reach), self._reach) if slope else sigma
        lowest = max(objective.lowest, min(self.data.frame.least_scale(theta), sigma))
        target = min(max(target, lowest), objective.highest)

        change = np.dot((-sigma, sigma - target), solved)
        noise = (4 * EPSILON / sigma) ** 2 * (float(theta.dot(theta * diagonal)) + point.inside)
        return _Step(change, target, slope * (target - sigma) - sigma * offset, noise)

    def _search(
        self, objective: Objective, start: Point, step: _Step, is_fresh: bool
    ) -> Point | None:
        """The whole step if it serves, or a point near the least on the way, or None."""

        def probe(length: float, damping: float | None) -> tuple[Point, float]:
            sigma = (1 - length) * start.sigma + length * step.sigma
            theta = start.theta + (step.theta if length == 1 else length * step.theta)
            point = evaluate(self.data, objective, theta, sigma, damping)
            slope = float(point.gradient.dot(step.theta))
            return point, slope + point.scale_gradient * (step.sigma - start.sigma)

        def serves(point: Point, slope: float, length: float) -> bool:
            # The cost is convex, so a negative slope proves a fall that rounding may hide.
            has_fallen = point.cost <= start.cost + 1e-4 * length * step.slope + rounding
            return slope <= 0 or (has_fallen and slope <= -step.slope / 2)

        size = self.data.frame.least_scale(start.theta) / 64 * min(objective.epsilon, 2.0)
        rounding = size * self.data.weight + 16 * EPSILON * abs(start.cost)
        lighter = max(self._damping / 30, _LEAST_DAMPING)
        point, slope = probe(1.0, lighter if is_fresh else None)
        if serves(point, slope, 1.0):
            moved = max(step.sigma / start.sigma, start.sigma / step.sigma)
            self._reach = min(10 * self._reach, 1e4) if moved > 0.99 * self._reach else _REACH
            self._damping = lighter
            return point

        low, high = (0.0, start.cost, step.slope), (1.0, point.cost, slope)
        for attempt in range(_PROBES):
            length = _between(low, high, rounding, attempt)
            point, slope = probe(length, None)
            if slope >= step.slope / 4 and serves(point, slope, length):
                break
            if slope < 0:
                low = length, point.cost, slope
            else:
                high = length, point.cost, slope
        else:
            length = low[0]
        self._reach, self._damping = _REACH, min(max(self._damping, 1e-4) / max(length, 0.01), 1.0)
        point = probe(length, self._damping)[0]
        is_stuck = point.sigma == start.sigma and np.array_equal(point.theta, start.theta)
        return None if is_stuck else point


def _between(
    low: tuple[float, float, float], high: tuple[float, float, float], rounding: float, attempt: int
) -> float:
    """Where to look for the least of a convex function, given two (place, value, slope).

    The slope is taken to rise along a ramp, centred where the tangents meet. That is exact for a
    parabola. Every other attempt tries the centre itself, which is exact for a kink.
    """
    (left, left_cost, left_slope), (right, right_cost, right_slope) = low, high
    width, rise = right - left, right_slope - left_slope
    centre = 0.5
    if rise * width > 100 * rounding:
        centre = (right_slope * width - (right_cost - left_cost)) / (rise * width)
    centre = min(max(centre, 1e-3), 1 - 1e-3)
    if attempt % 2 == 0:
        centre += min(centre, 1 - centre) * (-2 * left_slope / rise - 1)
    return left + width * centre


def _updated(hessian: Hessian, objective: Objective, start: Point, end: Point) -> Hessian:
    """The BFGS update: the nearest Hessian that explains the change in the gradient."""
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
    if not seen @ step > 1e-6 * (expected @ step) > 0:
        return hessian
    update = np.outer(seen, seen / (seen @ step)) - np.outer(expected, expected / (expected @ step))
    gram, cross = hessian.gram + update[:-1, :-1], hessian.cross + update[-1, :-1]
    return Hessian(gram, cross, hessian.corner + float(update[-1, -1]))
