"""The MM model: it checks the settings, calls the solver and keeps the result."""

from typing import Any, Self

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import one_of, positive, whole
from steadfit._base.model import all_or_nothing
from steadfit._base.partitions import is_dask
from steadfit.linear.data.frame import choose_frame
from steadfit.linear.data.rank import condition
from steadfit.linear.data.rows import DenseRows, as_repeats
from steadfit.linear.inference.diagnostics import measure_spread
from steadfit.linear.model import NO_FREEDOM, LinearModel, has_freedom
from steadfit.linear.solvers.mm_fit import fit_mm, mm_root

_MAX_COLUMNS = 1000
_FEW_ROWS = (
    "Some coefficients rest on a few rows of high leverage ({:,} in all), such as those of a rare "
    "category, so their standard errors may be far too small."
)


class MM(LinearModel):
    """`MMRegressor`, which documents it, for plain arrays."""

    def __init__(
        self,
        *,
        efficiency: float = 0.95,
        fit_intercept: bool = True,
        random_state: Any = 0,
        max_iter: int = 1000,
        tol: float = 1e-8,
    ) -> None:
        self.efficiency = efficiency
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n, d), with at most 1,000 columns
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            Weights count as repeated rows. If the positive ones average below 1, they are first
            rescaled to average 1.
        """
        efficiency = positive(self.efficiency, "efficiency")
        if not 0.3 <= efficiency < 1:
            raise InputError(f"efficiency must be from 0.3 to below 1, not {self.efficiency!r}.")
        one_of(self.fit_intercept, "fit_intercept", (True, False))
        limits = whole(self.max_iter, "max_iter", 1), positive(self.tol, "tol", or_zero=True)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(1 << 31)
        elif not (seed is None or isinstance(seed, np.random.Generator)):
            seed = whole(seed, "random_state")
        if is_dask(X):
            raise InputError(
                "MMRegressor fits rows in memory: compute them first, or use HuberRegressor."
            )
        X, y, weights = self._training_data(X, y, sample_weight, check_finite=False)
        if X.shape[1] > _MAX_COLUMNS:
            raise InputError(
                f"MMRegressor takes at most {_MAX_COLUMNS:,} columns, and X has {X.shape[1]:,}: "
                "use HuberRegressor."
            )
        with self._fitting(X):
            frame = choose_frame(X, y, weights, bool(self.fit_intercept))
            rows, rank = condition(DenseRows(X, y, as_repeats(weights), frame), balanced=True)
            solution = fit_mm(rows, efficiency, np.random.default_rng(seed), *limits)
            start, end, is_free = solution.start, solution.end, has_freedom(rows, rank)
            deviation, quantiles = measure_spread(rows, end.theta, with_quantiles=is_free)
            root, pivotal = mm_root(rows, solution) if is_free else (NO_FREEDOM, 0)
            self._store(
                f"MM regression ({100 * efficiency:g}% efficiency)",
                rows,
                end.theta,
                rank=rank,
                scale=solution.scale,
                deviation=deviation,
                bulk=solution.scale,
                quantiles=quantiles,
                root=root,
                caution=_FEW_ROWS.format(pivotal) if pivotal else "",
                iterations=max(start.iterations, end.iterations),
                converged=start.converged and end.converged,
            )
        return self
