"""The engine for one feature and a compact kernel, in time linear in the rows.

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
from steadfit._base.products import scratch
from steadfit.local.engines.kernels import compact_base, compact_power, compact_weight, inverse
from steadfit.local.engines.problem import Model, Queries, Rows
from steadfit.local.engines.solve import BATCH, Batch, new_batch, solve

# What is known of a run: its rows, its anchor and the unit of t, the greatest |t| so far, and the
# greatest Σw, Σw·t² and Σw·|y| so far, to which its rounding errors are proportional.
_START, _STOP, _ANCHOR, _UNIT, _EXTENT, _PEAK_MASS, _PEAK_SPREAD, _PEAK_Y = range(8)
_RUNS = 4
_PAIR = 2 * WIDTH  # The lanes of Σw·tᵏ and of Σw·y·tᵏ lie side by side.
_SHRUNK = 1e-3


@compiled
def fit_sliding(
    rows: Rows,
    queries: Queries,
    origins: Floats,
    cuts: Integers,
    model: Model,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """Fill the columns `start:stop` of the result table. Each query's sums are about its origin."""
    batch, degree = new_batch(model.polynomial, 1), len(model.polynomial.pairs) - 1
    room = (6 * compact_power(model.kernel) + 2 * degree + 4) * _PAIR
    runs, powers, work = scratch(2 * _RUNS, 8), scratch(2 * _RUNS, room), scratch(1, room)
    _fit(rows, queries, origins, cuts, model, start, stop, out, batch, runs, powers, work)


