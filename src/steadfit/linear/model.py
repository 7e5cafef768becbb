"""What the linear models share: how they take rows, and all that follows from coefficients."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector, as_weights, one_of, require_aligned, whole
from steadfit._base.interval import Interval, check_request, t_interval
from steadfit._base.model import Model, all_or_nothing
from steadfit._base.outliers import CUTOFF
from steadfit._base.partitions import blank_row, is_dask, predict_lazily
from steadfit._base.threads import map_chunks, serial_blas
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.data.sources import as_data
from steadfit.linear.data.weights import WEIGHT_TYPES
from steadfit.linear.inference.diagnostics import Diagnostics, distances, hat_values
from steadfit.linear.inference.estimate import Estimate, Pending, keep
from steadfit.linear.inference.matrices import uncentred
from steadfit.linear.inference.record import Inference, WaldTest
from steadfit.linear.inference.scheme import Scheme, as_codes, label_columns
from steadfit.linear.inference.summary import Summary

NO_FREEDOM = "There are no more rows than coefficients, so no degrees of freedom remain."


class LinearModel(Model):
    """A subclass checks its settings and supplies `_estimate`."""

    _fitted = ("coef_", "intercept_", "scale_", "n_iter_", "_flags", "_inference")
    _takes_dask: ClassVar[bool] = False
    _covariances: ClassVar[tuple[str | None, ...]] = ("sandwich", "hac", None)

    fit_intercept: bool = True
    weight_type: str = "auto"
    covariance: str | None = "sandwich"
    lags: int | None = None
    max_iter: int = 0

    _inference: Inference
    _pending: Pending | None = None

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
        is_large = not is_dask(X) and X.size > 1 << 17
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
        return "" if data.weight - rank > 1e-9 * data.weight else NO_FREEDOM

    def _store(self, estimate: Estimate, scheme: Scheme) -> None:
        kept, iterations = keep(estimate, scheme), estimate.iterations
        self.coef_, self.intercept_, self.scale_ = kept.coef, kept.intercept, kept.scale
        self.n_iter_, self._inference, self._pending = iterations, kept.inference, kept.pending
        is_lazy = estimate.data.is_remote
        self._flags, self._lazy_flags = (None, kept.flags) if is_lazy else (kept.flags, None)
        if not estimate.converged:
            advice = "raise max_iter" if iterations >= self.max_iter else "rounding hides the way"
            message = f"The fit did not converge in {iterations} steps: {advice}."
            warnings.warn(message, self._not_converged, stacklevel=5)

    def _settled(self, *, notes: bool = True, noise: bool = True) -> Inference:
        """The record, with these parts of the pending work done."""
        pending, known = self._pending, self._inference
        if pending is not None:
            if notes:
                known, pending = pending.notes(known), pending._replace(excerpt=None)
            if noise:
                known, pending = pending.noise(known), pending._replace(residuals=None)
            self.__dict__.update(_inference=known, _pending=pending)
        return known

    def __getstate__(self) -> dict[str, Any]:
        # Neither the pending work nor the lazy flags may go: they hold training rows.
        if self._pending is not None:
            self._settled()
        return {name: item for name, item in self.__dict__.items() if name != "_lazy_flags"}

    @property
    def outliers_(self) -> Any:
        """Whether each training row is an outlier. After a fit on Dask it is a lazy array."""
        self._require_fitted()
        return getattr(self, "_lazy_flags", None) if self._flags is None else self._flags

    @property
    def covariance_(self) -> Floats | None:
        """That of the intercept, if there is one, and the coefficients."""
        self._require_fitted()
        known, skip = self._inference, int(not self._inference.has_intercept)
        if known.root is None:
            terms = 1 + len(known.centre) - skip
            return np.full((terms, terms), np.nan) if known.obstacle == NO_FREEDOM else None
        with np.errstate(all="ignore"):
            root = uncentred(known.root, known.centre)[:, skip:]
            return root.T @ root

    @property
    def lags_(self) -> int | None:
        """The lags of HAC errors, as given or chosen."""
        self._require_fitted()
        return self._inference.lags

    def predict(self, X: Any) -> Any:
        """The fitted value of each row of `X`. A Dask collection gives a lazy Dask array."""
        if is_dask(X):
            self._require_fitted()
            return predict_lazily(self, X)
        return self._predict(self._queries(X))

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> Interval:
        """Fitted values with bounds.

        Parameters
        ----------
        X : array or data frame of shape (m, d)
        level : float
        kind : {"confidence", "prediction"}
            Bounds for the true line, or for a new observation. The second come from the residuals'
            own quantiles, so they allow for heavy tails, and for noise that grows with the fit.

        Returns
        -------
        Interval
            The arrays `fit`, `lower`, `upper` and `stderr`, each of shape (m,). The last three are
            NaN where the summary says that the fit has broken down.
        """
        check_request(level, kind)
        if is_dask(X):
            raise InputError("predict_interval takes rows in memory: map it over the partitions.")
        X, known = self._queries(X), self._settled(notes=False, noise=kind == "prediction")
        if known.root is None or (kind == "prediction" and known.noise is None):
            raise InputError(f"This fit has no {kind} intervals. {known.obstacle}")
        fitted, (stderr, each) = self._predict(X), self._centred(X, known.fit_error).T
        freedom = known.weight - known.rank
        if kind == "confidence":
            return t_interval(fitted, stderr, freedom if known.freedom is None else each, level)
        assert known.noise is not None
        reach = stdtrit(freedom, (1 + level) / 2)
        if known.freedom is not None:
            stderr = stderr * stdtrit(each, (1 + level) / 2) / reach
        margin = known.noise.margin(fitted, known.weight, known.rank, level)
        return t_interval(fitted, np.hypot(stderr, margin / reach), freedom, level)

    def summary(
        self, level: float = 0.95, *, names: Sequence[str] | None = None, labels: Any = None
    ) -> Summary:
        """The estimates with standard errors, t, p and intervals at `level`.

        Print it, show it in a notebook, or call its `to_frame`.

        Parameters
        ----------
        level : float
        names : list of str, optional
            Of X's columns. By default they are a data frame's own, or x0, x1 and so on.
        labels : sequence, optional
            What the notes call each training row. By default it is the position, from 0.
        """
        self._require_fitted()
        check_request(level)
        known, features = self._settled(noise=False), len(self.coef_)
        if names is None:
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(features)])
        if len(names) != features:
            raise InputError(f"names must hold {features} names, not {len(names)}.")
        terms, shown = ["intercept", *map(str, names)], slice(int(not known.has_intercept), None)
        estimate = np.append(self.intercept_, self.coef_)[shown]
        stderr, freedom = known.term_stderr()[shown], known.term_freedom()[shown]
        t = estimate / np.where(stderr > 0, stderr, np.nan)
        _, lower, upper, _ = t_interval(estimate, stderr, freedom, level)
        return Summary(
            *(known.title, terms[shown], estimate, stderr, t, 2 * stdtr(freedom, -np.abs(t))),
            *(lower, upper, level, self.scale_, known.r_squared, known.n_outliers, known.n_rows),
            notes=known.worded_notes(terms, labels),
            freedom=freedom,
            r_squared_name=known.r_squared_name,
            cutoff=known.cutoff,
            errors=known.errors,
        )

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> WaldTest:
        """The Wald F test that `restrictions @ estimate = values`, on the fit's covariance.

        Parameters
        ----------
        restrictions : array of shape (tests, terms)
            Its columns are the summary's terms. A line that others imply is ignored.
        values : number or array of shape (tests,)

        Returns
        -------
        WaldTest
            `statistic`, `df` (the numerator's and the denominator's) and `p`.
        """
        self._require_fitted()
        estimate = np.append(self.intercept_, self.coef_)
        return self._inference.wald_test(estimate, restrictions, values)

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
                *(fitted, residuals, standardised, self._row_weights(standardised)),
                *(hat_values(rows), distances(rows), known.outliers(residuals, y, weights)),
            )

    def _middle(self) -> Floats:
        known = self._inference
        return known.centre if known.has_intercept else super()._middle()

    def _noise_scale(self) -> float:
        """`scale_`, or for an exact fit the size of its rounding."""
        return float(self.scale_ or np.fmax(self._inference.cutoff / CUTOFF, 1e-300))

    def _row_weights(self, standardised: Floats) -> Floats:
        return np.ones(len(standardised))

    def _predict(self, X: Any) -> Floats:
        level = self._inference.level
        if level is None:
            return np.asarray(X @ self.coef_ + self.intercept_)
        if isinstance(X, np.ndarray):
            return self._centred(X, lambda rows: rows @ self.coef_) + level
        moved = self._inference.centre != 0
        rest = X @ np.where(moved, 0.0, self.coef_) + level
        far = X[:, moved].toarray() - self._inference.centre[moved]
        return np.asarray(far @ self.coef_[moved] + rest)

    def _centred(self, X: Any, function: Callable[[Floats], Floats]) -> Floats:
        """`function(X − centre)`, a few dense rows at a time."""

        def work(start: int, stop: int) -> Floats:
            rows = X[start:stop] if isinstance(X, np.ndarray) else X[start:stop].toarray()
            return function(rows - self._inference.centre)

        size = max(256, (1 << 16) // X.shape[1])
        with serial_blas() if X.shape[0] > size else nullcontext():
            return np.concatenate(map_chunks(work, X.shape[0], size))
