"""Long gaps in one feature, which a chosen span crosses by a straight line.

Inside such a gap a neighbourhood holds the rows of one side only. So the local polynomial dives,
and jumps when the other side takes over. No row is there to tell the choice of the span about it.
"""

from collections.abc import Callable

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.smoothing.smoother import Smoother

_LONG = 1.5  # A gap's length, as a multiple of the neighbourhood on one of its sides.
_SEARCH = 30  # The rows that can be scanned in the time of one search.


def bridges(
    smoother: Smoother, points: Floats, read: Callable[[Floats], Floats]
) -> tuple[Integers, Floats, Floats]:
    """Which of the points, of shape (m, 1), lie in long gaps, with the lines' values and slopes.

    `read` gives the fit at other points.
    """
    x, at, rows = smoother.engine.points[0], points[:, 0], smoother.neighbours
    # Each is the row before a step that may be long. Sorted x are quicker to scan than to search.
    if len(at) * _SEARCH < len(x):
        edges = x.searchsorted(at) - 1
    else:
        half = (rows - 1) // 2 or 1  # Either side's neighbourhood holds a whole block of this size.
        blocks = np.diff(x[::half]) if rows > 2 and len(x) > half else np.zeros(1)
        edges = np.flatnonzero(x[1:] - x[:-1] > _LONG * blocks.min())
    edges = edges[(edges >= 0) & (edges < len(x) - 1)]
    before = np.where(edges + 1 >= rows, x[edges] - x.take(edges + 1 - rows, mode="clip"), np.inf)
    after = np.where(
        edges + rows < len(x), x.take(edges + rows, mode="clip") - x[edges + 1], np.inf
    )
    edges = np.unique(edges[x[edges + 1] - x[edges] > _LONG * np.minimum(before, after)])
    if not len(edges):
        return edges, at[:0], at[:0]
    left, right = x[edges], x[edges + 1]
    gap = np.maximum(left.searchsorted(at) - 1, 0)
    inside = np.flatnonzero((left[gap] < at) & (at < right[gap]))
    start, end = np.split(read(np.concatenate([left, right])[:, None]), 2)
    gap = gap[inside]
    slopes = ((end - start) / (right - left))[gap]
    return inside, start[gap] + slopes * (at[inside] - left[gap]), slopes
