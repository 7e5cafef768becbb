"""The columns that get coefficients, centred and scaled so that their units change nothing."""

from typing import NamedTuple, Self

import numpy as np

from steadfit._base.inputs import Booleans, Floats

_COLLINEAR = 1e-7  # A column adds nothing if the others leave less than this share of it.
# Backfitting cannot tell the intercept from a column whose mean is over this many deviations.
_FAR_FROM_ZERO = 3.0


class Design(NamedTuple):
    """The engines' design is (features − centre) / scale, in the columns that are `kept`."""

    centre: Floats
    scale: Floats
    kept: Booleans

    @classmethod
    def of(cls, features: Floats, multiscale: bool) -> Self:
        """Leaves out each column that the intercept and the earlier columns determine.

        With one span, centring changes no result. With several it is part of the model, so only
        the columns that need it are centred.
        """
        shifted = features - features[0]
        size = np.abs(shifted).max(axis=0)
        size[size == 0] = 1.0
        shifted /= size
        mean, deviation = shifted.mean(axis=0), shifted.std(axis=0)
        kept = _independent((shifted - mean) / np.where(deviation > 0, deviation, 1.0))
        centre, scale = features[0] + mean * size, np.where(deviation > 0, deviation, 1.0) * size
        if multiscale:
            centre[np.abs(centre) <= _FAR_FROM_ZERO * scale] = 0.0
        return cls(centre, scale, kept)

    def matrix(self, features: Floats) -> Floats:
        """(rows, kept columns), from features of shape (rows, columns)."""
        return np.asarray(((features - self.centre) / self.scale)[:, self.kept])

    def at_zero(self, rows: int) -> Floats:
        """Rows whose features are all zero, where the fit is the caller's intercept."""
        return np.tile(self.matrix(np.zeros((1, len(self.kept)))), (rows, 1))

    def in_own_units(self, readouts: Floats) -> Floats:
        """(m, terms), from the intercept and the kept columns' slopes, of shape (1 + kept, m)."""
        terms = np.zeros((readouts.shape[1], 1 + len(self.kept)))
        terms[:, np.r_[True, self.kept]] = readouts.T / np.r_[1.0, self.scale[self.kept]]
        return terms


def _independent(columns: Floats) -> Booleans:
    """Gram–Schmidt, in order, on the triangle that holds the standardised columns' geometry."""
    rest = np.linalg.qr(columns, mode="r") / np.sqrt(len(columns))
    kept = np.zeros(columns.shape[1], bool)
    for j in range(len(kept)):
        length = np.linalg.norm(rest[:, j])
        if length > _COLLINEAR:
            kept[j], direction = True, rest[:, j] / length
            rest = rest - np.outer(direction, direction @ rest)
    return kept
