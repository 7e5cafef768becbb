"""A Huber fit from start to end: the rank, a start from a sample, and the rule for the scale."""

import math
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.linear.data.rank import condition, is_well_conditioned
from steadfit.linear.data.rows import Data, Rows, spare_weight
from steadfit.linear.solvers.newton import Newton
from steadfit.linear.solvers.objective import Objective, evaluate, solve_hessian
from steadfit.linear.solvers.scales import is_exact, match_mad, minimise_jointly
from steadfit.linear.solvers.solution import Solution
from steadfit.losses import huber

# In y's spreads. The start is least squares with larger values drawn in.
_FIRST_LOSS = huber(4.0)
# σ starts no lower, since Newton's steps are short while it holds few rows inside the threshold.
_LEAST_FIRST_SCALE, _LEAST_SAMPLED_SCALE = 1e-4, 1e-8
_AMPLE = 20  # Rows for each term, from which a sample's fit is near that of the whole.
_SAMPLE_TOL, _SAMPLE_STEPS = 1e-2, 30  # Its own sampling error is larger than this.
_EXTREME = 1e100  # A threshold beyond this, or its inverse, would overflow when squared.
_SERIES_BELOW = 1e-3  # For a smaller ε, a series' first term is truer than the closed form.


class Settings(NamedTuple):
    """`HuberRegressor`'s parameters, checked."""

    epsilon: float
    scale: str
    delta: float | None
    alpha: float
    max_iter: int
    tol: float


_ROUGH = Settings(1.345, "sklearn", None, 0.0, max_iter=8, tol=0.1)
#: For `rough_fit`. With ε below 1 this scale falls at every step, and the fit tends to the median.
NEAR_MEDIAN = Settings(0.5, "sklearn", None, 0.0, max_iter=14, tol=0.1)


def fit_huber(data: Data, settings: Settings) -> Solution:
    """Minimise the objective that `settings` name."""
    sample = data.sample()
    theta, gram = _start(sample if _is_ample(sample, data) else data, settings)
    is_trusted = not data.is_wide and is_well_conditioned(gram)
    if data.is_wide:
        rank = sample.structural_rank()
    elif is_trusted:
        rank = data.coordinates.terms
    else:
        data, rank = condition(data, settings.alpha)
        if data.coordinates is not sample.coordinates:
            sample = data.sample()
            theta, gram = _start(sample if _is_ample(sample, data) else data, settings)
            is_trusted = is_well_conditioned(gram)

    objective, is_near = _objective(data, rank, settings), _is_ample(sample, data)
    sigma, hessian = max(sample.rough_deviation(theta), _LEAST_FIRST_SCALE), None
    if is_near:
        rough = Newton(sample, theta, _first_scale(sigma, objective), _SAMPLE_STEPS)
        _minimise(rough, objective, settings._replace(tol=_SAMPLE_TOL))
        # The sample may have an exact fit where the whole has none.
        theta = rough.theta
        sigma = max(rough.sigma, sample.rough_deviation(theta) / 10, _LEAST_SAMPLED_SCALE)
        if is_trusted and not data.is_remote and sigma == rough.sigma:
            hessian = rough.hessian

    sigma = _first_scale(sigma, objective)
    newton = Newton(data, theta, sigma, settings.max_iter, hessian, is_near=is_near)
    converged = _minimise(newton, objective, settings)
    if converged and not objective.lowest and is_exact(newton):
        newton.rescale(0.0)
    fit = newton.theta, newton.sigma, objective.loss, objective.penalty
    return Solution(data, rank, *fit, newton.iterations, converged)


def rough_fit(rows: Rows, settings: Settings = _ROUGH) -> Floats:
    """A θ a few steps towards a fit with a narrow threshold: a start for other estimators."""
    theta = _start(rows, settings)[0]
    sigma = max(rows.rough_deviation(theta), _LEAST_FIRST_SCALE)
    newton = Newton(rows, theta, sigma, settings.max_iter)
    newton.minimise(_objective(rows, rows.coordinates.terms, settings), settings.tol)
    return newton.theta


def _is_ample(sample: Rows, data: Data) -> bool:
    return sample is not data and sample.count >= _AMPLE * data.coordinates.terms


def _start(data: Data, settings: Settings) -> tuple[Floats, Floats]:
    """One step of reweighted least squares from θ = 0, and its Gram matrix."""
    objective = Objective(_FIRST_LOSS, 0.0, _penalty(data, settings, 1.0))
    point = evaluate(data, objective, np.zeros(data.coordinates.terms), 1.0, 1.0)
    assert point.hessian is not None
    gram = point.hessian.gram
    return -solve_hessian(data, gram, objective.penalty, 1.0, point.gradient[None])[0][0], gram


def _penalty(data: Data, settings: Settings, sigma: float) -> Floats | None:
    if not settings.alpha:
        return None
    # H_δ(r) is σ times σ·H_ε(r/σ) when εσ = δ, so the ridge is divided by σ to match.
    divisor = 1.0 if settings.delta is None else sigma * data.coordinates.noise_unit
    return data.coordinates.penalty(settings.alpha / divisor)


def _objective(data: Data, rank: int, settings: Settings) -> Objective:
    if settings.delta is not None:
        delta = min(max(settings.delta / data.coordinates.noise_unit, 1 / _EXTREME), _EXTREME)
        sigma = min(delta, 1.0)
        # This c makes the cost rise with σ, so σ falls to its bound, leading θ there gently.
        c = data.weight * (delta <= 1)
        highest = math.inf if delta <= 1 else sigma
        return Objective(huber(delta / sigma), c, _penalty(data, settings, sigma), sigma, highest)
    epsilon, c = min(settings.epsilon, _EXTREME), data.weight
    if settings.scale == "joint":
        # With no rows to spare, c = 0 would let σ and the ridge's share grow without end.
        c = (spare_weight(data, rank) or 1.0) * _clipped_variance(epsilon)
    return Objective(huber(epsilon), c, _penalty(data, settings, 1.0))


def _clipped_variance(epsilon: float) -> float:
    """E[min(Z², ε²)] for a standard normal Z."""
    edge = epsilon * math.sqrt(2 / math.pi)
    inside = math.erf(epsilon / math.sqrt(2)) - edge * math.exp(-(epsilon**2) / 2)
    if epsilon < _SERIES_BELOW:  # The difference has cancelled.
        inside = edge * epsilon**2 / 3
    return inside + epsilon**2 * math.erfc(epsilon / math.sqrt(2))


def _first_scale(sigma: float, objective: Objective) -> float:
    if sigma < 4 * objective.lowest:  # So near its bound, σ may as well start there.
        return objective.lowest
    return min(sigma, objective.highest)


def _minimise(newton: Newton, objective: Objective, settings: Settings) -> bool:
    is_mad = settings.scale == "mad" and settings.delta is None
    return (match_mad if is_mad else minimise_jointly)(newton, objective, settings.tol)
