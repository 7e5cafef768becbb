"""MM regression as a scikit-learn estimator."""

from typing import Any, Self

from sklearn.utils import check_random_state

from steadfit._base.inputs import one_of, positive, whole
from steadfit._base.partitions import is_dask
from steadfit.linear.diagnostics import measure_spread
from steadfit.linear.frame import choose_frame
from steadfit.linear.mm_fit import fit_mm, mm_root
from steadfit.linear.model import NO_FREEDOM, LinearModel, has_freedom
from steadfit.linear.rank import condition
from steadfit.linear.rows import DenseRows, as_repeats

_MAX_COLUMNS = 1000


class MMRegressor(LinearModel):
    """Linear regression that resists outliers in X as well as in y, up to half the rows.

    It is the estimator of R's `robustbase::lmrob`. An S-estimate finds the fit whose residuals have
    the least bisquare scale. A bisquare M-step at that scale then makes it efficient.

    Parameters
    ----------
    efficiency : float, default 0.95
        Relative to least squares under normal noise, from 0.3 to below 1. A lower one is biased
        less by outliers that lie near the fit.
    fit_intercept : bool, default True
    random_state : int, RandomState or None, default 0
        Seeds the search for the S-estimate.
    max_iter : int, default 1000
        The most steps in each of the two stages. A fit that it cuts off warns.
    tol : float, default 1e-8
        The last step is one that moves the fit by less than this many scales.

    Attributes
    ----------
    coef_ : array of shape (d,)
        Zero for a column that earlier ones explain.
    intercept_ : float
    scale_ : float
        The S-estimate's scale, which is zero when most rows lie on one plane.
    covariance_ : array of shape (d + 1, d + 1)
        Of the intercept and the coefficients. It is (d, d) without an intercept.
    outliers_ : boolean array of shape (n,)
        The rows beyond 3 robust standard deviations.
    n_iter_ : int
        The steps of the longer stage.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5], [6], [90], [91]]
    >>> model = MMRegressor().fit(X, [0, 2, 4, 6, 8, 10, 12, -50, -50])
    >>> model.coef_.round(9), model.outliers_.nonzero()[0]
    (array([2.]), array([7, 8]))
    """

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
            raise ValueError(f"efficiency must be from 0.3 to below 1, not {self.efficiency!r}.")
        one_of(self.fit_intercept, "fit_intercept", (True, False))
        limits = whole(self.max_iter, "max_iter", 1), positive(self.tol, "tol", or_zero=True)
        try:
            random = check_random_state(self.random_state)
        except ValueError as error:
            raise ValueError(f"random_state is no seed: {error}") from None
        if is_dask(X):
            raise ValueError(
                "MMRegressor fits rows in memory: compute them first, or use HuberRegressor."
            )
        X, y, weights = self._training_data(X, y, sample_weight, check_finite=False)
        if X.shape[1] > _MAX_COLUMNS:
            raise ValueError(
                f"MMRegressor takes at most {_MAX_COLUMNS:,} columns, and X has {X.shape[1]:,}: "
                "use HuberRegressor."
            )
        with self._fitting(X):
            frame = choose_frame(X, y, weights, bool(self.fit_intercept))
            rows, rank = condition(DenseRows(X, y, as_repeats(weights), frame), balanced=True)
            solution = fit_mm(rows, efficiency, random, *limits)
            start, end, is_free = solution.start, solution.end, has_freedom(rows, rank)
            deviation, quantiles = measure_spread(rows, end.theta, with_quantiles=is_free)
            self._store(
                f"MM regression ({100 * efficiency:g}% efficiency)",
                rows,
                end.theta,
                rank=rank,
                scale=solution.scale,
                deviation=deviation,
                bulk=solution.scale,
                quantiles=quantiles,
                root=mm_root(rows, solution) if is_free else NO_FREEDOM,
                iterations=max(start.iterations, end.iterations),
                converged=start.converged and end.converged,
            )
        return self
