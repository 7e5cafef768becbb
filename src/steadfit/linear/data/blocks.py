"""What compiled code does with a block of rows.

X is read where it lies, in any memory order, a block of rows at a time. A block is centred, scaled
and laid out with one column of X to a line, so that SIMD lanes run along the rows of X. All the
sums that a pass needs are taken while the block is in cache.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    first,
    load,
    load_columns,
    load_first,
    prefetch,
    spread,
    store,
    store_first,
    total,
    totals,
    where,
)
from steadfit._base.outliers import EPSILON
from steadfit.losses import irls_weight, psi, psi_prime, scale_score

#: (flat, step, offsets, shifts, multipliers), where X[i, j] is `flat[i * step + offsets[j]]`.
#: `shifts` holds the columns' centres and their gains. Empty `multipliers` stand for ones.
Layout = tuple[Floats, int, Integers, Floats, Floats]

BLOCK = 256
#: Lines are padded to a multiple of this many values, and a block to a multiple of 4 lines.
STRIP = 4 * WIDTH
LINE = BLOCK + 8  # Lines a power of two apart would compete for the same cache sets.
#: A y beyond this many of its units is so large that its rounding could hide the other rows.
FAR = 1e3
_ROUNDING = 8 * EPSILON  # How near to a far y, as a share of it, a fit can be sure to come.
#: The number of totals that `score_rows` adds to.
TOTALS = 5


@inner
def weights_at(weights: Floats, i: int, left: int) -> Lanes:
    """The weights of the next lanes, of which `left` are rows. Empty `weights` stand for ones."""
    return load_first(weights, i, left) if len(weights) else where(first(left), 1.0, 0.0)


@inner
def fill(layout: Layout, start: int, count: int, terms: int, block: Floats) -> None:
    """Set `block[:terms, :count]` to the z of `count` rows from `start`."""
    flat, step, offsets, shifts, multipliers = layout
    top, begin, line = terms - len(offsets), start * step, block.shape[1]
    for i in range(0, count * top, WIDTH):
        store_first(block, i, 1.0, count - i)
    for j in range(len(offsets) if step == 1 else 0):  # Each column is a run in memory.
        centre, gain, offset = shifts[0, j], shifts[1, j], begin + offsets[j]
        for i in range(0, count, WIDTH):
            prefetch(flat, offset + i + BLOCK)
            values = (load_first(flat, offset + i, count - i) - centre) * gain
            store_first(block, (top + j) * line + i, values, count - i)
    for top_row in range(0, 0 if step == 1 else count, STRIP):  # Squares are transposed.
        j = ahead = 0
        while j < len(offsets):
            run = min(WIDTH, len(offsets) - j)  # The columns that lie side by side.
            while offsets[j + run - 1] - offsets[j] != run - 1:
                run -= 1
            for i in range(top_row, min(top_row + STRIP, count), WIDTH):
                for part in range(WIDTH):  # A later strip, in the order of memory.
                    prefetch(flat, begin + (top_row + 2 * STRIP) * step + ahead + part * WIDTH)
                ahead += WIDTH * WIDTH
                k = np.uint64(j)
                corner = begin + i * step + offsets[j]
                for values in load_columns(flat, corner, step, count - i, run):
                    if k < np.uint64(j + run):
                        at = (np.int64(k) + top) * line + i
                        store_first(block, at, (values - shifts[0, k]) * shifts[1, k], count - i)
                    k += np.uint64(1)
            j += run
    for j in range(terms if len(multipliers) else 0):
        for i in range(0, count, WIDTH):
            at, left = j * line + i, count - i
            values = load_first(block, at, left) * load_first(multipliers, start + i, left)
            store_first(block, at, values, left)


@inner
def combine_lines(block: Floats, count: int, theta: Floats, fitted: Floats) -> None:
    """`fitted[:count] = theta @ block[:, :count]`, and on to the end of the strip."""
    for i in range(0, count, STRIP):
        a = b = c = d = spread(0.0)
        for j in range(len(theta)):
            at, factor = j * block.shape[1] + i, theta[j]
            a, b = a + factor * load(block, at), b + factor * load(block, at + WIDTH)
            c += factor * load(block, at + 2 * WIDTH)
            d += factor * load(block, at + 3 * WIDTH)
        store(fitted, i, a)
        store(fitted, i + WIDTH, b)
        store(fitted, i + 2 * WIDTH, c)
        store(fitted, i + 3 * WIDTH, d)


@inner
def add_products(block: Floats, count: int, values: Floats, sums: Floats) -> None:
    """`sums += block[:, :count] @ values[:count]`. `values` is zero to the end of the strip."""
    for j in range(len(sums)):
        a = b = spread(0.0)
        for i in range(0, count, 2 * WIDTH):
            at = j * block.shape[1] + i
            a += load(values, i) * load(block, at)
            b += load(values, i + WIDTH) * load(block, at + WIDTH)
        sums[j] += total(a + b)


@inner
def add_gram(block: Floats, count: int, terms: int, weights: Floats, gram: Floats) -> None:
    """Add Σ w·zzᵀ to the lower triangle of `gram`, in tiles of 2 × 4 that stay in registers."""
    line = block.shape[1]
    for k in range(0, len(gram), 4):
        for j in range(k, terms, 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
            for i in range(0, count, WIDTH):
                weight, left, right = load(weights, i), j * line + i, k * line + i
                a, b = weight * load(block, left), weight * load(block, left + line)
                r0, r1 = load(block, right), load(block, right + line)
                r2, r3 = load(block, right + 2 * line), load(block, right + 3 * line)
                a0, a1, a2, a3 = a0 + a * r0, a1 + a * r1, a2 + a * r2, a3 + a * r3
                b0, b1, b2, b3 = b0 + b * r0, b1 + b * r1, b2 + b * r2, b3 + b * r3
            at = j * len(gram) + k
            for sums in ((a0, a1, a2, a3), (b0, b1, b2, b3)):
                store_first(gram, at, load_first(gram, at, 4) + totals(*sums), 4)
                at += len(gram)


@inner
def residual_of(y: Lanes, fit: Lanes) -> Lanes:
    """y − fit, or zero where a far y is fitted to its last digits: the rest is only rounding."""
    residual = y - fit
    return where((abs(y) > FAR) & (abs(residual) <= _ROUNDING * abs(y)), 0.0, residual)


@inner
def score_rows(
    fitted: Floats,
    y: Floats,
    weights: Floats,
    code: int,
    threshold: float,
    sigma: float,
    damping: float,
    residuals: Floats,
    factors: Floats,
    sums: Floats,
) -> None:
    """Set `residuals`, and each row's factors in the derivatives of Σwσρ(u), with u = r/σ.

    The lines of `factors` get w(ψ′ + damping·(weight − ψ′)), wψ and wψ′u. To `sums` it adds Σwψr,
    Σw(uψ − ρ), Σwψ′u², and over the rows inside the threshold Σw and, unless r is zero, Σwy².

    A far y has the constant ψ(±∞)·y taken off its ψr, without rounding. Otherwise one huge outlier
    would hide every change in the cost.
    """
    linear = scores = corner = inside = squares = spread(0.0)
    count, line, inverse, far = len(y), factors.shape[1], 1.0 / sigma, FAR * max(threshold, 1.0)
    farthest = psi(spread(np.inf), code, threshold)
    for i in range(0, count, WIDTH):
        left = count - i
        weight = weights_at(weights, i, left)
        fit, value = load_first(fitted, i, left), load_first(y, i, left)
        residual = residual_of(value, fit)
        u = residual * inverse
        slope, curvature = psi(u, code, threshold), psi_prime(u, code, threshold)
        damped = curvature
        if damping:  # The weight may take a division.
            damped += damping * (irls_weight(u, code, threshold) - curvature)
        limit = where(abs(value) > far, where(value > 0.0, farthest, -farthest), 0.0)
        linear += weight * where(slope == limit, -slope * fit, slope * residual - limit * value)
        scores += weight * scale_score(u, code, threshold)
        cross, held = weight * curvature * u, where(abs(u) < threshold, weight, 0.0)
        corner, inside = corner + cross * u, inside + held
        squares += where(residual == 0.0, 0.0, held * value * value)
        store_first(residuals, i, residual, left)
        store_first(factors, i, weight * damped, left)
        store_first(factors, line + i, weight * slope, left)
        store_first(factors, 2 * line + i, cross, left)
    store_first(sums, 0, load_first(sums, 0, 4) + totals(linear, scores, corner, inside), 4)
    sums[4] += total(squares)
