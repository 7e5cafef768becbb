"""The compiled part of fast-S (Salibian-Barrera and Yohai 2006): many cheap fits to a few rows.

The design is held with one column to a line, padded with zeros as `blocks` expects. A scale s
appears as the bisquare's cut-off, c·s.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load, load_first, spread, store, total, where
from steadfit.linear.data.blocks import add_gram, add_products, combine_lines, weights_at
from steadfit.losses import bisquare_slope, bisquare_value, bisquare_weight


@compiled
def bisquare_sums(residuals: Floats, weights: Floats, cutoff: float) -> tuple[float, float, float]:
    """Σwχ(u), Σwuψ(u) and the weight beyond the cut-off, for u = r/cutoff."""
    values = slopes = beyond = spread(0.0)
    inverse = 1.0 / cutoff
    for i in range(0, len(residuals), WIDTH):
        left = len(residuals) - i
        weight = weights_at(weights, i, left)
        u = min(abs(load_first(residuals, i, left)) * inverse, 1.0)
        values += weight * bisquare_value(u)
        slopes += weight * u * bisquare_slope(u)
        beyond += where(u < 1.0, 0.0, weight)
    return total(values), total(slopes), total(beyond)


@compiled
def m_scale(
    residuals: Floats, weights: Floats, target: float, guess: float, least: float, tol: float
) -> float:
    """The cut-off at which Σwχ(r/cutoff) = `target`, or `least` if that is larger.

    The sum is concave in 1/cutoff², so Newton's method in that variable closes in from one side.
    """
    if bisquare_sums(residuals, weights, least)[2] <= target * (1 + 1e-12):
        return least
    cutoff = guess
    for _ in range(2000):
        value, slope, _beyond = bisquare_sums(residuals, weights, cutoff)
        if np.isnan(value):
            return np.inf
        change = min(max((target - value) / (3.0 * slope + 1e-300), -0.9), 1e4)
        cutoff /= np.sqrt(1.0 + change)
        if abs(change) <= tol:
            break
    return max(cutoff, least)


@inner
def _through_rows(
    lines: Floats, y: Floats, count: int, draws: Integers, theta: Floats, free: Floats
) -> None:
    """Fit `theta` exactly through drawn rows, passing over any that earlier ones determine.

    `free` holds the directions in which θ may still move. When the draws run out, the rows are
    tried in turn, which finds the rare levels of a factor (Koller and Stahel 2017).
    """
    terms = left = len(theta)
    reach = free[terms]
    for j in range(terms):
        theta[j] = 0.0
        for k in range(terms):
            free[j, k] = 1.0 if j == k else 0.0
    for attempt in range(len(draws) + count):
        i = draws[attempt] if attempt < len(draws) else (draws[-1] + attempt) % count
        residual, size, pivot = y[i], 0.0, 0
        for k in range(left):
            reach[k] = 0.0
        for j in range(terms):
            z = lines[j, i]
            residual, size = residual - z * theta[j], max(size, abs(z))
            for k in range(left):
                reach[k] += z * free[j, k]
        for k in range(left):
            if abs(reach[k]) > abs(reach[pivot]):
                pivot = k
        if not abs(reach[pivot]) > 1e-9 * size:
            continue
        inverse, left = 1.0 / reach[pivot], left - 1
        reach[pivot] = reach[left]
        for j in range(terms):
            direction = free[j, pivot] * inverse
            theta[j] += residual * direction
            free[j, pivot] = free[j, left]
            for k in range(left):
                free[j, k] -= reach[k] * direction
        if not left:
            return


@inner
def _add_solution(gram: Floats, pull: Floats, theta: Floats) -> None:
    """Add gram⁻¹·pull to `theta`, leaving alone the terms that the rows do not determine.

    It overwrites the lower triangle of `gram` with L and D⁻¹ of LDLᵀ, and the upper with DLᵀ.
    """
    terms = len(theta)
    for j in range(terms):
        pivot = gram[j, j]
        for k in range(j):
            factor = gram[k, j] = gram[j, k]
            gram[j, k] = factor = factor * gram[k, k]
            pivot, pull[j] = pivot - factor * gram[k, j], pull[j] - factor * pull[k]
            for column in range(k + 1, j):
                gram[j, column] -= gram[k, j] * gram[column, k]
        gram[j, j] = 1.0 / pivot if pivot > 1e-12 * gram[j, j] else 0.0
    for j in range(terms):
        pull[j] *= gram[j, j]
    for j in range(terms - 1, -1, -1):
        theta[j] += pull[j]
        for k in range(j):
            pull[k] -= gram[j, k] * pull[j]


@compiled
def improve(
    lines: Floats,
    y: Floats,
    weights: Floats,
    count: int,
    target: float,
    least: float,
    draws: Integers,
    thetas: Floats,
    cutoffs: Floats,
    steps: int,
) -> None:
    """Take up to `steps` reweighted steps from each of `thetas`, and set its S-scale's cut-off.

    If `draws` has a line of row numbers for each, they start from the fits through those rows.
    """
    terms, padded = thetas.shape[1], len(y)
    residuals, factors = np.zeros(padded), np.zeros(padded)
    gram, pull = np.zeros((len(lines), len(lines))), np.zeros(terms)
    free, cutoff, tol = np.zeros((terms + 1, terms)), 1.0, 1e-2 if steps < 2 else 1e-5
    for trial in range(len(thetas)):
        theta, before = thetas[trial], np.inf
        if len(draws):
            _through_rows(lines, y, count, draws[trial], theta, free)
        for step in range(steps + 1):
            combine_lines(lines, count, theta, residuals)
            for i in range(0, padded, WIDTH):
                store(residuals, i, load(y, i) - load(residuals, i))
            cutoff = m_scale(residuals, weights, target, min(cutoff, 1e3), least, tol)
            if step == steps or not cutoff < before * (1 - 1e-8):
                break
            before, inverse = cutoff, 1.0 / cutoff
            for i in range(0, padded, WIDTH):
                residual = load(residuals, i)
                factor = load(weights, i) * bisquare_weight(residual * inverse)
                store(factors, i, factor)
                store(residuals, i, factor * residual)
            for j in range(terms):
                pull[j] = 0.0
                for k in range(j + 1):
                    gram[j, k] = 0.0
            add_gram(lines, count, factors, gram)
            add_products(lines, count, residuals, pull)
            _add_solution(gram, pull, theta)
        cutoffs[trial] = cutoff
        if cutoff <= least:  # Among exact fits, the one through the most rows is best.
            cutoffs[trial] *= bisquare_sums(residuals, weights, least)[2] / (target + 1)
