"""Writes products of factors into one matrix, column by column.

A row has one level of each category, so of all the features that a product with categories makes,
a row is non-zero in one. That one is written into zeros, and no 0/1 column is ever formed. The work
grows with the terms, and not with the levels.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.threads import map_chunks

_THREADED_CELLS = 1 << 20  # Below this, starting threads takes longer than they save.


class Part(NamedTuple):
    """One factor of a product."""

    #: Floats of shape (width, rows), or a function that gives them. For a category, its codes.
    values: Any
    width: int
    #: For a category, the code of the first level that has a feature.
    first: int | None = None


def fill_matrix(blocks: Sequence[Sequence[Part]], rows: int) -> Floats:
    """The blocks' features side by side: an array of shape (rows, features) in column order."""
    starts = [0, *accumulate(prod(part.width for part in block) for block in blocks)]
    matrix = np.zeros((starts[-1], rows))

    def work(first: int, last: int) -> None:
        with np.errstate(all="ignore"):  # Whoever reads the matrix refuses an overflow.
            for place in range(first, last):
                if starts[place] < starts[place + 1]:
                    _fill_block(matrix[starts[place] : starts[place + 1]], blocks[place])

    map_chunks(work, len(blocks), 1 if matrix.size > _THREADED_CELLS else len(blocks))
    return matrix.T


def _fill_block(out: Floats, parts: Sequence[Part]) -> None:
    rows, stride = out.shape[1], 1
    numbers, switches, cells = [], [], None
    for values, width, first in parts:
        if first is None:
            columns = values() if callable(values) else values
            numbers.append(list(zip(range(0, stride * width, stride), columns, strict=True)))
        else:
            # A row at the baseline writes a zero, into the first level's feature.
            steps = np.maximum(np.arange(-first, width), 0) * (stride * rows)
            cells = steps.take(values) + (np.arange(rows) if cells is None else cells)
            switches += [values > 0] * first
        stride *= width
    for choice in product(*numbers):
        feature = sum(offset for offset, _ in choice)
        factors = [*switches, *(column for _, column in choice)]
        value = reduce(np.multiply, factors) if factors else 1.0
        if cells is None:
            out[feature] = value
        else:
            out[feature:].reshape(-1)[cells] = np.asarray(value, np.float64)
