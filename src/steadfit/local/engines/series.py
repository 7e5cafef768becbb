"""The sliding engine over many series at once, with no Python between them.

The series lie end to end as segments, each sorted by x, and `bounds` holds where each starts and
where the last ends. The kernel is the tricube.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH
from steadfit._base.products import scratch
from steadfit.local.engines.kernels import TRICUBE, compact_weight, inverse
from steadfit.local.engines.normal_equations import (
    BATCH,
    Layout,
    layout_for,
    solve_lines,
    solve_normal_equations,
)
from steadfit.local.engines.polynomial import Polynomial, polynomial
from steadfit.local.engines.problem import UNSOLVED, Problem, Queries, Results, as_compiled
from steadfit.local.engines.running_sums import STATE_SHAPE, forget_runs, gather, gather_lines
from steadfit.local.engines.windows import CUTS, cut_windows, kth_distance

#: So many batches' sums are solved at a time, while they are in the first-level cache.
BATCHES = 8
_PIECE = 100 * BATCH  # The most queries in a piece, which is what a thread can take.
#: The lines of a table of queries. Each query's sums are taken about its origin.
AT, RADIUS, ORIGIN, FLAT_BELOW = range(4)
LINE_LAYOUT = layout_for(polynomial(1, 1), 1, 1)
_ALWAYS_FLAT = 1e100


class Windows(NamedTuple):
    """Queries with their windows, ready for any number of fits."""

    x: Floats
    table: Floats
    cuts: Integers
    segments: Integers  # per piece of a segment: its first query, the end, and its first cut


class Workspace(NamedTuple):
    """The memory that `fit_segment` works in, and leaves its results in."""

    fits: Floats
    ranks: Floats
    state: Floats
    sums: Floats


def nearest_radius(x: Floats, bounds: Integers, at: Floats, at_bounds: Integers, k: int) -> Floats:
    """From each query to the k-th nearest row of its segment, or to the farthest of fewer."""
    radius = np.empty(len(at))
    _radii(as_compiled(x), bounds, as_compiled(at), at_bounds, k, radius)
    return radius


@compiled
def _radii(
    x: Floats, bounds: Integers, at: Floats, at_bounds: Integers, k: int, out: Floats
) -> None:
    for segment in range(len(bounds) - 1):
        rows = x[bounds[segment] : bounds[segment + 1]]
        kth_distance(rows, at, min(k, len(rows)), at_bounds[segment], at_bounds[segment + 1], out)


def windows(
    x: Floats,
    bounds: Integers,
    at: Floats,
    at_bounds: Integers,
    radius: Floats,
    flat_below: Floats,
    degree: int,
) -> Windows:
    """The windows of sorted queries, each in its segment, for a degree of 0 or 1.

    `flat_below` is as in `Queries`.
    """
    pieces = len(bounds) + len(at) // _PIECE + 1
    cuts = np.empty((pieces + len(at) // WIDTH, CUTS), np.int64)
    table, segments = np.array([at, radius, at, flat_below]), np.empty((pieces, 3), np.int64)
    count = _cut_segments(x, bounds, at_bounds, table, cuts, segments)
    if degree == 0:
        table[FLAT_BELOW] = _ALWAYS_FLAT
    return Windows(x, table, cuts, segments[:count])


@compiled
def _cut_segments(
    x: Floats,
    bounds: Integers,
    at_bounds: Integers,
    table: Floats,
    cuts: Integers,
    pieces: Integers,
) -> int:
    count = cut = 0
    for segment in range(len(bounds) - 1):
        rows = x[bounds[segment] : bounds[segment + 1]]
        for start in range(at_bounds[segment], at_bounds[segment + 1], _PIECE):
            stop = min(start + _PIECE, at_bounds[segment + 1])
            pieces[count, 0], pieces[count, 1], pieces[count, 2] = start, stop, cut
            at, radius = table[AT, start:stop], table[RADIUS, start:stop]
            cut_windows(rows, at, radius, False, 0, len(at), cuts[cut:])
            for _ in range(0, len(at), WIDTH):
                for k in range(CUTS):
                    cuts[cut, k] += bounds[segment]
                cut += 1
            count += 1
    return count


@compiled
def fit_windows(prepared: Windows, y: Floats, weights: Floats, out: Floats) -> None:
    """Fill `out` with the fit at each query, or NaN where no row has weight."""
    x, table, cuts, segments = prepared
    room, layout = min(len(out), _PIECE), LINE_LAYOUT
    sums = scratch(BATCHES * layout.size // BATCH, BATCH)
    space = Workspace(scratch(1, room), scratch(1, room), scratch(*STATE_SHAPE), sums)
    for piece in range(len(segments)):
        start, stop, own_cuts = segments[piece, 0], segments[piece, 1], cuts[segments[piece, 2] :]
        low, high, typical = own_cuts[0, 0], own_cuts[(stop - start - 1) // WIDTH, CUTS - 1], 0.0
        for i in range(low, high, 1 + (high - low) // BATCH):
            typical += abs(y[i]) / min(high - low, BATCH)
        fit_segment(
            x, y, weights, typical, table, start, stop, own_cuts, None, layout, len(x), space
        )
        for i in range(stop - start):
            out[start + i] = space.fits[0, i] if space.ranks[0, i] else np.nan


@inner
def fit_segment(
    x: Floats,
    y: Floats,
    weights: Floats,
    typical: float,
    table: Floats,
    start: int,
    stop: int,
    cuts: Integers,
    terms: Polynomial | None,
    layout: Layout,
    longest: int,
    space: Workspace,
) -> bool:
    """Fit the table's queries `start:stop`. Returns whether all of them are solved.

    Without `terms` the fit is a line, and nothing more general is compiled. A query whose sums lose
    too many digits is summed again about its heaviest row, which settles any line, unless its
    window has more rows than the `longest`.
    """
    at, radius, origins = table[AT, start:stop], table[RADIUS, start:stop], table[ORIGIN, start:]
    flat_below = table[FLAT_BELOW, start:stop] if len(table) > FLAT_BELOW else at[:0]
    unsolved, ranks = 0, space.ranks[0]
    forget_runs(space.state)
    for i in range(0, len(at), BATCHES * BATCH):
        j = min(i + BATCHES * BATCH, len(at))
        _gather(x, y, weights, at, radius, origins, cuts, terms, layout, i, j, space)
        unsolved += _solve(terms, layout, flat_below, typical, i, j, space)
    for i in range(len(at) if unsolved else 0):
        cut = cuts[i // WIDTH :]
        low, high = cut[0, 0], cut[0, CUTS - 1]
        if ranks[i] == UNSOLVED and 0 < high - low <= longest:
            for k in range(1, CUTS):  # From now on, the group's whole window is one fringe.
                cut[0, k] = high
            origin = x[_heaviest(x, weights, low, high, at[i], radius[i]) :]
            _gather(x, y, weights, at[i:], radius[i:], origin, cut, terms, layout, 0, 1, space)
            unsolved += _solve(terms, layout, flat_below, typical, i, i + 1, space) - 1
    return unsolved == 0


@inner
def _gather(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    radius: Floats,
    origins: Floats,
    cuts: Integers,
    terms: Polynomial | None,
    layout: Layout,
    start: int,
    stop: int,
    space: Workspace,
) -> None:
    _, _, state, sums = space
    if terms is None:
        gather_lines(x, y, weights, at, radius, origins, cuts, layout, state, start, stop, sums)
    else:
        gather(
            x, y, weights, at, radius, origins, cuts, TRICUBE, 1, layout, state, start, stop, sums
        )


@inner
def _solve(
    terms: Polynomial | None,
    layout: Layout,
    flat_below: Floats,
    typical: float,
    start: int,
    stop: int,
    space: Workspace,
) -> int:
    fits, ranks, state, sums = space
    if terms is None:
        return solve_lines(sums, layout, flat_below, typical, start, stop, fits, ranks[0])
    sizes, none, nothing = state[-1, -1:], flat_below[:0], fits[:0]
    sizes[0] = typical
    return solve_normal_equations(
        Problem(terms, TRICUBE, sizes, none, True),
        Queries(nothing, none, nothing, none, none, nothing, flat_below),
        layout,
        start,
        stop,
        sums,
        sums,
        Results(fits.reshape((1, *fits.shape)), nothing, none, ranks[0]),
    )


@inner
def _heaviest(x: Floats, weights: Floats, low: int, high: int, query: float, radius: float) -> int:
    heaviest, most = low, 0.0
    for i in range(low, high):
        share = weights[i] * compact_weight(TRICUBE, abs(x[i] - query) * inverse(radius))
        if share > most:
            heaviest, most = i, share
    return heaviest
