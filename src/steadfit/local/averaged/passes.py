"""The compiled passes over the cells: local fits at many radii, and a running sum of their risks.

There are few cells and many candidates, so one call fits every radius and degree.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, load_first, spread, total
from steadfit.local.engines.kernels import TRICUBE, compact_weight

#: What is found for each degree. INFLUENCE × a cell's weight is its leverage. The variances are
#: those of the fit and of the local polynomial's slope.
FIT, INFLUENCE, VARIANCE, SLOPE_VARIANCE = range(4)
_KNOTS_PER_RADIUS = 8  # Between these, a cubic's error is far below the fit's own bias.
_UNDETERMINED = 1e-11  # The share of a term's squared length that the lower ones must leave.


@compiled
def fit_radii(cells: Floats, first: int, radii: Floats) -> Floats:
    """Tricube fits of degree 0, 1 and 2, as an array of shape (4, 3, len(radii), m).

    `cells` holds x, y, the weight and weight² × the variance of y. Each line of `radii` has a
    radius for the m cells from `first` on. A fit is made every few cells, and interpolated between.

    The engines are not used, because they fit one degree at one span or bandwidth per call. A curve
    needs some 60 candidates on a few hundred cells, several times over, so the calls would cost far
    more than the sums. Here one set of sums serves three degrees, their variances and a radius that
    changes from cell to cell. The kernel is the engines' own.
    """
    rungs, count = radii.shape
    out, knots = np.empty((4, 3, rungs, count)), np.empty(count, np.int64)
    x = cells[0]
    for rung in range(rungs):
        used = at = low = high = 0
        while at < count:
            centre, radius = x[first + at], radii[rung, at]
            while low > 0 and x[low - 1] > centre - radius:
                low -= 1
            while x[low] < centre - radius:
                low += 1
            while high < len(x) and x[high] <= centre + radius:
                high += 1
            _fit_window(cells, low, high, centre, radius, out, rung, at)
            knots[used] = at
            used, at, reach = used + 1, at + 1, centre + radius / _KNOTS_PER_RADIUS
            while at + 1 < count and x[first + at + 1] < reach:
                at += 1
        _interpolate(x, first, knots, used, out, rung)
    return out


@inner
def _fit_window(
    cells: Floats, low: int, high: int, x: float, radius: float, out: Floats, rung: int, at: int
) -> None:
    """Sum the moments in u = offset/radius, and solve by orthogonal polynomials."""
    a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = c0 = c1 = c2 = c3 = c4 = spread(0.0)
    width, sharpness = cells.shape[1], 1 / radius
    for i in range(low, high, WIDTH):
        u = (load_first(cells, i, high - i) - x) * sharpness
        kernel, uu = compact_weight(TRICUBE, abs(u)), u * u
        w = kernel * load_first(cells, 2 * width + i, high - i)
        wy = w * load_first(cells, width + i, high - i)
        v = kernel * kernel * load_first(cells, 3 * width + i, high - i)
        a0, a1, a2, a3, a4 = a0 + w, a1 + w * u, a2 + w * uu, a3 + w * uu * u, a4 + w * uu * uu
        b0, b1, b2 = b0 + wy, b1 + wy * u, b2 + wy * uu
        c0, c1, c2, c3, c4 = c0 + v, c1 + v * u, c2 + v * uu, c3 + v * uu * u, c4 + v * uu * uu
    s0, s1, s2, s3, s4 = total(a0), total(a1), total(a2), total(a3), total(a4)
    v0, v1, v2, v3, v4 = total(c0), total(c1), total(c2), total(c3), total(c4)
    t0, t1, t2 = total(b0), total(b1), total(b2)

    # The fit weights a cell by kernel × weight × (f0 + f1·u + f2·u²), and the slope by g likewise.
    # Each degree adds its orthogonal polynomial p0 + p1·u + p2·u², over that one's squared length.
    f0 = f1 = f2 = g0 = g1 = g2 = 0.0
    p0, p1, p2, share = 1.0, 0.0, 0.0, 1 / s0
    for degree in range(3):
        f0, f1, f2 = f0 + share * p0 * p0, f1 + share * p0 * p1, f2 + share * p0 * p2
        g0, g1, g2 = g0 + share * p1 * p0, g1 + share * p1 * p1, g2 + share * p1 * p2
        out[FIT, degree, rung, at] = f0 * t0 + f1 * t1 + f2 * t2
        out[INFLUENCE, degree, rung, at] = f0
        out[VARIANCE, degree, rung, at] = _form(f0, f1, f2, v0, v1, v2, v3, v4)
        out[SLOPE_VARIANCE, degree, rung, at] = _form(g0, g1, g2, v0, v1, v2, v3, v4) * sharpness**2
        if degree == 0:
            p0, p1 = -s1 / s0, 1.0
            length, whole = s2 + p0 * s1, s2
        else:
            along = (s3 + p0 * s2) * share
            p0, p1, p2 = -s2 / s0 - along * p0, -along, 1.0
            length, whole = s4 + p1 * s3 + p0 * s2, s4
        share = 1 / length if share and length > _UNDETERMINED * whole else 0.0


@inner
def _form(
    a: float, b: float, c: float, v0: float, v1: float, v2: float, v3: float, v4: float
) -> float:
    """Σ v·(a + bu + cu²)², from the moments of v."""
    return abs(a * (a * v0 + 2 * (b * v1 + c * v2)) + b * (b * v2 + 2 * c * v3) + c * c * v4)


@inner
def _interpolate(x: Floats, first: int, knots: Integers, used: int, out: Floats, rung: int) -> None:
    """Fill the cells between the knots: fits by a cubic, and what must stay positive by a line."""
    for knot in range(used - 1):
        j, k = knots[knot], knots[knot + 1]
        if k == j + 1:
            continue
        # The two other knots are the next ones out, or at an end the next two in.
        before = knot - 1 if knot else min(3, used - 1)
        after = knot + 2 if knot + 2 < used else max(knot - 2, 0)
        i, l = knots[before], knots[after]  # noqa: E741
        xi, xj, xk, xl = x[first + i], x[first + j], x[first + k], x[first + l]
        for field in range(4):
            for degree in range(3):
                line = out[field, degree, rung]
                slope, bend, twist = (line[k] - line[j]) / (xk - xj), 0.0, 0.0
                if field == FIT and used > 3:  # Newton's divided differences.
                    bend = ((line[i] - line[j]) / (xi - xj) - slope) / (xi - xk)
                    other = ((line[l] - line[j]) / (xl - xj) - slope) / (xl - xk)
                    twist = (other - bend) / (xl - xi)
                for at in range(j + 1, k):
                    t = x[first + at]
                    line[at] = line[j] + (t - xj) * (slope + (t - xk) * (bend + (t - xi) * twist))


@compiled
def fading_sums(values: Floats, decay: Floats) -> Floats:
    """Σⱼ values[j] × the product of `decay` between cells i and j, for values of shape (m, k)."""
    count, lines = values.shape
    sums, carried = np.empty((count, lines)), np.zeros(lines)
    for i in range(count):
        fade = decay[i - 1] if i else 0.0
        for k in range(lines):
            carried[k] = fade * carried[k] + values[i, k]
            sums[i, k] = carried[k]
    for i in range(count - 1, -1, -1):
        fade = decay[i] if i + 1 < count else 0.0
        for k in range(lines):
            sums[i, k] += fade * carried[k]
            carried[k] = fade * carried[k] + values[i, k]
    return sums


@compiled
def radii_holding(x: Floats, ranks: Floats, sizes: Floats, at: Floats) -> Floats:
    """For each size, the radius about sorted `at` that holds so much of the ranks along x.

    A window starts at each x, and one more ends at the last. The radius runs straight between
    their centres, and beyond those it reaches across the nearest window.
    """
    last = len(x) - 1
    out, left, right = np.empty((len(sizes), len(at))), np.empty(last + 1), np.empty(last + 1)
    for line in range(len(sizes)):
        size = min(sizes[line], ranks[last] - ranks[0])
        final, ahead = 0, 1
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
            radius = max(right[0] - at[i], at[i] - left[final])
            if 0 < after <= final:
                start, end = left[after - 1], right[after - 1]
                slid, grown = left[after] - start, right[after] - end
                along = (2 * at[i] - start - end) / max(slid + grown, 1e-300)
                radius = max(radius, (end - start + along * (grown - slid)) / 2)
            out[line, i] = radius
    return out


@inner
def _x_of(rank: float, x: Floats, ranks: Floats, after: int) -> float:
    """Where the ranks reach a value that lies just before the one at `after`."""
    share = (ranks[after] - rank) / (ranks[after] - ranks[after - 1])
    return float(x[after] - share * (x[after] - x[after - 1]))
