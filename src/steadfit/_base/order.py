"""Order statistics, by a quickselect whose passes run in SIMD lanes."""

import numpy as np

from steadfit._base.inputs import Floats, frozen
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, first, load_first, pack, store, tally
from steadfit._base.threads import map_chunks

_SAMPLED_FROM = 50_000  # Rows from which a sample narrows the search before anything is copied.
_CHUNK = 1 << 17


@compiled
def kth_smallest(values: Floats, count: int, k: int) -> float:
    """The value of rank `k`, from 0, in `values[:count]`.

    It overwrites `values`, which needs `WIDTH` spare places at its end.
    """
    state = 1
    while True:
        state = (state * 48271) % 2147483647  # No pattern in the data can defeat random pivots.
        a, b, c = values[state % count], values[count // 2], values[(state >> 7) % count]
        pivot = max(min(a, b), min(max(a, b), c))
        below = above = 0
        for i in range(0, count, WIDTH):
            lanes, present = load_first(values, i, count - i), first(count - i)
            below += tally((lanes < pivot) & present)
            above += tally((lanes > pivot) & present)
        if below <= k < count - above:
            return float(pivot)
        side = 1.0
        if k >= below:
            side, k = -1.0, k - (count - above)
        kept = 0
        for i in range(0, count, WIDTH):
            lanes = load_first(values, i, count - i)
            keep = (side * lanes < side * pivot) & first(count - i)
            store(values, kept, pack(lanes, keep))
            kept += tally(keep)
        count = kept


@compiled
def _between(values: Floats, low: float, high: float, kept: Floats) -> tuple[int, int]:
    """Copy the absolute values in [low, high] to `kept`. Count those below, and those kept."""
    below = count = 0
    for i in range(0, len(values), WIDTH):
        sizes, present = abs(load_first(values, i, len(values) - i)), first(len(values) - i)
        keep = (sizes >= low) & (sizes <= high) & present
        store(kept, count, pack(sizes, keep))
        count += tally(keep)
        below += tally((sizes < low) & present)
    return below, count


@compiled
def _mean_of_ranks(values: Floats, lower: int, upper: int) -> float:
    """The mean of the absolute values of two ranks."""
    scratch = np.empty(len(values) + WIDTH)
    middle = 0.0
    for k in range(lower, upper + 1):
        count = _between(values, 0.0, np.inf, scratch)[1]
        middle += kth_smallest(scratch, count, k) / (upper - lower + 1) if k < count else np.nan
    return middle


def median_abs(values: Floats) -> float:
    """The exact median of the absolute values."""
    values = frozen(values)
    lower, upper = (len(values) - 1) // 2, len(values) // 2
    if len(values) >= _SAMPLED_FROM:
        sample = np.sort(np.abs(values[:: len(values) // 4096]))
        low, high = sample[len(sample) // 2 - 160], sample[len(sample) // 2 + 160]

        def narrow(start: int, stop: int) -> tuple[int, Floats]:
            kept = np.empty(stop - start + WIDTH)
            below, count = _between(values[start:stop], low, high, kept)
            return below, kept[:count].copy()

        counts, parts = zip(*map_chunks(narrow, len(values), _CHUNK), strict=True)
        below, middle = sum(counts), np.concatenate(parts)
        if below <= lower and upper < below + len(middle):
            return _mean_of_ranks(frozen(middle), lower - below, upper - below)
    return _mean_of_ranks(values, lower, upper)
