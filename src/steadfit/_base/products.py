"""A matrix product for tiles that are already in cache, and the scratch memory that suits it."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, aligned_zeros, load, spread, store

#: The product's result is computed in blocks of this many rows and columns, held in registers.
BLOCK_ROWS, BLOCK_COLUMNS = 4, 3 * WIDTH


@compiled
def scratch(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    return aligned_zeros(max(rows, 0), max(columns, 0))  # type: ignore[no-any-return]


@inner
def multiply_add(
    left: Floats, right: Floats, rows: int, depth: int, out: Floats, column: int
) -> None:
    """`out[:rows, column : column + BLOCK_COLUMNS] += left[:rows, :depth] @ right[:depth]`.

    `rows` is rounded up to a multiple of `BLOCK_ROWS`, and `right` has `BLOCK_COLUMNS` columns.
    """
    stride = out.shape[1]
    for i in range(0, rows, BLOCK_ROWS):
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = spread(0.0)
        row = np.uint64(i)  # Unsigned indices spare the check for negative ones.
        for k in range(depth):
            at = k * BLOCK_COLUMNS
            r0, r1, r2 = load(right, at), load(right, at + WIDTH), load(right, at + 2 * WIDTH)
            a, b = left[row, k], left[row + np.uint64(1), k]
            c, d = left[row + np.uint64(2), k], left[row + np.uint64(3), k]
            a0, a1, a2 = a0 + a * r0, a1 + a * r1, a2 + a * r2
            b0, b1, b2 = b0 + b * r0, b1 + b * r1, b2 + b * r2
            c0, c1, c2 = c0 + c * r0, c1 + c * r1, c2 + c * r2
            d0, d1, d2 = d0 + d * r0, d1 + d * r1, d2 + d * r2
        at = i * stride + column
        for s0, s1, s2 in ((a0, a1, a2), (b0, b1, b2), (c0, c1, c2), (d0, d1, d2)):
            store(out, at, load(out, at) + s0)
            store(out, at + WIDTH, load(out, at + WIDTH) + s1)
            store(out, at + 2 * WIDTH, load(out, at + 2 * WIDTH) + s2)
            at += stride
