"""Sorting, and order statistics by a quickselect whose passes run in SIMD lanes."""

import numpy as np

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    first,
    highest,
    load_first,
    pack,
    spread,
    store,
    tally,
    where,
)
from steadfit._base.threads import map_chunks

#: Its multiples, less their whole parts, fall evenly and follow no period in the data.
GOLDEN = 0.6180339887498949

_SAMPLED_FROM = 50_000  # Rows from which a sample narrows the search before anything is copied.
_PACKED_FROM = 5000
_COUNTED = 64  # So few values are ranked sooner than they are partitioned.
_FEW = 256  # Values that move sooner than a loop over their lines starts.
_CHUNK = 1 << 17


@inner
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
def _mean_of_ranks(values: Floats, lower: int, upper: int, spare: Floats) -> float:
    """The mean of the values of two ranks, equal or adjacent. `spare` has `WIDTH` more places."""
    count, low, high = len(values), spread(-np.inf), spread(-np.inf)
    if count <= _COUNTED:  # Each value's rank, by counting: many comparisons, but no branches.
        for i in range(0, count, WIDTH):
            lanes, below = load_first(values, i, count - i), spread(0.0)
            for j in range(count):
                below += where(values[j] < lanes, 1.0, 0.0)
            lanes = where(first(count - i), lanes, -np.inf)
            low = max(low, where(below <= lower, lanes, -np.inf))
            high = max(high, where(below <= upper, lanes, -np.inf))
        return float(highest(low) / 2 + highest(high) / 2)
    for i in range(0, count, WIDTH):
        store(spare, i, load_first(values, i, count - i))
    found, above = kth_smallest(spare, count, lower), 0
    for i in range(0, count * (upper > lower), WIDTH):
        lanes = load_first(values, i, count - i)
        is_above = (lanes > found) & first(count - i)
        above, high = above + tally(is_above), max(high, where(is_above, -lanes, -np.inf))
    return found if count - above > upper else float(found / 2 - highest(high) / 2)


@inner
def median_of(values: Floats, spare: Floats) -> float:
    """For compiled code. `spare` has `WIDTH` more places than there are values."""
    return _mean_of_ranks(values, (len(values) - 1) // 2, len(values) // 2, spare)


def median_abs(values: Floats) -> float:
    """The exact median of the absolute values."""
    lower, upper = (len(values) - 1) // 2, len(values) // 2
    if len(values) >= _SAMPLED_FROM:
        values = frozen(values)
        sample = np.sort(np.abs(values[:: len(values) // 4096]))
        low, high = sample[len(sample) // 2 - 160], sample[len(sample) // 2 + 160]

        def narrow(start: int, stop: int) -> tuple[int, Floats]:
            kept = np.empty(stop - start + WIDTH)
            below, count = _between(values[start:stop], low, high, kept)
            return below, kept[:count].copy()

        counts, parts = zip(*map_chunks(narrow, len(values), _CHUNK), strict=True)
        below, middle = sum(counts), np.concatenate(parts)
        if below <= lower and upper < below + len(middle):
            return _mean_of_ranks(
                middle, lower - below, upper - below, np.empty(len(middle) + WIDTH)
            )
    sizes = np.abs(values, dtype=np.float64)
    if not len(sizes) or np.isnan(sizes[sizes.argmax()]):  # NaN counts as the largest of all.
        return float(np.sort(sizes)[[lower, upper]].mean()) if len(sizes) else np.nan
    return _mean_of_ranks(sizes, lower, upper, np.empty(len(sizes) + WIDTH))


def extremes(values: Floats) -> tuple[float, float]:
    """The least and the greatest. Among few values, `min` and `max` take longer to start."""
    if values.size < _PACKED_FROM:
        return values.item(values.argmin()), values.item(values.argmax())
    return float(values.min()), float(values.max())


def gather(values: Floats, order: Integers) -> Floats:
    """`values[order]`. Threads wait for memory side by side."""
    if len(order) <= _CHUNK:
        return values[order]
    values, taken = np.ascontiguousarray(values), np.empty(len(order))
    map_chunks(
        lambda i, j: values.take(order[i:j], out=taken[i:j], mode="clip"), len(order), _CHUNK
    )
    return taken


def restore(order: Integers, values: Floats) -> Floats:
    """Undo `order` along the last axis."""
    restored = np.empty(values.shape, values.dtype)
    if len(order) <= _FEW:
        restored.T[order] = values.T
        return restored
    lines = restored.reshape(-1, len(order))

    def scatter(start: int, stop: int) -> None:
        for line, source in zip(lines, values.reshape(lines.shape), strict=True):
            line[order[start:stop]] = source[start:stop]

    map_chunks(scatter, len(order), _CHUNK)
    return restored


def sort_with_order(x: Floats) -> tuple[Integers, Floats]:
    """The order that sorts x, and x sorted.

    NumPy sorts integers many times faster than it finds an order. So each row's number rides in
    the low bits of its rounded x, and the few rows that rounding has tied are sorted again.
    """
    count, bits = len(x), len(x).bit_length()
    low, high = extremes(x) if count >= _PACKED_FROM else (0.0, 0.0)
    if not 1e-200 < high - low < 1e200:
        order = x.argsort()
        return order, x[order]
    if np.all(x[:_FEW] <= x[1 : _FEW + 1]) and np.all(x[:-1] <= x[1:]):
        return np.arange(count), x.copy()
    keys, gain = np.empty(count, np.int64), 2.0 ** (62 - bits) / (high - low)

    def pack_keys(start: int, stop: int) -> None:
        part = keys[start:stop]
        np.multiply(x[start:stop] - low, gain, out=part, casting="unsafe")
        part <<= bits
        part += np.arange(start, stop)

    map_chunks(pack_keys, count, _CHUNK)
    keys.sort()
    order = keys & ((1 << bits) - 1)
    ordered = gather(x, order)
    if (falls := np.flatnonzero(ordered[1:] < ordered[:-1])).size:
        floors = np.unique(keys[falls] >> bits) << bits
        starts, stops = keys.searchsorted(floors), keys.searchsorted(floors + (1 << bits))
        sizes = stops - starts
        tied = np.repeat(stops - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        again = tied[ordered[tied].argsort()]
        order[tied], ordered[tied] = order[again], ordered[again]
    return order, ordered
