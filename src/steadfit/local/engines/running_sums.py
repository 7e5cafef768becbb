"""The sliding engine's sums, in time linear in the rows.

On either side of a query the kernel is a polynomial in x. So over a run of rows, every sum that the
fit needs is a combination of the power sums Σw·tᵏ and Σw·y·tᵏ, where t is x about an anchor inside
the run. These are updated as rows enter and leave, at a cost that does not depend on the span.

Queries go through in groups, one per SIMD lane. The rows that all their windows share form the
runs, and the few fringe rows are summed one by one. A run is summed afresh, about its middle row,
when its anchor has left it or when most of what it once held has been subtracted again.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    first,
    load,
    load_first,
    spread,
    store,
    totals,
    where,
)
from steadfit.local.engines.kernels import POWERS, compact_base, compact_weight, inverse
from steadfit.local.engines.normal_equations import BATCH, Layout

# A run's line of the state holds its rows, its anchor and the unit of t, the greatest |t| so far,
# the greatest Σw, Σw·t² and Σw·|y| so far, to which its rounding errors are proportional, and then
# its power sums. A last line is for work.
_START, _STOP, _ANCHOR, _UNIT, _EXTENT, _PEAK_MASS, _PEAK_SPREAD, _PEAK_Y, _POWERS = range(9)
_RUNS = 4
_PAIR = 2 * WIDTH  # The lanes of Σw·tᵏ and of Σw·y·tᵏ lie side by side.
_SHRUNK = 1e-3
#: Room for a squared tricube at degree 4, which a band's bias needs.
STATE_SHAPE = (_RUNS + 1, _POWERS + 30 * _PAIR)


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
    degree, power = layout.targets // (2 * BATCH), exponent * POWERS[kernel]
    count, work = max(3 * power + 2 * degree + 1, 3), state[_RUNS]
    for at in range(start, stop, WIDTH):
        lane, cut = (at - start) // BATCH * layout.size + (at - start) % BATCH, cuts[at // WIDTH]
        query, origin = load_first(queries, at, stop - at), load_first(origins, at, stop - at)
        sharpness = inverse(load_first(radius, at, stop - at))
        store(sums, layout.offsets + lane, query - origin)
        _sum_fringes(
            x, weights, y, cut, kernel, exponent, query, origin, sharpness, degree, sums, lane
        )
        for k in range(_RUNS):
            side, low, high = k // 2, cut[k + 1 + k // 2], cut[k + 2 + k // 2]
            if low < high:
                run, slope = state[k], (2 * side - 1) * sharpness
                _slide(x, weights, y, low, high, run, count, work)
                _add_run(run, work, kernel, power, query, origin, slope, degree, sums, lane)


@inner
def _sum_fringes(
    x: Floats,
    weights: Floats,
    y: Floats,
    cut: Integers,
    kernel: int,
    exponent: int,
    query: Lanes,
    origin: Lanes,
    sharpness: Lanes,
    degree: int,
    sums: Floats,
    lane: int,
) -> None:
    """Start a group's sums with its fringe rows, three powers at a time to stay in registers."""
    moments = 2 * degree + 1
    for lowest in range(0, moments, 3):
        w0 = w1 = w2 = y0 = y1 = y2 = spread(0.0)
        for fringe in (0, 3, 6):
            for i in range(np.uint64(cut[fringe]), np.uint64(cut[fringe + 1])):
                share, v = compact_weight(kernel, abs(x[i] - query) * sharpness), x[i] - origin
                share = (share if exponent == 1 else share * share) * weights[i]
                if lowest:
                    share *= v * v * v if lowest == 3 else (v * v * v) * (v * v * v)
                once = share * v
                twice = once * v
                w0, w1, w2 = w0 + share, w1 + once, w2 + twice
                y0, y1, y2 = y0 + share * y[i], y1 + once * y[i], y2 + twice * y[i]
        k = lowest
        for moment, y_moment in ((w0, y0), (w1, y1), (w2, y2)):
            if k < moments:
                store(sums, k * BATCH + lane, moment)
            if k <= degree:
                store(sums, (moments + k) * BATCH + lane, y_moment)
                store(sums, (moments + degree + 1 + k) * BATCH + lane, 0.0)
            k += 1


