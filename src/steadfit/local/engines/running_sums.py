"""The sliding engine's sums, in time linear in the rows.

On either side of a query the kernel is a polynomial in x. So over a run of rows, every sum that the
fit needs is a combination of the power sums Σw·tᵏ and Σw·y·tᵏ, where t is x about an anchor inside
the run. These are updated as rows enter and leave, at a cost that does not depend on the span.

Queries go through in groups, one per SIMD lane. The rows that all their windows share form the
runs, and the few fringe rows are summed one by one. A run is summed afresh, about a row near its
front, when its anchor has left it or when most of what it once held has been subtracted again.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inlined, inner
from steadfit._base.lanes import WIDTH, Lanes, load, load_first, mask_of, spread, store, where
from steadfit.local.engines.kernels import POWERS, TRICUBE, compact_base, compact_weight, inverse
from steadfit.local.engines.normal_equations import BATCH, Layout, place_of

_RUNS = 4
_PANEL = 3 * WIDTH  # So many powers are summed at a time, in registers.
_ROOM = 48  # For the powers of a squared tricube at degree 4, which a band's bias needs.
# A run's line of the state holds its rows, its anchor and the unit of t, the greatest |t| so far,
# and the greatest Σw, Σw·t² and Σw·|y| so far, to which its rounding errors are proportional. Then
# come Σw·|y| and the power sums.
_START, _STOP, _ANCHOR, _UNIT, _EXTENT, _PEAK_MASS, _PEAK_SPREAD, _PEAK_Y, _Y_SIZE = range(9)
_W_SUMS, _Y_SUMS = 16, 16 + _ROOM
# A last line holds lanes: the kernel's coefficients, and a run's moments of w and of w·y.
_W_MOMENTS, _Y_MOMENTS = 20 * WIDTH, 30 * WIDTH
STATE_SHAPE = (_RUNS + 1, 40 * WIDTH)

_SHRUNK = 1e-3  # A sum that has fallen to this share of its peak has lost too many digits.
_OUTGROWN = 1.25  # Of a run's width: rows that lay further from the anchor have cost digits too.
_BLOCK = 64  # Rows are added up in blocks, which keeps the rounding error of a long run down.


@compiled
def gather(
    x: Floats,
    y: Floats,
    weights: Floats,
    queries: Floats,
    radius: Floats,
    origins: Floats,
    cuts: Integers,
    kernel: int,
    exponent: int,
    layout: Layout,
    state: Floats,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    """The sums of the queries `start:stop`, about their origins, under the kernel to `exponent`.

    `state` starts as zeros, and carries the runs on to the next queries.
    """
    degree = layout.targets // (2 * BATCH)
    if kernel == TRICUBE and exponent == degree == 1:
        gather_lines(
            x, y, weights, queries, radius, origins, cuts, layout, state, start, stop, sums
        )
        return
    for at in range(start, stop, WIDTH):
        group, lane = _start_group(queries, radius, origins, layout, start, at, stop, sums)
        cut = cuts[at // WIDTH]
        _sum_group(x, y, weights, cut, group, kernel, exponent, degree, state, sums, lane)


@inner
def gather_lines(
    x: Floats,
    y: Floats,
    weights: Floats,
    queries: Floats,
    radius: Floats,
    origins: Floats,
    cuts: Integers,
    layout: Layout,
    state: Floats,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    """`gather` for LOWESS, whose settings are constants with which the compiler unrolls loops."""
    for at in range(start, stop, WIDTH):
        group, lane = _start_group(queries, radius, origins, layout, start, at, stop, sums)
        _sum_group(x, y, weights, cuts[at // WIDTH], group, TRICUBE, 1, 1, state, sums, lane)


@inlined
def forget_runs(state: Floats) -> None:
    """Start again, for other rows, y or weights."""
    for k in range(_RUNS):
        state[k, _STOP] = 0.0


@inlined
def _start_group(
    queries: Floats,
    radius: Floats,
    origins: Floats,
    layout: Layout,
    start: int,
    at: int,
    stop: int,
    sums: Floats,
) -> tuple[tuple[Lanes, Lanes, Lanes], int]:
    """The queries from `at`, their origins and 1/radius, and their place in the sums."""
    lane = place_of(at - start, layout)
    query, origin = load_first(queries, at, stop - at), load_first(origins, at, stop - at)
    store(sums, layout.offsets + lane, query - origin)
    return (query, origin, inverse(load_first(radius, at, stop - at))), lane


@inlined
def _sum_group(
    x: Floats,
    y: Floats,
    weights: Floats,
    cut: Integers,
    group: tuple[Lanes, Lanes, Lanes],
    kernel: int,
    exponent: int,
    degree: int,
    state: Floats,
    sums: Floats,
    lane: int,
) -> None:
    query, origin, sharpness = group
    power, work = exponent * POWERS[kernel], state[_RUNS]
    _sum_fringes(x, y, weights, cut, group, kernel, exponent, degree, sums, lane)
    for k in range(_RUNS):
        side, low, high = k // 2, cut[k + 1 + k // 2], cut[k + 2 + k // 2]
        if low < high:
            run, slope = state[k], (2 * side - 1) * sharpness
            _slide(x, y, weights, low, high, run, 3 * power + 2 * degree + 1)
            base = compact_base(kernel, slope * (run[_ANCHOR] - query), slope * run[_UNIT])
            _expand_power(base, power, work)
            _weigh_powers(run, 3 * power + 1, degree, work)
            _add_run(run, base, power, run[_ANCHOR] - origin, degree, work, sums, lane)


@inlined
def _sum_fringes(
    x: Floats,
    y: Floats,
    weights: Floats,
    cut: Integers,
    group: tuple[Lanes, Lanes, Lanes],
    kernel: int,
    exponent: int,
    degree: int,
    sums: Floats,
    lane: int,
) -> None:
    """Start a group's sums with its fringe rows, three powers at a time to stay in registers."""
    (query, origin, sharpness), moments = group, 2 * degree + 1
    for lowest in range(0, moments, 3):
        w0 = w1 = w2 = y0 = y1 = y2 = spread(0.0)
        for fringe in range(0, 7, 3):
            for i in range(np.uint64(cut[fringe]), np.uint64(cut[fringe + 1])):
                share, v = compact_weight(kernel, abs(x[i] - query) * sharpness), x[i] - origin
                share = (share if exponent == 1 else share * share) * weights[i]
                if lowest:
                    share *= v * v * v if lowest == 3 else (v * v * v) * (v * v * v)
                once = share * v
                twice = once * v
                w0, w1, w2 = w0 + share, w1 + once, w2 + twice
                y0, y1, y2 = y0 + share * y[i], y1 + once * y[i], y2 + twice * y[i]
        for k in range(lowest, min(lowest + 3, moments)):
            store(sums, k * BATCH + lane, w0)
            if k <= degree:
                store(sums, (moments + k) * BATCH + lane, y0)
                store(sums, (moments + degree + 1 + k) * BATCH + lane, 0.0)
            w0, w1, y0, y1 = w1, w2, y1, y2


