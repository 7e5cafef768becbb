"""The compiled pass over dense rows.

One function reads X for every job, because each would otherwise compile its own copy of the
reading. A job is a tuple of its inputs and outputs, and one whose output is empty is not done.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    highest,
    load,
    load_columns,
    load_first,
    spread,
    store,
    store_first,
)
from steadfit._base.products import scratch
from steadfit.linear.data.blocks import (
    BLOCK,
    LINE,
    Layout,
    add_gram,
    add_products,
    combine_lines,
    fill,
    residual_of,
    score_rows,
)

#: (y, weights, θ, *loss, σ, damping, residuals, totals). Without `totals`, only the residuals.
Scores = tuple[Floats, Floats, Floats, int, float, float, float, Floats, Floats]
#: (factors, their first row, grams, products). Σv·zzᵀ for the first lines v of the factors, and
#: Σv·z for the others. With `Scores`, the factors are those of `score_rows`.
Moments = tuple[Floats, int, Floats, Floats]
#: (inverse, least, leverages). zᵀ·inverse·z, in the blocks where that may pass `least`.
Leverages = tuple[Floats, float, Floats]

NO_VECTOR, NO_MATRIX, NO_GRAMS = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
_NO_ROWS = frozen(NO_VECTOR)
NO_SCORES: Scores = _NO_ROWS, _NO_ROWS, NO_VECTOR, 0, 0.0, 0.0, 0.0, NO_VECTOR, NO_VECTOR
NO_MOMENTS: Moments = NO_MATRIX, 0, NO_GRAMS, NO_MATRIX
NO_LEVERAGES: Leverages = NO_MATRIX, 0.0, NO_VECTOR


@compiled
def read_rows(
    layout: Layout,
    rows: int,
    terms: int,
    scores: Scores,
    moments: Moments,
    leverages: Leverages,
    lines: Floats,
) -> None:
    """Do the jobs on so many `rows`. Or, given `lines`, set those to the columns of Z."""
    given, begin, grams, products = moments
    is_copy, is_scored = len(lines) > 0, len(scores[-1]) > 0
    block, size = (lines, max(rows, 1)) if is_copy else (scratch(terms + 3, LINE), BLOCK)
    factors, caps = scratch(max(len(given), 3) + 1, BLOCK), scratch(1, len(leverages[0]))[0]
    spare = factors[-1]
    _bound_leverages(leverages[0], caps)
    for start in range(0, rows, size):
        count = min(size, rows - start)
        fill(layout, start, count, terms, block)
        if len(scores[-2]):
            _score(block, start, count, scores, spare, factors)
        if len(caps):
            _find_leverages(block, start, count, leverages, caps, spare)
        for k in range(len(given)):
            at = k * given.shape[1] + begin + start
            for i in range(0, BLOCK, WIDTH):
                store(factors, k * BLOCK + i, load_first(given, at + i, count - i))
        for k in range(len(grams)):
            add_gram(block, count, terms, factors[k], grams[k])
        for k in range(len(products)):
            add_products(block, count, factors[k + (1 if is_scored else len(grams))], products[k])
    for k in range(len(grams)):
        for i in range(terms):
            for j in range(i):
                grams[k, j, i] = grams[k, i, j]


@inner
def _score(
    block: Floats, start: int, count: int, job: Scores, fitted: Floats, factors: Floats
) -> None:
    y, weights, theta, code, threshold, sigma, damping, residuals, totals = job
    combine_lines(block, count, theta, fitted)
    if not len(totals):
        for i in range(0, count, WIDTH):
            residual = residual_of(load_first(y, start + i, count - i), load(fitted, i))
            store_first(residuals, start + i, residual, count - i)
        return
    for i in range(count // WIDTH * WIDTH, BLOCK, WIDTH):  # The sums read to the end of a strip.
        for line in range(3):
            store(factors, line * BLOCK + i, 0.0)
    values, part, out = y[start : start + count], weights[start:], residuals[start:]
    score_rows(fitted, values, part, code, threshold, sigma, damping, out, factors, totals)


@inner
def _bound_leverages(inverse: Floats, caps: Floats) -> None:
    """By Gershgorin's theorem a leverage is at most Σ capsⱼ·zⱼ², which is cheap to find."""
    for j in range(len(caps)):
        for k in range(len(caps)):
            caps[j] += abs(inverse[j, k]) * np.sqrt(abs(inverse[j, j] / inverse[k, k]))


@inner
def _find_leverages(
    block: Floats, start: int, count: int, job: Leverages, caps: Floats, values: Floats
) -> None:
    (inverse, least, leverages), most = job, spread(0.0)
    for i in range(0, count, 2 * WIDTH):
        a = b = spread(0.0)
        for j in range(len(caps)):
            left, right = load(block, j * LINE + i), load(block, j * LINE + i + WIDTH)
            a, b = a + caps[j] * left * left, b + caps[j] * right * right
        most = max(most, max(a, b))
    for j in range(len(caps) if highest(most) > least else 0):
        combine_lines(block, count, inverse[j], values)
        for i in range(0, count, WIDTH):
            share = load(values, i) * load(block, j * LINE + i)
            so_far = load_first(leverages, start + i, count - i)
            store_first(leverages, start + i, so_far + share, count - i)


@compiled
def sum_groups(layout: Layout, factors: Floats, codes: Integers, sums: Floats) -> None:
    """Add each row's v·z to the line of `sums` that its code names. Few fits need it compiled."""
    terms = sums.shape[1]
    block = scratch(terms + WIDTH, LINE)
    for start in range(0, len(codes), BLOCK):
        count = min(BLOCK, len(codes) - start)
        fill(layout, start, count, terms, block)
        for top in range(0, count, WIDTH):
            for j in range(0, terms, WIDTH):
                i = start + top
                for z in load_columns(block, j * LINE + top, LINE, WIDTH, WIDTH):
                    if i < start + count:
                        at = codes[i] * terms + j
                        so_far = load_first(sums, at, terms - j)
                        store_first(sums, at, so_far + factors[i] * z, terms - j)
                    i += 1


@compiled
def score_fitted(fitted: Floats, job: Scores, factors: Floats) -> None:
    """`score_rows` for rows of any kind, given Zθ."""
    y, weights, _, code, threshold, sigma, damping, residuals, totals = job
    score_rows(fitted, y, weights, code, threshold, sigma, damping, residuals, factors, totals)
