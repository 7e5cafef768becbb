"""A Cholesky factor that follows its matrix as rows and columns come and go.

The factor R is upper triangular, with RᵀR the matrix, so that every loop runs along a line of R.
Each change costs k² operations for k columns, where a new factor costs k³.
"""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import inner
from steadfit._base.lanes import WIDTH, load_first, spread, store_first, total

_KEPT_SHARE = 1e-6  # A downdate that leaves less of a squared pivot has lost too many digits.


@inner
def _forward(factor: Floats, size: int, vector: Floats) -> None:
    """Replace `vector[:size]` by R⁻ᵀ times it."""
    for i in range(size):
        share = vector[i] = vector[i] / factor[i, i]
        for j in range(i + 1, size, WIDTH):
            line = load_first(factor, i * factor.shape[1] + j, size - j)
            store_first(vector, j, load_first(vector, j, size - j) - share * line, size - j)


@inner
def solve(factor: Floats, size: int, vector: Floats) -> None:
    """Replace `vector[:size]` by (RᵀR)⁻¹ times it."""
    _forward(factor, size, vector)
    for i in range(size - 1, -1, -1):
        known = spread(0.0)
        for j in range(i + 1, size, WIDTH):
            line = load_first(factor, i * factor.shape[1] + j, size - j)
            known += line * load_first(vector, j, size - j)
        vector[i] = (vector[i] - total(known)) / factor[i, i]


@inner
def append(factor: Floats, size: int, column: Floats, least: float) -> None:
    """Add the matrix's `column[:size + 1]`, which it overwrites. `least` bounds the pivot²."""
    _forward(factor, size, column)
    pivot = column[size]
    for i in range(size):
        factor[i, size] = column[i]
        pivot -= column[i] * column[i]
    factor[size, size] = np.sqrt(max(pivot, least))


@inner
def update(factor: Floats, start: int, size: int, vector: Floats, sign: float) -> bool:
    """Add sign·vvᵀ to the matrix, for a v that is zero before `start`, and say if that worked."""
    for i in range(start, size):
        pivot = factor[i, i]
        square = pivot * pivot + sign * vector[i] * vector[i]
        if not square > _KEPT_SHARE * pivot * pivot:
            return False
        root = factor[i, i] = np.sqrt(square)
        cosine, sine = pivot / root, vector[i] / root
        for j in range(i + 1, size, WIDTH):
            at, left = i * factor.shape[1] + j, size - j
            line, rest = load_first(factor, at, left), load_first(vector, j, left)
            store_first(factor, at, cosine * line + sign * sine * rest, left)
            store_first(vector, j, cosine * rest - sine * line, left)
    return True


@inner
def delete(factor: Floats, size: int, place: int, spare: Floats) -> None:
    """Take the row and column at `place` out of the matrix."""
    for j in range(place + 1, size):
        spare[j - 1] = factor[place, j]
    for i in range(size - 1):
        source = (i + (i >= place)) * factor.shape[1] + 1
        for j in range(max(i, place), size - 1, WIDTH):
            moved = load_first(factor, source + j, size - 1 - j)
            store_first(factor, i * factor.shape[1] + j, moved, size - 1 - j)
    update(factor, place, size - 1, spare, 1.0)
