"""The Huber model: it checks the settings, and calls the solver and the sandwich."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, one_of, positive, whole
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.breakdown import excerpt
from steadfit.linear.inference.covariance import m_covariance
from steadfit.linear.inference.estimate import Estimate
from steadfit.linear.inference.residuals import measure_deviation
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.model import LinearModel
from steadfit.linear.solvers.huber_fit import Settings, fit_huber
from steadfit.linear.solvers.solution import Solution

#: On this few values a copy costs far less than the errors and the outliers, which then wait
#: for their first use.
_SMALL = 1 << 14


class Huber(LinearModel):
    """`HuberRegressor`, which documents it, for plain arrays."""

    _takes_sparse = _takes_dask = True
    _covariances = ("sandwich", "classical", "hac", None)

    def __init__(
        self,
        *,
        epsilon: float = 1.345,
        scale: str = "joint",
        delta: float | None = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        covariance: str | None = "sandwich",
        lags: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
    ) -> None:
        self.epsilon = epsilon
        self.scale = scale
        self.delta = delta
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.covariance = covariance
        self.lags = lags
        self.max_iter = max_iter
        self.tol = tol

    def _solver_settings(self) -> Settings:
        one_of(self.scale, "scale", ("joint", "sklearn", "mad"))
        return Settings(
            epsilon=positive(self.epsilon, "epsilon"),
            scale=self.scale,
            delta=None if self.delta is None else positive(self.delta, "delta"),
            alpha=positive(self.alpha, "alpha", or_zero=True),
            max_iter=whole(self.max_iter, "max_iter", 1),
            tol=positive(self.tol, "tol", or_zero=True),
        )

    def _check_partitions(self, X: Any, y: Any) -> None:
        settings = self._solver_settings()
        if settings.scale == "mad" and settings.delta is None:
            raise InputError(
                'scale="mad" needs a median of all the rows at every step, which is not done on '
                'Dask: use scale="joint", or a fixed delta.'
            )
        super()._check_partitions(X, y)

    def _data(self, X: Any, y: Any, weights: Any, kind: str, labels: Sequence[Any] = ()) -> Data:
        if _is_small(X):  # The caller may change these before the errors are asked for.
            X, y, weights = X.copy("K"), y.copy(), None if weights is None else weights.copy()
        return super()._data(X, y, weights, kind, labels)

    def _fit(self, data: Data, scheme: Scheme) -> None:
        settings = self._solver_settings()
        solution = fit_huber(data, settings)
        data, obstacle = solution.data, self._obstacle(solution.data, solution.rank, scheme)
        is_copy = isinstance(data, Rows) and _is_small(data.X)
        estimate = partial(_estimate, solution, settings, scheme, obstacle, is_copy)
        is_eager = scheme.kind == "hac" or scheme.clusters or settings.delta or settings.alpha
        may_wait = is_copy and solution.converged and solution.sigma and not is_eager
        if not (may_wait and self._store_coefficients(solution, estimate, scheme)):
            self._store(estimate(), scheme)

    def _row_weights(self, standardised: Floats) -> Floats:
        threshold = self.epsilon if self.delta is None else self.delta / self._noise_scale()
        return np.minimum(threshold / np.abs(standardised), 1.0)


def _estimate(
    solution: Solution, settings: Settings, scheme: Scheme, obstacle: str, is_copy: bool
) -> Estimate:
    data, theta = solution.data, solution.theta
    deviation = measure_deviation(data, theta)
    covariance = obstacle or m_covariance(solution, scheme, deviation)
    errors = None if isinstance(covariance, str) else covariance
    remote = errors and errors.remote_rows
    # A strong ridge would be taken for the pull of the rows that the check leaves out.
    is_checked = not settings.alpha or (errors is not None and errors.bias is None)
    return Estimate(
        title=_title(settings, scheme),
        data=data,
        theta=theta,
        rank=solution.rank,
        iterations=solution.iterations,
        converged=solution.converged,
        covariance=covariance,
        scale=solution.sigma if settings.delta is None else deviation,
        deviation=deviation,
        threshold=solution.sigma * solution.loss.threshold,
        excerpt=excerpt(data, theta, remote, is_copy=is_copy) if is_checked else None,
    )


def _is_small(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.size <= _SMALL


def _title(settings: Settings, scheme: Scheme) -> str:
    parts = [f"epsilon {settings.epsilon:g}", f"{settings.scale} scale"]
    if settings.delta is not None:
        parts = [f"delta {settings.delta:g}"]
    if settings.alpha:
        parts.append(f"ridge {settings.alpha:g}")
    return f"Huber regression ({', '.join(filter(None, [*parts, scheme.errors]))})"
