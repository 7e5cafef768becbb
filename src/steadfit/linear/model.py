"""What the linear models share: how they take rows, and what they keep of a fit."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector, as_weights, one_of, require_aligned, whole
from steadfit._base.model import all_or_nothing
from steadfit._base.outliers import CUTOFF
from steadfit._base.partitions import blank_row, is_dask
from steadfit._base.threads import serial_blas
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import Data, Rows, spare_weight
from steadfit.linear.data.sources import as_data
from steadfit.linear.data.weights import WEIGHT_TYPES
from steadfit.linear.fitted import FittedLinear
from steadfit.linear.inference.diagnostics import Diagnostics, distances, hat_values
from steadfit.linear.inference.estimate import Estimate, in_units, keep
from steadfit.linear.inference.record import NO_FREEDOM
from steadfit.linear.inference.scheme import Scheme, as_codes, label_columns
from steadfit.linear.solvers.solution import Solution

_THREADED_FROM = 1 << 17  # Values in X. From here BLAS's threads would compete with the passes'.


class LinearModel(FittedLinear):
    """A subclass checks its settings and supplies `_estimate`, or else `_fit`."""

    _takes_dask: ClassVar[bool] = False
    _covariances: ClassVar[tuple[str | None, ...]] = ("sandwich", "hac", None)

    fit_intercept: bool = True
    weight_type: str = "auto"
    covariance: str | None = "sandwich"
    lags: int | None = None
    max_iter: int = 0

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n, d)
            For Huber and least squares it may also be sparse, or a Dask collection.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            `weight_type` says what the weights mean.
        groups : labels of shape (n,) or (n, 2), optional
            Clusters the errors, one way or two: rows with one label may share their noise.
        """
        self._check_settings()
        columns = label_columns(groups)
        scheme = self._scheme(tuple(name for name, _ in columns))
        labels = [column for _, column in columns]
        if is_dask(X):
            self._check_partitions(X, y)
        else:
            for column in labels:
                require_aligned(X=X, y=y, groups=column)
            X, y, sample_weight = self._training_data(X, y, sample_weight, check_finite=False)
            labels = [as_codes(column, len(y)) for column in labels]
        with self._fitting(X):
            self._fit(self._data(X, y, sample_weight, self.weight_type, labels), scheme)
        return self

    def _check_settings(self) -> None:
        one_of(self.fit_intercept, "fit_intercept", (True, False))
        one_of(self.weight_type, "weight_type", WEIGHT_TYPES)
        one_of(self.covariance, "covariance", self._covariances)

    def _scheme(self, clusters: tuple[str, ...]) -> Scheme:
        if self.lags is not None and self.covariance != "hac":
            raise InputError(f'lags applies to covariance="hac", not {self.covariance!r}.')
        if clusters and self.covariance not in ("sandwich", None):
            raise InputError(
                f'Clustered errors (groups) need covariance="sandwich", not {self.covariance!r}.'
            )
        lags = None if self.lags is None else whole(self.lags, "lags")
        return Scheme(self.covariance, lags, clusters)

    def _check_partitions(self, X: Any, y: Any) -> None:
        if not self._takes_dask:
            raise InputError(
                f"{type(self).__name__} fits rows in memory: compute them first, or use "
                "HuberRegressor."
            )
        if self.covariance == "hac":
            raise InputError('covariance="hac" takes a series in memory: compute it first.')
        if y is None:
            self._training_data(X, y, None)
        self._features(blank_row(X), reset=True, check_finite=False)

    def _data(self, X: Any, y: Any, weights: Any, kind: str, labels: Sequence[Any] = ()) -> Data:
        intercept = bool(self.fit_intercept)
        return as_data(X, y, weights, intercept=intercept, weight_type=kind, groups=tuple(labels))

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[None]:
        """The numerics run in here. A NaN in X shows in their first sums, and is then named."""
        is_large = not is_dask(X) and X.size > _THREADED_FROM
        try:
            with np.errstate(all="ignore"), serial_blas() if is_large else nullcontext():
                yield
        except NotFiniteError as error:
            if not is_dask(X):
                try:
                    self._require_finite(X)
                except ValueError as cause:
                    raise cause from None
            raise InputError(*error.args) from None

    def _fit(self, data: Data, scheme: Scheme) -> None:
        self._store(self._estimate(data, scheme), scheme)

    def _estimate(self, data: Data, scheme: Scheme) -> Estimate:
        raise NotImplementedError

    def _obstacle(self, data: Data, rank: int, scheme: Scheme) -> str:
        """Why there will be no covariance, or nothing."""
        if data.is_wide:
            terms = data.coordinates.terms
            return f"The covariance was skipped: {terms:,} coefficients are too many."
        if scheme.kind is None:
            return "The covariance was skipped, as covariance=None asks."
        return "" if spare_weight(data, rank) else NO_FREEDOM

    def _store(self, estimate: Estimate, scheme: Scheme) -> None:
        kept, iterations = keep(estimate, scheme), estimate.iterations
        self.coef_, self.intercept_, self.scale_ = kept.coef, kept.intercept, kept.scale
        self.n_iter_, self._inference, self._pending = iterations, kept.inference, kept.pending
        is_lazy, self._later = estimate.data.is_remote, None
        self._flags, self._lazy_flags = (None, kept.flags) if is_lazy else (kept.flags, None)
        if not estimate.converged:
            advice = "raise max_iter" if iterations >= self.max_iter else "rounding hides the way"
            message = f"The fit did not converge in {iterations} steps: {advice}."
            warnings.warn(message, self._not_converged, stacklevel=5)

    def _store_coefficients(
        self, solution: Solution, estimate: Callable[[], Estimate], scheme: Scheme
    ) -> bool:
        """Leave the rest for its first use. A distant intercept needs it now, and gives False."""
        coordinates = solution.data.coordinates
        coef, intercept, level = in_units(coordinates, solution.theta)
        if level is not None:
            return False
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, solution.iterations
        self.scale_ = float(solution.sigma * coordinates.noise_unit)
        self._later = estimate, scheme
        for outdated in ("_inference", "_flags", "_pending", "_lazy_flags"):
            self.__dict__.pop(outdated, None)
        return True

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnostics:
        """Each row's part in the fit, given the rows and the weights that were fitted.

        Returns
        -------
        Diagnostics
            The arrays `fit`, `residual`, `standardised`, `weight`, `leverage`, `distance` and
            `outlier`, each of shape (n,).
        """
        if is_dask(X):
            raise InputError("Diagnostics take rows in memory: compute them first.")
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        X, weights, known = self._queries(X), sample_weight, self._inference
        y, fitted = as_vector(self._as_target(y), "y", X.shape[0]), self._predict(X)
        if weights is not None:
            weights = as_weights(weights, "sample_weight", len(y))
        elif known.weight_type == "precision":
            raise InputError("This fit has precisions: give them again, as sample_weight.")
        with self._fitting(X):
            rows, residuals = self._data(X, y, weights, known.weight_type), y - fitted
            assert isinstance(rows, Rows)
            standardised = known.evened(residuals, weights) / self._noise_scale()
            return Diagnostics(
                fit=fitted,
                residual=residuals,
                standardised=standardised,
                weight=self._row_weights(standardised),
                leverage=hat_values(rows),
                distance=distances(rows),
                outlier=known.outliers(residuals, y, weights),
            )

    def _noise_scale(self) -> float:
        """`scale_`, or for an exact fit the size of its rounding."""
        return float(self.scale_ or np.fmax(self._inference.cutoff / CUTOFF, 1e-300))

    def _row_weights(self, standardised: Floats) -> Floats:
        return np.ones(len(standardised))
