"""The MM model: it checks the settings, and calls the solver and the sandwich."""

from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, positive, whole
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.breakdown import broken_levels
from steadfit.linear.inference.covariance import lmrob_covariance, m_covariance
from steadfit.linear.inference.estimate import Estimate
from steadfit.linear.inference.matrices import Covariance
from steadfit.linear.inference.residuals import measure_deviation
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.model import LinearModel
from steadfit.linear.solvers.mm import fit_mm, tuning
from steadfit.losses import bisquare

_MAX_COLUMNS = 1000


class MM(LinearModel):
    """`MMRegressor`, which documents it, for plain arrays."""

    _covariances = ("sandwich", "lmrob", "hac", None)

    def __init__(
        self,
        *,
        efficiency: float = 0.95,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        covariance: str | None = "sandwich",
        lags: int | None = None,
        random_state: Any = 0,
        max_iter: int = 1000,
        tol: float = 1e-8,
    ) -> None:
        self.efficiency = efficiency
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.covariance = covariance
        self.lags = lags
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol

    def _estimate(self, data: Data, scheme: Scheme) -> Estimate:
        efficiency = positive(self.efficiency, "efficiency")
        if not 0.3 <= efficiency < 1:
            raise InputError(f"efficiency must be from 0.3 to below 1, not {self.efficiency!r}.")
        limits = whole(self.max_iter, "max_iter", 1), positive(self.tol, "tol", or_zero=True)
        if self.n_features_in_ > _MAX_COLUMNS:
            raise InputError(
                f"MMRegressor takes at most {_MAX_COLUMNS:,} columns, and X has "
                f"{self.n_features_in_:,}: use HuberRegressor."
            )
        start, end = fit_mm(data, efficiency, self._random(), *limits)
        rows, theta = end.data, end.theta
        assert isinstance(rows, Rows)
        deviation = measure_deviation(rows, theta)
        covariance: Covariance | str = self._obstacle(rows, end.rank, scheme)
        if not covariance and scheme.kind == "lmrob":
            covariance = lmrob_covariance(start, end)
        elif not covariance:
            covariance = m_covariance(end, scheme, deviation if end.sigma else 0.0)
        reach = end.sigma * end.loss.threshold or np.inf
        broken, notes = broken_levels(rows, np.abs(rows.residuals(theta)) >= reach)
        parts = filter(None, [f"{100 * efficiency:g}% efficiency", scheme.errors])
        return Estimate(
            *(f"MM regression ({', '.join(parts)})", rows, theta, end.rank),
            iterations=max(start.iterations, end.iterations),
            converged=start.converged and end.converged,
            covariance=covariance,
            scale=end.sigma,
            deviation=deviation,
            r_squared_scale=end.sigma,
            notes=notes,
            broken=broken if len(broken) else None,
        )

    def _random(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(1 << 31)
        elif not (seed is None or isinstance(seed, np.random.Generator)):
            seed = whole(seed, "random_state")
        return np.random.default_rng(seed)

    def _row_weights(self, standardised: Floats) -> Floats:
        return bisquare(tuning(self.efficiency)).weight(standardised)
