"""Orders points as the leaves of a k-d tree, so that each run of `LEAF` points is compact.

Only the leaves' bounding boxes are kept. They are tested `WIDTH` at a time, which is quicker than
walking a tree when a neighbourhood holds a fair share of the rows.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    first,
    highest,
    load_first,
    pack,
    spread,
    store,
    tally,
    where,
)
from steadfit._base.order import kth_smallest
from steadfit._base.threads import map_chunks

LEAF = 48
_TWIG = 12  # Leaves are ordered inside too, so that successive queries lie close together.
_CHUNK = 1 << 13
_DEEPEST = 64  # Halvings, whose stack lies at the end of the places.


def arrange(points: Floats) -> tuple[Integers, Floats]:
    """The order of points of shape (n, features), and the points as (features, n) in that order."""
    count, features = points.shape
    table = np.empty((features + 1, count))
    table[:-1], table[-1] = points.T, np.arange(count)
    edges = [0, count]

    def split(part: int, smallest: int) -> int:
        start, stop = edges[part], edges[part + 1]
        spare, places = np.empty(stop - start + WIDTH), np.empty(stop - start + _DEEPEST, np.int64)
        return _split(table, start, stop, smallest, spare, places)

    while edges[1] > _CHUNK and len(edges) < 64 + count // 500_000:
        middles = map_chunks(lambda i, j: split(i, edges[j] - edges[i] - 1), len(edges) - 1, 1)
        edges[:] = sorted(edges + middles)
    if count > _TWIG:
        map_chunks(lambda i, _: split(i, _TWIG), len(edges) - 1, 1)
    return table[-1].astype(np.int64), table[:-1]


def leaf_boxes(points: Floats) -> Floats:
    """One column per leaf: its lowest coordinates, its highest, its first row and its size."""
    boxes = np.empty((2 * len(points) + 2, -(-points.shape[1] // LEAF)))
    _bound_leaves(points, boxes)
    return boxes


@compiled
def _bound_leaves(points: Floats, boxes: Floats) -> None:
    features, rows = points.shape
    for leaf in range(boxes.shape[1]):
        start, size = leaf * LEAF, min(rows - leaf * LEAF, LEAF)
        boxes[-2, leaf], boxes[-1, leaf] = start, size
        for feature in range(features):
            low, high = _bounds(points, feature * rows + start, size)
            boxes[feature, leaf], boxes[features + feature, leaf] = low, high


@inner
def _bounds(table: Floats, offset: int, count: int) -> tuple[float, float]:
    low, high = spread(np.inf), spread(-np.inf)
    for i in range(0, count, WIDTH):
        values, present = load_first(table, offset + i, count - i), first(count - i)
        low, high = min(low, where(present, values, low)), max(high, where(present, values, high))
    return -highest(-low), highest(high)


@compiled
def _split(
    table: Floats, start: int, stop: int, smallest: int, spare: Floats, places: Integers
) -> int:
    """Halve the columns `start:stop` down to the `smallest` size. Returns the last cut."""
    stops, depth, cut = places[-_DEEPEST:], 0, start
    while depth >= 0:
        if stop - start > smallest:
            cut = _halve(table, start, stop, spare, places)
            stops[depth], stop, depth = stop, cut, depth + 1
        else:
            depth -= 1
            start, stop = stop, stops[depth]
    return cut


@inner
def _halve(table: Floats, start: int, stop: int, spare: Floats, places: Integers) -> int:
    """Split the columns `start:stop` across their widest feature, at a whole number of leaves."""
    count = stop - start
    half = (count + LEAF) // (2 * LEAF) * LEAF if count > LEAF else count // 2
    keys, widest = table[0, start:stop], -1.0
    for feature in range(len(table) - 1):
        low, high = _bounds(table, feature * table.shape[1] + start, count)
        if high - low > widest:
            keys, widest = table[feature, start:stop], high - low

    for i in range(count):
        spare[i] = keys[i]
    cut = kth_smallest(spare, count, half)
    ties, left, right = half, 0, half  # So many keys equal to the cut fill up the left half.
    for i in range(count):
        ties -= keys[i] < cut
    for i in range(count):
        tied = keys[i] == cut
        goes_left = (keys[i] < cut) | (tied & (ties > 0))
        places[i] = left if goes_left else right
        ties, left, right = ties - tied, left + goes_left, right + 1 - goes_left
    for row in range(len(table)):
        values_of_row = table[row, start:stop]
        for i in range(count):
            spare[np.uint64(places[i])] = values_of_row[i]
        for i in range(count):
            values_of_row[i] = spare[i]
    return start + half


@inner
def squared_distances(points: Floats, row: int, count: int, query: Floats) -> Lanes:
    """From `query` to the `count` points from `row` on."""
    squared = spread(0.0)
    for feature in range(len(points)):
        step = load_first(points, feature * points.shape[1] + row, count) - query[feature]
        squared += step * step
    return squared


@inner
def box_distances(
    boxes: Floats, leaf: int, count: int, low: Floats, high: Floats
) -> tuple[Lanes, Lanes]:
    """The least and greatest squared distance from the box (low, high) to leaves from `leaf` on."""
    features, stride = len(low), boxes.shape[1]
    least = greatest = spread(0.0)
    for feature in range(features):
        before = load_first(boxes, feature * stride + leaf, count)
        after = load_first(boxes, (features + feature) * stride + leaf, count)
        gap = max(max(before - high[feature], low[feature] - after), 0.0)
        across = max(after - low[feature], high[feature] - before)
        least, greatest = least + gap * gap, greatest + across * across
    return least, greatest


@inner
def leaves_within(
    boxes: Floats, low: Floats, high: Floats, squared: float, found: Floats
) -> tuple[int, float]:
    """List in `found` the first rows of the leaves within a squared distance of a box.

    Returns their number, and the squared distance to the nearest of the other leaves.
    """
    leaves, count, beyond = boxes.shape[1], 0, spread(np.inf)
    for leaf in range(0, leaves, WIDTH):
        least, present = (
            box_distances(boxes, leaf, leaves - leaf, low, high)[0],
            first(leaves - leaf),
        )
        within = (least <= squared) & present
        starts = load_first(boxes, 2 * len(low) * leaves + leaf, leaves - leaf)
        store(found, count, pack(starts, within))
        count += tally(within)
        beyond = min(beyond, where((least > squared) & present, least, np.inf))
    return count, -highest(-beyond)
