"""A Huber fit from start to end: the frame, a start from a sample, and each rule for the scale."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.linear.data.rank import condition, is_well_conditioned
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.solvers.newton import Newton
from steadfit.linear.solvers.objective import Objective, evaluate, solve

_FIRST_CUTOFF = 4.0  # In y's spreads. The start is least squares with larger values drawn in.
_PATIENCE = 60
_FLOORS = (1e-3, 1e-5, 1e-7, 1e-9, 1e-11)


class Settings(NamedTuple):
    """`HuberRegressor`'s parameters, checked."""

    epsilon: float
    scale: str
    delta: float | None
    alpha: float
    max_iter: int
    tol: float


class Solution(NamedTuple):
    """A fit, in the coordinates of `data.frame`."""

    data: Data
    rank: int
    theta: Floats
    sigma: float  #: Zero for an exact fit.
    objective: Objective
    iterations: int
    converged: bool


def fit_huber(data: Data, settings: Settings) -> Solution:
    """Minimise the objective that `settings` name."""
    sample = data.sample()
    theta, gram = _start(sample if _is_ample(sample, data) else data, settings)
    is_trusted = not data.is_wide and is_well_conditioned(gram)
    if data.is_wide:
        rank = sample.structural_rank()
    elif is_trusted:
        rank = data.frame.terms
    else:
        data, rank = condition(data, settings.alpha)
        if data.frame is not sample.frame:
            sample = data.sample()
            theta, gram = _start(sample if _is_ample(sample, data) else data, settings)
            is_trusted = is_well_conditioned(gram)

    objective = _objective(data, rank, settings)
    sigma, hessian = max(sample.rough_deviation(theta), 1e-4), None
    if _is_ample(sample, data):
        rough = Newton(sample, theta, _first_scale(sigma, objective), 30)
        _minimise(rough, objective, settings._replace(tol=1e-2))
        # The sample may have an exact fit where the whole has none.
        theta, sigma = rough.theta, max(rough.sigma, sample.rough_deviation(rough.theta) / 10, 1e-8)
        if is_trusted and not data.is_remote and sigma == rough.sigma:
            hessian = rough.hessian

    sigma = _first_scale(sigma, objective)
    newton = Newton(data, theta, sigma, settings.max_iter, hessian, is_near=_is_ample(sample, data))
    converged = _minimise(newton, objective, settings)
    if converged and not objective.lowest and _is_exact(newton):
        newton.rescale(0.0)
    return Solution(data, rank, newton.theta, newton.sigma, objective, newton.iterations, converged)


def rough_fit(rows: Rows) -> Floats:
    """A θ a few steps towards a fit with a narrow threshold: a start for other estimators."""
    settings = Settings(1.345, "sklearn", None, 0.0, max_iter=8, tol=0.1)
    theta = _start(rows, settings)[0]
    newton = Newton(rows, theta, max(rows.rough_deviation(theta), 1e-4), settings.max_iter)
    newton.minimise(_objective(rows, rows.frame.terms, settings), settings.tol)
    return newton.theta


def _is_ample(sample: Rows, data: Data) -> bool:
    return sample is not data and sample.count >= 20 * data.frame.terms


def _start(data: Data, settings: Settings) -> tuple[Floats, Floats]:
    """One step of reweighted least squares from θ = 0, and its Gram matrix."""
    objective = Objective(_FIRST_CUTOFF, 0.0, _penalty(data, settings, 1.0))
    point = evaluate(data, objective, np.zeros(data.frame.terms), 1.0, 1.0)
    assert point.hessian is not None
    gram = point.hessian.gram
    return -solve(data, gram, objective.penalty, 1.0, point.gradient[None])[0][0], gram


def _penalty(data: Data, settings: Settings, sigma: float) -> Floats | None:
    if not settings.alpha:
        return None
    # H_δ(r) is σ times σ·H_ε(r/σ) when εσ = δ, so the ridge is divided by σ to match.
    divisor = 1.0 if settings.delta is None else sigma * data.frame.unit
    return data.frame.penalty(settings.alpha / divisor)


