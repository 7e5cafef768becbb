"""Lays grids over the queries, and fits each query from the sums that it reads there."""

import math

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.order import GOLDEN
from steadfit._base.products import BLOCK_COLUMNS
from steadfit._base.threads import map_chunks
from steadfit.local.engines.engine import Workload
from steadfit.local.engines.gauss_transform import Boxes, GaussTransform, Moments, Rule, rule_for
from steadfit.local.engines.normal_equations import BATCH, Layout, solve_normal_equations
from steadfit.local.engines.problem import NO_VALUES, Problem, Queries, Results, Training
from steadfit.local.engines.tiled import TiledEngine

#: In bandwidths: two windows' half-widths, beyond which a row and a query share no node.
REACH = 12.5

_MOST_FLOATS = 1 << 24  # In a grid, unless the rows themselves take more.
_MOST_BOXES = 1 << 13  # Along one axis: beyond this, a place in a box would lose digits.
_FEW_BOXES = 128  # A chunk of points in any order still has many in each.
_CHUNK, _CHUNK_SECONDS = 1 << 14, 0.1  # A thread's share of the queries.
_SAMPLE_ROWS, _SAMPLE_QUERIES = 512, 64
_INTERVALS = 4
# What a point costs before any sum, a multiply-add, and a node of a window, which is copied and
# then meets lanes that are partly idle.
_POINT_SECONDS, _SUM_SECONDS, _NODE_SECONDS = 1e-8, 4e-11, 2e-9
_GRID_SECONDS = 5e-4


def grid_seconds(points: float, lines: int, window: int, boxes: float = 0.0) -> float:
    """Roughly how long it takes to spread or read so many lines, with `window` nodes each."""
    return points * _POINT_SECONDS + lines * window * (
        points * _SUM_SECONDS + boxes * _NODE_SECONDS
    )


