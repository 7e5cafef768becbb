"""Full-batch gradient descent on the mean Huber loss.

The rows are laid out once in slabs, each a few SIMD lanes of rows by all the columns. A step then
reads each slab once: its residuals, their slopes and its share of the gradient, all from cache.
"""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.inputs import (
    Floats,
    as_matrix,
    as_vector,
    positive,
    require_aligned,
    require_finite,
    whole,
)
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load, prefetch, spread, store, total
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks
from steadfit.losses import huber_slope, huber_value

_SLAB = 4 * WIDTH
_AHEAD = 1024  # Values that are fetched from memory before they are needed.
_CHUNK_VALUES = 1 << 20  # A thread's share of one step.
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

    size = -(-rows // -(-rows * (columns + 2) // _CHUNK_VALUES))
    chunks = map_chunks(lambda start, stop: _slabs(X[start:stop], y[start:stop]), rows, size)
    theta = np.zeros(columns + 1)

    def sums() -> Floats:
        parts = map_chunks(lambda i, _: _sums(chunks[i], theta, delta), len(chunks), 1)
        return np.asarray(sum(parts))

    initial = sums()
    if not np.isfinite(initial).all():
        require_finite(X, "X", names)
    if len(chunks) == 1:
        steps = max(1, _CALL_VALUES // chunks[0].size)
        for done in range(0, num_iter, steps):
            _descend(chunks[0], theta, delta, rate, min(steps, num_iter - done))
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


def _slabs(X: Floats, y: Floats) -> Floats:
    """[X, 1, y] as (slabs × columns, rows of a slab), the last slab filled up with zeros."""
    rows, columns = X.shape
    full, rest = divmod(rows, _SLAB)
    memory = scratch((full + (rest > 0)) * (columns + 2), _SLAB)
    slabs = memory.reshape(-1, columns + 2, _SLAB)
    for part, start, stop in (
        (slabs[:full], 0, rows - rest),
        (slabs[full:, :, :rest], -rest, rows),
    ):
        if part.size:
            part[:, :-2] = X[start:stop].reshape(len(part), -1, columns).transpose(0, 2, 1)
            part[:, -2], part[:, -1] = 1.0, y[start:stop].reshape(len(part), -1)
    return memory


@compiled
def _sums(slabs: Floats, theta: Floats, delta: float) -> Floats:
    """Σ H′(r)·[x, 1], and last Σ H(r)."""
    terms = len(theta)
    gradient, cost = scratch(terms, WIDTH), spread(0.0)
    for start in range(0, slabs.size, (terms + 1) * _SLAB):
        at = start + terms * _SLAB
        r0, r1 = -load(slabs, at), -load(slabs, at + WIDTH)
        r2, r3 = -load(slabs, at + 2 * WIDTH), -load(slabs, at + 3 * WIDTH)
        for j in range(terms):
            at, w = start + j * _SLAB, theta[j]
            for line in range(0, _SLAB, 8):
                prefetch(slabs, at + _AHEAD + line)
            r0, r1 = r0 + w * load(slabs, at), r1 + w * load(slabs, at + WIDTH)
            r2, r3 = r2 + w * load(slabs, at + 2 * WIDTH), r3 + w * load(slabs, at + 3 * WIDTH)
        cost += huber_value(r0, delta) + huber_value(r1, delta)
        cost += huber_value(r2, delta) + huber_value(r3, delta)
        r0, r1 = huber_slope(r0, delta), huber_slope(r1, delta)
        r2, r3 = huber_slope(r2, delta), huber_slope(r3, delta)
        for j in range(terms):
            at = start + j * _SLAB
            share = load(gradient, j * WIDTH) + r0 * load(slabs, at) + r1 * load(slabs, at + WIDTH)
            share = share + r2 * load(slabs, at + 2 * WIDTH) + r3 * load(slabs, at + 3 * WIDTH)
            store(gradient, j * WIDTH, share)
    sums = np.zeros(terms + 1)
    for j in range(terms):
        sums[j] = total(load(gradient, j * WIDTH))
    sums[terms] = total(cost)
    return sums


@compiled
def _descend(slabs: Floats, theta: Floats, delta: float, rate: float, steps: int) -> None:
    for _ in range(steps):
        sums = _sums(slabs, theta, delta)
        for j in range(len(theta)):
            theta[j] -= rate * sums[j]
