"""Full-batch gradient descent on the mean Huber loss.

The rows are laid out once in slabs, each a few SIMD lanes of rows by all the columns. A step then
reads each slab once: its residuals, their slopes and its share of the gradient, all from cache.
"""

from __future__ import annotations

import warnings

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.inputs import (
    Floats,
    as_matrix,
    as_vector,
    frozen,
    positive,
    require_aligned,
    require_finite,
    whole,
)
from steadfit._base.jit import compiled
from steadfit._base.lanes import (
    WIDTH,
    first,
    load,
    load_first,
    prefetch,
    spread,
    store,
    total,
    where,
)
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks
from steadfit.linear.data.blocks import Layout, fill
from steadfit.linear.data.dense_rows import layout_of
from steadfit.losses import huber_slope, huber_value

_SLAB = 4 * WIDTH
_AHEAD = 1024  # Values that are fetched from memory before they are needed.
_CHUNK_VALUES = 1 << 19  # A thread's share of one step.
_SHARED_FROM = 1 << 20  # Fewer values do not repay waking a thread at every step.
_CALL_VALUES = 1 << 28  # The most that one compiled call reads, so that Ctrl-C is seen.


def gradient_descent(
    X: ArrayLike, y: ArrayLike, lr: float, num_iter: int, delta: float
) -> tuple[Floats, float]:
    """Take `num_iter` steps from w = 0, b = 0 down the mean of H(wᵀx + b − y).

    It neither scales X nor stops early. `HuberRegressor(delta=delta)` gives the limit directly.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of shape (n,)
    lr : float
        The learning rate.
    num_iter : int
    delta : float
        The Huber threshold δ, in y's units.

    Returns
    -------
    w : array of shape (d,)
    b : float

    Warns
    -----
    RuntimeWarning
        When the cost ends above where it began.
    """
    require_aligned(X=X, y=y)
    names, X = getattr(X, "columns", None), as_matrix(X, "X", check_finite=False)
    rows, columns = X.shape
    y = as_vector(y, "y", rows)
    rate, delta = positive(lr, "lr") / rows, positive(delta, "delta")
    num_iter = whole(num_iter, "num_iter")

    theta = np.zeros(columns + 1)
    chunks, parts = _prepare(X, y, delta)
    initial, order = np.sum(parts, axis=0), list(range(len(chunks)))

    def work(place: int, _: int) -> None:
        slabs, count = chunks[order[place]]
        parts[order[place]] = _sums(slabs, count, theta, delta)

    def sums() -> Floats:
        order.reverse()  # The chunks that were read last are still in cache.
        map_chunks(work, len(chunks), 1)
        return np.asarray(sum(parts))

    if not np.isfinite(initial).all():
        require_finite(X, "X", names)
    if len(chunks) == 1:
        steps = max(1, _CALL_VALUES // chunks[0][0].size)
        for done in range(0, num_iter, steps):
            _descend(chunks[0][0], rows, theta, delta, rate, min(steps, num_iter - done))
    else:
        for step in range(num_iter):
            theta -= rate * (sums() if step else initial)[:-1]

    before, after = initial[-1] / rows, sums()[-1] / rows
    if not after <= before * (1 + 1e-12):
        warnings.warn(
            f"The cost rose from {before:.4g} to {after:.4g}: lower lr, or standardise X.",
            RuntimeWarning,
            stacklevel=2,
        )
    return theta[:-1], float(theta[-1])


def _prepare(X: Floats, y: Floats, delta: float) -> tuple[list[tuple[Floats, int]], list[Floats]]:
    """Each chunk's slabs and number of rows, and its sums at zero, taken while it is in cache."""
    rows, columns = X.shape
    values = rows * (columns + 1)
    size = rows if values <= _SHARED_FROM else -(-rows // -(-values // _CHUNK_VALUES))
    shifts = np.array([np.zeros(columns), np.ones(columns)])
    # NumPy asks the system for huge pages, which are far quicker to touch for the first time.
    memory = np.empty((-(-rows // size), (-(-size // _SLAB) * (columns + 1) + 1) * _SLAB))
    aligned = -memory.ctypes.data // 8 % 8  # On a cache line, so that no load straddles two.

    def work(start: int, stop: int) -> tuple[tuple[Floats, int], Floats]:
        count, line = stop - start, memory[start // size, aligned:]
        slabs = line[: -(-count // _SLAB) * (columns + 1) * _SLAB].reshape(-1, columns + 1, _SLAB)
        slabs[-1] = 0.0
        layout = layout_of(X[start:stop], np.arange(columns), shifts, None)
        _lay_out(layout, frozen(y[start:stop]), slabs)
        return (slabs, count), _sums(slabs, count, np.zeros(columns + 1), delta)

    chunks, parts = zip(*map_chunks(work, rows, size), strict=True)
    return list(chunks), list(parts)


@compiled
def _lay_out(layout: Layout, y: Floats, slabs: Floats) -> None:
    """Set each slab to [X, y] for its rows, a column to a line."""
    columns = slabs.shape[1] - 1
    for k in range(len(slabs)):
        count = min(_SLAB, len(y) - k * _SLAB)
        fill(layout, k * _SLAB, count, columns, slabs[k])
        for i in range(0, count, WIDTH):
            store(slabs[k], columns * _SLAB + i, load_first(y, k * _SLAB + i, count - i))


@compiled
def _sums(slabs: Floats, count: int, theta: Floats, delta: float) -> Floats:
    """Σ H′(r)·[x, 1] over the `count` rows, and last Σ H(r). The last slab ends in zeros."""
    columns, b = len(theta) - 1, theta[-1]
    gradient, slopes, cost = scratch(columns, WIDTH), spread(0.0), spread(0.0)
    for k in range(len(slabs)):
        start, left = k * (columns + 1) * _SLAB, count - k * _SLAB
        at = start + columns * _SLAB
        r0 = where(first(left), b, 0.0) - load(slabs, at)
        r1 = where(first(left - WIDTH), b, 0.0) - load(slabs, at + WIDTH)
        r2 = where(first(left - 2 * WIDTH), b, 0.0) - load(slabs, at + 2 * WIDTH)
        r3 = where(first(left - 3 * WIDTH), b, 0.0) - load(slabs, at + 3 * WIDTH)
        for j in range(columns):
            at, w = start + j * _SLAB, theta[j]
            for line in range(0, _SLAB, 8):
                prefetch(slabs, at + _AHEAD + line)
            r0, r1 = r0 + w * load(slabs, at), r1 + w * load(slabs, at + WIDTH)
            r2, r3 = r2 + w * load(slabs, at + 2 * WIDTH), r3 + w * load(slabs, at + 3 * WIDTH)
        cost += huber_value(r0, delta) + huber_value(r1, delta)
        cost += huber_value(r2, delta) + huber_value(r3, delta)
        r0, r1 = huber_slope(r0, delta), huber_slope(r1, delta)
        r2, r3 = huber_slope(r2, delta), huber_slope(r3, delta)
        slopes += (r0 + r1) + (r2 + r3)
        for j in range(columns):
            at = start + j * _SLAB
            share = load(gradient, j * WIDTH) + r0 * load(slabs, at) + r1 * load(slabs, at + WIDTH)
            share = share + r2 * load(slabs, at + 2 * WIDTH) + r3 * load(slabs, at + 3 * WIDTH)
            store(gradient, j * WIDTH, share)
    sums: Floats = scratch(1, columns + 2)[0]
    for j in range(columns):
        sums[j] = total(load(gradient, j * WIDTH))
    sums[columns], sums[columns + 1] = total(slopes), total(cost)
    return sums


@compiled
def _descend(
    slabs: Floats, count: int, theta: Floats, delta: float, rate: float, steps: int
) -> None:
    for _ in range(steps):
        sums = _sums(slabs, count, theta, delta)
        for j in range(len(theta)):
            theta[j] -= rate * sums[j]
