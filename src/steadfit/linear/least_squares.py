"""Least squares, as the baseline, on the same sums and sandwich as the robust models."""

from steadfit.linear.data.rows import Data
from steadfit.linear.inference.covariance import m_covariance
from steadfit.linear.inference.estimate import ORDINARY, Estimate
from steadfit.linear.inference.residuals import measure_deviation
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.model import LinearModel
from steadfit.linear.solvers.least_squares import fit_least_squares


class LeastSquares(LinearModel):
    """`LeastSquaresRegressor`, which documents it, for plain arrays."""

    _takes_sparse = _takes_dask = True
    _covariances = ("sandwich", "classical", "hac", None)

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        covariance: str | None = "sandwich",
        lags: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.covariance = covariance
        self.lags = lags

    def _estimate(self, data: Data, scheme: Scheme) -> Estimate:
        solution = fit_least_squares(data)
        data, theta, rank = solution.data, solution.theta, solution.rank
        deviation = measure_deviation(data, theta)
        return Estimate(
            f"Least squares ({scheme.errors})" if scheme.errors else "Least squares",
            *(data, theta, rank, solution.iterations, solution.converged),
            self._obstacle(data, rank, scheme) or m_covariance(solution, scheme, deviation),
            scale=solution.sigma,
            deviation=deviation,
            r_squared_name=ORDINARY,
        )