def _objective(data: Data, rank: int, settings: Settings) -> Objective:
    if settings.delta is not None:
        delta = min(max(settings.delta / data.frame.unit, 1e-100), 1e100)
        sigma = min(delta, 1.0)
        # This c makes the cost rise with σ, so σ falls to its bound, leading θ there gently.
        c = data.weight * (delta <= 1)
        highest = math.inf if delta <= 1 else sigma
        return Objective(delta / sigma, c, _penalty(data, settings, sigma), sigma, highest)
    epsilon, c = min(settings.epsilon, 1e100), data.weight
    if settings.scale == "joint":
        # With no rows to spare, c = 0 would let σ and the ridge's share grow without end.
        c = (c - rank if c - rank > 1e-9 * c else 1.0) * _clipped_variance(epsilon)
    return Objective(epsilon, c, _penalty(data, settings, 1.0))


def _clipped_variance(epsilon: float) -> float:
    """E[min(Z², ε²)] for a standard normal Z."""
    edge = epsilon * math.sqrt(2 / math.pi)
    inside = math.erf(epsilon / math.sqrt(2)) - edge * math.exp(-(epsilon**2) / 2)
    if epsilon < 1e-3:  # The difference has cancelled: use its series.
        inside = edge * epsilon**2 / 3
    return inside + epsilon**2 * math.erfc(epsilon / math.sqrt(2))


def _first_scale(sigma: float, objective: Objective) -> float:
    if sigma < 4 * objective.lowest:
        return objective.lowest
    return min(sigma, objective.highest)


def _is_exact(newton: Newton) -> bool:
    return newton.sigma <= 2 * newton.data.frame.least_scale(newton.theta)


def _minimise(newton: Newton, objective: Objective, settings: Settings) -> bool:
    if settings.scale == "mad" and settings.delta is None:
        tol = settings.tol
        return newton.chase(objective, tol) or _match_deviation(newton, objective, tol)
    if newton.minimise(objective, settings.tol, _PATIENCE):
        return True
    # σ has outrun θ, to where steps along a flat direction are lost in rounding. Let θ catch up.
    for floor in _FLOORS:
        if objective.lowest < floor < objective.highest and newton.iterations < newton.max_iter:
            newton.sigma = max(newton.sigma, floor)
            newton.minimise(objective._replace(lowest=floor), settings.tol, _PATIENCE)
    return newton.minimise(objective, settings.tol)


def _match_deviation(newton: Newton, objective: Objective, tol: float) -> bool:
    """Find the σ that equals the robust deviation of its own fit, by the secant method.

    A small sample can have several. Steps start short, so as to stop at the one that plain
    iteration from least squares would reach.
    """
    data, low, high, reach = newton.data, 0.0, math.inf, 1.5
    last: tuple[float, float] | None = None
    is_tall = data.count > 1000 * data.frame.terms
    accuracy = max(tol, 1e-3) if is_tall else tol
    while True:
        sigma = newton.sigma
        if not newton.minimise(objective._replace(lowest=sigma, highest=sigma), accuracy):
            return False
        gap, least = data.deviation(newton.theta) - sigma, data.frame.least_scale(newton.theta)
        if gap <= 0 and _is_exact(newton):
            return True
        if accuracy == tol and min(abs(gap), high - low) <= tol * sigma / 10 + least / 64:
            return True
        if accuracy == tol or abs(gap) > 10 * accuracy * sigma:  # Its sign can be believed.
            low, high = (sigma, high) if gap > 0 else (low, sigma)
        target = sigma + gap
        if last is not None and sigma != last[0]:
            slope = (gap - last[1]) / (sigma - last[0])
            secant = sigma - gap / slope if slope < 0 else math.copysign(math.inf, gap)
            target = min(max(secant, min(target, sigma / reach)), max(target, sigma * reach))
            reach = 1.5 if target == secant else min(reach**1.5, 1e3)
        is_slow = last is not None and abs(gap) > abs(last[1]) / 2 and low > 0
        if high < math.inf and (is_slow or not low < target < high):
            target = math.sqrt(low * high) if low else high / 1e3
        last, accuracy = (sigma, gap), max(tol, min(accuracy / 2, 1e-2 * abs(gap) / sigma))
        newton.rescale(max(target, sigma / 1e3, least))
