"""The coordinates in which the linear fits work.

Columns and target are centred on a middle value and scaled by a power of two as they are read. So
timestamps keep their digits, no square overflows, and every threshold can be a plain number. A row
becomes z = [1, (x − centre)·gain][columns]·basis, and the solvers' coefficients θ multiply z.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from steadfit._base.inputs import Floats, Integers
from steadfit._base.outliers import EPSILON, centre_and_spread, rounding_noise
from steadfit._base.threads import map_chunks
from steadfit.linear.data.blocks import FAR

_SURVEYED_ROWS = 101
_WIDER_SURVEY = 32  # The factor by which the survey grows for columns that it has not seen vary.
_SCANNED_VALUES = 1 << 17  # What such a survey copies at a time.
_LARGEST_TARGET = 1e100  # Its square, summed over the rows, is still finite.
_LARGEST_PENALTY = 1e150
_LEAST_EXPONENT = -1000  # Of a unit whose inverse is finite.
_ROUNDINGS = 256  # A residual within this many roundings of its terms is not told from zero.


class Coordinates(NamedTuple):
    """A change of coordinates for X and y."""

    intercept: bool
    centre: Floats
    gain: Floats
    origin: float  #: The centre of y.
    unit: float  #: y's unit: about its spread.
    columns: Integers  #: The columns of X that are in use.
    surveyed: Any  #: A few evenly spaced rows of X.
    precision: float = 1.0  #: A typical row's, if the weights are precisions.
    basis: Floats | None = None  #: Makes nearly collinear columns orthogonal.

    @property
    def terms(self) -> int:
        """The length of θ."""
        return self.intercept + len(self.columns)

    @property
    def noise_unit(self) -> float:
        """The unit of residuals and scales: y's, or under precisions p that of √p·y."""
        return self.unit * math.sqrt(self.precision)

    @property
    def _used(self) -> Integers | slice:
        return self.columns if len(self.columns) < len(self.centre) else slice(None)

    def design(self, X: Floats) -> Floats:
        """The rows z for a few dense rows of X, in Fortran order."""
        Z, used = np.empty((len(X), self.terms), order="F"), self._used
        Z[:, : self.intercept] = 1.0
        np.multiply(X[:, used] - self.centre[used], self.gain[used], out=Z[:, self.intercept :])
        return Z if self.basis is None else (self.basis.T @ Z.T).T

    def target(self, y: Floats) -> Floats:
        """y in these coordinates. A row beyond 1e100 units pulls no harder for lying further."""
        scaled = y - self.origin
        scaled *= 1 / self.unit
        np.maximum(scaled, -_LARGEST_TARGET, out=scaled)
        return np.minimum(scaled, _LARGEST_TARGET, out=scaled)

    def unmix(self, theta: Floats) -> Floats:
        """The coefficients of the centred and scaled columns themselves."""
        return theta if self.basis is None else self.basis @ theta

    def restore(self, theta: Floats) -> Floats:
        """Each row of `theta` as coefficients of [1, x − centre] for y − origin, in their units."""
        plain, free = self.unmix(theta.T).T * self.unit, self.intercept
        plain[..., free:] *= self.gain[self._used]
        if free and len(self.columns) == len(self.centre):
            return plain
        full = np.zeros((*theta.shape[:-1], 1 + len(self.centre)))
        full[..., :free], full[..., 1 + self.columns] = plain[..., :free], plain[..., free:]
        return full

    def coefficients(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The slopes and the intercept of each row of `thetas`, for X and y as they were given."""
        restored = self.restore(thetas)
        slopes = restored[..., 1:] + 0.0  # A copy, in which no zero is negative.
        return slopes, restored[..., 0] + self.origin - slopes @ self.centre

    def penalty(self, alpha: float) -> Floats:
        """The P for which θᵀPθ/2 is the ridge α‖β‖²/2, in noise units.

        It is a diagonal, or with a basis a matrix.
        """
        diagonal = np.zeros(self.terms)
        if alpha:
            gain, unit = self.gain[self.columns], self.unit / math.sqrt(self.precision)
            diagonal[self.intercept :] = np.minimum(alpha * gain * (gain * unit), _LARGEST_PENALTY)
        return diagonal if self.basis is None else (self.basis.T * diagonal) @ self.basis

    def fit_size(self, theta: Floats) -> float:
        """A bound on Σ|θⱼzⱼ| in a typical row, which sets the rounding of its residual.

        A huge coefficient of a column that is mostly zero, as for a level whose only y is a fill
        value, adds no rounding to the other rows.
        """
        plain = theta if self.basis is None else self.basis @ theta
        size: float = 1.0 + dasum(plain) if len(theta) else 1.0
        if size < FAR:
            return size
        slopes = np.zeros(len(self.centre))
        slopes[self.columns] = np.abs(plain[self.intercept :]) * self.gain[self.columns]
        rows = self.surveyed if isinstance(self.surveyed, np.ndarray) else self.surveyed.toarray()
        sizes = np.sort(np.abs(rows - self.centre) @ slopes) + self.intercept * abs(plain[0])
        return min(size, FAR + float(sizes[len(sizes) // 2]))

    def least_scale(self, theta: Floats) -> float:
        """The scale below which residuals are rounding, so that the fit is exact."""
        return EPSILON * (_ROUNDINGS * self.fit_size(theta) + abs(self.origin) / self.unit)

    def largest_rounding(self, theta: Floats) -> float:
        """The largest residual that rounding explains, which is therefore no outlier."""
        distances = np.abs((self.centre * self.gain)[self._used])
        slopes = np.abs(self.unmix(theta)[self.intercept :])
        size = abs(self.origin) + float(slopes.dot(distances)) * self.unit
        return max(rounding_noise(size, self.unit) / self.unit, 4 * self.least_scale(theta))


def choose_coordinates(
    X: Any, y: Floats, weights: Floats | None, intercept: bool, precisions: Floats | None = None
) -> Coordinates:
    """Coordinates from a few evenly spaced rows of positive weight. They affect only rounding."""
    present = None if weights is None or weights.all() else weights.nonzero()[0]
    step = (len(y) if present is None else len(present)) // _SURVEYED_ROWS | 1
    rows = slice(None, None, step) if present is None else present[::step]
    if isinstance(X, np.ndarray):
        values = np.concatenate([X[rows], y[rows, None]], axis=1)
        surveyed, (centre, spread) = values[:, :-1], centre_and_spread(values)
        if step > 1 and np.count_nonzero(spread) < len(spread):
            _survey_rare(X, present, step, centre[:-1], spread[:-1])
    else:
        surveyed = X[rows]
        both = _survey_sparse(X, surveyed), centre_and_spread(y[rows, None])
        centre, spread = np.concatenate(both, axis=1)
    if spread[-1] == 0:
        spread[-1] = centre_and_spread(y if present is None else y[present])[1]
    if not intercept:
        centre, spread = np.zeros_like(centre), np.maximum(spread, np.abs(centre))
    units = np.ldexp(0.5, np.maximum(np.frexp(spread)[1], _LEAST_EXPONENT))
    precision = 1.0 if precisions is None else float(centre_and_spread(precisions[rows])[0])
    target, columns = (float(centre[-1]), float(units[-1])), np.arange(X.shape[1])
    return Coordinates(
        intercept, centre[:-1], 1 / units[:-1], *target, columns, surveyed, precision
    )


def _survey_rare(
    X: Floats, present: Integers | None, step: int, centre: Floats, spread: Floats
) -> None:
    """Give each `spread` that is zero its column's range, from ever more of the rows."""
    while step > 1 and len(unseen := (spread == 0).nonzero()[0]):
        step = step // _WIDER_SURVEY | 1
        rows = np.arange(0, len(X), step) if present is None else present[::step]

        def reach(start: int, stop: int, rows: Any = rows, unseen: Any = unseen) -> Any:
            return np.abs(X[rows[start:stop, None], unseen] - centre[unseen]).max(axis=0)

        size = _SCANNED_VALUES // len(unseen) + 1
        spread[unseen] = np.max(map_chunks(reach, len(rows), size), axis=0)


def _survey_sparse(X: Any, surveyed: Any) -> tuple[Floats, Floats]:
    """Only a column that is mostly filled can lie far from zero, so only those are centred."""
    counts = np.bincount(X.indices, X.data != 0, X.shape[1])
    exponents = np.bincount(X.indices, np.frexp(X.data)[1], X.shape[1]) / np.maximum(counts, 1)
    centre, spread = np.zeros(X.shape[1]), np.exp2(exponents - 1)
    filled = (counts > X.shape[0] / 2).nonzero()[0]
    centre[filled], seen = centre_and_spread(surveyed[:, filled].toarray())
    spread[filled] = np.where(seen > 0, seen, spread[filled])
    return centre, spread
