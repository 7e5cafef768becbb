"""The compiled passes over the cells: local fits at many radii, and a running sum of their risks.

There are few cells and many candidates, so one call fits every radius and degree.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, Lanes, highest, load, spread, store, where
from steadfit._base.products import scratch
from steadfit.local.engines.kernels import TRICUBE, compact_weight

#: What is found for each degree. INFLUENCE × a cell's weight is its leverage. The variances are
#: those of the fit and of the local polynomial's slope.
FIT, INFLUENCE, VARIANCE, SLOPE_VARIANCE = range(4)
_FIELDS = 4 * 3
_KNOTS_PER_RADIUS = 8  # Between these, a cubic's error is far below the fit's own bias.
_UNDETERMINED = 1e-11  # The share of a term's squared length that the lower ones must leave.


@compiled
def fit_radii(cells: Floats, radii: Floats, lowest: int, out: Floats) -> None:
    """Tricube fits from the `lowest` degree up, into `out` of shape (series, 4, degrees, rungs, m).

    For each series, `cells` holds x, y, the weight and weight² × the variance of y. Each rung of
    `radii` has a radius for the m cells in the middle. A fit is made every few cells, and
    interpolated between.

    The engines are not used, because they fit one degree at one span or bandwidth per call. A curve
    needs some 60 candidates on a few hundred cells, several times over, so the calls would cost far
    more than the sums. Here one set of sums serves three degrees, their variances and a radius that
    changes from cell to cell. The kernel is the engines' own.
    """
    series, rungs, count = radii.shape
    found, knots = scratch(_FIELDS + 2, count + WIDTH), np.empty(count, np.int64)
    for each in range(series):
        for rung in range(rungs):
            used = _fit_knots(cells[each], radii[each, rung], knots, found)
            x = cells[each, 0, (cells.shape[2] - count) // 2 :]
            for field in range(4):
                for k in range(out.shape[2]):
                    values, line = found[3 * field + lowest + k], out[each, field, k, rung]
                    _interpolate(x, knots, used, values, field == FIT, line)


@inner
def _fit_knots(cells: Floats, radii: Floats, knots: Integers, found: Floats) -> int:
    """Choose and count the knots. `found` gets each one's results, its centre and its radius."""
    x, first, count = cells[0], (cells.shape[1] - len(radii)) // 2, len(radii)
    centres, widths, used, at = found[_FIELDS], found[_FIELDS + 1], 0, 0
    while at < count:
        knots[used], centres[used], widths[used] = at, x[first + at], radii[at]
        used, at, reach = used + 1, at + 1, x[first + at] + radii[at] / _KNOTS_PER_RADIUS
        while at + 1 < count and x[first + at + 1] < reach:
            at += 1
    store(centres, used, centres[used - 1])
    store(widths, used, widths[used - 1])
    low = high = 0
    for knot in range(0, used, WIDTH):
        centre, radius = load(centres, knot), load(widths, knot)
        start, end = -highest(radius - centre), highest(centre + radius)
        while low > 0 and x[low - 1] > start:
            low -= 1
        while x[low] < start:
            low += 1
        while high < len(x) and x[high] <= end:
            high += 1
        _fit_windows(cells, low, high, centre, 1.0 / radius, found, knot)
    return used


@inner
def _fit_windows(
    cells: Floats, low: int, high: int, centre: Lanes, sharpness: Lanes, found: Floats, knot: int
) -> None:
    """A window to a lane. Sum the moments in u = offset/radius, and use orthogonal polynomials."""
    s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = v0 = v1 = v2 = v3 = v4 = zero = spread(0.0)
    for i in range(np.uint64(low), np.uint64(high)):
        u = max(min((cells[0, i] - centre) * sharpness, 1.0), -1.0)
        kernel, uu = compact_weight(TRICUBE, abs(u)), u * u
        w, v = kernel * cells[2, i], kernel * kernel * cells[3, i]
        wy, wuu, vuu = w * cells[1, i], w * uu, v * uu
        s0, s1, s2, s3, s4 = s0 + w, s1 + w * u, s2 + wuu, s3 + wuu * u, s4 + wuu * uu
        t0, t1, t2 = t0 + wy, t1 + wy * u, t2 + wy * uu
        v0, v1, v2, v3, v4 = v0 + v, v1 + v * u, v2 + vuu, v3 + vuu * u, v4 + vuu * uu

    # The fit weights a cell by kernel × weight × (f0 + f1·u + f2·u²), and the slope by g likewise.
    # Each degree adds its orthogonal polynomial p0 + p1·u + p2·u², over that one's squared length.
    f0 = f1 = f2 = g0 = g1 = g2 = p1 = p2 = zero
    p0, share, line = spread(1.0), 1.0 / s0, found.shape[1]
    for degree in range(3):
        f0, f1, f2 = f0 + share * p0 * p0, f1 + share * p0 * p1, f2 + share * p0 * p2
        g0, g1, g2 = g0 + share * p1 * p0, g1 + share * p1 * p1, g2 + share * p1 * p2
        at, tilt = degree * line + knot, _form(g0, g1, g2, v0, v1, v2, v3, v4)
        store(found, at + 3 * FIT * line, f0 * t0 + f1 * t1 + f2 * t2)
        store(found, at + 3 * INFLUENCE * line, f0)
        store(found, at + 3 * VARIANCE * line, _form(f0, f1, f2, v0, v1, v2, v3, v4))
        store(found, at + 3 * SLOPE_VARIANCE * line, tilt * sharpness * sharpness)
        if degree == 0:
            p0, p1 = -s1 / s0, spread(1.0)
            length, whole = s2 + p0 * s1, s2
        else:
            along = (s3 + p0 * s2) * share
            p0, p1, p2 = -s2 / s0 - along * p0, -along, spread(1.0)
            length, whole = s4 + p1 * s3 + p0 * s2, s4
        share = where((share > 0.0) & (length > _UNDETERMINED * whole), 1.0 / length, 0.0)


