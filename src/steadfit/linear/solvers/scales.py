"""The rules for the scale of a convex loss: minimised along with θ, or equal to the MAD."""

import math

from steadfit.linear.solvers.newton import Newton, bfgs_update
from steadfit.linear.solvers.objective import ROUNDING_SHARE, Objective, evaluate

_PATIENCE = 60  # Steps. A fit that is going well takes about ten.
_CONTINUATION = (1e-3, 1e-5, 1e-7, 1e-9, 1e-11)  # Floors for σ, down to near rounding.
_CONTRACTION = 1.2  # A fixed-point iteration is trusted while each step is so many times shorter.
_SAFETY = 10  # A gap in σ and an error in θ are of one size only to within this factor.
_TALL = 1000  # Rows for each term, from which it pays to solve only roughly for an early σ,
_ROUGH = 1e-3  # to this tolerance at first,
_FORCING = 1e-2  # and then to this share of the gap that is left.
# The factor by which a secant step may change σ. It starts small, and grows while steps reach it.
_RADIUS, _WIDEST_RADIUS = 1.5, 1e3


def is_exact(newton: Newton) -> bool:
    """Whether σ has fallen to the rounding of the residuals."""
    return newton.sigma <= 2 * newton.data.coordinates.least_scale(newton.theta)


def minimise_jointly(newton: Newton, objective: Objective, tol: float) -> bool:
    """Minimise over θ and σ together, and say whether that converged."""
    if newton.minimise(objective, tol, _PATIENCE):
        return True
    # σ has outrun θ, to where steps along a flat direction are lost in rounding. Let θ catch up.
    for floor in _CONTINUATION:
        if objective.lowest < floor < objective.highest and newton.iterations < newton.max_iter:
            newton.sigma = max(newton.sigma, floor)
            newton.minimise(objective._replace(lowest=floor), tol, _PATIENCE)
    return newton.minimise(objective, tol)


def match_mad(newton: Newton, objective: Objective, tol: float) -> bool:
    """Find the σ that is the normalised median absolute residual of its own fit."""
    return _fixed_point(newton, objective, tol) or _secant(newton, objective, tol)


def _fixed_point(newton: Newton, objective: Objective, tol: float) -> bool:
    """Take one quasi-Newton step for each new MAD, while the steps keep shrinking.

    That is one pass a step, but has no line search, so it needs a start and a Hessian that are
    near. It says whether it arrived.
    """
    if not newton.uses_bfgs or newton.hessian is None:
        return False
    data, before = newton.data, 1.0
    point = evaluate(data, objective, newton.theta, newton.sigma, None)
    while newton.iterations < newton.max_iter and (sigma := data.deviation(point.theta)):
        step = newton.step(objective.at_scale(sigma), point, newton.hessian)
        moved = abs(step.theta @ newton.hessian.gram @ step.theta) / max(point.inside, 1.0)
        length = max(math.sqrt(moved), abs(sigma - point.sigma)) / point.sigma
        if not length < before / _CONTRACTION:
            break
        newton.theta, newton.sigma, before = point.theta + step.theta, sigma, length
        newton.iterations += 1
        if length <= tol:
            return True
        found = evaluate(data, objective, newton.theta, sigma, None)
        newton.hessian, point = bfgs_update(newton.hessian, objective, point, found), found
    return False


def _secant(newton: Newton, objective: Objective, tol: float) -> bool:
    """Find a root of MAD(σ) − σ by the secant method, safeguarded by bisection.

    A small sample can have several. Steps start short, so as to stop at the one that plain
    iteration from least squares would reach, which a bracketing method such as Brent's would not.
    """
    data, low, high, radius = newton.data, 0.0, math.inf, _RADIUS
    last: tuple[float, float] | None = None
    accuracy = max(tol, _ROUGH) if data.count > _TALL * data.coordinates.terms else tol
    while True:
        sigma = newton.sigma
        if not newton.minimise(objective.at_scale(sigma), accuracy):
            return False
        gap = data.deviation(newton.theta) - sigma
        least = data.coordinates.least_scale(newton.theta)
        if gap <= 0 and is_exact(newton):
            return True
        if (
            accuracy == tol
            and min(abs(gap), high - low) <= tol * sigma / _SAFETY + ROUNDING_SHARE * least
        ):
            return True
        if accuracy == tol or abs(gap) > _SAFETY * accuracy * sigma:  # Its sign can be believed.
            low, high = (sigma, high) if gap > 0 else (low, sigma)
        target = sigma + gap
        if last is not None and sigma != last[0]:
            slope = (gap - last[1]) / (sigma - last[0])
            secant = sigma - gap / slope if slope < 0 else math.copysign(math.inf, gap)
            target = min(max(secant, min(target, sigma / radius)), max(target, sigma * radius))
            radius = _RADIUS if target == secant else min(radius**1.5, _WIDEST_RADIUS)
        is_slow = last is not None and abs(gap) > abs(last[1]) / 2 and low > 0
        if high < math.inf and (is_slow or not low < target < high):
            target = math.sqrt(low * high) if low else high / _WIDEST_RADIUS
        last, accuracy = (sigma, gap), max(tol, min(accuracy / 2, _FORCING * abs(gap) / sigma))
        newton.rescale(max(target, sigma / _WIDEST_RADIUS, least))
