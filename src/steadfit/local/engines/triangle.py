"""The direct fit's compiled parts: each query's triangle R of a QR factorisation, and its solution.

A block holds one term per line, and then the targets, so that a reflection runs along SIMD lanes.
Rows are folded into the triangle a block at a time, so memory does not grow with the polynomial.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load, spread, store, total, where
from steadfit.local.engines.kernels import TIE, inverse, reach, squared_arc, weight
from steadfit.local.engines.polynomial import FEATURE, PARENT
from steadfit.local.engines.tree import LEAF, leaves_within, squared_distances

BLOCK = 192
#: Lines are padded with zeros to a multiple of this.
STEP = 2 * WIDTH
_LEFT_OVER = 1e-12  # Of a weight that is left out, so small a share is rounding.


@inner
def _dot(lines: Floats, i: int, j: int, size: int) -> float:
    """Of two lines' first places, rounded up to whole steps."""
    even = odd = spread(0.0)
    left, right = i * lines.shape[1], j * lines.shape[1]
    for at in range(0, size, STEP):
        even += load(lines, left + at) * load(lines, right + at)
        odd += load(lines, left + at + WIDTH) * load(lines, right + at + WIDTH)
    return float(total(even + odd))


@inner
def _add_line(lines: Floats, i: int, share: float, j: int, size: int) -> None:
    """Add a share of line j to line i."""
    left, right = i * lines.shape[1], j * lines.shape[1]
    for at in range(0, size, WIDTH):
        store(lines, left + at, load(lines, left + at) + share * load(lines, right + at))


@inner
def _find_neighbours(
    points: Floats,
    design: Floats,
    weights: Floats,
    boxes: Floats,
    query: Floats,
    own_weight: float,
    kernel: int,
    radius: float,
    spherical: bool,
    near: Floats,
    rows: Integers,
) -> int:
    """List rows in `rows`, and their kernel weights in `near[0]`. `query` ends with its design.

    With an `own_weight` to leave out, the rows that equal the query get −1. Returns the count.
    """
    point, limit, found = query[: len(points)], reach(kernel, radius, 0.0), near[1]
    while True:  # Widen the search until it holds the nearest row and all that has weight.
        leaves, beyond = leaves_within(boxes, point, point, limit, found)
        count, nearest, pooled = 0, math.inf, 0.0
        for j in range(leaves):
            start = int(found[j])
            for i in range(0, LEAF, WIDTH):
                squared = squared_distances(points, start + i, len(weights) - start - i, point)
                store(near, count + i, squared_arc(squared) if spherical else squared)
            for row in range(start, min(start + LEAF, len(weights))):
                is_twin = own_weight >= 0 and near[0, count] == 0
                for column in range(len(design) * is_twin):
                    is_twin &= design[column, row] == query[len(points) + column]
                if is_twin:
                    near[0, count], pooled = -1.0, pooled + weights[row]
                else:
                    nearest = min(nearest, near[0, count])
                rows[count], count = row, count + 1
        if own_weight >= 0 and pooled - own_weight > _LEFT_OVER * own_weight:
            nearest = 0.0
        needed = max(reach(kernel, radius, nearest), nearest * (1 + 4 * TIE))
        if needed < beyond or leaves == boxes.shape[1]:
            break
        limit = needed if needed < math.inf else max(4 * limit, beyond)

    least, sharpness = spread(nearest), spread(inverse(radius * radius))
    is_empty = total(weight(kernel, least, least, sharpness)) == 0
    for i in range(0, count, WIDTH):
        squared = load(near, i)
        closest = where(squared <= min(nearest * (1 + 4 * TIE), 1e308), 1.0, 0.0)
        share = where(is_empty, closest, weight(kernel, squared, least, sharpness))
        store(near, i, where(squared < 0.0, -1.0, share))
    return count


@compiled
def fold_neighbours(
    points: Floats,
    design: Floats,
    y: Floats,
    weights: Floats,
    squares: Floats,
    boxes: Floats,
    queries: Floats,
    radius: Floats,
    own: Floats,
    products: Integers,
    kernel: int,
    spherical: bool,
    intercept: bool,
    near: Floats,
    rows: Integers,
    block: Floats,
    origins: Floats,
    triangles: Floats,
) -> None:
    """For each query, the R of √(K·w) × [terms, targets], and that of K·√squares × terms.

    A line of `queries` is a point and its design, and one of `own` is the weight to leave out (or
    −1) and each target's share of Σw·y. A line of `origins` gets the design and the targets of the
    heaviest row: about it, the lightest rows keep their digits. It ends with the sum of K·w.
    """
    columns, terms = len(design), triangles.shape[3]
    for at in range(len(queries)):
        origin, pooled = origins[at], own[at]
        count = _find_neighbours(
            points, design, weights, boxes, queries[at], pooled[0], kernel, radius[at], spherical,
            near, rows,
        )  # fmt: skip
        count, heaviest, twin = _keep_weighted(y, weights, squares, count, pooled, near, rows)
        for i in range(count, count + STEP):
            near[0, i], near[1, i], rows[i] = 0.0, 0.0, heaviest
        origin[-1] = _dot(near, 0, 0, count)
        for k in range((columns + len(y)) * (intercept and count > 0)):
            origin[k] = design[k, heaviest] if k < columns else y[k - columns, heaviest]
        for which in range(triangles.shape[1]):
            for start in range(0, count, BLOCK):
                size = min(BLOCK, count - start)
                _design(design, y, products, near[which, start:], rows[start:], size, origin, block)
                if twin >= 0 and start + size == count:  # The pooled row comes last.
                    for t in range(len(y)):
                        offset = pooled[1 + t] - origin[columns + t]
                        block[terms + t, size - 1] = block[0, size - 1] * offset
                _fold(triangles[at, which], block, size)