@inner
def _fit(
    rows: Rows,
    queries: Queries,
    origins: Floats,
    cuts: Integers,
    model: Model,
    start: int,
    stop: int,
    out: Floats,
    batch: Batch,
    runs: Floats,
    powers: Floats,
    work: Floats,
) -> None:
    x, degree = rows.points[0], len(model.polynomial.pairs) - 1
    for begin in range(start, stop, BATCH):
        end = min(begin + BATCH, stop)
        for exponent in range(1, 3 if len(rows.squares) else 2):
            weights = rows.weights if exponent == 1 else rows.squares
            sums = batch.sums if exponent == 1 else batch.squares
            noise = batch.noise if exponent == 1 else batch.squares_noise
            power = exponent * compact_power(model.kernel)
            count = max(3 * power + 2 * degree + 1, 3)
            for at in range(begin, end, WIDTH):
                lane, cut = at - begin, cuts[at // WIDTH]
                query = load_first(queries.points, at, end - at)
                origin = load_first(origins, at, end - at)
                sharpness = inverse(load_first(queries.radius, at, end - at))
                store(batch.offsets, lane, query - origin)
                _sum_fringes(
                    x, weights, rows.y, cut, model.kernel, exponent, query, origin, sharpness,
                    degree, sums, noise, lane,
                )  # fmt: skip
                for k in range(_RUNS):
                    side, low, high = k // 2, cut[k + 1 + k // 2], cut[k + 2 + k // 2]
                    if low < high:
                        run = (exponent - 1) * _RUNS + k
                        _slide(x, weights, rows.y, low, high, runs, powers, run, count, work)
                        _add_run(
                            runs, run, work, model.kernel, power, query, origin,
                            (2 * side - 1) * sharpness, degree, sums, noise, lane,
                        )  # fmt: skip
        solve(model, batch, queries, begin, end, out)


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
    noise: Floats,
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
                store(noise, k * BATCH + lane, 0.0)
            k += 1


@inner
def _slide(
    x: Floats,
    weights: Floats,
    y: Floats,
    low: int,
    high: int,
    runs: Floats,
    powers: Floats,
    run: int,
    count: int,
    work: Floats,
) -> None:
    """Move a run to the rows `low:high`, and spread its power sums over the lanes of `work`."""
    start, stop, base = int(runs[run, _START]), int(runs[run, _STOP]), run * powers.shape[1]
    width, extent = x[high - 1] - x[low], runs[run, _EXTENT] * runs[run, _UNIT]
    afresh = not (start <= low < stop <= high and x[low] <= runs[run, _ANCHOR])
    afresh |= not (extent <= width * 1.25 and width * _SHRUNK <= runs[run, _UNIT])
    while True:
        if afresh:
            for i in range(0, (count + 1) * _PAIR, WIDTH):
                store(powers, base + i, 0.0)
            start = stop = low
            runs[run, _ANCHOR], runs[run, _UNIT] = x[(low + high) // 2], max(width, 1e-300)
            runs[run, _EXTENT] = runs[run, _PEAK_MASS] = 0.0
            runs[run, _PEAK_SPREAD] = runs[run, _PEAK_Y] = 0.0
        anchor, scale = runs[run, _ANCHOR], 1.0 / runs[run, _UNIT]
        for step in range(0, max(high - stop, low - start), WIDTH):
            t_in, w_in, y_in = _rows(x, weights, y, stop + step, high, anchor, scale)
            t_out, w_out, y_out = _rows(x, weights, y, start + step, low, anchor, scale)
            at = base + count * _PAIR
            store(powers, at, load(powers, at) + w_in * abs(y_in) - w_out * abs(y_out))
            for at in range(base, base + count * _PAIR, _PAIR):
                store(powers, at, load(powers, at) + (w_in - w_out))
                store(powers, at + WIDTH, load(powers, at + WIDTH) + w_in * y_in - w_out * y_out)
                w_in, w_out = w_in * t_in, w_out * t_out
        for i in range(0, count * _PAIR + WIDTH, 2 * _PAIR):
            a, b = load(powers, base + i), load(powers, base + i + WIDTH)
            c, d = load(powers, base + i + _PAIR), load(powers, base + i + _PAIR + WIDTH)
            store(work, i, totals(a, b, c, d))
            for k in range(3, -1, -1):
                store(work, i + k * WIDTH, work[0, np.uint64(i + k)])

        shrunk = False
        for peak, at in ((_PEAK_MASS, 0), (_PEAK_SPREAD, 2 * _PAIR), (_PEAK_Y, count * _PAIR)):
            shrunk |= work[0, at] < _SHRUNK * runs[run, peak]
            runs[run, peak] = max(runs[run, peak], work[0, at])
        if afresh or not shrunk:
            break
        afresh = True
    reached = max(x[high - 1] - anchor, anchor - x[low]) * scale
    runs[run, _START], runs[run, _STOP] = low, high
    runs[run, _EXTENT] = max(runs[run, _EXTENT], reached)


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
    runs: Floats,
    run: int,
    work: Floats,
    kernel: int,
    power: int,
    query: Lanes,
    origin: Lanes,
    slope: Lanes,
    degree: int,
    sums: Floats,
    noise: Floats,
    lane: int,
) -> None:
    """Turn a run's power sums into each query's weighted sums, where u = slope × (x − query).

    Multiplying the weights by a polynomial in t replaces each power sum by a combination of itself
    and the next few. That is done for each factor of the kernel, then for each power of x − origin.
    """
    anchor, unit, extent = runs[run, _ANCHOR], runs[run, _UNIT], runs[run, _EXTENT]
    g0, g1, g2, g3 = compact_base(kernel, slope * (anchor - query), slope * unit)
    moments = 2 * degree + 1
    at_anchor = spread(runs[run, _PEAK_MASS])
    at_extent = spread(runs[run, _PEAK_SPREAD] / (extent * extent) if extent else 0.0)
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
            store(noise, k * BATCH + lane, load(noise, k * BATCH + lane) + at_anchor + at_extent)
            at_anchor, at_extent = at_anchor * offset * offset, at_extent * farthest * farthest
        for at in range(0, (moments - 1 - k) * _PAIR, WIDTH):
            store(work, at, offset * load(work, at) + unit * load(work, at + _PAIR))
