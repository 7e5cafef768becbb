"""The tiled engine's sums, for any number of columns and any kernel.

Every query's normal equations are weighted sums of the same products of columns. So a tile of
products (products × rows) times a tile of kernel weights (rows × queries) gives them for a whole
batch of queries at once. Both tiles are built in cache, one leaf of rows at a time, and leaves out
of reach are skipped. Each batch takes its products about an origin among its own queries, since
sums about a distant origin lose digits.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    bits,
    first,
    highest,
    load,
    load_first,
    spread,
    store,
    total,
    where,
)
from steadfit._base.products import BLOCK_COLUMNS, BLOCK_ROWS, multiply_add, scratch
from steadfit.local.engines.kernels import GAUSSIAN, inverse, reach, squared_arc, weight
from steadfit.local.engines.normal_equations import BATCH, Layout
from steadfit.local.engines.polynomial import FEATURE, PARENT
from steadfit.local.engines.problem import Training
from steadfit.local.engines.tree import LEAF, leaves_within, squared_distances

#: So few queries would leave most lanes idle, so their lanes run along the rows instead.
FEW = 3
# Rows of the table that describes a batch's queries, counted back from its end.
_NEAREST, _SHARPNESS, _REACH = 3, 2, 1


@compiled
def gather(
    training: Training,
    boxes: Floats,
    queries: Floats,
    query_design: Floats,
    radius: Floats,
    nearest: Floats,
    products: Integers,
    kernel: int,
    spherical: bool,
    intercept: bool,
    layout: Layout,
    start: int,
    stop: int,
    sums: Floats,
    squares: Floats,
) -> None:
    """The sums of the queries `start:stop`, and their `squares` if the rows have them."""
    points, design, y, row_weights, row_squares = training
    dimensions, height = len(points), layout.noise // BATCH
    tile, square_tile = scratch(height + BLOCK_ROWS, LEAF), scratch(height + BLOCK_ROWS, LEAF)
    centred, weights = scratch(len(design), LEAF), scratch(LEAF, BLOCK_COLUMNS)
    described, vectors = scratch(dimensions + 3, BATCH), scratch(3, dimensions + len(design))
    low, high, origin = vectors[0][:dimensions], vectors[1][:dimensions], vectors[2]
    found = scratch(1, boxes.shape[1] + WIDTH)[0]
    if len(radius) <= FEW and not len(nearest) and kernel == GAUSSIAN:
        nearest = scratch(1, FEW)[0]
        _find_nearest(points, queries, spherical, nearest)

    for at in range(start, stop, BATCH):
        count, base = min(BATCH, stop - at), (at - start) // BATCH * layout.size
        for i in range(base, base + layout.size, WIDTH):
            store(sums, i, 0.0)
            store(squares, i, 0.0)
        farthest = _describe(queries, radius, nearest, at, count, kernel, described, low, high)
        _choose_origin(query_design, at, count, intercept, origin, sums, base + layout.offsets)
        for j in range(leaves_within(boxes, low, high, farthest, found)[0]):
            row, built = int(found[j]), False
            size = min(LEAF, len(row_weights) - row)
            for column in range(0, count, BLOCK_COLUMNS):
                if not _reaches(described, column, boxes, row // LEAF):
                    continue
                if not built:
                    _centre(design, row, size, origin, centred)
                    _products(products, centred, row_weights, row, size, tile)
                    _times_targets(y, row, size, len(products), height, tile)
                    if len(row_squares):
                        _products(products, centred, row_squares, row, size, square_tile)
                    built = True
                if count <= FEW:
                    _add_by_rows(
                        kernel, spherical, points, row, size, described, count, weights, tile,
                        square_tile[: len(products) if len(row_squares) else 0], height, sums,
                        squares, base,
                    )  # fmt: skip
                    continue
                _weigh(kernel, spherical, points, row, size, described, column, weights)
                multiply_add(tile, weights, height, size, sums, base + column)
                if len(row_squares):
                    for i in range(0, weights.size, WIDTH):
                        store(weights, i, load(weights, i) * load(weights, i))
                    multiply_add(square_tile, weights, len(products), size, squares, base + column)


@inner
def _find_nearest(points: Floats, queries: Floats, spherical: bool, out: Floats) -> None:
    """The squared distance to the nearest row, for queries too few to repay a search."""
    rows = points.shape[1]
    for lane in range(queries.shape[1]):
        least = spread(np.inf)
        for row in range(0, rows, WIDTH):
            squared = _squared_distances(points, row, rows - row, queries, lane, spherical)
            least = min(least, where(first(rows - row), squared, np.inf))
        out[lane] = -highest(-least)


@inner
def _describe(
    queries: Floats,
    radius: Floats,
    nearest: Floats,
    at: int,
    count: int,
    kernel: int,
    described: Floats,
    low: Floats,
    high: Floats,
) -> float:
    """Copy a batch's queries into whole lanes and bound them. Returns their greatest reach."""
    farthest = 0.0
    for lane in range(BATCH):
        i = at + min(lane, count - 1)
        for axis in range(len(low)):
            value = described[axis, lane] = queries[axis, i]
            low[axis] = min(low[axis], value) if lane else value
            high[axis] = max(high[axis], value) if lane else value
        least = described[-_NEAREST, lane] = nearest[i] if len(nearest) else 0.0
        described[-_SHARPNESS, lane] = inverse(radius[i] * radius[i])
        described[-_REACH, lane] = reach(kernel, radius[i], least)
        farthest = max(farthest, described[-_REACH, lane])
    return farthest