@inlined
def _slide(
    x: Floats, y: Floats, weights: Floats, low: int, high: int, run: Floats, count: int
) -> None:
    """Move a run to the rows `low:high`, with `count` power sums."""
    start, stop = int(run[_START]), int(run[_STOP])
    lowest, highest = x[np.uint64(low)], x[np.uint64(high - 1)]
    width = highest - lowest
    goes_on = (start <= low) & (low < stop) & (stop <= high) & (lowest <= run[_ANCHOR])
    goes_on &= (run[_EXTENT] * run[_UNIT] <= width * _OUTGROWN) & (width * _SHRUNK <= run[_UNIT])
    while True:
        if not goes_on:
            for i in range(0, _Y_SUMS + _ROOM, WIDTH):
                store(run, i, 0.0)
            start = stop = low
            run[_ANCHOR], run[_UNIT] = x[high - 1 - (high - low) // 8], max(width, 1e-300)
        while start < low or stop < high:
            left, entered = min(start + _BLOCK, low), min(stop + _BLOCK, high)
            _exchange(x, y, weights, (stop, entered, start, left), run, count)
            start, stop = left, entered
        mass, second, size = run[_W_SUMS], run[_W_SUMS + 2], run[_Y_SIZE]
        shrunk = (mass < _SHRUNK * run[_PEAK_MASS]) | (second < _SHRUNK * run[_PEAK_SPREAD])
        if not (goes_on & (shrunk | (size < _SHRUNK * run[_PEAK_Y]))):
            break
        goes_on = False
    run[_PEAK_MASS], run[_PEAK_Y] = max(run[_PEAK_MASS], mass), max(run[_PEAK_Y], size)
    run[_PEAK_SPREAD] = max(run[_PEAK_SPREAD], second)
    reached = max(highest - run[_ANCHOR], run[_ANCHOR] - lowest) / run[_UNIT]
    run[_START], run[_STOP], run[_EXTENT] = low, high, max(run[_EXTENT], reached)


@inlined
def _exchange(
    x: Floats, y: Floats, weights: Floats, rows: tuple[int, int, int, int], run: Floats, count: int
) -> None:
    """Add one range of rows to a run's power sums, and subtract another. A lane holds a power."""
    anchor, scale = spread(run[_ANCHOR]), spread(1.0 / run[_UNIT])
    for lowest in range(0, count, _PANEL):
        w0 = w1 = w2 = y0 = y1 = y2 = spread(0.0)
        (stop, end, start, left), size = rows, 0.0
        for _ in range(2):  # Rows that leave, and then with the sign changed, rows that enter.
            w0, w1, w2, y0, y1, y2, size = -w0, -w1, -w2, -y0, -y1, -y2, -size
            for i in range(np.uint64(start), np.uint64(left)):
                first, step = _powers((x[i] - anchor) * scale)
                first *= weights[i]
                for _ in range(lowest // WIDTH):
                    first *= step
                second = first * step
                third = second * step
                w0, w1, w2 = w0 + first, w1 + second, w2 + third
                y0, y1, y2 = y0 + first * y[i], y1 + second * y[i], y2 + third * y[i]
                size += weights[i] * abs(y[i])
            start, left = stop, end
        run[_Y_SIZE] += 0.0 if lowest else size
        for at in range(lowest, lowest + _PANEL, WIDTH):
            store(run, _W_SUMS + at, load(run, _W_SUMS + at) + w0)
            store(run, _Y_SUMS + at, load(run, _Y_SUMS + at) + y0)
            w0, w1, y0, y1 = w1, w2, y1, y2


@inlined
def _powers(t: Lanes) -> tuple[Lanes, Lanes]:
    """From t in every lane to tᵏ in lane k, and t to the number of lanes."""
    square = t * t
    powers = where(mask_of(0b10101010), t, 1.0) * where(mask_of(0b11001100), square, 1.0)
    fourth = square * square
    if WIDTH == 4:
        return powers, fourth
    return powers * where(mask_of(0b11110000), fourth, 1.0), fourth * fourth


@inlined
def _expand_power(base: tuple[Lanes, Lanes, Lanes, Lanes], power: int, work: Floats) -> None:
    """Start `work` with the coefficients of a cubic's power."""
    g0, g1, g2, g3 = base
    store(work, 0, 1.0)
    for factor in range(power):
        c1 = c2 = c3 = spread(0.0)
        if power == 3:  # Written out, the usual case stays in registers.
            s0, s1, s2 = g0 * g0, 2.0 * g0 * g1, 2.0 * g0 * g2 + g1 * g1
            s3, s4, s5 = 2.0 * (g0 * g3 + g1 * g2), 2.0 * g1 * g3 + g2 * g2, 2.0 * g2 * g3
            s6 = g3 * g3
            store(work, 0, g0 * s0)
            store(work, WIDTH, g0 * s1 + g1 * s0)
            store(work, 2 * WIDTH, g0 * s2 + g1 * s1 + g2 * s0)
            store(work, 3 * WIDTH, g0 * s3 + g1 * s2 + g2 * s1 + g3 * s0)
            store(work, 4 * WIDTH, g0 * s4 + g1 * s3 + g2 * s2 + g3 * s1)
            store(work, 5 * WIDTH, g0 * s5 + g1 * s4 + g2 * s3 + g3 * s2)
            store(work, 6 * WIDTH, g0 * s6 + g1 * s5 + g2 * s4 + g3 * s3)
            store(work, 7 * WIDTH, g1 * s6 + g2 * s5 + g3 * s4)
            store(work, 8 * WIDTH, g2 * s6 + g3 * s5)
            store(work, 9 * WIDTH, g3 * s6)
            break
        for k in range(3 * factor + 4):
            c0 = where(k <= 3 * factor, load(work, k * WIDTH), 0.0)
            store(work, k * WIDTH, g0 * c0 + g1 * c1 + g2 * c2 + g3 * c3)
            c1, c2, c3 = c0, c1, c2


@inlined
def _weigh_powers(run: Floats, coefficients: int, degree: int, work: Floats) -> None:
    """Σ K·w·tᵏ = Σⱼ cⱼ·Σ w·tʲ⁺ᵏ for the kernel's coefficients c, and the same with y."""
    for k in range(0, 2 * degree + 1, 3):
        w0 = w1 = w2 = y0 = y1 = y2 = spread(0.0)
        for j in range(coefficients):
            c, w, y = load(work, j * WIDTH), _W_SUMS + j + k, _Y_SUMS + j + k
            w0, w1, w2 = w0 + c * run[w], w1 + c * run[w + 1], w2 + c * run[w + 2]
            y0, y1, y2 = y0 + c * run[y], y1 + c * run[y + 1], y2 + c * run[y + 2]
        for i in range(k, k + 3):
            store(work, _W_MOMENTS + i * WIDTH, w0)
            if i <= degree:
                store(work, _Y_MOMENTS + i * WIDTH, y0)
            w0, w1, y0, y1 = w1, w2, y1, y2


@inlined
def _add_run(
    run: Floats,
    base: tuple[Lanes, Lanes, Lanes, Lanes],
    power: int,
    offset: Lanes,
    degree: int,
    work: Floats,
    sums: Floats,
    lane: int,
) -> None:
    """Move a run's moments from its anchor to origins `offset` before it, and add them to the sums.

    What cancels in them is bounded by what the run's weight would add at its anchor and its ends.
    """
    (g0, g1, g2, g3), unit, extent, moments = base, run[_UNIT], run[_EXTENT], 2 * degree + 1
    at_anchor = spread(run[_PEAK_MASS])
    at_extent = spread(run[_PEAK_SPREAD] / max(extent * extent, 1e-300))
    largest = abs(g0) + extent * (abs(g1) + extent * (abs(g2) + extent * abs(g3)))
    for _ in range(power):
        at_anchor, at_extent = at_anchor * abs(g0), at_extent * largest
    farthest = abs(offset) + unit * extent
    for k in range(degree + 1):
        at = (moments + degree + 1 + k) * BATCH + lane
        store(sums, at, load(sums, at) + at_anchor + at_extent)
        at_anchor, at_extent = at_anchor * offset * offset, at_extent * farthest * farthest
    _add_moments(work, _W_MOMENTS, moments, offset, unit, sums, lane)
    _add_moments(work, _Y_MOMENTS, degree + 1, offset, unit, sums, moments * BATCH + lane)


@inlined
def _add_moments(
    work: Floats, start: int, count: int, offset: Lanes, unit: float, sums: Floats, lane: int
) -> None:
    """Each round multiplies the weights by x − origin, which is offset + unit·t."""
    for k in range(count):
        store(sums, k * BATCH + lane, load(sums, k * BATCH + lane) + load(work, start))
        for j in range(count - 1):
            if j < count - 1 - k:
                at = start + j * WIDTH
                store(work, at, offset * load(work, at) + unit * load(work, at + WIDTH))
