"""The compiled part of fast-S (Salibian-Barrera and Yohai 2006): many cheap fits to a few rows.

Each step is the reweighted one of `objective`, with its scores and sums, on rows that stay in
cache. They are held with one column to a line, padded with zeros as `blocks` expects. A scale s
appears as the bisquare's cut-off, c·s.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load, store
from steadfit._base.products import scratch
from steadfit.linear.data.blocks import TOTALS, add_gram, add_products, combine_lines, score_rows
from steadfit.linear.solvers.m_scale import bisquare_sums, m_scale
from steadfit.losses import BISQUARE

_INDEPENDENT = 1e-9  # A row with less than this share in the free directions adds nothing new.
_DETERMINED = 1e-12  # A pivot below this share of its diagonal is rounding.
# The scale's accuracy: enough to rank first steps, and then to see whether a step gained.
_RANKING_TOL, _STEPPING_TOL = 1e-2, 1e-5
_LEAST_GAIN = 1e-8
_WIDEST_GUESS = 1e3  # In y's spreads. One wild trial must not spoil the next one's first guess.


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
        if not abs(reach[pivot]) > _INDEPENDENT * size:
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
        gram[j, j] = 1.0 / pivot if pivot > _DETERMINED * gram[j, j] else 0.0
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
    vectors, factors = scratch(2, padded), scratch(3, padded)
    gram, free = scratch(len(lines), len(lines)), scratch(terms + 1, terms)
    fitted, residuals, pull, totals = vectors[0], vectors[1], free[terms], scratch(1, TOTALS)[0]
    cutoff, tol = 1.0, _RANKING_TOL if steps < 2 else _STEPPING_TOL
    for trial in range(len(thetas)):
        theta, before = thetas[trial], np.inf
        if len(draws):
            _through_rows(lines, y, count, draws[trial], theta, free)
        for step in range(steps + 1):
            combine_lines(lines, count, theta, fitted)
            for i in range(0, padded, WIDTH):
                store(residuals, i, load(y, i) - load(fitted, i))
            cutoff = m_scale(residuals, weights, target, min(cutoff, _WIDEST_GUESS), least, tol)
            if step == steps or not cutoff < before * (1 - _LEAST_GAIN):
                break
            before = cutoff
            score_rows(fitted, y, weights, BISQUARE, cutoff, 1.0, 1.0, residuals, factors, totals)
            for j in range(terms):
                pull[j] = 0.0
                for k in range(j + 1):
                    gram[j, k] = 0.0
            add_gram(lines, count, terms, factors[0], gram)
            add_products(lines, count, factors[1], pull)
            _add_solution(gram, pull, theta)
        cutoffs[trial] = cutoff
        if cutoff <= least:  # Among exact fits, the one through the most rows is best.
            cutoffs[trial] *= bisquare_sums(residuals, weights, least, least)[2] / (target + 1)
