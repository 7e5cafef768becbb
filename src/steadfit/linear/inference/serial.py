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
#: A variance that is short by a share b moves a 95% bound as much as 1/(0.41·b) degrees of freedom.
_BIAS_AS_DOUBT = 0.41
_CHUNK_VALUES = 1 << 16


def newey_west(
    data: Data, inverse: Floats, scores: Callable[[Rows], Floats], lags: int | None, rank: int
) -> tuple[Floats, Covariance]:
    """The meat, and all of the covariance but its root."""
    assert isinstance(data, Rows)
    psi, rows = data.weigh(scores(data)), data.count
    lost = 0.0  # The share of the variance that lies beyond the window.
    if lags is None:
        rho = _persistence(data, psi, inverse)
        lags = _automatic_lags(rho, rows)
        lost = 2 * rho * (1 - rho ** (lags + 1)) / ((lags + 1) * (1 - rho**2)) * bool(lags)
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
    # Student's t on n/width degrees of freedom has Kiefer and Vogelsang's (2005) fixed-b values.
    # A chosen window also answers for its bias, and for as much again that a trend may hide.
    doubt = width / data.present * (2 if lost else 1) + _BIAS_AS_DOUBT * lost
    freedom = max(min(1 / doubt, data.weight - rank), 1.0)
    note = Note(f"The errors allow for serial correlation over {count(lags, 'lag')}.")
    terms = 1 + len(data.coordinates.centre)
    return meat, Covariance(inverse, np.full(terms, freedom), (note,), lags=lags)


def _persistence(rows: Rows, psi: Floats, inverse: Floats) -> float:
    """The largest first autocorrelation, in size, of ψ and of each term's influence."""

    def work(start: int, stop: int) -> Floats:
        part = slice(max(start - 1, 0), stop)
        lines = np.column_stack([rows.design(part) @ inverse * psi[part, None], psi[part]])
        return np.array([np.einsum("ij,ij->j", lines[1:], v) for v in (lines[:-1], lines[1:])])

    size = max(_CHUNK_VALUES // len(inverse), 256)
    products, squares = add(map_chunks(work, rows.count, size))
    rho = np.abs(products / np.where(squares > 0, squares, 1.0)).max()
    return float(min(rho, _HIGHEST_CORRELATION))


def _automatic_lags(rho: float, rows: int) -> int:
    """Andrews' rule for AR(1) scores."""
    width = _WINDOW * (4 * rho**2 / (1 - rho**2) ** 2 * rows) ** (1 / 3)
    least = 4 * (rows / 100) ** (2 / 9)  # Newey and West's (1994) rule of thumb.
    return int(min(max(width, least), rows / 3))
