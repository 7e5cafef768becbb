"""The coordinates in which the robust fits work.

Columns and target are centred on a middle value and scaled by a power of two as they are read. So
timestamps keep their digits, no square overflows, and every threshold can be a plain number. A row
becomes z = [1, (x − centre)·gain][columns]·basis, and the solvers' coefficients θ multiply z.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from steadfit._base.inputs import Floats, Integers
from steadfit._base.outliers import EPSILON, centre_and_spread, rounding_noise

_SURVEYED_ROWS = 101


class Frame(NamedTuple):
    """A change of coordinates for X and y."""

    intercept: bool
    centre: Floats
    gain: Floats
    origin: float  #: The centre of y.
    unit: float  #: y's unit: about its spread.
    columns: Integers  #: The columns of X that are in use.
    basis: Floats | None = None  #: Makes nearly collinear columns orthogonal.

    @property
    def terms(self) -> int:
        """The length of θ."""
        return self.intercept + len(self.columns)

    def design(self, X: Floats) -> Floats:
        """The rows z for a few dense rows of X, in Fortran order."""
        Z = np.empty((len(X), self.terms), order="F")
        used = self.columns
        Z[:, : self.intercept] = 1.0
        Z[:, self.intercept :] = (X[:, used] - self.centre[used]) * self.gain[used]
        return Z if self.basis is None else (self.basis.T @ Z.T).T

    def target(self, y: Floats) -> Floats:
        """y in these coordinates. A row beyond 1e100 units pulls no harder for lying further."""
        scaled = y - self.origin
        scaled /= self.unit
        return np.minimum(np.maximum(scaled, -1e100, out=scaled), 1e100, out=scaled)

    def unmix(self, theta: Floats) -> Floats:
        """The coefficients of the centred and scaled columns themselves."""
        return theta if self.basis is None else self.basis @ theta

    def restore(self, theta: Floats) -> Floats:
        """Each row of `theta` as coefficients of [1, x − centre] for y − origin, in their units."""
        plain = self.unmix(theta.T).T * self.unit
        full = np.zeros((*theta.shape[:-1], 1 + len(self.centre)))
        full[..., : self.intercept] = plain[..., : self.intercept]
        full[..., 1 + self.columns] = plain[..., self.intercept :] * self.gain[self.columns]
        return full

    def penalty(self, alpha: float) -> Floats:
        """The P for which θᵀPθ/2 is the ridge α‖β‖²/2: a diagonal, or with a basis a matrix."""
        diagonal = np.zeros(self.terms)
        if alpha:
            gain = self.gain[self.columns]
            diagonal[self.intercept :] = np.minimum(alpha * gain * (gain * self.unit), 1e150)
        return diagonal if self.basis is None else (self.basis.T * diagonal) @ self.basis

    def least_scale(self, theta: Floats) -> float:
        """The scale below which residuals are rounding, so that the fit is exact."""
        terms = 1.0 + float(dasum(self.unmix(theta))) if len(theta) else 1.0
        return EPSILON * (256 * terms + abs(self.origin) / self.unit)

    def noise(self, theta: Floats) -> float:
        """The largest residual that rounding explains, in y's own units."""
        slopes = self.unmix(theta)[self.intercept :] * self.gain[self.columns]
        size = (
            abs(self.origin) + float(np.abs(slopes) @ np.abs(self.centre[self.columns])) * self.unit
        )
        return max(rounding_noise(size, self.unit), 4 * self.least_scale(theta) * self.unit)


def choose_frame(X: Any, y: Floats, weights: Floats | None, intercept: bool) -> Frame:
    """A frame from a few evenly spaced rows. It affects nothing but rounding."""
    present = None if weights is None else weights.nonzero()[0]
    step = (len(y) if present is None else len(present)) // _SURVEYED_ROWS | 1
    rows = slice(None, None, step) if present is None else present[::step]
    is_dense = isinstance(X, np.ndarray)
    surveyed = np.concatenate([X[rows], y[rows, None]], axis=1) if is_dense else y[rows, None]
    centre, spread = centre_and_spread(surveyed)
    if spread[-1] == 0:
        spread[-1] = centre_and_spread(y if present is None else y[present])[1]
    if not is_dense:
        centres, spreads = _survey_sparse(X, rows)
        centre, spread = np.append(centres, centre), np.append(spreads, spread)
    if not intercept:
        centre, spread = np.zeros_like(centre), np.maximum(spread, np.abs(centre))
    units = np.ldexp(0.5, np.maximum(np.frexp(spread)[1], -1000))
    columns = np.arange(X.shape[1])
    return Frame(
        intercept, centre[:-1], 1 / units[:-1], float(centre[-1]), float(units[-1]), columns
    )


def _survey_sparse(X: Any, rows: Any) -> tuple[Floats, Floats]:
    """Only a column that is mostly filled can lie far from zero, so only those are centred."""
    counts = np.bincount(X.indices, X.data != 0, X.shape[1])
    exponents = np.bincount(X.indices, np.frexp(X.data)[1], X.shape[1]) / np.maximum(counts, 1)
    centre, spread = np.zeros(X.shape[1]), np.exp2(exponents - 1)
    filled = (counts > X.shape[0] / 2).nonzero()[0]
    centre[filled], spread[filled] = centre_and_spread(X[rows][:, filled].toarray())
    return centre, spread
