"""What a linear fit keeps beside its coefficients, and the intervals and tests that follow."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, as_floats, require_finite
from steadfit._base.outliers import flag_outliers, is_outlier
from steadfit.linear.inference.matrices import lengths, uncentred
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.prediction import Noise

NO_FREEDOM = "There are no more rows than coefficients, so no degrees of freedom remain."
_CONTRADICTION = 1e-6  # In standard errors: restrictions that disagree by more do so in earnest.
_NO_SPREAD = 1e-7  # Of the largest error. Its square is rounding in a covariance.
_SINGULAR = 1e-9  # Restrictions are dependent if they are so to this many digits.


class WaldTest(NamedTuple):
    """An F test. `df` holds the degrees of freedom of its numerator and its denominator."""

    statistic: float
    df: tuple[int, float]
    p: float


class Inference(NamedTuple):
    """An array for the terms has the intercept, even if there is none, and then each column."""

    title: str
    has_intercept: bool
    centre: Floats  #: A point among the rows.
    level: float | None  #: The fit at `centre`, where a distant intercept would lose its digits.
    dropped: Booleans
    rank: int
    weight: float
    n_rows: int
    n_outliers: int
    r_squared: float
    converged: bool
    root: Floats | None  #: F, with FᵀF the covariance of the coefficients of [1, x − centre].
    obstacle: str  #: Why there is no `root`.
    freedom: Floats | None = None  #: For each term. None is the weight less the rank.
    invalid: Booleans | None = None  #: The terms that have no valid interval.
    bias: Floats | None = None  #: Of the coefficients of [1, x − centre].
    broken: Floats | None = None  #: A row has no interval if a line of this times [1, x] is not 0.
    noise: Noise | None = None
    notes: tuple[Note, ...] = ()
    r_squared_name: str = "robust R-squared"
    cutoff: float = math.nan  #: For outliers.
    weight_type: str = "counts"
    lags: int | None = None
    errors: str = ""  #: Their kind, in a few words.

    def worded_notes(self, terms: list[str], labels: Any) -> list[str]:
        notes = [] if self.converged else ["The fit stopped before it converged."]
        if self.dropped.any():
            dropped = ", ".join(terms[column + 1] for column in self.dropped.nonzero()[0])
            notes.append(f"Constant or collinear with earlier columns, so set to zero: {dropped}.")
        if self.obstacle:
            notes.append(self.obstacle)
        elif self.root is not None and self.invalid is None and not self.root.any():
            notes.append("Most rows lie exactly on the fit, so the standard errors are zero.")
        labels = getattr(labels, "iloc", labels)
        return notes + [note.worded(terms, labels) for note in self.notes]

    def evened(self, values: Floats, weights: Floats | None) -> Floats:
        """Values of y or residuals as the loss sees them: times the roots of any precisions."""
        is_scaled = weights is not None and self.weight_type == "precision"
        return values * np.sqrt(weights) if is_scaled else values  # type: ignore[arg-type]

    def outliers(self, residuals: Floats, y: Floats, weights: Floats | None) -> Booleans:
        """Which of some rows are outliers by this fit's cut-off, if its file has one."""
        residuals, y = self.evened(residuals, weights), self.evened(y, weights)
        if math.isnan(self.cutoff):
            return flag_outliers(residuals, y, weights)
        return is_outlier(residuals, y, weights, self.cutoff)

    def term_freedom(self) -> Floats:
        if self.freedom is None:
            return np.full(1 + len(self.centre), self.weight - self.rank)
        return self.freedom

    def term_stderr(self) -> Floats:
        """NaN where there is none, or none that is valid."""
        if self.root is None:
            return np.full(1 + len(self.centre), np.nan)
        stderr = lengths(uncentred(self.root, self.centre).T)
        stderr[1:][self.dropped] = np.nan
        if self.invalid is not None:
            stderr[self.invalid] = np.nan
        return stderr

    def fit_error(self, centred: Floats) -> Floats:
        """Columns of the fit's standard error, with any bias, and its freedom, at x − centre."""
        assert self.root is not None
        root = self.root if self.bias is None else np.vstack([self.root, self.bias])
        result = np.empty((len(centred), 2))
        result[:, 0] = lengths(root[:, 0] + centred @ root[:, 1:].T)
        result[:, 1] = self.weight - self.rank
        if self.freedom is not None:
            parts = np.column_stack([np.ones(len(centred)), centred]) * lengths(self.root.T)
            result[:, 1] = _pooled_freedom(parts, self.freedom)
        if self.broken is not None:
            levels = self.broken[:, 0] + (centred + self.centre) @ self.broken[:, 1:].T
            result[(np.abs(levels) > _SINGULAR).any(axis=1), 0] = np.nan
        return result

    def wald_test(self, estimate: Floats, restrictions: Any, values: Any) -> WaldTest:
        """Test `restrictions @ estimate = values`, where `estimate` is for all the terms."""
        if self.root is None:
            raise InputError(f"This fit has no tests. {self.obstacle}")
        R, values = self._checked(restrictions, values)
        gap, stderr = R @ estimate - values, self.term_stderr()
        R[:, 1:][:, self.dropped] = 0.0
        if np.isnan(stderr[R.any(axis=0)]).any():
            raise InputError("A term in the hypothesis has no valid error: the summary says why.")
        if not R.any():
            raise InputError("The hypothesis holds no term that was estimated.")
        if not stderr[R.any(axis=0)].all():
            raise InputError("The standard errors are zero, so there is nothing to test against.")
        # In units of their standard errors the terms are alike, so one tolerance finds the rank.
        stderr = np.where(R.any(axis=0), stderr, 1.0)
        sizes = lengths(R * stderr)
        sizes[sizes == 0] = 1.0
        left, singular, right = np.linalg.svd(R * stderr / sizes[:, None], full_matrices=False)
        q, gap = int(np.count_nonzero(singular > _SINGULAR)), gap / sizes
        unmet = gap - left[:, :q] @ (gap @ left[:, :q])
        if np.abs(unmet).max() > _CONTRADICTION * (1 + np.abs(gap).max()):
            raise InputError("The restrictions contradict each other, or a term that was dropped.")
        root = uncentred(self.root, self.centre) / stderr @ right[:q].T
        _, spreads, axes = np.linalg.svd(root, full_matrices=False)
        if len(spreads) < q or spreads[-1] < _NO_SPREAD * spreads[0]:
            raise InputError(
                f"The covariance is singular in these {q} restrictions, as it is when there are no "
                "more clusters than restrictions."
            )
        z = axes @ (gap @ left[:, :q] / singular[:q]) / spreads
        freedom = self.weight - self.rank
        if self.freedom is not None:
            # Such a covariance is noisy in every entry. This F has the mean of Hotelling's T²/q.
            freedom = float(_pooled_freedom(lengths(right[:q].T)[None], self.freedom)[0])
            freedom *= 2 / (q + 1)
        statistic = float(z @ z / q)
        return WaldTest(statistic, (q, freedom), float(fdtrc(q, freedom, statistic)))

    def _checked(self, restrictions: Any, values: Any) -> tuple[Floats, Floats]:
        """The restrictions with a column for the intercept, and a value for each."""
        given, terms = np.atleast_2d(as_floats(restrictions, "restrictions")), len(self.centre)
        values, terms = as_floats(values, "values"), terms + self.has_intercept
        if given.ndim != 2 or given.shape[1] != terms or not len(given):
            raise InputError(f"restrictions must have shape (tests, {terms}), not {given.shape}.")
        if values.ndim and values.shape != (len(given),):
            raise InputError(f"values must be one number or {len(given)}, not {values.shape}.")
        require_finite(given, "restrictions")
        require_finite(values, "values")
        return np.hstack([np.zeros((len(given), int(not self.has_intercept))), given]), values


def _pooled_freedom(parts: Floats, freedom: Floats) -> Floats:
    """For each line of errors from the terms, the harmonic mean of their freedom by variance."""
    largest = np.abs(parts).max(axis=1, keepdims=True)
    shares = (parts / np.where(largest > 0, largest, 1.0)) ** 2 + 1e-300
    return np.asarray(shares.sum(axis=1) / (shares @ (1 / freedom)))
