"""One query at a time by QR: for those whose sums lost too many digits, or decide nothing.

This is where awkward neighbourhoods get their one definition:

- If no row has positive kernel weight, the nearest rows, ties included, get equal weight.
- If the rows do not determine the polynomial, lower degrees come first, and within a degree the
  smallest coefficients win.

Rows are folded into a triangle a block at a time, so memory does not grow with the polynomial.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load, load_first, spread, store, total, where
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks
from steadfit.local.engines.kernels import TIE, inverse, reach, weight
from steadfit.local.engines.polynomial import (
    FEATURE,
    MULTIPLE,
    PARENT,
    QUOTIENT,
    SOURCE,
    Polynomial,
)
from steadfit.local.engines.problem import (
    FIT,
    INFLUENCE,
    RANK,
    SLOPES,
    VARIANCE,
    Model,
    Queries,
    Rows,
)
from steadfit.local.engines.tree import LEAF, leaves_within, squared_distances
from steadfit.local.engines.triangle import fold, smallest_solution

_BLOCK = 192
_CHUNK_WORK = 1 << 22
# Rows of the table of a query's neighbours. _KERNEL holds the squared distance at first.
_ROW, _KERNEL, _WEIGHT, _Y = range(4)
# A term is undetermined when the others leave less than this share of its length. A ridge
# determines every term, unless it is lost in rounding, as can the caller's own columns be.
_COLLINEAR, _ROUNDING = 1e-7, 1e-13


def fit_direct(rows: Rows, boxes: Floats, queries: Queries, model: Model, out: Floats) -> None:
    """Fill the result table `out`."""
    work = len(rows.y) * (len(model.polynomial.pairs) ** 2 + 32)
    map_chunks(
        lambda start, stop: _fit(rows, boxes, queries, model, start, stop, out),
        out.shape[1],
        max(_CHUNK_WORK // work, min(16, (1 << 30) // work), 1),
    )


@compiled
def _fit(
    rows: Rows, boxes: Floats, queries: Queries, model: Model, start: int, stop: int, out: Floats
) -> None:
    polynomial, features = model.polynomial, len(rows.points)
    terms, movable = len(polynomial.pairs), polynomial.first == 0
    near, found = np.empty((4, len(rows.y) + WIDTH)), np.empty(boxes.shape[1] + WIDTH)
    query, origin, phi = np.zeros(features), np.zeros(features), np.ones(terms)
    block = scratch(terms + 1, max(_BLOCK, (terms // _BLOCK + 1) * _BLOCK))
    threshold = _COLLINEAR if movable and not len(model.penalty) else _ROUNDING
    for at in range(start, stop):
        for feature in range(features):
            query[feature] = queries.points[feature, at]
        count, heaviest, mass = _neighbours(
            rows, boxes, queries, at, query, model.kernel, found, near
        )
        # About the heaviest row, the lightest rows keep their digits.
        level = near[_Y, heaviest] if movable and count else 0.0
        for feature in range(features if movable and count else 0):
            origin[feature] = rows.points[feature, int(near[_ROW, heaviest])]
        for k in range(1, terms):
            feature = polynomial.products[k, FEATURE]
            phi[k] = phi[polynomial.products[k, PARENT]] * (query[feature] - origin[feature])

        triangle = np.zeros((terms + 1, terms + 1))
        for term in range(1, len(model.penalty)):
            root = math.sqrt(model.penalty[term] * mass)
            for p in range(polynomial.starts[term], polynomial.starts[term + 1]):
                shift = polynomial.shifts[p]
                triangle[term, shift[SOURCE]] = root * shift[MULTIPLE] * phi[shift[QUOTIENT]]
        for i in range(0, count, _BLOCK):
            size = min(_BLOCK, count - i)
            _design(polynomial, rows.points, near, i, size, origin, level, block)
            fold(triangle, block, size, polynomial.first)
        coefficients, z, influence, rank = smallest_solution(
            polynomial, triangle, phi, threshold, block
        )

        out[FIT, at], out[RANK, at] = level + coefficients[0], rank
        if len(out) > INFLUENCE:
            out[INFLUENCE, at] = influence
        for i in range(0, count if len(rows.squares) else 0, _BLOCK):
            size = min(_BLOCK, count - i)
            _design(polynomial, rows.points, near, i, size, origin, level, block)
            for j in range(size):
                share = 0.0
                for k in range(terms):
                    share += z[k] * block[k, j]
                squares = rows.squares[int(near[_ROW, i + j])] / near[_WEIGHT, i + j]
                out[VARIANCE, at] += share * share * near[_KERNEL, i + j] * squares
        for feature in range(len(out) - SLOPES):
            out[SLOPES + feature, at] = coefficients[1 + feature] if terms > 1 else 0.0


@inner
def _neighbours(
    rows: Rows,
    boxes: Floats,
    queries: Queries,
    at: int,
    query: Floats,
    kernel: int,
    found: Floats,
    near: Floats,
) -> tuple[int, int, float]:
    """List the rows of positive weight. Returns their number, the heaviest and their weight."""
    radius = queries.radius[at]
    limit = reach(kernel, radius, queries.nearest[at] if len(queries.nearest) else 0.0)
    while True:  # Widen the search until it holds the nearest row and all that has weight.
        leaves, beyond = leaves_within(boxes, query, query, limit, found)
        count = _list_rows(rows, query, found, leaves, near)
        if len(queries.own_weight):
            _leave_out(near, count, queries.own_weight[at], queries.own_y[at])
        nearest = math.inf
        for i in range(count):
            nearest = min(nearest, near[_KERNEL, i])
        needed = max(reach(kernel, radius, nearest), nearest * (1 + 4 * TIE))
        if needed < beyond or leaves == boxes.shape[1]:
            break
        limit = needed if needed < math.inf else max(4 * limit, beyond)

    sharpness, width = inverse(radius * radius), near.shape[1]
    is_empty = total(weight(kernel, spread(nearest), spread(nearest), spread(sharpness))) == 0
    for i in range(_KERNEL * width, _KERNEL * width + count, WIDTH):
        squared = load(near, i)
        if is_empty:
            store(near, i, where(squared <= min(nearest * (1 + 4 * TIE), 1e308), 1.0, 0.0))
        else:
            store(near, i, weight(kernel, squared, spread(nearest), spread(sharpness)))
    kept, heaviest, most, mass = 0, 0, 0.0, 0.0
    for i in range(count):
        share = near[_KERNEL, i] * near[_WEIGHT, i]
        for field in range(4):
            near[field, kept] = near[field, i]
        if share > most:
            heaviest, most = kept, share
        kept, mass = kept + (share > 0), mass + share
    return kept, heaviest, mass


@inner
def _list_rows(rows: Rows, query: Floats, found: Floats, leaves: int, near: Floats) -> int:
    count, width = 0, near.shape[1]
    for j in range(leaves):
        start = int(found[j])
        size = min(LEAF, len(rows.y) - start)
        for i in range(0, size, WIDTH):
            row, at = start + i, count + i
            store(near, _KERNEL * width + at, squared_distances(rows.points, row, size - i, query))
            store(near, _WEIGHT * width + at, load_first(rows.weights, row, size - i))
            store(near, _Y * width + at, load_first(rows.y, row, size - i))
        for i in range(size):
            near[_ROW, count + i] = start + i
        count += size
    return count


@inner
def _leave_out(near: Floats, count: int, own_weight: float, own_y: float) -> None:
    """Pool the rows at the query into one, less the weight that is left out."""
    pooled, pooled_y, last = -own_weight, -own_weight * own_y, 0
    for i in range(count):
        if near[_KERNEL, i] == 0:
            pooled, pooled_y = pooled + near[_WEIGHT, i], pooled_y + near[_WEIGHT, i] * near[_Y, i]
            near[_KERNEL, i], last = math.inf, i
    if pooled > 1e-12 * own_weight:
        near[_KERNEL, last], near[_WEIGHT, last], near[_Y, last] = 0.0, pooled, pooled_y / pooled


@inner
def _design(
    polynomial: Polynomial,
    points: Floats,
    near: Floats,
    start: int,
    size: int,
    origin: Floats,
    level: float,
    block: Floats,
) -> None:
    """√weight × each term, then × y, for some of the neighbours."""
    terms, width = len(polynomial.pairs), block.shape[1]
    for i in range(size):
        block[0, i] = math.sqrt(near[_KERNEL, start + i] * near[_WEIGHT, start + i])
        block[terms, i] = block[0, i] * (near[_Y, start + i] - level)
    for k in range(1, terms):
        parent, feature = polynomial.products[k, PARENT], polynomial.products[k, FEATURE]
        values, rows, term = points[feature], near[_ROW, start:], block[k]
        for i in range(size):
            term[i] = values[np.uint64(rows[i])]
        for i in range(0, size, WIDTH):
            centred = load(block, k * width + i) - origin[feature]
            store(block, k * width + i, load(block, parent * width + i) * centred)
