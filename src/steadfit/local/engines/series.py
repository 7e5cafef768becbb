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
    solve_normal_equations,
)
from steadfit.local.engines.polynomial import Polynomial, polynomial
from steadfit.local.engines.problem import UNSOLVED, Problem, Queries, Results
from steadfit.local.engines.running_sums import STATE_SHAPE, forget_runs, gather
from steadfit.local.engines.windows import CUTS, cut_windows, kth_distance

_BATCHES = 8  # So many batches' sums are solved at a time, while they are in the first-level cache.
_PIECE = 100 * BATCH  # The most queries in a piece, which is what a thread can take.
#: The lines of a table of queries. Each query's sums are taken about its origin.
AT, RADIUS, ORIGIN, FLAT_BELOW = range(4)


class Windows(NamedTuple):
    """Queries with their windows, ready for any number of fits."""

    x: Floats
    table: Floats
    cuts: Integers
    segments: Integers  # per piece of a segment: its first query, the end, and its first cut
    polynomial: Polynomial
    layout: Layout


class Workspace(NamedTuple):
    """The memory that `fit_segment` works in, and leaves its results in."""

    problem: Problem
    results: Results
    state: Floats
    sums: Floats
    whole_window: Integers


def nearest_radius(x: Floats, bounds: Integers, at: Floats, at_bounds: Integers, k: int) -> Floats:
    """From each query to the k-th nearest row of its segment, or to the farthest of fewer."""
    radius = np.empty(len(at))
    _radii(x, bounds, at, at_bounds, k, radius)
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
    """The windows of sorted queries, each in its segment. `flat_below` is as in `Queries`."""
    pieces = len(bounds) + len(at) // _PIECE
    cuts = np.empty((pieces + len(at) // WIDTH, CUTS), np.int64)
    table, segments = np.array([at, radius, at, flat_below]), np.empty((pieces, 3), np.int64)
    count = _cut_segments(x, bounds, at_bounds, table, cuts, segments)
    terms = polynomial(1, degree)
    return Windows(x, table, cuts, segments[:count], terms, layout_for(terms, 1, 1))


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
    """Fill `out` with the fit at each query, or NaN where no row has weight. For degree 0 or 1."""
    x, table, cuts, segments, terms, layout = prepared
    space = new_workspace(terms, layout, min(len(out), _PIECE))
    for piece in range(len(segments)):
        start, stop, own_cuts = segments[piece, 0], segments[piece, 1], cuts[segments[piece, 2] :]
        low, high, typical = own_cuts[0, 0], own_cuts[(stop - start - 1) // WIDTH, CUTS - 1], 0.0
        for i in range(low, high, 1 + (high - low) // BATCH):
            typical += abs(y[i]) / min(high - low, BATCH)
        space.problem.typical[0] = typical
        fit_segment(x, y, weights, table, start, stop, own_cuts, layout, len(x), space)
        fits, rank = space.results.values[0, 0], space.results.rank
        for i in range(stop - start):
            out[start + i] = fits[i] if rank[i] else np.nan


@compiled
def new_workspace(terms: Polynomial, layout: Layout, queries: int) -> Workspace:
    """Room for fits at up to so many queries. The caller sets the problem's typical y."""
    nothing, rank = scratch(0, 0), scratch(1, queries)[0]
    return Workspace(
        Problem(terms, TRICUBE, scratch(1, 1)[0], rank[:0], True),
        Results(np.empty((1, 1, queries)), nothing, rank[:0], rank),
        scratch(*STATE_SHAPE),
        scratch(_BATCHES * layout.size // BATCH, BATCH),
        np.empty((1, CUTS), np.int64),
    )


@inner
def fit_segment(
    x: Floats,
    y: Floats,
    weights: Floats,
    table: Floats,
    start: int,
    stop: int,
    cuts: Integers,
    layout: Layout,
    longest: int,
    space: Workspace,
) -> bool:
    """Fit the table's queries `start:stop`. Returns whether all of them are solved.

    A query whose sums lose too many digits is summed again about its heaviest row, which settles
    any line, unless its window has more rows than the `longest`.
    """
    problem, results, state, sums, whole_window = space
    at, radius, origins = table[AT, start:stop], table[RADIUS, start:stop], table[ORIGIN, start:]
    none, nothing = results.leverage, results.variances
    flat_below = table[FLAT_BELOW, start:stop] if len(table) > FLAT_BELOW else none
    queries, unsolved = Queries(nothing, radius, nothing, none, none, nothing, flat_below), 0
    forget_runs(state)
    for i in range(0, len(at), _BATCHES * BATCH):
        j = min(i + _BATCHES * BATCH, len(at))
        gather(x, y, weights, at, radius, origins, cuts, TRICUBE, 1, layout, state, i, j, sums)
        unsolved += solve_normal_equations(problem, queries, layout, i, j, sums, sums, results)
    for i in range(len(at) if unsolved else 0):
        low, high = cuts[i // WIDTH, 0], cuts[i // WIDTH, CUTS - 1]
        if results.rank[i] == UNSOLVED and 0 < high - low <= longest:
            for k in range(CUTS):
                whole_window[0, k] = high if k else low
            origin = x[_heaviest(x, weights, low, high, at[i], radius[i]) :]
            gather(
                x, y, weights, at[i:], radius[i:], origin, whole_window, TRICUBE, 1, layout, state,
                0, 1, sums,
            )  # fmt: skip
            j = i + 1
            unsolved += solve_normal_equations(problem, queries, layout, i, j, sums, sums, results)
            unsolved -= 1
    return unsolved == 0


@inner
def _heaviest(x: Floats, weights: Floats, low: int, high: int, query: float, radius: float) -> int:
    heaviest, most = low, 0.0
    for i in range(low, high):
        share = weights[i] * compact_weight(TRICUBE, abs(x[i] - query) * inverse(radius))
        if share > most:
            heaviest, most = i, share
    return heaviest
