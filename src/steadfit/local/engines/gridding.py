"""The grid engine's compiled loops: spread rows onto a lattice, and read queries' sums from it.

Both work a box at a time, on a window of nodes about the box, and treat every problem as one of
three axes: a missing axis comes first, and has one node. A point's place in its box runs from 0 to
1. Its weight at node j is exp(−(t − nⱼ)²), of which exp(−nⱼ²) is kept with the window.
"""

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    load,
    load_first,
    spread,
    store,
    store_first,
    total,
    totals,
)
from steadfit._base.products import BLOCK_COLUMNS, BLOCK_ROWS, multiply_add, scratch
from steadfit.local.engines.kernels import exp

AXES = 3
#: A run is the points of one box. Its line holds its first node on each axis, and its points.
START, STOP = AXES, AXES + 1
#: A sum is read from a STAGE, with Hermite polynomials of two more orders. A stage is a FIELD times
#: a Hermite polynomial of some ORDER along the last axis.
STAGE, FIRST_ORDER, SECOND_ORDER = range(3)
FIELD, ORDER = range(2)

_DEPTH = 96  # So many rows are spread at a time: their weights on one axis fill the first cache.


@inner
def _node_weights(
    places: Floats, start: int, count: int, nodes: int, spacing: float, cells: int, out: Floats
) -> None:
    """exp(2t·nⱼ − t²) for each axis, node and point, from the middle outwards by a constant ratio.

    `out` has `nodes` lines for each of three axes.
    """
    width = out.shape[1]
    for axis in range(len(places)):
        middle = ((AXES - len(places) + axis) * nodes + nodes // 2) * width
        for i in range(0, -(-count // BLOCK_COLUMNS) * BLOCK_COLUMNS, WIDTH):
            place = load_first(places, axis * places.shape[1] + start + i, count - i)
            t = (place - 0.5) * (cells * spacing)
            store(out, middle + i, exp((spacing - t) * t))
            store(out, middle + width + i, exp(2.0 * spacing * t))
        # Each product waits for the last, so three sets of lanes go side by side.
        for at in range(middle, middle + count, BLOCK_COLUMNS):
            a0, a1, a2 = load(out, at), load(out, at + WIDTH), load(out, at + 2 * WIDTH)
            up, down = at + width, at - width
            r0, r1, r2 = load(out, up), load(out, up + WIDTH), load(out, up + 2 * WIDTH)
            q0, q1, q2 = 1.0 / r0, 1.0 / r1, 1.0 / r2
            b0, b1, b2 = a0, a1, a2
            for j in range(0, nodes // 2 * width, width):
                b0, b1, b2 = b0 * q0, b1 * q1, b2 * q2
                _store_block(out, at + j, a0, a1, a2)
                _store_block(out, down - j, b0, b1, b2)
                a0, a1, a2 = a0 * r0, a1 * r1, a2 * r2


@inner
def _store_block(out: Floats, at: int, first: Lanes, second: Lanes, third: Lanes) -> None:
    store(out, at, first)
    store(out, at + WIDTH, second)
    store(out, at + 2 * WIDTH, third)


@inner
def _missing_axes(dimensions: int, nodes: int, weights: Floats) -> tuple[int, int]:
    """Give a missing axis its one node. Returns the number of nodes on the first two axes."""
    for i in range(weights.shape[1]):
        weights[0, i] = weights[nodes, i] = 1.0
    return nodes if dimensions > 2 else 1, nodes if dimensions > 1 else 1


@compiled
def spread_rows(
    places: Floats,
    fields: Floats,
    runs: Integers,
    factors: Floats,
    spacing: float,
    cells: int,
    grid: Floats,
) -> None:
    """Add an even number of `fields` (fields, rows) to the grid (fields, first, second, last).

    `factors` (axes, nodes) holds exp(−nⱼ²), and a box is `cells` nodes wide.
    """
    nodes, (_, _, across, along) = factors.shape[1], grid.shape
    weights, pair = scratch(AXES * nodes, _DEPTH), scratch(2, _DEPTH)
    firsts, seconds = _missing_axes(len(places), nodes, weights)
    field_size = grid.size // len(grid)
    for run in range(len(runs)):
        corner = (runs[run, 0] * across + runs[run, 1]) * along + runs[run, 2]
        for start in range(runs[run, START], runs[run, STOP], _DEPTH):
            count = min(_DEPTH, runs[run, STOP] - start)
            _node_weights(places, start, count, nodes, spacing, cells, weights)
            for line in range(len(fields) // 2 * firsts * seconds):
                field, a, b = (
                    line // (firsts * seconds) * 2,
                    line // seconds % firsts,
                    line % seconds,
                )
                factor, at = factors[0, a] * factors[1, b], field * fields.shape[1] + start
                for i in range(0, count, WIDTH):
                    share = load(weights, a * _DEPTH + i) * load(weights, (nodes + b) * _DEPTH + i)
                    share *= factor
                    store(pair, i, share * load_first(fields, at + i, count - i))
                    other = load_first(fields, at + fields.shape[1] + i, count - i)
                    store(pair, _DEPTH + i, share * other)
                at = field * field_size + corner + (a * across + b) * along
                _add_lines(pair, weights, count, factors, grid, at, at + field_size)


@inner
def _add_lines(
    pair: Floats, weights: Floats, count: int, factors: Floats, grid: Floats, one: int, other: int
) -> None:
    """Add two lines' products with the last axis's weights to the grid, four nodes at a time."""
    nodes = factors.shape[1]
    for j in range(0, nodes, 4):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
        for i in range(0, count, WIDTH):
            a, b, at = load(pair, i), load(pair, _DEPTH + i), (2 * nodes + j) * _DEPTH + i
            w0, w1 = load(weights, at), load(weights, at + _DEPTH)
            w2, w3 = load(weights, at + 2 * _DEPTH), load(weights, at + 3 * _DEPTH)
            a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
            b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
        factor = load_first(factors, 2 * nodes + j, 4)
        store_first(
            grid, one + j, load_first(grid, one + j, 4) + factor * totals(a0, a1, a2, a3), 4
        )
        added = factor * totals(b0, b1, b2, b3)
        store_first(grid, other + j, load_first(grid, other + j, 4) + added, 4)


@compiled
def read_sums(
    grid: Floats,
    places: Floats,
    runs: Integers,
    hermite: Floats,
    spacing: float,
    cells: int,
    stages: Integers,
    plan: Integers,
    sums: Floats,
    sizes: Floats,
) -> None:
    """Fill a line of `sums` for each line of the `plan`. It needs `BLOCK_COLUMNS` spare places.

    `hermite` is (axes, orders, nodes). `sizes` (runs, stages) gets Σ|field| over each window.
    """
    nodes = hermite.shape[2]
    weights = scratch(AXES * nodes, BLOCK_COLUMNS)
    firsts, seconds = _missing_axes(len(places), nodes, weights)
    lines, last = len(stages) * seconds, weights[2 * nodes :]
    window = scratch(firsts * lines + BLOCK_ROWS, nodes)
    partial = scratch(lines + BLOCK_ROWS, BLOCK_COLUMNS)
    is_odd = lines % BLOCK_ROWS == 1  # As for a line in one feature. It would cost a whole block.
    for run in range(len(runs)):
        _copy_window(grid, runs[run], stages, hermite, firsts, seconds, window, sizes[run])
        for start in range(runs[run, START], runs[run, STOP], BLOCK_COLUMNS):
            count = min(BLOCK_COLUMNS, runs[run, STOP] - start)
            _node_weights(places, start, count, nodes, spacing, cells, weights)
            for a in range(firsts):
                for i in range(0, lines * BLOCK_COLUMNS, WIDTH):
                    store(partial, i, 0.0)
                part = window[a * lines :]
                multiply_add(part, last, lines - is_odd, nodes, partial, 0)
                if is_odd:
                    _multiply_line(part[lines - 1], last, partial[lines - 1])
                _contract(partial, weights, hermite, plan, a, seconds, sums, start)


@inner
def _multiply_line(line: Floats, right: Floats, out: Floats) -> None:
    s0 = s1 = s2 = spread(0.0)
    for k in range(len(line)):
        at = k * BLOCK_COLUMNS
        s0, s1 = s0 + line[k] * load(right, at), s1 + line[k] * load(right, at + WIDTH)
        s2 += line[k] * load(right, at + 2 * WIDTH)
    _store_block(out, 0, s0, s1, s2)


@inner
def _copy_window(
    grid: Floats,
    run: Integers,
    stages: Integers,
    hermite: Floats,
    firsts: int,
    seconds: int,
    window: Floats,
    sizes: Floats,
) -> None:
    """Lay out a box's window as (first axis, stage, second axis) lines along the last axis."""
    (_, depth, across, along), (_, orders, nodes) = grid.shape, hermite.shape
    for stage in range(len(stages)):
        size, factors = spread(0.0), (2 * orders + stages[stage, ORDER]) * nodes
        for a in range(firsts):
            for b in range(seconds):
                at = ((stages[stage, FIELD] * depth + run[0] + a) * across + run[1] + b) * along
                line = ((a * len(stages) + stage) * seconds + b) * nodes
                for j in range(0, nodes, WIDTH):
                    values = load_first(grid, at + run[2] + j, nodes - j)
                    size += abs(values)
                    values *= load_first(hermite, factors + j, nodes - j)
                    store_first(window, line + j, values, nodes - j)
        sizes[stage] = total(size)


@inner
def _contract(
    partial: Floats,
    weights: Floats,
    hermite: Floats,
    plan: Integers,
    a: int,
    seconds: int,
    sums: Floats,
    start: int,
) -> None:
    """Sum along the second axis, and add the result for node `a` of the first axis to the sums."""
    second = hermite.shape[2] * BLOCK_COLUMNS
    for k in range(len(plan)):
        s0 = s1 = s2 = spread(0.0)
        source, factors = (
            plan[k, STAGE] * seconds * BLOCK_COLUMNS,
            hermite[1, plan[k, SECOND_ORDER]],
        )
        for b in range(seconds):
            left, right = source + b * BLOCK_COLUMNS, second + b * BLOCK_COLUMNS
            s0 += factors[b] * load(weights, right) * load(partial, left)
            s1 += factors[b] * load(weights, right + WIDTH) * load(partial, left + WIDTH)
            s2 += factors[b] * load(weights, right + 2 * WIDTH) * load(partial, left + 2 * WIDTH)
        factor, at = hermite[0, plan[k, FIRST_ORDER], a], k * sums.shape[1] + start
        for i in range(0, BLOCK_COLUMNS, WIDTH):
            added = factor * load(weights, a * BLOCK_COLUMNS + i) * s0
            store(sums, at + i, load(sums, at + i) + added if a else added)
            s0, s1 = s1, s2
