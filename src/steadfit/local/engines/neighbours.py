"""Each query's exact distance to its k-th nearest row, in any number of features.

A query's answer differs from the last query's by no more than the distance between the two. Leaves
wholly inside that bracket are counted, those outside it are skipped, and only the rows within it
are ranked. After a long step, the leaves' boxes give a narrower bracket.
"""

import math

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    first,
    highest,
    load,
    load_first,
    pack,
    spread,
    store,
    store_first,
    tally,
    total,
    where,
)
from steadfit._base.order import kth_smallest
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks
from steadfit.local.engines.tree import LEAF, box_distances, leaves_within, squared_distances

_CHUNK_PAIRS = 1 << 21
_FEW_RANKS = 32  # In a leaf or two, so many are kept in order sooner than one is searched for.


def kth_squared_distance(points: Floats, boxes: Floats, queries: Floats, k: int) -> Floats:
    """For points and queries of shape (features, n) in tree order, and `k` counted from 1."""
    result = np.empty(queries.shape[1])
    if points.shape[1] <= 2 * LEAF and 1 < k <= _FEW_RANKS and len(result) >= WIDTH:
        _insert(points, queries, k, np.empty(k * WIDTH), result)
        return result
    size = max(_CHUNK_PAIRS // points.shape[1], min(2 * LEAF, (1 << 29) // points.size), 1)

    def search(start: int, stop: int) -> None:
        kept = np.empty(points.shape[1] + WIDTH)
        _search(points, boxes, queries, k - 1, start, stop, kept, result)

    map_chunks(search, len(result), size)
    return result


@compiled
def _insert(points: Floats, queries: Floats, k: int, least: Floats, result: Floats) -> None:
    """A query to a lane: each row's distance sinks through the sorted k `least` so far."""
    features, count = queries.shape
    for at in range(0, count, WIDTH):
        for row in range(points.shape[1]):
            squared = spread(0.0)
            for feature in range(features):
                step = points[feature, row] - load_first(queries, feature * count + at, count - at)
                squared += step * step
            for place in range(0, min(row, k) * WIDTH, WIDTH):
                held = load(least, place)
                store(least, place, min(held, squared))
                squared = max(held, squared)
            if row < k:
                store(least, row * WIDTH, squared)
        store_first(result, at, load(least, (k - 1) * WIDTH), count - at)


@compiled
def _search(
    points: Floats,
    boxes: Floats,
    queries: Floats,
    rank: int,
    start: int,
    stop: int,
    kept: Floats,
    result: Floats,
) -> None:
    features, leaves = len(points), boxes.shape[1]
    query, found = scratch(1, features)[0], scratch(1, leaves + WIDTH)[0]
    nearby = scratch(len(boxes), leaves)
    radius, nearby_count = math.inf, 0
    for i in range(start, stop):
        step = 0.0
        for feature in range(features):
            step += (queries[feature, i] - query[feature]) ** 2
            query[feature] = queries[feature, i]
        slack = math.sqrt(step) + 1e-9 * (math.sqrt(step) + radius)
        low, high = (radius - slack) ** 2 if radius > slack else 0.0, (radius + slack) ** 2
        leads = (i - start) % LEAF == 0
        among, count = (boxes, leaves) if leads else (nearby, nearby_count)
        # A leaf is about (LEAF/rank)^(1/features) radii across.
        if rank > 8 * LEAF and not slack < 2 * radius * (LEAF / rank) ** (1 / features):
            least, greatest = _bracket(among, count, query, rank, found, kept)
            low, high = max(low, least), min(high, greatest)
        result[i] = _rank_within(points, among, count, query, rank, low, high, found, kept)
        radius = math.sqrt(result[i])
        if leads:  # List the leaves that the next few queries can need.
            farthest = 0.0
            for j in range(i, min(i + LEAF, stop), WIDTH):
                squared = squared_distances(queries, j, stop - j, query)
                farthest = max(farthest, highest(where(first(stop - j), squared, 0.0)))
            limit = ((radius + 2 * math.sqrt(farthest)) * (1 + 1e-9)) ** 2
            nearby_count = leaves_within(boxes, query, query, limit, found)[0]
            for row in range(len(boxes)):
                for j in range(nearby_count):
                    nearby[row, j] = boxes[row, int(found[j]) // LEAF]


@inner
def _bracket(
    boxes: Floats, leaves: int, query: Floats, rank: int, near: Floats, far: Floats
) -> tuple[float, float]:
    """Bounds on the squared distance of `rank`, as all the leaves but one are full."""
    if rank // LEAF + 1 >= leaves:
        return 0.0, math.inf
    for leaf in range(0, leaves, WIDTH):
        least, greatest = box_distances(boxes, leaf, leaves - leaf, query, query)
        store(near, leaf, least)
        store(far, leaf, greatest)
    low = kth_smallest(near, leaves, rank // LEAF)
    return low * (1 - 1e-9), kth_smallest(far, leaves, rank // LEAF + 1) * (1 + 1e-9)


@inner
def _rank_within(
    points: Floats,
    boxes: Floats,
    leaves: int,
    query: Floats,
    rank: int,
    low: float,
    high: float,
    found: Floats,
    kept: Floats,
) -> float:
    """The squared distance of `rank`, which is known to lie in [low, high]."""
    starts, stride = 2 * len(points) * boxes.shape[1], boxes.shape[1]
    inside, crossing = spread(0.0), 0
    for leaf in range(0, leaves, WIDTH):
        rest = leaves - leaf
        least, greatest = box_distances(boxes, leaf, rest, query, query)
        inside += where(greatest < low, load_first(boxes, starts + stride + leaf, rest), 0.0)
        crosses = (least <= high) & (greatest >= low) & first(rest)
        store(found, crossing, pack(load_first(boxes, starts + leaf, rest), crosses))
        crossing += tally(crosses)

    below, count, nearest = int(total(inside)), 0, spread(math.inf)
    for j in range(crossing):
        stop = min(int(found[j]) + LEAF, points.shape[1])
        for row in range(int(found[j]), stop, WIDTH):
            squared, present = squared_distances(points, row, stop - row, query), first(stop - row)
            if rank == 0:
                nearest = min(nearest, where(present, squared, math.inf))
            else:
                keep = (squared >= low) & (squared <= high) & present
                store(kept, count, pack(squared, keep))
                count += tally(keep)
                below += tally((squared < low) & present)
    if rank == 0:
        return float(-highest(-nearest))
    return kth_smallest(kept, count, rank - below) if 0 <= rank - below < count else high
