"""The meat for rows in time order: Newey and West's (1987), with Bartlett's weights."""

from collections.abc import Callable

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count
from steadfit._base.threads import map_chunks
from steadfit.linear.data.rows import Data, Rows, add
from steadfit.linear.inference.matrices import Covariance
from steadfit.linear.inference.notes import Note

#: Andrews' (1991) constant for Bartlett's weights, times 1.5. His window gives the best estimate
#: of the variance, and an interval wants less bias than that (Sun, Phillips and Jin 2008).
_WINDOW = 1.5 * 1.1447
_HIGHEST_CORRELATION = 0.97  # Andrews and Monahan's (1992) bound.
_CHUNK_VALUES = 1 << 16


def newey_west(
    data: Data, inverse: Floats, scores: Callable[[Rows], Floats], lags: int | None, rank: int
) -> tuple[Floats, Covariance]:
    """The meat, and all of the covariance but its root."""
    assert isinstance(data, Rows)
    psi, rows = data.weigh(scores(data)), data.count
    if lags is None:
        lags = _automatic_lags(data, psi, inverse)
    elif lags >= rows:
        raise InputError(f"lags must be fewer than the {rows:,} rows, not {lags:,}.")
    width = lags + 1

    # Bartlett's weights count the windows that two rows share. So B is the mean square of the sums
    # over a moving window, whatever its width.
    def work(start: int, stop: int) -> Floats:
        low, high = max(start - lags, 0), min(stop, rows)
        running = np.zeros((stop - start + width, len(inverse)))
        first = low - start + width
        running[first : first + high - low] = data.design(slice(low, high)) * psi[low:high, None]
        running.cumsum(axis=0, out=running)
        sums = running[width:] - running[:-width]
        return np.asarray(sums.T @ sums)

    size = max(_CHUNK_VALUES // len(inverse), 4 * width, 4 * len(inverse))
    meat = add(map_chunks(work, rows + lags, size)) / width
    # Student's t on this many degrees of freedom has Kiefer and Vogelsang's (2005) fixed-b values.
    freedom = max(min(data.present / width, data.weight - rank), 1.0)
    note = Note(f"The errors allow for serial correlation over {count(lags, 'lag')}.")
    terms = 1 + len(data.coordinates.centre)
    return meat, Covariance(inverse, np.full(terms, freedom), (note,), lags=lags)


def _automatic_lags(rows: Rows, psi: Floats, inverse: Floats) -> int:
    """Andrews' rule for AR(1) scores, at the most persistent of ψ and the terms' influences."""

    def work(start: int, stop: int) -> Floats:
        part = slice(max(start - 1, 0), stop)
        lines = np.column_stack([rows.design(part) @ inverse * psi[part, None], psi[part]])
        return np.array([np.einsum("ij,ij->j", lines[1:], v) for v in (lines[:-1], lines[1:])])

    size = max(_CHUNK_VALUES // len(inverse), 256)
    products, squares = add(map_chunks(work, rows.count, size))
    rho = min(np.abs(products / np.where(squares > 0, squares, 1.0)).max(), _HIGHEST_CORRELATION)
    width = _WINDOW * (4 * rho**2 / (1 - rho**2) ** 2 * rows.count) ** (1 / 3)
    least = 4 * (rows.count / 100) ** (2 / 9)  # Newey and West's (1994) rule of thumb.
    return int(min(max(width, least), rows.count / 3))
