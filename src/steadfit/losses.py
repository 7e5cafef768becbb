"""Every loss ρ(u), for a residual u in scales: its value, ψ = ρ′, ψ′ and the weight ψ/u.

Python holds a loss as a `Loss`. Compiled code gets its two fields, `*loss`, and calls `rho`,
`psi`, `psi_prime` and `irls_weight`, which take one float or SIMD lanes alike.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.inputs import Floats, as_floats, frozen, positive, require_finite
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, Lanes, load_first, store_first, where

HUBER, BISQUARE = range(2)
#: The bisquare's cut-off, in scales, for 95% efficiency, as `lmrob` rounds it.
BISQUARE_95 = 4.685061
_VALUE, _PSI, _PSI_PRIME, _WEIGHT = range(4)


class Loss(NamedTuple):
    """A loss whose curvature at zero is 1. Its methods take an array of u, of any shape."""

    code: int  #: The family of formulas: `HUBER` or `BISQUARE`.
    threshold: float  #: Beyond this |u|, ψ′ is zero.

    def value(self, u: ArrayLike) -> Floats:
        """ρ(u)."""
        return self._apply(_VALUE, u)

    def psi(self, u: ArrayLike) -> Floats:
        """ψ(u) = ρ′(u)."""
        return self._apply(_PSI, u)

    def psi_prime(self, u: ArrayLike) -> Floats:
        """ψ′(u)."""
        return self._apply(_PSI_PRIME, u)

    def weight(self, u: ArrayLike) -> Floats:
        """ψ(u)/u: a row's weight in iteratively reweighted least squares."""
        return self._apply(_WEIGHT, u)

    def _apply(self, formula: int, u: ArrayLike) -> Floats:
        values = np.asarray(u, dtype=np.float64)
        result = np.empty(values.shape)
        _pointwise(formula, frozen(values.ravel()), *self, result.ravel())
        return result


#: u²/2, the loss of least squares.
SQUARED = Loss(HUBER, math.inf)


def huber(threshold: float) -> Loss:
    """u²/2 up to `threshold`, and a straight line beyond."""
    return Loss(HUBER, float(threshold))


def bisquare(cutoff: float) -> Loss:
    """Tukey's loss, c²/6·(1 − (1 − u²/c²)³) up to the `cutoff` c, and level beyond."""
    return Loss(BISQUARE, float(cutoff))


@inner
def rho(u: Lanes, code: int, threshold: float) -> Lanes:
    """ρ(u)."""
    if code == BISQUARE:
        return bisquare_value(u * (1.0 / threshold)) * (threshold * threshold / 6.0)
    return huber_value(u, threshold)


@inner
def psi(u: Lanes, code: int, threshold: float) -> Lanes:
    """ψ(u)."""
    clipped = huber_slope(u, threshold)
    return clipped * bisquare_weight(u * (1.0 / threshold)) if code == BISQUARE else clipped


@inner
def psi_prime(u: Lanes, code: int, threshold: float) -> Lanes:
    """ψ′(u)."""
    if code == BISQUARE:
        return bisquare_curvature(u * (1.0 / threshold))
    return where(abs(u) < threshold, 1.0, 0.0)


@inner
def irls_weight(u: Lanes, code: int, threshold: float) -> Lanes:
    """ψ(u)/u."""
    if code == BISQUARE:
        return bisquare_weight(u * (1.0 / threshold))
    return where(abs(u) < threshold, 1.0, threshold / abs(u))


@inner
def scale_score(u: Lanes, code: int, threshold: float) -> Lanes:
    """uψ − ρ, which is −∂/∂σ of σρ(r/σ). The line beyond the threshold cancels without rounding."""
    clipped = huber_slope(u, threshold)
    return clipped * psi(u, code, threshold) - rho(clipped, code, threshold)


@compiled
def _pointwise(formula: int, values: Floats, code: int, threshold: float, result: Floats) -> None:
    for i in range(0, len(values), WIDTH):
        u = load_first(values, i, len(values) - i)
        if formula == _VALUE:
            u = rho(u, code, threshold)
        elif formula == _PSI:
            u = psi(u, code, threshold)
        elif formula == _PSI_PRIME:
            u = psi_prime(u, code, threshold)
        else:
            u = irls_weight(u, code, threshold)
        store_first(result, i, u, len(values) - i)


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
