"""The Huber and bisquare losses: value, derivative and weight.

The compiled formulas take one float or SIMD lanes alike.
"""

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.inputs import Floats, as_floats, frozen, positive, require_finite
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import Lanes


@inner
def huber_slope(residual: Lanes, delta: float) -> Lanes:
    """H′(a): the residual, clipped to ±δ."""
    return min(max(residual, -delta), delta)


@inner
def huber_value(residual: Lanes, delta: float) -> Lanes:
    """H(a) = H′(a)·(a − H′(a)/2), which covers both pieces without a branch."""
    slope = huber_slope(residual, delta)
    return slope * (residual - 0.5 * slope)


@inner
def bisquare_weight(u: Lanes) -> Lanes:
    """(1 − u²)² inside |u| < 1 and zero beyond, for a residual u in units of the cut-off."""
    inside = max(1.0 - u * u, 0.0)
    return inside * inside


@inner
def bisquare_value(u: Lanes) -> Lanes:
    """χ(u) = 1 − (1 − u²)³, and 1 beyond the cut-off. Expanded, it keeps a small u's digits."""
    square = min(u * u, 1.0)
    return square * (3.0 + square * (square - 3.0))


@inner
def bisquare_slope(u: Lanes) -> Lanes:
    """ψ(u) = u(1 − u²)², which is χ′(u)/6."""
    return u * bisquare_weight(u)


@inner
def bisquare_curvature(u: Lanes) -> Lanes:
    """ψ′(u) = (1 − u²)(1 − 5u²) inside the cut-off, and zero beyond."""
    square = min(u * u, 1.0)
    return (1.0 - square) * (1.0 - 5.0 * square)


def huber_loss(residual: ArrayLike, delta: float) -> Floats:
    """The Huber loss H(a): a²/2 for |a| ≤ δ, and δ(|a| − δ/2) beyond.

    Parameters
    ----------
    residual : number or array of any shape
    delta : float
        Where the loss turns from quadratic to linear, in the residual's units.

    Returns
    -------
    The loss of each residual, in the same shape.
    """
    return _elementwise(residual, delta, derivative=False)


def huber_derivative(residual: ArrayLike, delta: float) -> Floats:
    """H′(a), the derivative of `huber_loss`: a for |a| ≤ δ, and δ·sign(a) beyond."""
    return _elementwise(residual, delta, derivative=True)


def _elementwise(residual: ArrayLike, delta: float, derivative: bool) -> Floats:
    residuals = as_floats(residual, "residual")
    result = np.empty(residuals.shape)
    if not _fill(frozen(residuals.ravel()), positive(delta, "delta"), derivative, result.ravel()):
        require_finite(residuals, "residual")
    return result[()]


@compiled
def _fill(residuals: Floats, delta: float, derivative: bool, result: Floats) -> bool:
    """Returns whether every residual is finite."""
    finite = True
    for i in range(len(residuals)):
        residual = residuals[i]
        result[i] = huber_slope(residual, delta) if derivative else huber_value(residual, delta)
        finite &= abs(residual) < np.inf
    return finite
