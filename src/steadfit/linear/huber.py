"""The Huber model: it checks the settings, calls the solver and keeps the result."""

from typing import Any, Self

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, one_of, positive, whole
from steadfit._base.model import all_or_nothing
from steadfit._base.partitions import blank_row, is_dask
from steadfit.linear.data.frame import choose_frame
from steadfit.linear.data.rows import Data, DenseRows, as_repeats
from steadfit.linear.inference.covariance import huber_root
from steadfit.linear.inference.diagnostics import measure_spread
from steadfit.linear.model import NO_FREEDOM, LinearModel, has_freedom
from steadfit.linear.solvers.huber_fit import Settings, fit_huber


class Huber(LinearModel):
    """`HuberRegressor`, which documents it, for plain arrays."""

    def __init__(
        self,
        *,
        epsilon: float = 1.345,
        scale: str = "joint",
        delta: float | None = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        covariance: str | None = "sandwich",
        max_iter: int = 1000,
        tol: float = 1e-8,
    ) -> None:
        self.epsilon = epsilon
        self.scale = scale
        self.delta = delta
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.covariance = covariance
        self.max_iter = max_iter
        self.tol = tol

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame, sparse matrix or Dask collection of shape (n, d)
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Weights count as repeated rows. If the positive ones average below 1, they are first
            rescaled to average 1.
        """
        settings, data = self._checked(), None
        if is_dask(X):
            data = self._partitions(X, y, sample_weight, settings)
        else:
            X, y, weights = self._training_data(X, y, sample_weight, check_finite=False)
        with self._fitting(X):
            if data is None:
                data = self._rows(X, y, weights)
            solution = fit_huber(data, settings)
            data, theta = solution.data, solution.theta
            root: Floats | str = self._obstacle(data, solution.rank)
            deviation, quantiles = measure_spread(data, theta, with_quantiles=not root)
            if self.covariance and not root:
                root = huber_root(solution, self.covariance, deviation)
            self._store(
                self._title(settings),
                data,
                theta,
                rank=solution.rank,
                scale=solution.sigma if settings.delta is None else deviation,
                deviation=deviation,
                bulk=deviation,
                quantiles=quantiles,
                root=root,
                iterations=solution.iterations,
                converged=solution.converged,
            )
        return self

    def _checked(self) -> Settings:
        one_of(self.scale, "scale", ("joint", "sklearn", "mad"))
        one_of(self.covariance, "covariance", ("sandwich", "classical", None))
        one_of(self.fit_intercept, "fit_intercept", (True, False))
        return Settings(
            epsilon=positive(self.epsilon, "epsilon"),
            scale=self.scale,
            delta=None if self.delta is None else positive(self.delta, "delta"),
            alpha=positive(self.alpha, "alpha", or_zero=True),
            max_iter=whole(self.max_iter, "max_iter", 1),
            tol=positive(self.tol, "tol", or_zero=True),
        )

    def _rows(self, X: Any, y: Floats, weights: Floats | None) -> Data:
        frame = choose_frame(X, y, weights, bool(self.fit_intercept))
        if isinstance(X, np.ndarray):
            return DenseRows(X, y, as_repeats(weights), frame)
        from steadfit.linear.data.sparse_rows import SparseRows

        return SparseRows(X, y, as_repeats(weights), frame)

    def _partitions(self, X: Any, y: Any, weights: Any, settings: Settings) -> Data:
        from steadfit.linear.data.partitioned import PartitionedRows

        if settings.scale == "mad" and settings.delta is None:
            raise InputError(
                'scale="mad" needs a median of all the rows at every step, which is not done on '
                'Dask: use scale="joint", or a fixed delta.'
            )
        if y is None:
            self._training_data(X, y, weights)
        self._features(blank_row(X), reset=True, check_finite=False)
        return PartitionedRows.survey(X, y, weights, bool(self.fit_intercept))

    def _obstacle(self, data: Data, rank: int) -> str:
        """Why there will be no covariance, or nothing."""
        if data.is_wide:
            return f"The covariance was skipped: {data.frame.terms:,} coefficients are too many."
        if self.covariance is None:
            return "The covariance was skipped, as covariance=None asks."
        return "" if has_freedom(data, rank) else NO_FREEDOM

    def _title(self, settings: Settings) -> str:
        parts = [f"epsilon {settings.epsilon:g}", f"{settings.scale} scale"]
        if settings.delta is not None:
            parts = [f"delta {settings.delta:g}"]
        if settings.alpha:
            parts.append(f"ridge {settings.alpha:g}")
        if self.covariance:
            parts.append(f"{self.covariance} errors")
        return f"Huber regression ({', '.join(parts)})"
