"""Neighbourhoods along one sorted feature: each query's radius, and the rows in its window."""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, first, load_first, tally
from steadfit.local.engines.kernels import TIE

#: For each group of `WIDTH` queries, eight row numbers cut the rows into seven runs:
#: a fringe, the far left, the near left, a fringe among the queries, the near right, the far right
#: and a fringe. Rows that are in no fringe lie inside every window of the group, on one side.
CUTS = 8
_NEAR = 0.41  # Not a half, which would cut through one of a row of evenly spaced clusters.


@compiled
def kth_distance(x: Floats, queries: Floats, k: int, start: int, stop: int, out: Floats) -> None:
    """The distance from sorted queries to their k-th nearest of the sorted x, counted from 1."""
    low, last = 0, len(x) - k  # The k nearest are x[low : low + k].
    for i in range(start, stop):
        query, high = queries[i], min(low + 4, last)
        if high < last and query - x[high] > x[high + k] - query:
            low, high = high, last
            while high - low > 4:
                middle = (low + high) // 2
                if query - x[middle] > x[middle + k] - query:
                    low = middle
                else:
                    high = middle
        for j in range(low, high):
            low += query - x[j] > x[j + k] - query
        out[i] = max(query - x[low], x[low + k - 1] - query)


@inner
def _seek(x: Floats, i: int, query: float, offset: float) -> int:
    """The first row from i on that lies at least `offset` past the query."""
    step = 2 * WIDTH
    while i + step <= len(x) and x[i + step - 1] - query < offset:
        i, step = i + step, 2 * step
    while step > 2 * WIDTH:
        step //= 2
        if i + step <= len(x) and x[i + step - 1] - query < offset:
            i += step
    passed = 0
    for at in (i, i + WIDTH):
        passed += tally((load_first(x, at, len(x) - at) - query < offset) & first(len(x) - at))
    return i + passed


@compiled
def cut_windows(
    x: Floats, queries: Floats, radius: Floats, halve: bool, start: int, stop: int, cuts: Integers
) -> None:
    """Fill `cuts` for the queries `start:stop`. Without `halve`, the far runs are empty."""
    outer_left = inner_left = before = after = inner_right = outer_right = far = near = 0
    for i in range(start, stop, WIDTH):
        j = min(i + WIDTH, stop) - 1
        outer_left = _seek(x, outer_left, queries[i], -radius[i] * (1 + 2 * TIE))
        inner_left = _seek(x, inner_left, queries[j], -radius[j] * (1 - 2 * TIE))
        before = _seek(x, before, queries[i], 0.0)
        after = _seek(x, after, queries[j], 0.0)
        inner_right = _seek(x, inner_right, queries[i], radius[i] * (1 - 2 * TIE))
        outer_right = _seek(x, outer_right, queries[j], radius[j] * (1 + 2 * TIE) + 1e-300)
        left, right = min(max(inner_left, outer_left), before), max(inner_right, after)
        if outer_right - outer_left < 8 * WIDTH:  # So few rows are quicker summed one by one.
            left, right = before, after
        if halve:
            far = _seek(x, far, queries[i], -radius[i] * _NEAR)
            near = _seek(x, near, queries[j], radius[j] * _NEAR)
        cut = cuts[i // WIDTH]
        cut[0], cut[1], cut[2] = outer_left, left, min(max(far, left), before)
        cut[3], cut[4] = before, after
        cut[5], cut[6], cut[7] = (
            min(max(near, after), right) if halve else right,
            right,
            outer_right,
        )


def new_cuts(queries: int) -> Integers:
    """Room for `cut_windows`."""
    return np.empty((-(-queries // WIDTH), CUTS), np.int64)
