"""Small least-squares problems by Householder reflections, with a rule for undetermined terms.

A block holds one term per row, and last y, so that a reflection runs along SIMD lanes.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load, spread, store, total
from steadfit.local.engines.polynomial import DEGREE, MULTIPLE, QUOTIENT, SOURCE, Polynomial

_STEP = 2 * WIDTH


@inner
def _dot(block: Floats, i: int, j: int, size: int) -> float:
    even = odd = spread(0.0)
    left, right = i * block.shape[1], j * block.shape[1]
    for at in range(0, size, _STEP):
        even += load(block, left + at) * load(block, right + at)
        odd += load(block, left + at + WIDTH) * load(block, right + at + WIDTH)
    return float(total(even + odd))


@inner
def _reflect(triangle: Floats, block: Floats, size: int, j: int, waiting: Floats) -> None:
    """Move term j's length from the block into the triangle, and reflect the `waiting` terms."""
    top, below = triangle[j, j], _dot(block, j, j, size)
    waiting[j] = 0.0
    if below == 0:
        return
    length = -math.copysign(math.sqrt(top * top + below), top)
    triangle[j, j], head, width = length, top - length, block.shape[1]
    scale = 1.0 / (length * head)
    for k in range(len(block)):
        if waiting[k]:
            share = (head * triangle[j, k] + _dot(block, j, k, size)) * scale
            triangle[j, k] += share * head
            for at in range(0, size, WIDTH):
                reflected = load(block, k * width + at) + share * load(block, j * width + at)
                store(block, k * width + at, reflected)


@inner
def _pad(block: Floats, size: int) -> None:
    for k in range(len(block)):
        for i in range(size, -(-size // _STEP) * _STEP):
            block[k, i] = 0.0


@compiled
def fold(triangle: Floats, block: Floats, size: int, first: int) -> None:
    """Update the R of a QR factorisation with the block's first `size` columns."""
    _pad(block, size)
    waiting = np.ones(len(block))
    waiting[0] = 0.0
    for j in range(first, len(block) - 1):
        _reflect(triangle, block, size, j, waiting)


@compiled
def smallest_solution(
    polynomial: Polynomial, triangle: Floats, phi: Floats, threshold: float, block: Floats
) -> tuple[Floats, Floats, float, int]:
    """The coefficients about the query, the z for which the fit is zᵀb, the influence and the rank.

    `phi` holds the terms at the query. `triangle` and `block` are overwritten.
    """
    terms, first, shifts = len(phi), polynomial.first, polynomial.shifts
    order, determined = _pivot(polynomial, triangle, threshold, block)

    # The columns of R⁻¹ span the solutions, and the undetermined terms' change no fitted value.
    basis, moved = np.zeros((terms, terms)), np.zeros((terms, terms))
    for position in range(first, terms):
        j = order[position]
        for p in range(position, first - 1, -1):
            entry = 1.0 if p == position else 0.0
            for q in range(p + 1, position + 1):
                entry -= triangle[order[p], order[q]] * basis[j, order[q]]
            basis[j, order[p]] = entry / triangle[order[p], order[p]]
        for k in range(terms):
            for p in range(polynomial.starts[k], polynomial.starts[k + 1]):
                quotient = shifts[p, MULTIPLE] * phi[shifts[p, QUOTIENT]]
                moved[j, k] += quotient * basis[j, shifts[p, SOURCE]]
    for j in range(terms - 1, 0, -1):
        if not determined[j]:
            _shrink(polynomial, moved, j, determined)

    coefficients, z, influence, rank = np.zeros(terms), np.zeros(terms), 0.0, 0
    for j in range(terms):
        if determined[j]:
            influence, rank = influence + moved[j, 0] ** 2, rank + 1
            for k in range(terms):
                coefficients[k] += moved[j, k] * triangle[j, terms]
                z[k] += basis[j, k] * moved[j, 0]
    return coefficients, z, influence, rank


@compiled
def _pivot(
    polynomial: Polynomial, triangle: Floats, threshold: float, block: Floats
) -> tuple[np.ndarray, Floats]:
    """Factorise the triangle again, taking the best determined term of the lowest degree first.

    Returns the order of the terms, and which are determined. The others get a row of the identity.
    """
    terms, degrees = len(triangle) - 1, polynomial.products[:, DEGREE]
    lengths, determined, waiting = np.zeros(terms + 1), np.zeros(terms), np.ones(terms + 1)
    order = np.zeros(terms, np.int64)
    for k in range(terms + 1):
        for i in range(terms):
            block[k, i], triangle[i, k] = triangle[i, k], 0.0
            lengths[k] += block[k, i] ** 2
    _pad(block, terms)
    waiting[0] = 1 - polynomial.first
    for position in range(polynomial.first, terms):
        best, most = 0, -1.0
        for k in range(terms):
            if waiting[k] and degrees[k] == degrees[position]:
                left = _dot(block, k, k, terms) / lengths[k] if lengths[k] > 0 else 0.0
                if not left <= most:
                    best, most = k, left
        order[position] = best
        if most > threshold * threshold:
            _reflect(triangle, block, terms, best, waiting)
            determined[best] = 1.0
        else:
            triangle[best, best], waiting[best] = 1.0, 0.0
    return order, determined


@compiled
def _shrink(polynomial: Polynomial, vectors: Floats, free: int, determined: Floats) -> None:
    """Subtract from each vector as much of a free one as makes that one's degree smallest."""
    degrees, terms = polynomial.products[:, DEGREE], len(vectors)
    direction, length = np.zeros(terms), 0.0
    for k in range(terms):
        if degrees[k] == degrees[free]:
            direction[k] = vectors[free, k]
            length += direction[k] ** 2
    for j in range(terms):
        if determined[j] or j < free:
            share = 0.0
            for k in range(terms):
                share += direction[k] * vectors[j, k]
            for k in range(terms):
                vectors[j, k] -= share / length * vectors[free, k]