@inner
def _form(
    a: Lanes, b: Lanes, c: Lanes, v0: Lanes, v1: Lanes, v2: Lanes, v3: Lanes, v4: Lanes
) -> Lanes:
    """Σ v·(a + bu + cu²)², from the moments of v."""
    return abs(a * (a * v0 + 2 * (b * v1 + c * v2)) + b * (b * v2 + 2 * c * v3) + c * c * v4)


@inner
def _interpolate(
    x: Floats, knots: Integers, used: int, values: Floats, is_cubic: bool, line: Floats
) -> None:
    """From the knots to all cells: fits by a cubic, and what must stay positive by a line."""
    line[-1] = values[used - 1]
    for j in range(used - 1):
        start, stop, value = np.uint64(knots[j]), np.uint64(knots[j + 1]), values[j]
        line[start] = value
        if stop == start + np.uint64(1):
            continue
        xj, xk, xi, bend, twist = x[start], x[stop], 0.0, 0.0, 0.0
        slope = (values[j + 1] - value) / (xk - xj)
        if is_cubic and used > 3:  # Newton's divided differences.
            # The two other knots are the next ones out, or at an end the next two in.
            before, after = j - 1 if j else 3, j + 2 if j + 2 < used else j - 2
            xi, xl = x[knots[before]], x[knots[after]]
            bend = ((values[before] - value) / (xi - xj) - slope) / (xi - xk)
            twist = (((values[after] - value) / (xl - xj) - slope) / (xl - xk) - bend) / (xl - xi)
        for at in range(start + np.uint64(1), stop):
            t = x[at]
            line[at] = value + (t - xj) * (slope + (t - xk) * (bend + (t - xi) * twist))


@compiled
def fading_sums(values: Floats, decay: Floats) -> Floats:
    """Σⱼ values[j] × the product of `decay` between cells i and j, for (series, m, k) values."""
    series, count, lines = values.shape
    sums, carried = np.empty((series, count, lines)), scratch(series, lines)
    for s in range(series):
        for i in range(count):
            fade = decay[s, i - 1] if i else 0.0
            for k in range(lines):
                carried[s, k] = sums[s, i, k] = fade * carried[s, k] + values[s, i, k]
        for i in range(count - 1, -1, -1):
            fade = decay[s, i] if i + 1 < count else 0.0
            for k in range(lines):
                sums[s, i, k] += fade * carried[s, k]
                carried[s, k] = fade * carried[s, k] + values[s, i, k]
    return sums


@compiled
def radii_holding(x: Floats, ranks: Floats, sizes: Floats, at: Floats) -> Floats:
    """For each series and size, the radius about sorted `at` that holds so much of x's ranks."""
    series, lines = sizes.shape
    out, ends = np.empty((series, lines, at.shape[1])), scratch(2, x.shape[1])
    for s in range(series):
        for line in range(lines):
            _hold(x[s], ranks[s], sizes[s, line], at[s], ends[0], ends[1], out[s, line])
    return out


@inner
def _hold(
    x: Floats, ranks: Floats, size: float, at: Floats, left: Floats, right: Floats, out: Floats
) -> None:
    """A window starts at each x, and one more ends at the last.

    The radius runs straight between their centres, and beyond those it reaches across the nearest.
    """
    last = len(x) - 1
    size, final, ahead = min(size, ranks[last] - ranks[0]), 0, 1
    while final < last and ranks[final] < ranks[last] - size:
        while ahead < last and ranks[ahead] < ranks[final] + size:
            ahead += 1
        left[final], right[final] = x[final], _x_of(ranks[final] + size, x, ranks, ahead)
        final += 1
    left[final], right[final] = _x_of(ranks[last] - size, x, ranks, max(final, 1)), x[last]
    after = 0
    for i in range(len(at)):
        while after <= final and left[after] + right[after] < 2 * at[i]:
            after += 1
        out[i] = max(right[0] - at[i], at[i] - left[final])
        if 0 < after <= final:
            start, end = left[after - 1], right[after - 1]
            slid, grown = left[after] - start, right[after] - end
            along = (2 * at[i] - start - end) / max(slid + grown, 1e-300)
            out[i] = max(out[i], (end - start + along * (grown - slid)) / 2)


@inner
def _x_of(rank: float, x: Floats, ranks: Floats, after: int) -> float:
    """Where the ranks reach a value that lies just before the one at `after`."""
    share = (ranks[after] - rank) / (ranks[after] - ranks[after - 1])
    return float(x[after] - share * (x[after] - x[after - 1]))