def fit_on_grids(training: Training, queries: Queries, problem: Problem, results: Results) -> int:
    """Fit the queries for which a grid is quicker than tiles. Returns how many it has solved."""
    bandwidth = float(queries.radius[0])
    sample, design = (_sample(part, _SAMPLE_ROWS) for part in training[:2])
    low, origin, high = np.sort(design)[:, np.array([1, 5, 9]) * design.shape[1] // 10].T
    on_axis: Booleans = (high - low > bandwidth) & (not queries.design.size)
    moments = Moments(problem.polynomial, on_axis, len(training.y))
    rule = rule_for(bandwidth, moments.highest_order)
    if not _repays(sample, len(training.weights), queries.points, rule, moments):
        return 0

    lowest, highest = _bounds(training.points, queries.points)
    with np.errstate(over="ignore"):
        counts = np.floor((highest - lowest) * (1 / rule.box_width)) + 1
        floats = np.prod(counts * rule.cells + rule.nodes) * len(moments.fields)
    most = max(_MOST_FLOATS, 4 * training.points.size)
    gap = _wide_gap(queries.points, bandwidth)
    if gap is None and floats <= most and counts.max() <= _MOST_BOXES:
        boxes = Boxes(lowest, rule.box_width, tuple(counts.astype(int).tolist()))
        origin = origin if problem.intercept else np.zeros(len(origin))
        return _fit_on_grid(training, queries, problem, results, boxes, rule, moments, origin)

    solved, (axis, cut) = 0, gap or _cut(queries.points, bandwidth)
    is_lower = queries.points[axis] <= cut
    for part in filter(len, map(np.flatnonzero, (is_lower, ~is_lower))):
        some = queries.take(part)
        near = rows_near(training.points, some.points, bandwidth)
        if len(near) and (len(part) < len(queries.radius) or len(near) < len(training.weights)):
            found = results.take(part)
            solved += fit_on_grids(training.take(near), some, problem, found)
            results.put(part, found)
    return solved


def rows_near(points: Floats, queries: Floats, bandwidth: float) -> Integers:
    """Every row within `REACH` of a query, and some more: those near one along each axis."""
    near, reach = np.ones(points.shape[1], bool), REACH * bandwidth
    for values, wanted in zip(points, np.sort(queries), strict=True):
        gaps = np.diff(wanted)
        wide = np.flatnonzero(gaps > 2 * reach)
        ends = np.sort(wide[np.argsort(-gaps[wide])[: _INTERVALS - 1]])
        along = np.zeros(len(near), bool)
        for first, last in zip([0, *(ends + 1)], [*ends, -1], strict=True):
            along |= (values >= wanted[first] - reach) & (values <= wanted[last] + reach)
        near &= along
    return np.flatnonzero(near)


def _sample(points: Floats, size: int) -> Floats:
    """Points at steps of the golden ratio, which fall in with no period of the data."""
    count = points.shape[1]
    return (
        points if count <= size else points[:, (np.arange(size) * GOLDEN % 1 * count).astype(int)]
    )


def _repays(sample: Floats, rows: int, queries: Floats, rule: Rule, moments: Moments) -> bool:
    """Whether a grid is quicker than tiles, by the share of a sample's pairs that are in reach."""
    dimensions, count = queries.shape
    with np.errstate(over="ignore"):
        offsets = (_sample(queries, _SAMPLE_QUERIES)[:, :, None] - sample[:, None]) / rule.bandwidth
        squared = np.square(offsets).sum(axis=0)
    share = np.count_nonzero(squared < REACH**2) / squared.size
    if not share:
        return False
    boxes = REACH**dimensions / share  # A box is about as large as a ball of one bandwidth.
    if close := np.count_nonzero(squared < 1):
        boxes = min(boxes, squared.size / close)
    window = rule.nodes**dimensions
    spreading = grid_seconds(rows, len(moments.fields), window, min(boxes, rows))
    reading = grid_seconds(count, len(moments.stages), window, 2 * min(boxes, count))
    tiled = TiledEngine.seconds(Workload(rows, count, dimensions, 0, len(moments.plan), share))
    return bool(_GRID_SECONDS + spreading + reading < tiled)


def _bounds(points: Floats, queries: Floats) -> tuple[Floats, Floats]:
    both = (points,) if queries is points else (points, queries)
    return np.min([p.min(axis=1) for p in both], axis=0), np.max(
        [p.max(axis=1) for p in both], axis=0
    )


def _wide_gap(queries: Floats, bandwidth: float) -> tuple[int, float] | None:
    """An axis and a place where nothing is in reach of both sides, and each has many queries.

    Apart, a cluster that is narrow beside the bandwidth is seen to be so.
    """
    sample = np.sort(_sample(queries, _SAMPLE_ROWS))
    bulk = sample[:, sample.shape[1] // 10 : sample.shape[1] * 9 // 10 + 1] / 2
    axes, places = np.nonzero(np.diff(bulk) > REACH * bandwidth)
    if not len(axes):
        return None
    central = np.argmin(np.abs(places - bulk.shape[1] / 2))
    return axes[central], bulk[axes[central], places[central] : places[central] + 2].sum()


def _cut(queries: Floats, bandwidth: float) -> tuple[int, float]:
    """The widest axis and a place on it, close to the bulk of the queries if a few lie far off."""
    lowest, highest = queries.min(axis=1), queries.max(axis=1)
    axis = int(np.argmax(highest / 2 - lowest / 2))
    if highest[axis] - REACH * bandwidth <= lowest[axis]:
        return axis, math.inf
    low, high = np.quantile(_sample(queries, _SAMPLE_ROWS)[axis], [0.02, 0.98], method="nearest")
    margin = high / 2 - low / 2 + bandwidth
    return axis, min(max(lowest[axis] / 2 + highest[axis] / 2, low - margin), high + margin)


def _fit_on_grid(
    training: Training,
    queries: Queries,
    problem: Problem,
    results: Results,
    boxes: Boxes,
    rule: Rule,
    moments: Moments,
    origin: Floats,
) -> int:
    by_box = None
    if math.prod(boxes.shape) > _FEW_BOXES:
        by_box = _order_by_box(boxes, training.points)
        shared, training = queries.points is training.points, training.take(by_box)
        by_box = by_box if shared else _order_by_box(boxes, queries.points)
    points, design, y, weights, squares = training
    transforms = [GaussTransform(boxes, rule, moments)]
    transforms[0].spread(points, design, origin, y, weights)
    if len(squares):
        transforms.append(
            GaussTransform(boxes, rule.squared(), Moments(problem.polynomial, moments.on_axis, 0))
        )
        transforms[1].spread(points, design, origin, y, squares)
    products, terms = len(problem.polynomial.products), len(problem.polynomial.pairs)
    noise, offsets = len(moments.plan), len(moments.plan) + terms

    def fit_chunk(start: int, stop: int) -> int:
        if by_box is None:
            order, places, runs = boxes.sort(unsorted := queries.points[:, start:stop])
            index = order + start
        else:
            order, places, runs = boxes.sort(unsorted := queries.points.take(by_box[start:stop], 1))
            index = by_box[start:stop].take(order)
        count, line = stop - start, stop - start + BLOCK_COLUMNS
        some = queries._replace(points=queries.points[:0], radius=queries.radius[:0]).take(index)
        tables = np.empty((len(transforms), offsets + len(design), line))
        tables[:, noise:, count:] = 0.0
        for transform, table in zip(transforms, tables, strict=True):
            transform.read(places, runs, problem.typical, table, table[noise:offsets, :count])
        for column, offset in enumerate(tables[0, offsets:, :count]):
            if moments.on_axis[column]:
                # The origin is the query's mirror image in the centre of its box.
                np.multiply(places[column] - 0.5, 2 * boxes.width, out=offset)
            else:
                values = some.design[column] if some.design.size else unsorted[column].take(order)
                np.subtract(values, origin[column], out=offset)
        layout = Layout(products * line, noise * line, offsets * line, BATCH, line)
        found = results.like(count)
        failures = solve_normal_equations(
            problem, some, layout, 0, count, tables[0], tables[-1], found
        )
        if by_box is None and (found.rank == terms).all():  # One scatter less.
            results.rank[start:stop] = terms
            results._replace(rank=NO_VALUES).put(index, found)
        else:
            results.put(index, found)
        return count - failures

    each = grid_seconds(1, len(moments.stages), rule.nodes ** len(points))
    size = min(_CHUNK, math.ceil(_CHUNK_SECONDS / each), max(len(queries.radius) // 4, _CHUNK // 8))
    return sum(map_chunks(fit_chunk, len(queries.radius), size))


def _order_by_box(boxes: Boxes, points: Floats) -> Integers:
    parts = map_chunks(lambda i, j: boxes.locate(points[:, i:j])[0], points.shape[1], 4 * _CHUNK)
    keys = np.concatenate(parts)
    return keys.argsort(kind="stable" if keys.itemsize <= 2 else None)
