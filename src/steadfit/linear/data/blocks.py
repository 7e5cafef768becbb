"""The compiled passes over dense rows.

X is read where it lies, in any memory order, a block of rows at a time. A block is centred, scaled
and laid out with one column of X to a line, so that SIMD lanes run along the rows of X. All the
sums that a pass needs are taken while the block is in cache.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    first,
    highest,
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
from steadfit._base.products import scratch
from steadfit.losses import huber_slope

BLOCK = 256
#: Lines are padded to a multiple of this many values, and a block to a multiple of 4 lines.
STRIP = 4 * WIDTH
_LINE = BLOCK + 8  # Lines a power of two apart would compete for the same cache sets.
_FAR = 1e3


@inner
def weights_at(weights: Floats, i: int, left: int) -> Lanes:
    """The weights of the next lanes, of which `left` are rows. Empty `weights` stand for ones."""
    return load_first(weights, i, left) if len(weights) else where(first(left), 1.0, 0.0)


@inner
def _fill(
    flat: Floats, step: int, offsets: Integers, shifts: Floats, count: int, block: Floats, top: int
) -> None:
    """Copy `count` rows into `block`, below `top` lines of ones.

    X[i, j] is `flat[i * step + offsets[j]]`. `shifts` holds the columns' centres and their gains.
    """
    for i in range(0, count * top, WIDTH):
        store(block, i, 1.0)
    if step == 1:
        for j in range(len(offsets)):
            centre, gain, offset = shifts[0, j], shifts[1, j], offsets[j]
            for i in range(0, count, WIDTH):
                prefetch(flat, offset + i + BLOCK)
                values = (load_first(flat, offset + i, count - i) - centre) * gain
                store_first(block, (top + j) * _LINE + i, values, count - i)
        return
    for top_row in range(0, count, STRIP):
        j = ahead = 0
        while j < len(offsets):
            run = min(WIDTH, len(offsets) - j)  # The columns that lie side by side.
            while offsets[j + run - 1] - offsets[j] != run - 1:
                run -= 1
            for i in range(top_row, min(top_row + STRIP, count), WIDTH):
                for part in range(WIDTH):  # A later strip, in the order of memory.
                    prefetch(flat, (top_row + 2 * STRIP) * step + ahead + part * WIDTH)
                ahead += WIDTH * WIDTH
                k = np.uint64(j)
                for values in load_columns(flat, i * step + offsets[j], step, count - i, run):
                    if k < np.uint64(j + run):
                        line = np.int64(k) + top
                        store(block, line * _LINE + i, (values - shifts[0, k]) * shifts[1, k])
                    k += np.uint64(1)
            j += run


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
def add_gram(block: Floats, count: int, weights: Floats, gram: Floats) -> None:
    """Add Σ w·zzᵀ to the lower triangle of `gram`, in tiles of 2 × 4 that stay in registers."""
    line = block.shape[1]
    for k in range(0, len(gram), 4):
        for j in range(k, len(gram), 2):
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


@compiled
def huber_scores(
    fitted: Floats,
    y: Floats,
    weights: Floats,
    epsilon: float,
    sigma: float,
    residuals: Floats,
    sums: Floats,
) -> None:
    """Replace `fitted` by w·ψ, with ψ = clip(r/σ, ±ε), and add Σwψr, Σwψ² and Σw[|r| < εσ].

    A row whose y lies far out has the constant ε|y| taken off its ψr, without rounding.
    Otherwise one huge outlier would hide every change in the cost.
    """
    linear = squares = inside = spread(0.0)
    count, inverse, far = len(y), 1.0 / sigma, _FAR * max(epsilon, 1.0)
    for i in range(0, count, WIDTH):
        left = count - i
        weight = weights_at(weights, i, left)
        fit, value = load_first(fitted, i, left), load_first(y, i, left)
        residual = value - fit
        psi = huber_slope(residual * inverse, epsilon)
        shifted = value * (psi - where(value > 0.0, epsilon, -epsilon)) - psi * fit
        linear += weight * where(abs(value) > far, shifted, psi * residual)
        squares += weight * psi * psi
        inside += where(abs(psi) < epsilon, weight, 0.0)
        store_first(residuals, i, residual, left)
        store_first(fitted, i, weight * psi, left)
    sums[0] += total(linear)
    sums[1] += total(squares)
    sums[2] += total(inside)


@compiled
def huber_curvatures(
    residuals: Floats, weights: Floats, epsilon: float, sigma: float, damping: float, out: Floats
) -> float:
    """With u = r/σ, `out` gets w and wu inside the threshold, and w·damping·ε/|u| and 0 outside.

    Returns Σwu² over the rows inside.
    """
    count, corner = len(residuals), spread(0.0)
    for i in range(0, count, WIDTH):
        left = count - i
        weight, u = weights_at(weights, i, left), load_first(residuals, i, left) * (1.0 / sigma)
        inside = abs(u) < epsilon
        store_first(out, i, weight * where(inside, 1.0, damping * epsilon / abs(u)), left)
        u = where(inside, u, 0.0)
        store_first(out, out.shape[1] + i, weight * u, left)
        corner += weight * u * u
    return float(total(corner))


@compiled
def fitted_pass(
    flat: Floats, step: int, offsets: Integers, shifts: Floats, theta: Floats, fitted: Floats
) -> None:
    """Set `fitted` to Zθ."""
    block, values = scratch(len(theta), _LINE), scratch(1, BLOCK)[0]
    for start in range(0, len(fitted), BLOCK):
        count = min(BLOCK, len(fitted) - start)
        _fill(flat[start * step :], step, offsets, shifts, count, block, len(theta) - len(offsets))
        combine_lines(block, count, theta, values)
        for i in range(0, count, WIDTH):
            store_first(fitted, start + i, load(values, i), count - i)


@compiled
def leverage_pass(
    flat: Floats,
    step: int,
    offsets: Integers,
    shifts: Floats,
    inverse: Floats,
    least: float,
    leverages: Floats,
) -> None:
    """Set `leverages`, which are zero, to zᵀ·inverse·z, in the blocks where that may pass `least`.

    Gershgorin's theorem bounds it by a weighted sum of the squares of z, which is cheap.
    """
    terms = len(inverse)
    block, values, caps = scratch(terms, _LINE), scratch(1, BLOCK)[0], np.zeros(terms)
    for j in range(terms):
        for k in range(terms):
            caps[j] += abs(inverse[j, k]) * np.sqrt(abs(inverse[j, j] / inverse[k, k]))
    for start in range(0, len(leverages), BLOCK):
        count, most = min(BLOCK, len(leverages) - start), spread(0.0)
        _fill(flat[start * step :], step, offsets, shifts, count, block, terms - len(offsets))
        for i in range(0, count, 2 * WIDTH):
            a = b = spread(0.0)
            for j in range(terms):
                left, right = load(block, j * _LINE + i), load(block, j * _LINE + i + WIDTH)
                a, b = a + caps[j] * left * left, b + caps[j] * right * right
            most = max(most, max(a, b))
        for j in range(terms if highest(most) > least else 0):
            combine_lines(block, count, inverse[j], values)
            for i in range(0, count, WIDTH):
                share = load(values, i) * load(block, j * _LINE + i)
                so_far = load_first(leverages, start + i, count - i)
                store_first(leverages, start + i, so_far + share, count - i)


@compiled
def huber_pass(
    flat: Floats,
    step: int,
    offsets: Integers,
    shifts: Floats,
    y: Floats,
    weights: Floats,
    theta: Floats,
    epsilon: float,
    sigma: float,
    damping: float,
    residuals: Floats,
    gram: Floats,
) -> Floats:
    """Σwψz and then the totals of `huber_scores`, from one reading of X.

    Unless `gram` is empty it also gets the Hessian of `huber_curvatures`, whose last line follows.
    """
    terms = len(theta)
    block, values = scratch(terms + 3, _LINE), scratch(1, BLOCK)[0]
    factors, sums = scratch(2, BLOCK), np.zeros(2 * terms + 4)
    for start in range(0, len(y), BLOCK):
        stop = min(start + BLOCK, len(y))
        count = stop - start
        _fill(flat[start * step :], step, offsets, shifts, count, block, terms - len(offsets))
        combine_lines(block, count, theta, values)
        part, out = weights[start:stop], residuals[start:stop]
        huber_scores(values, y[start:stop], part, epsilon, sigma, out, sums[terms:])
        for i in range(count, BLOCK):
            values[i] = factors[0, i] = factors[1, i] = 0.0
        add_products(block, count, values, sums[:terms])
        if len(gram):
            sums[-1] += huber_curvatures(out, part, epsilon, sigma, damping, factors)
            add_gram(block, count, factors[0], gram)
            add_products(block, count, factors[1], sums[terms + 3 : -1])
    _mirror(gram)
    return sums


@inner
def _mirror(gram: Floats) -> None:
    for i in range(len(gram)):
        for j in range(i):
            gram[j, i] = gram[i, j]


@compiled
def moments_pass(
    flat: Floats,
    step: int,
    offsets: Integers,
    shifts: Floats,
    factors: Floats,
    begin: int,
    rows: int,
    grams: Floats,
    products: Floats,
) -> None:
    """For each line v of `factors[:, begin:]`: add Σv·zzᵀ to `grams`, and past those Σv·z."""
    terms = products.shape[1]
    block, values = scratch(terms + 3, _LINE), scratch(1, BLOCK)[0]
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows - start)
        _fill(flat[start * step :], step, offsets, shifts, count, block, terms - len(offsets))
        for k in range(len(factors)):
            at = k * factors.shape[1] + begin + start
            for i in range(0, BLOCK, WIDTH):
                store(values, i, load_first(factors, at + i, count - i))
            if k < len(grams):
                add_gram(block, count, values, grams[k])
            else:
                add_products(block, count, values, products[k - len(grams)])
    for k in range(len(grams)):
        _mirror(grams[k])