@inner
def _slide(
    x: Floats,
    weights: Floats,
    y: Floats,
    low: int,
    high: int,
    run: Floats,
    count: int,
    work: Floats,
) -> None:
    """Move a run to the rows `low:high`, and spread its power sums over the lanes of `work`."""
    start, stop = int(run[_START]), int(run[_STOP])
    width, extent = x[high - 1] - x[low], run[_EXTENT] * run[_UNIT]
    afresh = not (start <= low < stop <= high and x[low] <= run[_ANCHOR])
    afresh |= not (extent <= width * 1.25 and width * _SHRUNK <= run[_UNIT])
    while True:
        if afresh:
            for i in range(0, (count + 1) * _PAIR, WIDTH):
                store(run, _POWERS + i, 0.0)
            start = stop = low
            run[_ANCHOR], run[_UNIT] = x[(low + high) // 2], max(width, 1e-300)
            run[_EXTENT] = run[_PEAK_MASS] = 0.0
            run[_PEAK_SPREAD] = run[_PEAK_Y] = 0.0
        anchor, scale = run[_ANCHOR], 1.0 / run[_UNIT]
        for step in range(0, max(high - stop, low - start), WIDTH):
            t_in, w_in, y_in = _rows(x, weights, y, stop + step, high, anchor, scale)
            t_out, w_out, y_out = _rows(x, weights, y, start + step, low, anchor, scale)
            at = _POWERS + count * _PAIR
            store(run, at, load(run, at) + w_in * abs(y_in) - w_out * abs(y_out))
            for at in range(_POWERS, _POWERS + count * _PAIR, _PAIR):
                store(run, at, load(run, at) + (w_in - w_out))
                store(run, at + WIDTH, load(run, at + WIDTH) + w_in * y_in - w_out * y_out)
                w_in, w_out = w_in * t_in, w_out * t_out
        for i in range(0, count * _PAIR + WIDTH, 2 * _PAIR):
            a, b = load(run, _POWERS + i), load(run, _POWERS + i + WIDTH)
            c, d = load(run, _POWERS + i + _PAIR), load(run, _POWERS + i + _PAIR + WIDTH)
            store(work, i, totals(a, b, c, d))
            for k in range(3, -1, -1):
                store(work, i + k * WIDTH, work[np.uint64(i + k)])

        shrunk = False
        for peak, at in ((_PEAK_MASS, 0), (_PEAK_SPREAD, 2 * _PAIR), (_PEAK_Y, count * _PAIR)):
            shrunk |= work[at] < _SHRUNK * run[peak]
            run[peak] = max(run[peak], work[at])
        if afresh or not shrunk:
            break
        afresh = True
    reached = max(x[high - 1] - anchor, anchor - x[low]) * scale
    run[_START], run[_STOP] = low, high
    run[_EXTENT] = max(run[_EXTENT], reached)


@inner
def _rows(
    x: Floats, weights: Floats, y: Floats, start: int, stop: int, anchor: float, scale: float
) -> tuple[Lanes, Lanes, Lanes]:
    """t, w and y of the rows from `start`, with zeros from `stop` on."""
    count = stop - start
    t = where(first(count), (load_first(x, start, count) - anchor) * scale, 0.0)
    return t, load_first(weights, start, count), load_first(y, start, count)


@inner
def _add_run(
    run: Floats,
    work: Floats,
    kernel: int,
    power: int,
    query: Lanes,
    origin: Lanes,
    slope: Lanes,
    degree: int,
    sums: Floats,
    lane: int,
) -> None:
    """Turn a run's power sums into each query's weighted sums, where u = slope × (x − query).

    Multiplying the weights by a polynomial in t replaces each power sum by a combination of itself
    and the next few. That is done for each factor of the kernel, then for each power of x − origin.
    """
    anchor, unit, extent = run[_ANCHOR], run[_UNIT], run[_EXTENT]
    g0, g1, g2, g3 = compact_base(kernel, slope * (anchor - query), slope * unit)
    moments = 2 * degree + 1
    at_anchor = spread(run[_PEAK_MASS])
    at_extent = spread(run[_PEAK_SPREAD] / (extent * extent) if extent else 0.0)
    for remaining in range(power - 1, -1, -1):
        w0, w1, w2 = load(work, 0), load(work, _PAIR), load(work, 2 * _PAIR)
        y0, y1, y2 = load(work, WIDTH), load(work, _PAIR + WIDTH), load(work, 2 * _PAIR + WIDTH)
        for at in range(0, (3 * remaining + moments) * _PAIR, _PAIR):
            w3, y3 = load(work, at + 3 * _PAIR), load(work, at + 3 * _PAIR + WIDTH)
            store(work, at, g0 * w0 + g1 * w1 + g2 * w2 + g3 * w3)
            store(work, at + WIDTH, g0 * y0 + g1 * y1 + g2 * y2 + g3 * y3)
            w0, w1, w2, y0, y1, y2 = w1, w2, w3, y1, y2, y3
        at_anchor *= abs(g0)
        at_extent *= abs(g0) + extent * (abs(g1) + extent * (abs(g2) + extent * abs(g3)))

    offset = anchor - origin
    farthest = abs(offset) + unit * extent
    for k in range(moments):
        store(sums, k * BATCH + lane, load(sums, k * BATCH + lane) + load(work, 0))
        if k <= degree:
            at = (moments + k) * BATCH + lane
            store(sums, at, load(sums, at) + load(work, WIDTH))
            at += (degree + 1) * BATCH
            store(sums, at, load(sums, at) + at_anchor + at_extent)
            at_anchor, at_extent = at_anchor * offset * offset, at_extent * farthest * farthest
        for at in range(0, (moments - 1 - k) * _PAIR, WIDTH):
            store(work, at, offset * load(work, at) + unit * load(work, at + _PAIR))
