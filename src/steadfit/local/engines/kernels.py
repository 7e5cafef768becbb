"""The weight functions, on SIMD lanes. Every engine takes its weights from here."""

import math

from steadfit._base.jit import inner
from steadfit._base.lanes import Lanes, as_exponent, spread, sqrt, where

KERNELS = ("tricube", "epanechnikov", "uniform", "gaussian", "bisquare")
TRICUBE, EPANECHNIKOV, UNIFORM, GAUSSIAN, BISQUARE = range(5)

#: A compact kernel is `compact_base` raised to this power, and −1 marks one that is not.
POWERS = (3, 1, 0, -1, 2)

#: Distances that agree to this many parts are tied, so that rounding in x cannot break a tie.
TIE = 1e-12

# A Gaussian weight below exp(−70) = 4e-31 of the largest changes no digit of a determined fit.
# It counts as zero, which keeps slow subnormal numbers out and lets far rows be skipped.
VANISHES = 70.0
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it leaves a rounded, biased exponent in the lowest bits.
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ARC_SERIES = tuple(2 / (k * k * math.comb(2 * k, k)) for k in range(10, 0, -1))


@inner
def exp(x: Lanes) -> Lanes:
    """exp(x) = 2ᵏ·exp(r) with |r| ≤ ln(2)/2, to 2e-16, for x within ±700."""
    rounded = x * (1 / math.log(2.0)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = spread(_TAYLOR[0])
    for i in range(1, len(_TAYLOR)):
        series = series * r + _TAYLOR[i]
    return series * as_exponent(rounded)


@inner
def compact_weight(kernel: int, u: Lanes) -> Lanes:
    """A compact kernel at u = distance/h."""
    if kernel == TRICUBE:
        base = 1.0 - u * u * u
        return where(u < 1.0 - TIE, base * base * base, 0.0)
    if kernel == UNIFORM:
        return where(u <= 1.0 + TIE, 1.0, 0.0)
    base = 1.0 - u * u
    return where(u < 1.0 - TIE, base * base if kernel == BISQUARE else base, 0.0)


@inner
def compact_base(kernel: int, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The coefficients of 1, t, t² and t³ in the kernel's base, where u = a + bt."""
    if kernel == TRICUBE:
        return 1.0 - a * a * a, -3.0 * a * a * b, -3.0 * a * b * b, -b * b * b
    return 1.0 - a * a, -2.0 * a * b, -b * b, spread(0.0)


@inner
def weight(kernel: int, squared: Lanes, nearest: Lanes, sharpness: Lanes) -> Lanes:
    """Any kernel at a squared distance, where `sharpness` is 1/h².

    Gaussian weights are relative to the nearest row's, whose squared distance is `nearest`.
    """
    if kernel == GAUSSIAN:
        exponent = min((nearest - squared) * (0.5 * sharpness), 0.0)
        return where(exponent > -VANISHES, exp(exponent), 0.0)
    return compact_weight(kernel, sqrt(squared * sharpness))


@inner
def squared_arc(squared: Lanes) -> Lanes:
    """From the squared chord between two unit vectors to the squared angle between them."""
    for _ in range(3):  # Each step halves the angle, so that a short series serves.
        squared = squared / (2.0 + sqrt(max(4.0 - squared, 0.0)))
    series = spread(0.0)
    for coefficient in _ARC_SERIES:
        series = (series + coefficient) * squared
    return 64.0 * series


@inner
def inverse(length: Lanes) -> Lanes:
    """1/length, kept finite so that a radius of zero holds the rows at the query and no others."""
    return min(1.0 / length, 1e300)


@inner
def reach(kernel: int, radius: float, nearest: float) -> float:
    """The squared distance beyond which a row has no weight."""
    if kernel == GAUSSIAN:
        return (nearest + 2 * VANISHES * radius * radius) * (1 + 4 * TIE)
    return radius * radius * (1 + 4 * TIE)