@inner
def _choose_origin(
    design: Floats, at: int, count: int, movable: bool, origin: Floats, sums: Floats, offsets: int
) -> None:
    """The queries' value nearest their mean, so that a locally constant column becomes zero."""
    for column in range(len(design)):
        values, mean, best = design[column], 0.0, np.inf
        for i in range(at, at + count):
            mean += values[i] / count
        for i in range(at, at + count * movable):
            if abs(values[i] - mean) < best:
                origin[column], best = values[i], abs(values[i] - mean)
        for lane in range(0, count, WIDTH):
            offset = load_first(values, at + lane, count - lane) - origin[column]
            store(sums, offsets + column * BATCH + lane, offset)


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
def _squared_distances(
    points: Floats, row: int, count: int, described: Floats, lane: int, spherical: bool
) -> Lanes:
    """From one of a batch's queries to the `count` rows from `row` on."""
    squared = squared_distances(points, row, count, described[:, lane])
    return squared_arc(squared) if spherical else squared


@inner
def _add_by_rows(
    kernel: int,
    spherical: bool,
    points: Floats,
    row: int,
    size: int,
    described: Floats,
    count: int,
    weights: Floats,
    tile: Floats,
    square_tile: Floats,
    height: int,
    sums: Floats,
    squares: Floats,
    base: int,
) -> None:
    """Add a leaf to the sums of a few queries, one query at a time."""
    for lane in range(count):
        nearest, sharpness = (
            spread(described[-_NEAREST, lane]),
            spread(described[-_SHARPNESS, lane]),
        )
        for i in range(0, LEAF, WIDTH):
            squared = _squared_distances(points, row + i, size - i, described, lane, spherical)
            store(weights, i, weight(kernel, squared, nearest, sharpness))
        for k in range(height):
            plain = spread(0.0)
            for i in range(0, LEAF, WIDTH):
                plain += load(weights, i) * load(tile, k * LEAF + i)
            sums[base // BATCH + k, lane] += total(plain)
        for k in range(len(square_tile)):
            square = spread(0.0)
            for i in range(0, LEAF, WIDTH):
                square += load(weights, i) * load(weights, i) * load(square_tile, k * LEAF + i)
            squares[base // BATCH + k, lane] += total(square)


@inner
def _centre(points: Floats, row: int, size: int, origin: Floats, centred: Floats) -> None:
    for feature in range(len(points)):
        for i in range(0, LEAF, WIDTH):
            values = load_first(points, feature * points.shape[1] + row + i, size - i)
            store(centred, feature * LEAF + i, values - origin[feature])


@inner
def _products(
    products: Integers, centred: Floats, weights: Floats, row: int, size: int, tile: Floats
) -> None:
    """Start the tile with w·product for every product."""
    for i in range(0, LEAF, WIDTH):
        store(tile, i, load_first(weights, row + i, size - i))
    for k in range(1, len(products)):
        parent, feature = products[k, PARENT] * LEAF, products[k, FEATURE] * LEAF
        for i in range(0, LEAF, WIDTH):
            store(tile, k * LEAF + i, load(tile, parent + i) * load(centred, feature + i))


@inner
def _times_targets(y: Floats, row: int, size: int, start: int, stop: int, tile: Floats) -> None:
    """Fill the tile's lines `start:stop` with w·y·term, for every target and term."""
    terms = (stop - start) // len(y)
    for target in range(len(y)):
        for i in range(0, LEAF, WIDTH):
            values = load_first(y, target * y.shape[1] + row + i, size - i)
            for k in range(terms):
                line = start + target * terms + k
                store(tile, line * LEAF + i, load(tile, k * LEAF + i) * values)


@inner
def _weigh(
    kernel: int,
    spherical: bool,
    points: Floats,
    row: int,
    size: int,
    described: Floats,
    column: int,
    out: Floats,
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
    for at in range(0, size * BLOCK_COLUMNS * spherical, WIDTH):
        store(out, at, squared_arc(load(out, at)))
    for lane in range(0, BLOCK_COLUMNS, WIDTH):
        nearest = load(described, described.size - _NEAREST * BATCH + column + lane)
        sharpness = load(described, described.size - _SHARPNESS * BATCH + column + lane)
        for at in range(lane, size * BLOCK_COLUMNS, BLOCK_COLUMNS):
            store(out, at, weight(kernel, load(out, at), nearest, sharpness))