@inner
def _design(
    design: Floats,
    y: Floats,
    products: Integers,
    roots: Floats,
    rows: Integers,
    size: int,
    origin: Floats,
    block: Floats,
) -> None:
    """A root of the weight × each term, then × each target, for some of the neighbours."""
    terms, padded = len(block) - len(y), (size + STEP - 1) // STEP * STEP
    for i in range(0, padded, WIDTH):
        store(block, i, load(roots, i))
    for k in range(1, len(block)):
        if k < terms:
            parent, column = products[k, PARENT], products[k, FEATURE]
            values = design[column]
        else:
            parent, column, values = 0, len(design) + k - terms, y[k - terms]
        line = block[k]
        for i in range(padded):
            line[i] = values[np.uint64(rows[i])]
        for i in range(0, padded, WIDTH):
            store(line, i, (load(line, i) - origin[column]) * load(block, parent * BLOCK + i))


@inner
def _keep_weighted(
    y: Floats,
    weights: Floats,
    squares: Floats,
    count: int,
    pooled: Floats,
    near: Floats,
    rows: Integers,
) -> tuple[int, int, int]:
    """Keep the rows of positive weight, with √(K·w) in `near[0]` and K·√squares in `near[1]`.

    The rows that equal the query are pooled into one, less what is left out, and its targets are
    left in `pooled`. Returns the number kept, the heaviest row and the pooled one.
    """
    kept, heaviest, most, twin, left = 0, 0, 0.0, -1, -pooled[0]
    for i in range(count + 1):
        row, share = (rows[i], near[0, i]) if i < count else (twin, 1.0)
        if share < 0:
            twin, left = row, left + weights[row]
            for t in range(len(y)):
                pooled[1 + t] -= weights[row] * y[t, row]
        elif i < count or (twin >= 0 and left > _LEFT_OVER * pooled[0]):
            mass = share * weights[row] if i < count else left
            rows[kept], near[0, kept] = row, math.sqrt(mass)
            if len(squares):
                near[1, kept] = share * math.sqrt(squares[row])
            if mass > most:
                heaviest, most = row, mass
            kept += mass > 0
    for t in range(len(y)):
        pooled[1 + t] /= -left
    return kept, heaviest, twin if left > _LEFT_OVER * pooled[0] else -1


@inner
def _fold(triangle: Floats, block: Floats, size: int) -> None:
    """Update Rᵀ with the block's first `size` columns, by Householder reflections."""
    for j in range(triangle.shape[1]):
        top, below = triangle[j, j], _dot(block, j, j, size)
        if below > 0:
            length = -math.copysign(math.sqrt(top * top + below), top)
            triangle[j, j], head = length, top - length
            for k in range(j + 1, len(block)):
                share = (head * triangle[k, j] + _dot(block, j, k, size)) / length / head
                triangle[k, j] += share * head
                _add_line(block, k, share, j, size)


@compiled
def orthogonalise(
    vectors: Floats, depth: int, edges: Integers, threshold: float, flat: Floats, scales: Floats
) -> None:
    """Gram-Schmidt on each query's lines: the terms, whose degrees start at `edges`, and targets.

    A line's first `depth` places are its values on the rows. The rest is carried along, and ends
    with its coefficients. Both parts are whole steps.
    Within a degree, the best determined term goes first. `scales` gets
    1/length² for a determined term, and 0 for the others. Those change no fitted value, so as much
    of them is then taken from every line as makes the coefficients of their degree smallest.
    """
    terms, width = scales.shape[1], vectors.shape[2]
    for at in range(len(vectors)):
        lines, scale = vectors[at], scales[at]
        for k in range(terms):  # A term that waits has the negative of its first squared length.
            scale[k] = -_dot(lines, k, k, depth)
        for degree in range(len(edges) - 1):
            while True:
                best, most, length = -1, threshold * threshold, 0.0
                for k in range(edges[degree], edges[degree + 1]):
                    left = _dot(lines, k, k, depth)
                    least = max(-most * scale[k], flat[at] * degree)
                    if scale[k] < 0 and left > max(least, 1e-300):
                        best, most, length = k, -left / scale[k], left
                if best < 0:
                    break
                scale[best] = 1.0 / length
                for k in range(len(lines)):
                    if k >= terms or scale[k] <= 0:
                        share = _dot(lines, best, k, depth) / length
                        _add_line(lines, k, -share, best, width)
        for degree in range(len(edges) - 2, 0, -1):
            low, high = width - terms + edges[degree], width - terms + edges[degree + 1]
            for free in range(edges[degree], edges[degree + 1]):
                if scale[free] <= 0:
                    length = _dot_between(lines, free, free, low, high)
                    for k in range(len(lines)):
                        if k > free or scale[k] > 0:
                            share = _dot_between(lines, free, k, low, high) / length
                            _add_line(lines, k, -share, free, width)
        for k in range(terms):
            scale[k] = max(scale[k], 0.0)


@inner
def _dot_between(lines: Floats, i: int, j: int, start: int, stop: int) -> float:
    product = 0.0
    for at in range(start, stop):
        product += lines[i, at] * lines[j, at]
    return product
