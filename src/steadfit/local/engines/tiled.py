"""The engine for any number of features and any kernel.

Every query's normal equations are weighted sums of the same products of columns. So a tile of
products (products × rows) times a tile of kernel weights (rows × queries) gives them for a whole
batch of queries at once. Both tiles are built in cache, one leaf of rows at a time, and leaves out
of reach are skipped. Each batch takes its products about an origin among its own queries, since
sums about a distant origin lose digits.
"""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, bits, load, load_first, spread, store
from steadfit._base.products import BLOCK_COLUMNS, multiply_add, scratch
from steadfit._base.threads import map_chunks
from steadfit.local.engines.kernels import inverse, reach, weight
from steadfit.local.engines.polynomial import FEATURE, PARENT, Polynomial
from steadfit.local.engines.problem import Model, Queries, Rows
from steadfit.local.engines.solve import BATCH, new_batch, solve
from steadfit.local.engines.tree import LEAF, leaves_within

_CHUNK_WORK = 1 << 24  # Multiply-adds in a thread's share, were no leaf skipped.
# Rows of the table that describes a batch's queries, counted back from its end.
_NEAREST, _SHARPNESS, _REACH = 3, 2, 1


def fit_tiled(rows: Rows, boxes: Floats, queries: Queries, model: Model, out: Floats) -> None:
    """Fill the result table `out`."""
    work = BATCH * len(rows.y) * (len(model.polynomial.products) + 32)
    map_chunks(
        lambda start, stop: _fit(rows, boxes, queries, model, start, stop, out),
        out.shape[1],
        BATCH * max(1, _CHUNK_WORK // work),
    )


@compiled
def _fit(
    rows: Rows, boxes: Floats, queries: Queries, model: Model, start: int, stop: int, out: Floats
) -> None:
    polynomial, features = model.polynomial, len(rows.points)
    products, terms = len(polynomial.products), len(polynomial.pairs)
    batch = new_batch(polynomial, features)
    tile, centred = scratch(len(batch.sums), LEAF), scratch(features, LEAF)
    square_tile = scratch(len(batch.sums) if len(rows.squares) else 0, LEAF)
    weights, described = scratch(LEAF, BLOCK_COLUMNS), scratch(features + 3, BATCH)
    low, high, origin = np.zeros(features), np.zeros(features), np.zeros(features)
    found = np.empty(boxes.shape[1] + WIDTH)

    for at in range(start, stop, BATCH):
        count = min(BATCH, stop - at)
        farthest = _describe(queries, at, count, model.kernel, described, low, high)
        _choose_origin(described, polynomial.first == 0, origin, batch.offsets)
        for i in range(0, batch.sums.size, WIDTH):
            store(batch.sums, i, 0.0)
            store(batch.squares, i, 0.0)
        for j in range(leaves_within(boxes, low, high, farthest, found)[0]):
            row, built = int(found[j]), False
            size = min(LEAF, len(rows.y) - row)
            for column in range(0, count, BLOCK_COLUMNS):
                if not _reaches(described, column, boxes, row // LEAF):
                    continue
                if not built:
                    _centre(rows.points, row, size, origin, centred)
                    _products(polynomial, centred, rows.weights, rows.y, row, size, tile)
                    if len(rows.squares):
                        _products(polynomial, centred, rows.squares, rows.y, row, size, square_tile)
                    built = True
                _weigh(model.kernel, rows.points, row, size, described, column, weights)
                multiply_add(tile, weights, products + terms, size, batch.sums, column)
                if len(rows.squares):
                    for i in range(0, weights.size, WIDTH):
                        store(weights, i, load(weights, i) * load(weights, i))
                    multiply_add(square_tile, weights, products, size, batch.squares, column)
        solve(model, batch, queries, at, at + count, out)


@inner
def _describe(
    queries: Queries, at: int, count: int, kernel: int, described: Floats, low: Floats, high: Floats
) -> float:
    """Copy a batch's queries into whole lanes and bound them. Returns their greatest reach."""
    farthest = 0.0
    for lane in range(BATCH):
        i = at + min(lane, count - 1)
        for feature in range(len(low)):
            value = described[feature, lane] = queries.points[feature, i]
            low[feature] = min(low[feature], value) if lane else value
            high[feature] = max(high[feature], value) if lane else value
        nearest = described[-_NEAREST, lane] = queries.nearest[i] if len(queries.nearest) else 0.0
        described[-_SHARPNESS, lane] = inverse(queries.radius[i] * queries.radius[i])
        described[-_REACH, lane] = reach(kernel, queries.radius[i], nearest)
        farthest = max(farthest, described[-_REACH, lane])
    return farthest


@inner
def _choose_origin(described: Floats, movable: bool, origin: Floats, offsets: Floats) -> None:
    """The queries' coordinate nearest their mean, so a locally constant column becomes zero."""
    for feature in range(len(origin)):
        if movable:
            mean, origin[feature] = 0.0, described[feature, 0]
            for lane in range(BATCH):
                mean += described[feature, lane] / BATCH
            for lane in range(BATCH):
                if abs(described[feature, lane] - mean) < abs(origin[feature] - mean):
                    origin[feature] = described[feature, lane]
        for lane in range(BATCH):
            offsets[feature, lane] = described[feature, lane] - origin[feature]


@inner
def _reaches(described: Floats, column: int, boxes: Floats, leaf: int) -> bool:
    """Whether any query in a block of columns reaches the leaf's box."""
    features = len(described) - 3
    for lane in range(column, column + BLOCK_COLUMNS, WIDTH):
        squared = spread(0.0)
        for feature in range(features):
            query = load(described, feature * BATCH + lane)
            gap = max(max(boxes[feature, leaf] - query, query - boxes[features + feature, leaf]), 0)
            squared += gap * gap
        if bits(squared <= load(described, described.size - _REACH * BATCH + lane)):
            return True
    return False


@inner
def _centre(points: Floats, row: int, size: int, origin: Floats, centred: Floats) -> None:
    for feature in range(len(points)):
        for i in range(0, LEAF, WIDTH):
            values = load_first(points, feature * points.shape[1] + row + i, size - i)
            store(centred, feature * LEAF + i, values - origin[feature])


@inner
def _products(
    polynomial: Polynomial,
    centred: Floats,
    weights: Floats,
    y: Floats,
    row: int,
    size: int,
    tile: Floats,
) -> None:
    """Fill the tile with w·product for every product, then w·y·term for every term."""
    products = polynomial.products
    for i in range(0, LEAF, WIDTH):
        store(tile, i, load_first(weights, row + i, size - i))
    for k in range(1, len(products)):
        parent, feature = products[k, PARENT] * LEAF, products[k, FEATURE] * LEAF
        for i in range(0, LEAF, WIDTH):
            store(tile, k * LEAF + i, load(tile, parent + i) * load(centred, feature + i))
    for i in range(0, LEAF, WIDTH):
        values = load_first(y, row + i, size - i)
        for k in range(len(polynomial.pairs)):
            store(tile, (len(products) + k) * LEAF + i, load(tile, k * LEAF + i) * values)


@inner
def _weigh(
    kernel: int, points: Floats, row: int, size: int, described: Floats, column: int, out: Floats
) -> None:
    """The kernel weight of each of a leaf's rows, for a block of queries."""
    for i in range(size):
        s0 = s1 = s2 = spread(0.0)
        for feature in range(len(points)):
            at, value = feature * BATCH + column, points[feature, np.uint64(row + i)]
            d0, d1 = value - load(described, at), value - load(described, at + WIDTH)
            d2 = value - load(described, at + 2 * WIDTH)
            s0, s1, s2 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2
        store(out, i * BLOCK_COLUMNS, s0)
        store(out, i * BLOCK_COLUMNS + WIDTH, s1)
        store(out, i * BLOCK_COLUMNS + 2 * WIDTH, s2)
    for lane in range(0, BLOCK_COLUMNS, WIDTH):
        nearest = load(described, described.size - _NEAREST * BATCH + column + lane)
        sharpness = load(described, described.size - _SHARPNESS * BATCH + column + lane)
        for at in range(lane, size * BLOCK_COLUMNS, BLOCK_COLUMNS):
            store(out, at, weight(kernel, load(out, at), nearest, sharpness))
